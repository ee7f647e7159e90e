"""Serving one host over stdin and stdout."""

import os
import signal
import sys
import threading
from contextlib import suppress
from functools import partial
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.internet.error import ReactorNotRunning
from twisted.logger import (
    FilteringLogObserver,
    LogLevelFilterPredicate,
    globalLogBeginner,
)

from .._async.internals import hasBegunLogging, wakeAtSignals
from .._async.logstream import LogStream
from .._async.once import Once
from .._platform.forks import ForkGuard
from .._platform.standard import STOP_SIGNALS
from .._server.parts import GRACE_SECONDS
from .._streams.descriptors import claim
from .._streams.pipes import PipeProtocol
from .._streams.watchdog import EXIT_SECONDS, Watchdog, onSignal
from .server import Server, assemblerOf


class StdioService(Service):
    """Serves over stdio in a program that owns its reactor. It never stops the reactor.

    From the moment it is made, stdout leads to stderr and stdin is empty, and they stay so.
    A process can have one, and start it once.
    """

    _givesBack = False

    def __init__(self, server: Server) -> None:
        self._assembler = assemblerOf(server)
        self._server = server
        self._streams = claim()
        self._descriptors: tuple[int, int] | None = self._streams.take()
        self._protocol: PipeProtocol | None = None
        self._done: Once[None] = Once()
        self._input: Once[int] = Once()

    def startService(self) -> None:
        if self._descriptors is None:
            raise RuntimeError("stdio can be served only once in a process")
        super().startService()
        descriptors, self._descriptors = self._descriptors, None

        def release() -> None:
            for descriptor in descriptors:
                os.close(descriptor)
            if not self._givesBack:
                self._streams.forget()

        def failed(failure: object) -> None:
            # A hook that fails at once does so before the reactor has read anything.
            protocol.readWhatHasCome()
            # With time to drain, so that the requests that waited are told why.
            protocol.connection.close(GRACE_SECONDS)

        assembly = self._assembler.retain()
        self._protocol = protocol = assembly.pipeProtocol(
            *descriptors, release, isStdio=True, isRelayed=not self._streams.leadToHost
        )
        protocol.connection.whenClosed().addCallback(self._done.fire)
        started = assembly.lifecycle.start()
        protocol.connect()
        self._input.fire(descriptors[0])
        started.addErrback(failed)

    def stopService(self) -> Deferred[None]:
        """Cancel what is open, flush, and close. A host that sends a signal will not wait long."""
        if not self.running or self._protocol is None:
            return succeed(None)
        super().stopService()
        return self._protocol.connection.close().addCallback(lambda _: self._assembler.release(0))

    def whenDone(self) -> Deferred[None]:
        """Fires when the host has gone and its requests have drained, or the service is stopped."""
        return self._done.wait()


class _Borrowing(StdioService):
    """Keeps the way back to the real stdin and stdout, for `runStdio` to give them back."""

    _givesBack = True


def endWithHost(service: StdioService) -> Watchdog:
    """Stop the reactor when the host has gone, and the process if the reactor will not stop."""
    server = service._server
    reactor = service._assembler.reactor
    watchdog = Watchdog(reactor)
    reactor.addSystemEventTrigger(
        "before", "shutdown", lambda: watchdog.arm(int(hasFailed(server)))
    )
    for number in STOP_SIGNALS:
        reactor.callWhenRunning(onSignal, number, partial(watchdog.arm, 128 + number))
    service._input.wait().addCallback(watchdog.armAtHangUp, server.drainTimeout + EXIT_SECONDS)

    async def finish() -> None:
        await service.whenDone()
        # If the service has been stopped, a signal is stopping the reactor already.
        if service.running and service._protocol is not None:
            if service._protocol.broken:
                watchdog.arm()
            await server.close(0 if service._protocol.broken else server.drainTimeout)
            if service.running:
                stopReactor(reactor)

    Deferred.fromCoroutine(finish())
    return watchdog


def endIfStuckAtSignal(server: Server) -> None:
    """For a process of listeners, whose drain has no fixed length."""
    reactor = assemblerOf(server).reactor
    arm = partial(Watchdog(reactor).armIfStuck, server.drainTimeout + EXIT_SECONDS)
    for number in STOP_SIGNALS:
        onSignal(number, arm)


def hasFailed(server: Server) -> bool:
    return assemblerOf(server).current().lifecycle.failed


def stopReactor(reactor: Any, delay: float = 0) -> None:
    """Stop it, whether it has yet to run or is stopping already."""

    def stop() -> None:
        with suppress(ReactorNotRunning):
            reactor.stop()

    reactor.callLater(delay, stop)


def chooseReactor(server: Server, forStdio: bool) -> None:
    """Install the asyncio reactor if a handler needs it, and none has been chosen yet."""
    catalog = assemblerOf(server).catalog
    isChosen = server.reactor is not None or "twisted.internet.reactor" in sys.modules
    if not isChosen and catalog.needsAsyncio():
        from .._async import selectorreactor

        selectorreactor.install(forStdio)


def logToStderr() -> None:
    """Unless the program has chosen where its log goes."""
    if not hasBegunLogging() and sys.stderr:
        observer = FilteringLogObserver(LogStream(2), [LogLevelFilterPredicate()])
        globalLogBeginner.beginLoggingTo([observer], redirectStandardIO=False)


def runStdio(server: Server) -> None:
    """Run the reactor and serve over stdio, until the end of input or a signal.

    Afterwards stdin, stdout and the signal handlers are as they were. If something stuck keeps the
    reactor from stopping, the process exits instead. It can be called once in a process.

    If no reactor is installed yet and a handler has `asyncio=True`, it installs the asyncio one.
    """
    chooseReactor(server, forStdio=True)
    reactor = assemblerOf(server).reactor
    if reactor.running:
        raise RuntimeError("runStdio runs the reactor, and it is running; use StdioService")
    service = _Borrowing(server)
    logToStderr()
    hasSignals = threading.current_thread() is threading.main_thread()
    handlers = {number: signal.getsignal(number) for number in STOP_SIGNALS if hasSignals}
    watchdog = endWithHost(service)
    forks = ForkGuard(service._streams.disown)
    stopWaking = wakeAtSignals(reactor)
    try:
        reactor.callWhenRunning(service.startService)
        reactor.addSystemEventTrigger("before", "shutdown", service.stopService)
        reactor.run(installSignalHandlers=hasSignals)
    finally:
        # The reactor leaves its own, which would make the program deaf to these signals.
        for number, handler in handlers.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
        stopWaking()
        watchdog.disarm()
        forks.stop()
        service._streams.restore()
    if hasFailed(server):
        raise RuntimeError("a start-up hook failed; the log says why")
