"""How the process of `twistd mcp` ends."""

import atexit
import gc
import os
import sys
from contextlib import suppress
from errno import EADDRINUSE
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.error import CannotListenError

from .._app.server import Server, assemblerOf
from .._app.stdio import StdioService, endWithHost, stopReactor
from .._async.internals import wakeAtSignals
from .._server.strangers import Exposed
from .children import OwnStreams

# After a failed start, to accept and answer the connections that were made in the meantime.
_ANSWER_SECONDS = 0.25


class HostedService(StdioService):
    """Stdio in a process that a host has started, and that must not outlive it."""

    def __init__(self, server: Server) -> None:
        super().__init__(server)
        self._ownStreams = OwnStreams()

    def startService(self) -> None:
        # twistd has replaced the streams by now, and twist does so just before the reactor runs.
        # Twisted's stand-ins have no descriptor, which breaks `subprocess`.
        self._ownStreams.restore()
        self._assembler.reactor.callWhenRunning(self._ownStreams.restore)
        endWithHost(self)
        wakeAtSignals(self._assembler.reactor)
        _reuseFreedMemory()
        stopScanningImports()
        super().startService()
        self._ownStreams.remember()


def exitIfStartFails(server: Server, hasListeners: bool) -> Deferred[None]:
    """End with status 1 if a start-up hook fails, and with a plain message if a listener does."""
    sys.excepthook = _explain
    assembly = assemblerOf(server).current()

    def failed(failure: object) -> None:
        if assembly.lifecycle.failed:
            # Exiting from inside the reactor would give status 0.
            atexit.register(_exit, 1)
            stopReactor(assembly.reactor, _ANSWER_SECONDS if hasListeners else 0)

    return assembly.lifecycle.whenReady().addErrback(failed)


def _explain(kind: type[BaseException], error: BaseException, traceback: Any) -> None:
    # Not an `except` around the start: twistd needs the exception, to tidy up and tell its parent.
    if not isinstance(error, CannotListenError | Exposed):
        sys.__excepthook__(kind, error, traceback)
        return
    problem = _cannotListen(error) if isinstance(error, CannotListenError) else error
    # To both, since under twistd `sys.stderr` leads to the log.
    for stream in {sys.stderr, sys.__stderr__}:
        print(f"mcp: {problem}", file=stream)


def _cannotListen(error: CannotListenError) -> str:
    place = os.fsdecode(error.port) if isinstance(error.port, bytes) else error.port
    place = f"{error.interface}:{place}" if error.interface else place
    cause = getattr(error.socketError, "strerror", None) or error.socketError
    # Text stands for a UNIX socket's lock.
    if isinstance(error.socketError, str) or getattr(error.socketError, "errno", 0) == EADDRINUSE:
        remedy = "Stop what holds it, or name another endpoint."
    else:
        remedy = "Check the port or the socket's folder, and your right to use it."
    return f"Couldn't listen on {place}: {str(cause).rstrip('.')}. {remedy}"


def _reuseFreedMemory() -> None:
    """Have glibc keep up to 16 MiB that large messages free, instead of faulting it in for each.

    It keeps twice the largest block that it has seen freed (mallopt(3)). This one is never touched.
    """
    bytes(8 * 2**20)


def stopScanningImports() -> None:
    """Keep the garbage collector from walking every module, a third of a burst of slow calls."""
    gc.freeze()
    # So that what the toolset made on import is still finalised, cycles and all.
    atexit.register(gc.unfreeze)


def _exit(status: int) -> None:
    for stream in (sys.stdout, sys.stderr, sys.__stdout__, sys.__stderr__):
        with suppress(AttributeError, OSError, ValueError):
            stream.flush()  # type: ignore[union-attr]
    os._exit(status)
