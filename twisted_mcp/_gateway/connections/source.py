"""How an upstream is reached."""

import re
import shlex
from collections.abc import Callable, Mapping
from typing import Any, Protocol
from urllib.parse import quote, unquote

import attrs
from twisted.internet.defer import Deferred

from ..._async.recent import Recent
from ..._client.client import Client
from ..._client.connecting import connect, isURL, spawn
from ..._client.errors import LoginRequired, TimedOut, saidIn
from ..._client.settings import Relay
from ..._client.stream.process import Command
from ..._wire.multibroker import BROKER_VARIABLE
from .stderr import MAX_REMEMBERED, Stderr

# A package may have to be downloaded first.
CONNECT_SECONDS = 60.0
_ADDRESS = re.compile(r"\s*(https?://|(unix|tcp|tls|ssl):)", re.IGNORECASE)
# Some services put their key in the path, and only such parts of one are known to be none.
_USUAL_IN_PATHS = re.compile(r"|mcp|sse|api|messages?|v\d\d?", re.IGNORECASE)
_HIDDEN = "***"
_SHORTEST_KEY = 12


def isAddress(target: object) -> bool:
    return isinstance(target, str) and bool(_ADDRESS.match(target))


def withoutKeys(text: str, url: str) -> str:
    """The text, without whatever in that URL's path or query may be a key."""
    place, _, query = url.strip().partition("#")[0].partition("?")
    inPath = [each for each in place.split("/")[3:] if not _USUAL_IN_PATHS.fullmatch(each)]
    inQuery = [each.partition("=")[2] or each for each in query.split("&")]
    for part in sorted([*inPath, *inQuery], key=len, reverse=True):
        for spelling in {part, unquote(part), quote(part, safe="%:@!$&'()*+,;=[]")}:
            if len(spelling) >= _SHORTEST_KEY:
                text = text.replace(spelling, _HIDDEN)
            elif part in inPath:
                text = re.sub(rf"(?<!/)/{re.escape(spelling)}(?![\w-])", f"/{_HIDDEN}", text)
    return text


def shownURL(url: str) -> str:
    """For a log or an error."""
    scheme, _, rest = url.strip().partition("#")[0].partition("?")[0].partition("://")
    authority, slash, path = rest.partition("/")
    parts = [each if _USUAL_IN_PATHS.fullmatch(each) else _HIDDEN for each in path.split("/")]
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{'/'.join(parts)}"


class Opener(Protocol):
    """Opens a source with one caller's own credentials."""

    @property
    def refusal(self) -> Exception | None:
        """Set if the last opening failed because of them."""

    def open(self, source: "Source", reactor: Any, relay: Relay) -> Deferred[Client]: ...

    def refusalIn(self, error: BaseException) -> Exception | None:
        """What to fail a call with, if this is a refusal of them."""


@attrs.frozen(eq=False)
class Source:
    """A command to start or an address to connect to, with the keywords of `spawn` or `connect`."""

    name: str
    target: Command = attrs.field(repr=False)
    options: Mapping[str, Any] = attrs.field(repr=False)
    # Gives it one party's values and folders, each time that it is opened.
    prepare: "Callable[[Source], Source] | None" = None
    opener: Opener | None = None
    # Stands for `connect`, where what is at the address is no MCP server.
    dial: Callable[[str, dict[str, Any]], Deferred[Client]] | None = None
    # What its children have written during starts that failed.
    _repeated: Recent[str, None] = attrs.field(factory=lambda: Recent(MAX_REMEMBERED), repr=False)

    @property
    def isCommand(self) -> bool:
        return not isAddress(self.target)

    def checkCredentials(self) -> None:
        """Raises `ValueError` now for credentials that every attempt to connect would refuse."""
        if isinstance(self.target, str) and isURL(self.target):
            # Loading these takes long enough to stall a server, so it is done before one runs.
            from ..._client.http import transport  # noqa: F401
            from ..._client.oauth import fetcher, options  # noqa: F401
            from ..._fetch.origin import checkedRequest
            from ..._fetch.routes import Route

            get = self.options.get
            try:
                route = Route(proxy=get("proxy"), allowUnencrypted=get("allowUnencrypted", False))
                checkedRequest(self.target.strip(), bool(get("token")), get("headers", {}), route)
            except ValueError as error:
                raise ValueError(f'upstream "{self.name}": {self.explain(error)}') from None

    def open(self, reactor: Any, relay: Relay) -> Deferred[Client]:
        if self.prepare is not None:
            return self.prepare(attrs.evolve(self, prepare=None)).open(reactor, relay)
        if self.opener is not None:
            return self.opener.open(attrs.evolve(self, opener=None), reactor, relay)
        options: dict[str, Any] = {"reactor": reactor, "relay": relay, "timeout": CONNECT_SECONDS}
        options |= {"tasks": False, **self.options}
        if self.isCommand:
            options["env"] = {**options.get("env", {}), BROKER_VARIABLE: "stdio"}
            stderr = Stderr(self.name, self._repeated, options.get("conceal", str))
            return spawn(self.target, stderr=stderr.write, **options).addBoth(stderr.started)
        address = str(self.target)
        if self.dial is not None:
            return self.dial(address, options)
        hasOwn = "authorization" in map(str.lower, options.get("headers", ()))
        if isURL(address) and not (hasOwn or options.keys() & {"token", "oauth"}):
            # Imported late, so that a gateway of commands loads no OAuth.
            from ..._client.oauth.options import OAuth

            options["oauth"] = OAuth()
        return connect(address, **options)

    def wordsIn(self, error: BaseException | None) -> str:
        """What the upstream itself said of a failure, if anything. Any client may be told that."""
        return saidIn(error) if self.isCommand else withoutKeys(saidIn(error), str(self.target))

    def explain(self, error: Exception) -> str:
        """Every failure of an upstream's is put into words here, for the log or for a client."""
        text, url = str(error), str(self.target).strip()
        if isinstance(error, TimedOut):
            # Without its remedy, since an upstream's `timeout` is only for calls.
            text = text.partition(";")[0]
        if self.isCommand or not isURL(url):
            return text
        text = withoutKeys(text, url)
        if self.opener is not None or not isinstance(error, LoginRequired):
            return text
        scopes = [f"--scope={each}" for each in error.scopes]
        leave = ["--allow-unencrypted"] if self.options.get("allowUnencrypted") else []
        command = shlex.join(["twisted-mcp", "login", *scopes, *leave, shownURL(url)])
        if _HIDDEN in shownURL(url):
            return f"{text}; run, with the whole URL: {command}"
        return f"{text}; run{', with the same query' if '?' in url else ''}: {command}"
