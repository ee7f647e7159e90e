"""The services of a process that listens, as against one that a host has started."""

import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from twisted.application.service import IService, Service
from twisted.logger import Logger

from .._app.listeners import Listener, ListenService
from .._app.server import Server, assemblerOf
from .._app.stdio import endIfStuckAtSignal
from .._async.internals import takeStatusPipe, wakeAtSignals
from .._platform.forks import ForkGuard
from .._platform.sockets import USUAL_DESCRIPTORS, allowDescriptors
from .._streams.descriptors import disownSockets
from .children import OwnStreams
from .options import Options
from .process import stopScanningImports

_log = Logger("twisted_mcp")


def listeningServices(server: Server, options: Options, folder: Path) -> list[IService]:
    services: list[Listener] = [ListenService(server, each) for each in options["listen"]]
    if options["http"]:
        from .http import httpServices

        services += httpServices(server, options, folder)
        if options["listen"] and (options["token-file"] or options["issuer"] or server.signIn):
            _log.warn(
                "Tokens guard only --http; whoever reaches --listen may use all that has no scopes"
            )
    allowDescriptors(server.maxConnections * len(services) + USUAL_DESCRIPTORS)
    children = ChildrenOfListeners(assemblerOf(server).reactor, services)
    process = ListenerProcess(server, options.parent or {}, services if options.printsURLs else [])
    return [children, *services, process]


class ChildrenOfListeners(Service):
    """Must start before the listeners, since a start-up hook may start a process.

    Nothing is done any earlier, since twistd itself forks in order to become a daemon.
    """

    def __init__(self, reactor: Any, listeners: Sequence[Listener]) -> None:
        self._reactor = reactor
        self._listeners = listeners
        self._streams = OwnStreams()

    def startService(self) -> None:
        super().startService()
        ForkGuard(lambda: disownSockets([each.address for each in self._listeners]))
        # twistd has replaced the streams by now, and twist does so just before the reactor runs.
        self._streams.giveDescriptors()
        self._reactor.callWhenRunning(self._streams.giveDescriptors)


class ListenerProcess(Service):
    """Has a signal always work, and tells whoever launched us how the start-up hooks went.

    twistd's parent exits with their status. Where each of `printed` listens goes to stdout.
    """

    def __init__(self, server: Server, twistd: Any, printed: Sequence[Listener]) -> None:
        self._server = server
        self._twistd = twistd
        self._printed = printed

    def startService(self) -> None:
        super().startService()
        reactor = assemblerOf(self._server).reactor
        reactor.callWhenRunning(endIfStuckAtSignal, self._server)
        wakeAtSignals(reactor)
        stopScanningImports()
        # Left to twistd, the parent would be told of success before the reactor has run.
        pipe = takeStatusPipe(self._twistd)

        def report(failure: object) -> None:
            assert pipe is not None
            with suppress(OSError), open(pipe, "wb") as parent:
                parent.write(b"0" if failure is None else b"1 the server failed to start")

        lifecycle = assemblerOf(self._server).current().lifecycle
        if pipe is not None:
            lifecycle.whenReady().addBoth(report)
        # Not before the reactor runs, as only then does a signal drain.
        reactor.callWhenRunning(lambda: lifecycle.whenReady().addBoth(self._print))

    def _print(self, failure: object) -> None:
        lines = "".join(f"{each._location()}\n" for each in self._printed if each.address)
        if failure is None and lines and sys.__stdout__ is not None:
            # Nobody need be reading, and the buffer of `print` would fail again at the exit.
            with suppress(OSError):
                os.write(1, os.fsencode(lines))
