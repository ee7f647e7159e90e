"""The flags of `twistd mcp` and `twisted-mcp serve`."""

import re
import sys
from collections.abc import Callable, Sequence
from math import isfinite
from typing import Any, NoReturn

import attrs
from twisted.python import usage

from .._app.settings import Settings
from .._async.internals import preferKqueue
from .._platform import MACOS, WINDOWS
from .._platform.forks import ForkGuard
from .._streams.descriptors import claim

_FLAGGED = {
    re.sub("[A-Z]", lambda capital: f"-{capital[0].lower()}", setting.name): setting
    for setting in attrs.fields(Settings)
    if "help" in setting.metadata
}
_SWITCHES = {flag: setting for flag, setting in _FLAGGED.items() if setting.default is False}
_NUMBERS = {flag: setting for flag, setting in _FLAGGED.items() if flag not in _SWITCHES}
_REPEATED_FOR_TOKENS = {
    "scope": "A scope that every token needs.",
    "issuer": "Take the tokens of this authorization server. Needs --resource.",
    "audience": "An audience that tokens may name, in place of --resource.",
    "scope-claim": "A claim that has a token's scopes. [default: scope, or else scp]",
    "scope-implies": "A scope and those that come with it, as in admin=read,write.",
    "name-claim": "A claim that names the caller. The first in a token counts. [default: sub]",
    "algorithm": "An algorithm that JWTs may be signed with. [default: RS256 and ES256]",
    "sign-in-allow": "Who may sign in, as in ann@example.com, *@example.com or group:NAME.",
    "sign-in-grant": "A scope and who has it, as in admin=ann@example.com or admin=group:NAME.",
}
_REPEATED = {
    "toolset": "A module or .py file, with :name for a toolset, server or factory in it.",
    "listen": "Serve JSON lines on an endpoint, such as unix:mcp.sock or tcp:9000.",
    "http": "Serve Streamable HTTP at /mcp on an endpoint, such as tcp:8080.",
    "allow-host": "Answer to this name in the Host header, as behind a proxy.",
    "allow-origin": "Let web pages of this origin call us.",
    "keep-listed": "With --search, list this tool all the same. It may have * in it.",
    "job": "Run this tool as a job for a host that takes no tasks. It may have * in it.",
    **_REPEATED_FOR_TOKENS,
}
_PATTERNS = {"keep-listed": "keepListed", "job": "jobs"}
# The process that a client reaches does these, so a child must not do them again.
_NOT_FOR_CHILD = ("search", "max-result-chars")
TOKEN_FLAGS = (
    *("token-file", "jwks", "resource", "audience-claim", "scope-prefix"),
    *("sign-in", "sign-in-client"),
    *("introspection-client", "introspection-url", *_REPEATED_FOR_TOKENS),
)
_HTTP_ONLY = ("allow-host", "allow-origin", "accept-id-tokens", *TOKEN_FLAGS)


def refuse(problem: object) -> NoReturn:
    # Twisted would write this to stdout, which a host reads as protocol, and exit 0 before 26.
    print(f"mcp: {problem}", file=sys.stderr)
    sys.exit(2)


def _number(flag: str) -> Callable[[str], float]:
    isWhole = _NUMBERS[flag].type in (int, int | None)

    def convert(text: str) -> float:
        try:
            value = int(text) if isWhole else float(text)
            if not isfinite(value):
                raise ValueError
        except ValueError:
            wanted = "a whole number" if isWhole else "a number of seconds"
            raise usage.UsageError(f"--{flag} takes {wanted}, not {text!r}") from None
        return value

    return convert


def _help(flag: str) -> str:
    text, default = _NUMBERS[flag].metadata["help"], _NUMBERS[flag].default
    return str(text) if default is None else f"{text} [default: {default}]"


