"""The service behind `twistd mcp` and `twist mcp`."""

from pathlib import Path

from twisted.application.service import IService, MultiService

from .._transport.listeners import ListenService
from .._transport.server import Server
from .loading import LoadError, loadServer
from .options import Options, refuse
from .process import HostedService, exitIfStartFails
from .trace import Trace

__all__ = ["Options", "makeService"]


def makeService(options: Options) -> IService:
    folder = Path((options.parent or {}).get("rundir", ".")).resolve()
    try:
        server = loadServer(options["toolset"], folder)
        for name, value in options.settings().items():
            setattr(server, name, value)
        if options["trace"]:
            server.trace = Trace(str(folder / Path(options["trace"]).expanduser()))
        services = _services(server, options)
    except (LoadError, ValueError, OSError) as error:
        refuse(error)
    everything = MultiService()
    for service in services:
        service.setServiceParent(everything)
    exitIfStartFails(server)
    return everything


def _services(server: Server, options: Options) -> list[IService]:
    if options.overStdio:
        return [HostedService(server)]
    exposed = bool(options["allow-unauthenticated"])
    return [ListenService(server, each, allowUnauthenticated=exposed) for each in options["listen"]]
