"""The `twisted-mcp` command: its flags, its reactor and its exit status."""

import os
import sys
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
from typing import Any, NoReturn

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.error import ReactorNotRunning
from twisted.logger import LogEvent, LogLevel, eventAsText, globalLogBeginner
from twisted.python.failure import Failure

from .._async.once import Once
from .._client.connecting import isURL
from .._client.errors import BadReply, Disconnected, TimedOut, ToolFailed
from .._wire.errors import ProtocolError
from .._wire.messages import errorObject
from .._wire.revisions import LIBRARY_VERSION, REVISIONS
from .bridge import bridge
from .check import check
from .commands import Job, callTool, getPrompt, listEverything, readResource
from .config import config
from .target import TOKEN_VARIABLE, takeTarget
from .terminal import Terminal, UsageError

REFUSED, MISUSED, UNAVAILABLE, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

_SERVER = (
    "SERVER is --toolset pkg.mod, a URL, an endpoint such as unix:mcp.sock or tcp:HOST:PORT, "
    "or -- and then a command."
)
# For each: what it does, the words that it takes, and its line of help.
_SUBCOMMANDS = {
    "list": (listEverything, "", "Show a server's tools, resources and prompts."),
    "call": (callTool, "NAME ['{JSON}' | KEY=VALUE ...] ", "Call a tool."),
    "read": (readResource, "URI ", "Read a resource."),
    "prompt": (getPrompt, "NAME ['{JSON}' | KEY=VALUE ...] ", "Get a prompt."),
    "check": (check, "", "Report what will fail in real hosts."),
    "config": (config, "", "Print the JSON for a host's settings."),
}
_BRIDGE = "Join stdio to a daemon's socket."


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    words = list(sys.argv[1:] if arguments is None else arguments)
    split = words.index("--") if "--" in words else len(words)
    chosen = _topParser().parse_args(words[:split])
    given = _parserOf(chosen.subcommand).parse_intermixed_args(chosen.rest)
    given.subcommand = chosen.subcommand
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    sys.exit(_run(given, words[split + 1 :]))


def _topParser() -> ArgumentParser:
    lines = {name: text for name, (_, _, text) in _SUBCOMMANDS.items()} | {"bridge": _BRIDGE}
    parser = ArgumentParser(
        "twisted-mcp",
        usage="twisted-mcp SUBCOMMAND ... SERVER",
        description="Try any MCP server.\n\n"
        + "\n".join(f"  {name:8}{text}" for name, text in lines.items()),
        epilog=_SERVER.replace("PORT, ", "PORT,\n"),
        formatter_class=RawDescriptionHelpFormatter,
    )
    parser.add_argument("--version", action="version", version=LIBRARY_VERSION)
    parser.add_argument("subcommand", type=_word, choices=lines, help=SUPPRESS)
    parser.add_argument("rest", nargs=REMAINDER, help=SUPPRESS).required = False
    return parser


def _parserOf(name: str) -> ArgumentParser:
    if name == "bridge":
        parser = ArgumentParser("twisted-mcp bridge", description=_BRIDGE)
        parser.add_argument("endpoint", help="such as unix:mcp.sock or tcp:127.0.0.1:9000")
        about = "seconds to wait for replies after the end of input (default: 30)"
        parser.add_argument("--timeout", type=_seconds, default=30.0, help=about)
        parser.set_defaults(json=False)
        return parser
    _, words, text = _SUBCOMMANDS[name]
    usage = f"twisted-mcp {name} [options] {words}SERVER"
    parser = ArgumentParser(f"twisted-mcp {name}", usage, text, _SERVER, allow_abbrev=False)
    add = parser.add_argument
    add("words", nargs="*", help=SUPPRESS)
    for flag, value, about in [
        ("--toolset", "MODULE", "serve this module or .py file with twistd mcp"),
        ("--env", "NAME=VALUE", "a variable for a server that is started"),
        ("--header", "'NAME: VALUE'", "an HTTP header"),
        ("--root", "FOLDER", "a root to offer the server"),
    ]:
        add(flag, action="append", default=[], metavar=value, help=f"{about}; repeatable")
    add("--token", help=f"a bearer token; ${TOKEN_VARIABLE} keeps it out of the process list")
    add("--revision", type=_word, choices=REVISIONS, metavar="DATE", help="speak this revision")
    add("--timeout", type=_seconds, metavar="SECONDS", help="how long to wait for each answer")
    add("--json", action="store_true", help="print JSON")
    add("-v", "--verbose", action="store_true", help="show the server's stderr and debug logs")
    if name == "read":
        add("--raw", action="store_true", help="write the exact bytes, to a file or a pipe")
    if name in ("check", "config"):
        add("--name", help="the server's name in the host's settings")
    return parser