class Options(usage.Options):
    """The command line after `mcp`."""

    synopsis = "--toolset pkg.mod [options]"
    longdesc = "Serve toolsets over stdio or, with --listen or --http, on endpoints."
    parent: Any
    command = "twistd mcp"
    # Whether the reactor is ours to choose, once the toolsets have shown what they need.
    choosesReactor = False
    printsURLs = False

    optParameters = [
        ["upstreams", None, None, "Also serve the servers in this file of mcpServers."],
        ["trace", None, None, "Append every message to this file."],
        ["audit-log", None, None, "Append a JSON line for each request and refusal to this file."],
        ["metrics", None, None, "Serve Prometheus metrics at /metrics on this endpoint."],
        ["tasks", None, None, "Keep tasks in this SQLite file, so that they survive a restart."],
        ["state", None, None, "Keep logins, pins and callers' folders in this folder."],
        ["redis", None, None, "Share tasks and notices with other processes, through this URL."],
        ["token-file", None, None, "Take the bearer tokens in this file."],
        ["jwks", None, None, "The URL of the issuer's keys, if its metadata does not give it."],
        ["resource", None, None, "The public URL of this endpoint."],
        ["audience-claim", None, None, "The claim that has a token's audience. [default: aud]"],
        ["scope-prefix", None, None, "What the issuer wants before a scope, such as api://shop/."],
        [
            "introspection-client",
            None,
            None,
            "Ask the issuer about each token, as the client with this id. "
            "Its secret is in TWISTED_MCP_INTROSPECTION_SECRET.",
        ],
        ["introspection-url", None, None, "Where to ask, if the issuer's metadata does not say."],
        ["sign-in", None, None, "Have people sign in at github, google or an OpenID issuer's URL."],
        [
            "sign-in-client",
            None,
            None,
            "Our client's id there. Its secret is in TWISTED_MCP_SIGN_IN_SECRET.",
        ],
        ["proxy", None, None, "Make outgoing HTTP requests through the proxy at this URL."],
        *([flag, None, None, _help(flag), _number(flag)] for flag in _NUMBERS),
    ]
    optFlags = [
        ["reload", None, "Restart the toolset when its source changes. For development."],
        ["accept-id-tokens", None, "Take ID tokens too, for an issuer that gives no other kind."],
        ["otel", None, "Report spans and durations to OpenTelemetry."],
        *([flag, None, setting.metadata["help"]] for flag, setting in _SWITCHES.items()),
    ]

    def __init__(self) -> None:
        super().__init__()
        self.update({flag: [] for flag in _REPEATED})

    @property
    def overStdio(self) -> bool:
        return not self["listen"] and not self["http"]

    def settings(self) -> dict[str, Any]:
        """The server's settings that flags have given."""
        numbers = {it.name: self[flag] for flag, it in _NUMBERS.items() if self[flag] is not None}
        patterns = {name: self[flag] for flag, name in _PATTERNS.items() if self[flag]}
        return numbers | patterns | {it.name: True for flag, it in _SWITCHES.items() if self[flag]}

    def forChild(self) -> list[str]:
        """The flags that belong to the process in which the toolsets run."""
        valued = [flag for flag in (*_NUMBERS, "tasks", "state") if self[flag] is not None]
        flags = [
            *(f"--toolset={each}" for each in self["toolset"]),
            *(f"--{flag}={self[flag]}" for flag in valued),
            *(f"--{flag}" for flag in _SWITCHES if self[flag] and "log" not in flag),
        ]
        return [each for each in flags if each[2:].partition("=")[0] not in _NOT_FOR_CHILD]

    def parseOptions(self, options: Sequence[str] | None = None) -> None:
        try:
            super().parseOptions(options)
        except usage.UsageError as error:
            mayBeTwistds = self.command == Options.command and "not recognized" in str(error)
            order = " (twistd's own, such as -n, go before mcp)" if mayBeTwistds else ""
            refuse(f"{error}{order}; see {self.command} --help")

    def parseArgs(self, *arguments: str) -> None:
        if arguments:
            raise usage.UsageError(f"{arguments[0]!r} needs a flag before it, such as --toolset")

    def postOptions(self) -> None:
        if not self["toolset"] and (self["reload"] or not self["upstreams"]):
            raise usage.UsageError("name what to serve, as in --toolset pkg.mod")
        for flag in (*TOKEN_FLAGS, "redis") if self["reload"] else ():
            if self[flag]:
                # The child would see no callers, so its scopes would guard nothing.
                raise usage.UsageError(f"--reload is for development, and cannot go with --{flag}")
        if self["state"] == "":
            raise usage.UsageError("--state needs a folder")
        for flag in _HTTP_ONLY:
            if self[flag] and not self["http"]:
                raise usage.UsageError(f"--{flag} is for HTTP, and there is no --http")
        parent: Any = self.parent or {}
        if self.overStdio:
            # Before any toolset is imported, since one may print or fork.
            ForkGuard(claim().disown)
            if "nodaemon" in parent:
                parent["nodaemon"] = True
                # By identity: a user may ask for a file of the default's name.
                if "pidfile" in parent and parent["pidfile"] is parent.defaults["pidfile"]:
                    parent["pidfile"] = ""
        elif WINDOWS and not parent.get("nodaemon", True):
            refuse("Windows cannot daemonise; run twistd -n mcp, which stays in the foreground")
        elif MACOS:
            preferKqueue()
        if parent:
            from .logs import takeOverLog

            takeOverLog(parent)


def _addRepeatable(flag: str, help: str) -> None:
    """Twisted keeps only the last value of a flag, unless the flag has a method."""

    def take(options: Options, value: str) -> None:
        options[flag].append(value)

    take.__doc__ = f"{help} Repeatable."
    setattr(Options, f"opt_{flag.replace('-', '_')}", take)


for _flag, _text in _REPEATED.items():
    _addRepeatable(_flag, _text)
