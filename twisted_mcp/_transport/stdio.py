"""Serving one host over stdin and stdout."""

import os
import sys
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

from .broker import attachBroker
from .descriptors import claim
from .pipes import PipeProtocol
from .server import Server


class StdioService(Service):
    """Serves over stdio in a program that owns its reactor. It never stops the reactor.

    From the moment it is made, stdout leads to stderr and stdin is empty, and they stay so.
    A process can have one, and start it once.
    """

    def __init__(self, server: Server) -> None:
        self._server = server
        self._streams = claim()
        self._descriptors: tuple[int, int] | None = self._streams.take()
        self._protocol: PipeProtocol | None = None
        self._waiting: list[Deferred[None]] | None = []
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
        protocol.connection.whenClosed().addCallback(self._ended)
        self._server._broker = attachBroker(protocol)
        started = core.lifecycle.retain()
        protocol.connect()
        started.addErrback(lambda failure: protocol.connection.close())

    def stopService(self) -> Deferred[None]:
        """Cancel what is open, flush, and close. A host that sends a signal will not wait long."""
        if not self.running or self._protocol is None:
            return succeed(None)
        super().stopService()
        lifecycle = self._server._core.lifecycle
        return self._protocol.connection.close().addCallback(lambda _: lifecycle.release(0))

    def whenDone(self) -> Deferred[None]:
        """Fires when the host has gone and its requests have drained, or the service is stopped."""
        if self._waiting is None:
            return succeed(None)
        self._waiting.append(Deferred())
        return self._waiting[-1]

    def _ended(self, _: None) -> None:
        waiting, self._waiting = self._waiting or [], None
        for done in waiting:
            done.callback(None)


def stopReactorWhenDone(service: StdioService) -> None:
    """For a process that exists to serve its host."""
    server = service._server
    reactor = server._core.reactor

    async def finish() -> None:
        await service.whenDone()
        # Otherwise a signal is stopping the reactor already.
        if service.running and service._protocol is not None:
            await server.close(0 if service._protocol.broken else server.drainTimeout)
            if service.running:
                stopReactor(reactor)

    Deferred.fromCoroutine(finish())


def stopReactor(reactor: Any) -> None:
    """Stop it, whether it has yet to run or is stopping already."""

    def stop() -> None:
        with suppress(ReactorNotRunning):
            reactor.stop()

    reactor.callLater(0, stop)


def runStdio(server: Server) -> None:
    """Run the reactor and serve over stdio, until the end of input or a signal.

    Afterwards stdin and stdout are as they were. It can be called once in a process.
    """
    reactor = server._core.reactor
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
    try:
        reactor.callWhenRunning(service.startService)
        reactor.addSystemEventTrigger("before", "shutdown", service.stopService)
        stopReactorWhenDone(service)
        reactor.run()
    finally:
        service._streams.restore()
    if server._core.lifecycle.hooks.failed:
        raise RuntimeError("a start-up hook failed; its traceback is in the log")
