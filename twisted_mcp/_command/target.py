"""Which server a command line names, and connecting to it."""

import os
import re
from argparse import Namespace
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import attrs
from twisted.internet.defer import Deferred

from .._client.client import Client
from .._client.connecting import connect, isURL, spawn
from .._client.errors import Disconnected, LoginRequired, TimedOut
from .._client.stream.process import wordsOf
from .._fetch.cleartext import Unencrypted
from .._platform import commands
from .._twistd.names import ASYNCIO_FLAG, NEEDS_ASYNCIO, RETRY_VARIABLE, twistedMCP
from .terminal import UsageError

TOKEN_VARIABLE = "TWISTED_MCP_TOKEN"

_ADDRESS = re.compile(r"\s*(https?://|(unix|tcp|tls|ssl):)", re.IGNORECASE)
_WAYS = "--toolset pkg.mod, a URL, an endpoint such as unix:mcp.sock, or -- COMMAND"


async def spawnServe(
    command: list[str], env: Mapping[str, str], **options: Any
) -> tuple[Client, list[str]]:
    """Start a toolset on the reactor that it needs. Gives its client, and the command."""
    try:
        return await spawn(command, env={**env, RETRY_VARIABLE: "1"}, **options), command
    except Disconnected as error:
        if error.status != NEEDS_ASYNCIO:
            raise
    command = [*command, ASYNCIO_FLAG]
    return await spawn(command, env=env, **options), command


def serveCommand(toolsets: Sequence[str], *flags: str) -> list[str]:
    named = [word for each in toolsets for word in ("--toolset", each)]
    return [*twistedMCP(), "serve", *flags, *named]


@attrs.frozen
class Target:
    """The server that a command line names, by just one of `toolsets`, `command` and `address`."""

    toolsets: list[str]
    command: list[str]
    address: str | None
    env: dict[str, str]
    headers: dict[str, str]
    token: str | None
    proxy: str | None = None
    allowUnencrypted: bool = False

    @property
    def usesLogin(self) -> bool:
        """Whether it is a URL for which no other credentials are given."""
        hasOwn = self.token is not None or "authorization" in map(str.lower, self.headers)
        return self.address is not None and isURL(self.address) and not hasOwn

    def connect(self, stderr: Callable[[str], object], **options: Any) -> Deferred[Client]:
        if self.address is not None:
            http: Any = {"token": self.token, "headers": self.headers or None, "proxy": self.proxy}
            return connect(self.address, allowUnencrypted=self.allowUnencrypted, **http, **options)
        # The server gets our whole environment, as it would if it were run from the same shell.
        options |= {"env": os.environ | self.env, "stderr": stderr}
        if self.command:
            return spawn(self.command, **options)
        started = spawnServe(serveCommand(self.toolsets), **options)
        return Deferred.fromCoroutine(started).addCallback(lambda both: both[0])

    def hintFor(self, error: object) -> str | None:
        """What to try, if `error` suggests that the server was named in the wrong way."""
        if self.command and isinstance(error, Disconnected) and error.status == 0:
            return "A script serves with runStdio(server); for a toolset, use --toolset FILE."
        if isinstance(error, LoginRequired) and self.address is not None:
            scopes = [f"--scope={each}" for each in error.scopes]
            leave = ["--allow-unencrypted"] if self.allowUnencrypted else []
            words = ["twisted-mcp", "login", *scopes, *leave, self.address.partition("?")[0]]
            # These may hold secrets, so they are named and not shown.
            given = {"query": "?" in self.address, "--proxy": self.proxy, "--header": self.headers}
            same = " and ".join(name for name in given if given[name])
            return f"Run{f', with the same {same}' if same else ''}: {commands.join(words)}"
        if isinstance(error, Unencrypted) and self.token == os.environ.get(TOKEN_VARIABLE, ""):
            return f"The token is from {TOKEN_VARIABLE}; unset that if it is for another server."
        isSilent = isinstance(error, TimedOut) and str(error).startswith("connecting")
        if isSilent and self.address is not None and not isURL(self.address):
            return "If it serves HTTP there, give its URL, such as http://127.0.0.1:8080/mcp."
        return None


def takeTarget(given: Namespace) -> Target:
    """The server that is named. An address is taken out of `given.words`."""
    words, command, address = given.words, given.command, None
    if len(command) == 1 and _ADDRESS.match(command[0]):
        address, command = command[0].strip(), []
    elif len(command) == 1:
        command = wordsOf(command[0])
    if given.toolset and (command or address):
        raise UsageError(f"name only one server: {_WAYS}")
    if not (given.toolset or command or address):
        places = [index for index, word in enumerate(words) if _ADDRESS.match(word)]
        if not places:
            raise UsageError(f"name a server: {_WAYS}")
        address = words.pop(places[-1]).strip()
    overHTTP = address is not None and isURL(address)
    if (given.token or given.header) and not overHTTP:
        raise UsageError("--token and --header are for an http:// or https:// URL")
    if given.proxy is not None and not overHTTP:
        raise UsageError("--proxy is for an http:// or https:// URL")
    if given.env and address is not None:
        raise UsageError("--env is for a server that this command starts")
    env = _pairs(given.env, "=", "--env takes NAME=VALUE")
    headers, token = headersIn(given), tokenIn(given) if overHTTP else None
    return Target(
        given.toolset, command, address, env, headers, token, given.proxy, given.allow_unencrypted
    )


def tokenIn(given: Namespace) -> str | None:
    """The variable may be set for another server, so it gives way to an Authorization header."""
    hasHeader = "authorization" in map(str.lower, headersIn(given))
    return given.token or (None if hasHeader else os.environ.get(TOKEN_VARIABLE)) or None


def routeIn(given: Namespace) -> dict[str, Any]:
    """The keywords of `connect`, `login` and `logout` that every subcommand has flags for."""
    headers, isAllowed = headersIn(given) or None, given.allow_unencrypted
    return {"headers": headers, "proxy": given.proxy, "allowUnencrypted": isAllowed}


def headersIn(given: Namespace) -> dict[str, str]:
    return _pairs(given.header, ":", "--header takes 'Name: value'")


def _pairs(texts: Sequence[str], separator: str, usage: str) -> dict[str, str]:
    parts = [text.partition(separator) for text in texts]
    if not all(name.strip() and found for name, found, _ in parts):
        raise UsageError(usage)
    return {name.strip(): value for name, _, value in parts}