def _word(text: str) -> str:
    return text.strip().lower()


def _seconds(text: str) -> float:
    with suppress(ValueError):
        if 0 < float(text) < inf:
            return float(text)
    raise ArgumentTypeError(f"it takes a number of seconds above 0, not {text!r}")


def _run(given: Namespace, command: list[str]) -> int:
    from twisted.internet import reactor as installed

    reactor: Any = installed
    terminal = Terminal()
    jobs: list[Job] = []
    ended: Once[None] = Once()
    status = INTERRUPTED

    async def work() -> int:
        if given.subcommand != "bridge":
            jobs.append(Job(reactor, terminal, given, takeTarget(given, command)))
            return await _SUBCOMMANDS[given.subcommand][0](jobs[0])
        if isURL(given.endpoint) or command:
            raise UsageError("bridge takes an endpoint of --listen; give a host a URL directly")
        return await bridge(reactor, given.endpoint, given.timeout)

    def start() -> None:
        running = Deferred.fromCoroutine(work())
        reactor.addSystemEventTrigger("before", "shutdown", interrupt, running)
        running.addErrback(_explain, terminal, given, jobs).addBoth(finish)

    def interrupt(running: Deferred[int]) -> Deferred[None]:
        running.cancel()
        return ended.wait()

    def finish(outcome: int | Failure) -> None:
        nonlocal status
        status = REFUSED if isinstance(outcome, Failure) else outcome
        ended.fire(None)
        with suppress(ReactorNotRunning):
            reactor.stop()

    def observe(event: LogEvent) -> None:
        # `check` reports noise in its own words.
        least = LogLevel.error if given.subcommand == "check" else LogLevel.warn
        if event["log_level"] >= least:
            terminal.note(eventAsText(event, includeTimestamp=False, includeSystem=False))

    observers: Any = [observe]
    globalLogBeginner.beginLoggingTo(observers, redirectStandardIO=False)
    reactor.callWhenRunning(start)
    reactor.run()
    terminal.clear()
    return status


def _explain(failure: Failure, terminal: Terminal, given: Namespace, jobs: list[Job]) -> int:
    error = failure.value
    if isinstance(error, CancelledError):
        return INTERRUPTED
    if isinstance(error, BrokenPipeError):
        # Or Python would fail again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return PIPE_CLOSED
    if isinstance(error, ToolFailed | ProtocolError):
        status = REFUSED
    elif isinstance(error, BadReply | Disconnected | TimedOut):
        status = UNAVAILABLE
    elif isinstance(error, UsageError | ValueError):
        status = MISUSED
    else:
        terminal.note(failure.getTraceback())
        return REFUSED
    if isinstance(error, ProtocolError) and given.json:
        terminal.sayJSON({"error": errorObject(error)})
    if "in the server's log" in str(error) and jobs and jobs[0].serverLog:
        terminal.note(jobs[0].serverLog.rstrip())
    terminal.note(f"twisted-mcp: {str(error).replace('with timeout=', 'with --timeout')}")
    if jobs and (hint := jobs[0].target.hintFor(error)):
        terminal.note(hint)
    return status
