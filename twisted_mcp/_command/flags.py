"""The command line of `twisted-mcp`: its subcommands, their flags and their help."""

import os
import shlex
from argparse import (
    REMAINDER,
    SUPPRESS,
    ArgumentParser,
    ArgumentTypeError,
    Namespace,
    RawDescriptionHelpFormatter,
)
from collections.abc import Sequence
from contextlib import suppress
from math import inf

from .._wire.revisions import LIBRARY_VERSION, REVISIONS
from .target import TOKEN_VARIABLE

_SERVER = (
    "SERVER is --toolset pkg.mod, a URL, an endpoint such as unix:mcp.sock or tcp:HOST:PORT, "
    "or -- and then a command."
)
_HELP = {
    # `main` takes these two before anything is parsed.
    "serve": "Serve toolsets or other servers, on stdio or on endpoints.",
    "bundle": "Pack a toolset as an MCP Bundle, which desktop hosts install.",
    "list": "Show a server's tools, resources and prompts.",
    "call": "Call a tool.",
    "read": "Read a resource.",
    "prompt": "Get a prompt.",
    "check": "Report what will fail in real hosts.",
    "pin": "Show how the tools of pinned upstreams have changed, and accept that.",
    "config": "Print the JSON for a host's settings.",
    "login": "Log in to a URL with OAuth, for all later commands.",
    "logout": "Forget the login to a URL, and revoke its tokens.",
    "sign-out": "End a person's logins at a server of yours, and delete their credentials.",
    "bridge": "Join stdio to a URL, or to a daemon's socket.",
}
# The words that a subcommand takes before its server.
_WORDS = dict.fromkeys(("call", "prompt"), "NAME ['{JSON}' | KEY=VALUE ...] ") | {"read": "URI "}

SECRET_VARIABLE = "TWISTED_MCP_CLIENT_SECRET"
# More arguments for `bridge`: those that hold secrets, since any user can read a command line.
BRIDGE_VARIABLE = "TWISTED_MCP_BRIDGE"


def parse(arguments: Sequence[str]) -> Namespace:
    """The flags, with `subcommand`, and the words after `--` as `command`. Exits on a mistake."""
    words = list(arguments)
    split = words.index("--") if "--" in words else len(words)
    chosen = _topParser().parse_args(words[:split])
    known = Namespace(subcommand=chosen.subcommand, command=words[split + 1 :], json=False)
    known.upstreams = None
    parser = _parserOf(chosen.subcommand)
    if chosen.subcommand == "bridge":
        try:
            chosen.rest += shlex.split(os.environ.get(BRIDGE_VARIABLE, ""))
        except ValueError as error:
            parser.error(f"{BRIDGE_VARIABLE} must be quoted as for a shell: {error}")
    return parser.parse_intermixed_args(chosen.rest, known)


def _topParser() -> ArgumentParser:
    parser = ArgumentParser(
        "twisted-mcp",
        usage="twisted-mcp SUBCOMMAND ... SERVER",
        description="Run an MCP server, or try any.\n\n"
        + "\n".join(f"  {name:10}{text}" for name, text in _HELP.items()),
        epilog=_SERVER.replace("PORT, ", "PORT,\n"),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=LIBRARY_VERSION)
    parser.add_argument("subcommand", type=_word, choices=_HELP, help=SUPPRESS)
    parser.add_argument("rest", nargs=REMAINDER, help=SUPPRESS).required = False
    return parser


def _parserOf(name: str) -> ArgumentParser:
    if name in ("login", "logout"):
        return _loginParser(name)
    if name == "pin":
        return _pinParser()
    if name == "sign-out":
        parser = ArgumentParser("twisted-mcp sign-out", description=_HELP[name])
        parser.add_argument("address", help="the person's email address, or ISSUER#SUBJECT")
        parser.add_argument("--state", metavar="DIR", help="the server's folder")
        parser.add_argument("--redis", metavar="URL", help="the server's Redis, if it has one")
        parser.add_argument("--allow-unencrypted", action="store_true", help="as for the server")
        return parser
    if name == "bridge":
        parser = ArgumentParser("twisted-mcp bridge", description=_HELP[name])
        parser.add_argument(
            "endpoint", help="a URL, or such as unix:mcp.sock or tcp:127.0.0.1:9000"
        )
        parser.add_argument("--token", help=f"a bearer token; or set ${TOKEN_VARIABLE}")
        _addRoute(parser)
        _addProtocol(parser)
        about = "seconds to wait for replies after the end of input (default: 30)"
        parser.add_argument("--timeout", type=_seconds, default=30.0, help=about)
        return parser
    usage = f"twisted-mcp {name} [options] {_WORDS.get(name, '')}SERVER"
    parser = ArgumentParser(f"twisted-mcp {name}", usage, _HELP[name], _SERVER, allow_abbrev=False)
    add = parser.add_argument
    add("words", nargs="*", help=SUPPRESS)
    for flag, value, about in [
        ("--toolset", "MODULE", "serve this module or .py file in a child"),
        ("--env", "NAME=VALUE", "a variable for a server that is started"),
        ("--root", "FOLDER", "a root to offer the server"),
    ]:
        add(flag, action="append", default=[], metavar=value, help=f"{about}; repeatable")
    add("--token", help=f"a bearer token; ${TOKEN_VARIABLE} keeps it out of the process list")
    _addRoute(parser)
    _addProtocol(parser)
    add("--timeout", type=_seconds, metavar="SECONDS", help="how long to wait for each answer")
    add("--json", action="store_true", help="print JSON")
    add("-v", "--verbose", action="store_true", help="show the server's stderr and debug logs")
    if name == "read":
        add("--raw", action="store_true", help="write the exact bytes, to a file or a pipe")
    if name == "check":
        add("--upstreams", metavar="FILE", help="in place of SERVER, try each entry of this file")
        add("--state", metavar="DIR", help="with --upstreams, the gateway's folder, to try it too")
    if name == "config":
        add("--bridge", action="store_true", help="for a URL, an entry that launches a bridge")
    if name in ("check", "config"):
        add("--name", help="the server's name in the host's settings")
    return parser


