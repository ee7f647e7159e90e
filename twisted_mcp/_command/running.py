"""Running a subcommand that acts as a client: its reactor, its log and its exit status."""

import os
import sys
from argparse import Namespace
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NoReturn

from twisted.internet.defer import CancelledError, Deferred
from twisted.internet.error import ReactorNotRunning
from twisted.logger import LogEvent, LogLevel, eventAsText, globalLogBeginner
from twisted.python.failure import Failure

from .._async.internals import wakeAtSignals
from .._async.once import Once
from .._client.connecting import isURL
from .._client.errors import BadReply, Disconnected, TimedOut, ToolFailed, saidIn, shown
from .._client.retryafter import waitInWords
from .._platform.sockets import USUAL_DESCRIPTORS, allowDescriptors
from .._platform.standard import meansNoReader, printUnicode
from .._wire.errors import ProtocolError
from .._wire.messages import errorObject, present
from .bridge import bridge
from .check import check
from .commands import Job, callTool, getPrompt, listEverything, readResource
from .config import config
from .flags import parse
from .keyboard import Keyboard
from .logins import logIn, logOut
from .target import routeIn, takeTarget, tokenIn
from .terminal import Terminal, UsageError

REFUSED, MISUSED, UNAVAILABLE, INTERRUPTED, PIPE_CLOSED = 1, 2, 3, 130, 141

_SUBCOMMANDS = {
    "list": listEverything,
    "call": callTool,
    "read": readResource,
    "prompt": getPrompt,
    "check": check,
    "config": config,
}
_LOGINS = {"login": logIn, "logout": logOut}
# The client's errors name its keywords, which here are flags. Most are those of `login`.
_FLAGS = {
    "with timeout=": "with --timeout",
    "raise maxMessageBytes": "raise --max-message-bytes",
    "with issuer=http": "with login --issuer http",
    "with issuer=": "with login --issuer",
    "with clientId=": "with login --client-id",
    "with scopes=": "with login --scope",
    'with params={"prompt": ""}': "with login --param prompt=",
    'with params={"audience": ...}': "with login --param audience=API",
    "with assertToEndpoint=True": "with login --assert-to-endpoint",
    "with resource=False": "with login --no-resource",
    "with resource=": "with login --resource",
    "with allowPrivate=True": "with login --allow-private",
    "with assumePKCE=True": "with login --assume-pkce",
    "redirectURL must": "--redirect-url must",
    "clientMetadataURL must": "--client-metadata-url must",
}


def run(arguments: Sequence[str]) -> NoReturn:
    given = parse(arguments)
    printUnicode()
    allowDescriptors(USUAL_DESCRIPTORS)
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            stream.reconfigure(errors="backslashreplace")
    if given.subcommand == "bridge" and isURL(given.endpoint) and not given.command:
        sys.exit(_bridgeURL(given))
    sys.exit(_runReactor(given))


def _bridgeURL(given: Namespace) -> int:
    """It is a gateway with one upstream, so the host and the server may be of different eras."""
    # Imported late, as no other command loads the server.
    from .._app.server import Server
    from .._app.stdio import runStdio
    from .._gateway.connections.source import shownURL
    from .._gateway.upstream import SoleUpstream

    url = given.endpoint.strip()
    try:
        options = present(token=tokenIn(given), revision=given.revision, **routeIn(given))
        options |= present(maxMessageBytes=given.max_message_bytes)
        upstream = SoleUpstream(shownURL(url), url, True, **options)
        runStdio(Server(upstream, drainTimeout=given.timeout))
    except (UsageError, ValueError) as error:
        Terminal().note(f"twisted-mcp: {error}")
        return MISUSED
    return 0


async def perform(reactor: Any, terminal: Terminal, given: Namespace) -> int:
    """Do what the command line says, explain any failure, and give the exit status."""
    job = None
    try:
        if given.subcommand in _LOGINS:
            return await _LOGINS[given.subcommand](reactor, terminal, given)
        # These three are imported late, as they load the server.
        if given.subcommand == "pin":
            from .pin import pin

            return await pin(reactor, terminal, given)
        if given.subcommand == "sign-out":
            from .signout import signOut

            return await signOut(reactor, terminal, given)
        if given.upstreams is not None:
            from .survey import survey

            return await survey(reactor, terminal, given)
        if given.subcommand != "bridge":
            job = Job(reactor, terminal, given, takeTarget(given), Keyboard(reactor))
            return await _SUBCOMMANDS[given.subcommand](job)
        if given.command:
            raise UsageError("bridge takes a URL or an endpoint; give a host a command directly")
        if given.header or given.token or given.proxy or given.revision:
            flags = "--header, --token, --proxy and --revision"
            raise UsageError(f"{flags} are for an http:// or https:// URL")
        return await bridge(reactor, given.endpoint, given.timeout)
    except Exception:
        return _explain(Failure(), terminal, given, job)


def logObserver(terminal: Terminal, given: Namespace) -> Any:
    """Shows the warnings and errors that the client logs."""
    # The client warns of each line that is not a message. `check` reports those in its own words.
    least = LogLevel.error if given.subcommand in ("check", "pin") else LogLevel.warn

    def observe(event: LogEvent) -> None:
        isInTable = given.upstreams is not None and "problem" in event
        if event["log_level"] >= least and not isInTable:
            terminal.note(eventAsText(event, includeTimestamp=False, includeSystem=False))

    return observe


def _runReactor(given: Namespace) -> int:
    """Not `task.react`, since a signal has to cancel the work and wait for the server to end."""
    from twisted.internet import reactor as installed

    reactor: Any = installed
    terminal = Terminal()
    ended: Once[None] = Once()
    status = INTERRUPTED

    def start() -> None:
        running = Deferred.fromCoroutine(perform(reactor, terminal, given))
        reactor.addSystemEventTrigger("before", "shutdown", interrupt, running)
        running.addBoth(finish)

    def interrupt(running: Deferred[int]) -> Deferred[None]:
        running.cancel()
        return ended.wait()

    def finish(outcome: int | Failure) -> None:
        nonlocal status
        status = REFUSED if isinstance(outcome, Failure) else outcome
        ended.fire(None)
        with suppress(ReactorNotRunning):
            reactor.stop()

    globalLogBeginner.beginLoggingTo([logObserver(terminal, given)], redirectStandardIO=False)
    reactor.callWhenRunning(start)
    wakeAtSignals(reactor)
    reactor.run()
    terminal.clear()
    return status


def _explain(failure: Failure, terminal: Terminal, given: Namespace, job: Job | None) -> int:
    error = failure.value
    if isinstance(error, CancelledError):
        return INTERRUPTED
    if meansNoReader(error):
        # Python flushes stdout at exit, which would fail again on the broken pipe.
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
    if "in the server's log" in str(error) and job and job.serverLog:
        terminal.note(job.serverLog.rstrip())
    message = str(error)
    if isinstance(error, ProtocolError):
        message += waitInWords(error.retryAfter)
        message += "" if error.data is None else f"\nIts data: {shown(error.data)}"
    elif not isinstance(error, ToolFailed) and not saidIn(error):
        # The others are in the server's words, which may happen to be like ours.
        for keyword, flag in _FLAGS.items():
            message = message.replace(keyword, flag)
    terminal.note(f"twisted-mcp: {message}")
    if job and (hint := job.target.hintFor(error)):
        terminal.note(hint)
    return status
