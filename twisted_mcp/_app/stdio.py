"""Serving one host over stdin and stdout."""

import os
import signal
import sys
import threading
from contextlib import suppress
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.internet.error import ReactorNotRunning
from twisted.logger import (
    FilteringLogObserver,
    LogLevelFilterPredicate,
    globalLogBeginner,
    textFileLogObserver,
)

from .._async.once import Once
from .._extensions.multibroker.extension import attachBroker
from .._server.lifecycle import GRACE_SECONDS
from .._streams.descriptors import claim
from .._streams.pipes import PipeProtocol
from .._streams.watchdog import Watchdog
from .server import Server, coreOf

_SIGNALS = (signal.SIGTERM, signal.SIGINT)


class StdioService(Service):
    """Serves over stdio in a program that owns its reactor. It never stops the reactor.

    From the moment it is made, stdout leads to stderr and stdin is empty, and they stay so.
    A process can have one, and start it once.
    """

    def __init__(self, server: Server) -> None:
        coreOf(server)
        self._server = server
        self._streams = claim()
        self._descriptors: tuple[int, int] | None = self._streams.take()
        self._protocol: PipeProtocol | None = None
        self._done: Once[None] = Once()
        self._givesBack = False

    def startService(self) -> None:
        if self._descriptors is None:
            raise RuntimeError("stdio can be served only once in a process")
        super().startService()
        core = self._server._core
        descriptors, self._descriptors = self._descriptors, None

        def release() -> None:
            for descriptor in descriptors:
                os.close(descriptor)
            if not self._givesBack:
                self._streams.forget()

        self._protocol = protocol = PipeProtocol(core, *descriptors, release, shared=False)
        protocol.connection.whenClosed().addCallback(self._done.fire)
        self._server._broker = attachBroker(protocol)
        started = core.lifecycle.retain()
        protocol.connect()
        # With time to drain, so that the requests that waited are told why.
        started.addErrback(lambda failure: protocol.connection.close(GRACE_SECONDS))

    def stopService(self) -> Deferred[None]:
        """Cancel what is open, flush, and close. A host that sends a signal will not wait long."""
        if not self.running or self._protocol is None:
            return succeed(None)
        super().stopService()
        lifecycle = self._server._core.lifecycle
        return self._protocol.connection.close().addCallback(lambda _: lifecycle.release(0))

    def whenDone(self) -> Deferred[None]:
        """Fires when the host has gone and its requests have drained, or the service is stopped."""
        return self._done.wait()


def endWithHost(service: StdioService) -> Watchdog:
    """Stop the reactor when the host has gone, and the process if the reactor will not stop."""
    server = service._server
    reactor, lifecycle = server._core.reactor, server._core.lifecycle
    watchdog = Watchdog()
    reactor.addSystemEventTrigger(
        "before", "shutdown", lambda: watchdog.arm(int(lifecycle.hooks.failed))
    )
    for number in _SIGNALS:
        reactor.callWhenRunning(watchdog.armOnSignal, number)

    async def finish() -> None:
        await service.whenDone()
        # Otherwise a signal is stopping the reactor already.
        if service.running and service._protocol is not None:
            if service._protocol.broken:
                watchdog.arm()
            await server.close(0 if service._protocol.broken else server.drainTimeout)
            if service.running:
                stopReactor(reactor)

    Deferred.fromCoroutine(finish())
    return watchdog


def stopReactor(reactor: Any) -> None:
    """Stop it, whether it has yet to run or is stopping already."""

    def stop() -> None:
        with suppress(ReactorNotRunning):
            reactor.stop()

    reactor.callLater(0, stop)


def runStdio(server: Server) -> None:
    """Run the reactor and serve over stdio, until the end of input or a signal.

    Afterwards stdin, stdout and the signal handlers are as they were. If something stuck keeps the
    reactor from stopping, the process exits instead. It can be called once in a process.
    """
    reactor = coreOf(server).reactor
    if reactor.running:
        raise RuntimeError("runStdio runs the reactor, and it is running; use StdioService")
    service = StdioService(server)
    service._givesBack = True
    # There is no public way to ask whether the program has begun logging.
    if getattr(globalLogBeginner, "_temporaryObserver", None) is not None and sys.stderr:
        observer = FilteringLogObserver(
            textFileLogObserver(sys.stderr), [LogLevelFilterPredicate()]
        )
        globalLogBeginner.beginLoggingTo([observer], redirectStandardIO=False)
    hasSignals = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in _SIGNALS if hasSignals}
    watchdog = endWithHost(service)
    try:
        reactor.callWhenRunning(service.startService)
        reactor.addSystemEventTrigger("before", "shutdown", service.stopService)
        reactor.run(installSignalHandlers=hasSignals)
    finally:
        # The reactor leaves its own, which would make the program deaf to these signals.
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        watchdog.disarm()
        service._streams.restore()
    if server._core.lifecycle.hooks.failed:
        raise RuntimeError("a start-up hook failed; the log says why")