def _addRoute(parser: ArgumentParser) -> None:
    form, about = "'NAME: VALUE'", "an HTTP header for the server; repeatable"
    parser.add_argument("--header", action="append", default=[], metavar=form, help=about)
    about = "an outgoing HTTP proxy, as in http://HOST:PORT"
    parser.add_argument("--proxy", metavar="URL", help=about)
    about = "send credentials over plain HTTP to another machine"
    parser.add_argument("--allow-unencrypted", action="store_true", help=about)


def _addProtocol(parser: ArgumentParser) -> None:
    about = "speak this revision"
    parser.add_argument("--revision", type=_word, choices=REVISIONS, metavar="DATE", help=about)
    about = "the longest message to take from the server (default: 128 MiB)"
    parser.add_argument("--max-message-bytes", type=int, metavar="N", help=about)


def _pinParser() -> ArgumentParser:
    parser = ArgumentParser("twisted-mcp pin", description=_HELP["pin"], allow_abbrev=False)
    add = parser.add_argument
    add("tools", nargs="*", metavar="TOOL", help="accept only these, each as NAME or ENTRY/NAME")
    add("--upstreams", required=True, metavar="FILE", help="the gateway's file")
    add("--state", required=True, metavar="DIR", help="the gateway's folder")
    add("--dry-run", action="store_true", help="only show the differences")
    add("--timeout", type=_seconds, metavar="SECONDS", help="in place of each startTimeout")
    add("--proxy", metavar="URL", help="as for the gateway")
    add("--allow-unencrypted", action="store_true", help="as for the gateway")
    return parser


def _loginParser(name: str) -> ArgumentParser:
    usage = f"twisted-mcp {name} [options] URL"
    parser = ArgumentParser(f"twisted-mcp {name}", usage, _HELP[name], allow_abbrev=False)
    add = parser.add_argument
    add("url", metavar="URL", help="the server, such as https://example.com/mcp")
    _addRoute(parser)
    if name == "logout":
        return parser
    add("--scope", action="append", default=[], help="a scope to ask for; repeatable")
    about = "a further parameter for the issuer, such as access_type=offline; repeatable"
    add("--param", action="append", default=[], type=_pair, metavar="KEY=VALUE", help=about)
    for flag, value, about in [
        ("--issuer", "URL", "the only authorization server to use"),
        ("--client-id", "ID", "a client that you have registered there"),
        ("--client-secret", "SECRET", f"its secret; or set ${SECRET_VARIABLE}"),
        ("--private-key", "FILE", "its key, in PEM or as a JWK"),
        ("--client-metadata-url", "URL", "a metadata document to use as the client's id"),
        ("--redirect-url", "URL", "where the browser comes back to, if that is fixed"),
        ("--resource", "URI", "the resource to name in place of the server's own"),
    ]:
        add(flag, metavar=value, help=about)
    for flag, about in [
        ("--no-resource", "name no resource, for an issuer that refuses it"),
        ("--client-credentials", "log in as the client itself, with no browser"),
        ("--no-browser", "only print the address"),
        ("--assert-to-endpoint", "make the endpoint the audience of the private key's assertion"),
        ("--dpop", "bind the tokens to a key"),
        ("--allow-private", "let the login reach addresses more private than the server's"),
        ("--assume-pkce", "go on though the issuer does not say that it has PKCE"),
    ]:
        add(flag, action="store_true", help=about)
    about = "how long to wait for the browser (default: 300)"
    add("--timeout", type=_seconds, metavar="SECONDS", help=about)
    return parser


def _word(text: str) -> str:
    return text.strip().lower()


def _pair(text: str) -> tuple[str, str]:
    key, sign, value = text.partition("=")
    if not (sign and key.strip()):
        raise ArgumentTypeError("it takes KEY=VALUE, as in access_type=offline")
    return key.strip(), value


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < inf:
            return float(text)
    raise ArgumentTypeError(f"it takes a number of seconds above 0, not {text!r}")
