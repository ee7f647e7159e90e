"""How the process of `twistd mcp` ends."""

import atexit
import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred

from .._transport.server import Server
from .._transport.stdio import StdioService, stopReactor, stopReactorWhenDone

# Flushing and the shut-down hooks get two seconds each.
_EXIT_SECONDS = 4.5


class HostedService(StdioService):
    """Stdio in a process that a host has started, and that must not outlive it."""

    def startService(self) -> None:
        reactor = self._server._core.reactor
        reactor.callWhenRunning(self._running)
        reactor.addSystemEventTrigger("before", "shutdown", _exitSoon)
        stopReactorWhenDone(self)
        super().startService()

    def _running(self) -> None:
        # Twisted's stand-ins have no descriptor, which breaks `subprocess`.
        sys.stdout, sys.stderr = sys.__stdout__, sys.__stderr__
        if sys.stdout is not None:
            sys.stdout.reconfigure(line_buffering=True)
        for number in (signal.SIGTERM, signal.SIGINT):
            _exitSoonAfter(number)


def exitIfStartFails(server: Server) -> Deferred[None]:
    def failed(failure: object) -> None:
        if server._core.lifecycle.hooks.failed:
            # Exiting from inside the reactor would give status 0.
            atexit.register(_exit, 1)
            stopReactor(server._core.reactor)

    return server._core.lifecycle.hooks.whenReady().addErrback(failed)


def _exitSoonAfter(number: int) -> None:
    """In the handler itself, since the reactor may be stuck in a tool."""
    previous = signal.getsignal(number)

    def handle(*arguments: Any) -> None:
        _exitSoon(128 + number)
        previous(*arguments)  # type: ignore[operator, misc]

    if callable(previous):
        signal.signal(number, handle)


def _exitSoon(status: int = 0) -> None:
    """The reactor and the interpreter both wait for threads, and one may be stuck."""
    timer = threading.Timer(_EXIT_SECONDS, os._exit, [status])
    timer.daemon = True
    timer.start()


def _exit(status: int) -> None:
    for stream in (sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError):
            stream.flush()  # type: ignore[union-attr]
    os._exit(status)
