"""The service behind `twisted-mcp serve`, `twistd mcp` and `twist mcp`."""

import os
import sys
from pathlib import Path

from twisted.application.service import IService, MultiService

from .._app.server import Server, assemblerOf
from .._app.stdio import chooseReactor
from .._async.internals import asyncioLoopOf
from .._platform.sockets import USUAL_DESCRIPTORS, allowDescriptors
from .._streams.descriptors import claim
from .._toolset.toolset import Toolset, registryOf
from .._wire.codec import dumps
from .hangup import ReloadAtHangUp
from .loading import LoadError, announced, loadServer
from .names import DESCRIBE_VARIABLE, NEEDS_ASYNCIO, RETRY_VARIABLE, twistedMCP
from .options import Options, refuse
from .process import HostedService, exitIfStartFails
from .readfiles import noteReads

__all__ = ["Options", "makeService"]


def makeService(options: Options) -> MultiService:
    folder = Path((options.parent or {}).get("rundir", ".")).resolve()
    try:
        mayRestart = os.environ.pop(RETRY_VARIABLE, None)
        isAsked = os.environ.pop(DESCRIBE_VARIABLE, None)
        hasStarted = noteReads()
        server = _server(options, folder)
        assembler = assemblerOf(server)
        if isAsked:
            _describe(server)
        if options.choosesReactor:
            chooseReactor(server, options.overStdio)
        if mayRestart and assembler.catalog.needsAsyncio() and not asyncioLoopOf(assembler.reactor):
            raise SystemExit(NEEDS_ASYNCIO)
        for name, value in options.settings().items():
            setattr(server, name, value)
        if options["trace"]:
            from .trace import Trace

            server.trace = Trace(str(folder / Path(options["trace"]).expanduser()))
        if options["audit-log"] is not None:
            from .._visibility.audit import checkWritable

            server.auditLog = folder / Path(options["audit-log"]).expanduser()
            checkWritable(server.auditLog)
        if options["audit-arguments"] and server.auditLog is None:
            raise ValueError("--audit-arguments needs --audit-log")
        if options["metrics"] is not None:
            server.metrics = options["metrics"]
        if options["tasks"] and not options["reload"]:
            server.tasks = folder / Path(options["tasks"]).expanduser()
        if options["state"]:
            server.state = folder / Path(options["state"]).expanduser()
        if options["redis"]:
            server.redis = options["redis"]
        if options["otel"]:
            from .._visibility.telemetry import Telemetry

            server.middleware = [Telemetry(), *server.middleware]
        if server.redis is not None or server.bus is not None:
            from .._cluster.sharing import checkSharing

            checkSharing(server)
        services = _services(server, options, folder)
        # Now, so that a setting which cannot be used is refused like a bad flag.
        assembler.current()
    except (LoadError, ValueError, OSError) as error:
        refuse(error)
    everything = MultiService()
    for service in [ReloadAtHangUp(server), *services]:
        service.setServiceParent(everything)
    exitIfStartFails(server, hasListeners=not options.overStdio).addCallback(hasStarted)
    return everything


def _describe(server: Server) -> None:
    declared = assemblerOf(server).catalog.userSettings()
    settings = {name: each.describe() for name, each in declared.items()}
    about = dumps({"name": announced(server)[0], "settings": settings})
    print(f"\n{DESCRIBE_VARIABLE} {about}", file=sys.stderr, flush=True)


def _server(options: Options, folder: Path) -> Server:
    if options["reload"]:
        from .reloading import reloading

        server = Server([])
        reactor = assemblerOf(server).reactor
        flags = ["--reactor=asyncio"] if asyncioLoopOf(reactor) else []
        command = [*twistedMCP(), "serve", *flags, *options.forChild()]
        isForHost = options.overStdio and claim().leadToHost
        added: list[Toolset] = [reloading(options["toolset"], command, folder, reactor, isForHost)]
    else:
        server, added = loadServer(options["toolset"], folder), []
    if options["upstreams"]:
        from .._gateway.config import upstreams

        file = folder / Path(options["upstreams"]).expanduser()
        isAllowed = bool(options["allow-unencrypted"])
        added.append(upstreams(file, proxy=options["proxy"], allowUnencrypted=isAllowed))
    for toolset in added:
        assemblerOf(server).catalog.mount(registryOf(toolset), None)
    return server


def _services(server: Server, options: Options, folder: Path) -> list[IService]:
    if options.overStdio:
        allowDescriptors(USUAL_DESCRIPTORS)
        return [HostedService(server)]
    from .listening import listeningServices

    return listeningServices(server, options, folder)
