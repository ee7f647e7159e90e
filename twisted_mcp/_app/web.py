"""The two ways to serve over HTTP: as a resource in a Site, and on a port of its own."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Self

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IStreamServerEndpoint
from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from .._http.admission import Admission
from .._http.authentication import Authenticate, Authenticator, listed
from .._http.endpoint import Endpoint
from .._http.origins import Origins
from .._http.replication import SessionReplication, changeSharer
from .._http.sessionendpoint import SessionEndpoint
from .._http.sessionids import SessionIds
from .._http.sessions import Sessions
from .._http.site import GuardedSite
from .._http.traffic import Traffic
from .._http.webrequest import WebRequest
from .._server.parts import GRACE_SECONDS
from .._toolset.caller import Caller
from .assembly import Assembly
from .listeners import Listener
from .server import Server, assemblerOf


def _assembleHTTP(parts: Assembly) -> Admission:
    """Once for a server, since a Klein route or a realm may make a resource for each request."""
    reactor, settings, factory = parts.reactor, parts.settings, parts.sessions
    traffic = Traffic(parts.shares, parts.lifecycle, reactor)
    sessions = Sessions(factory, parts.shares, changeSharer(parts.bus), reactor, settings)
    replication = SessionReplication(sessions, parts.bus, parts.lifecycle, reactor)
    ids = SessionIds(parts.sealer, reactor)
    sessionEndpoint = SessionEndpoint(sessions, ids, replication, traffic, factory, reactor)
    endpoint = Endpoint(
        traffic, sessionEndpoint, factory, parts.methods, parts.catalog, reactor, settings
    )
    parts.lifecycle.add(endpoint)
    return Admission(endpoint, traffic, parts.lifecycle, reactor, settings)


class MCPResource(Resource):
    """Streamable HTTP for both eras, at any path of any Site.

    `authenticate` is a `Bearer`, or a function of the request that gives a `Caller` or `None`.
    Loopback names and plain addresses are always answered; `hosts` lists other names that the
    server is reached by, and `origins` the web pages, besides local ones, that may call it.
    """

    isLeaf = True

    def __init__(
        self,
        server: Server,
        *,
        authenticate: Authenticate | None = None,
        hosts: Iterable[str] = (),
        origins: Iterable[str] = (),
    ) -> None:
        super().__init__()
        self._server = server
        self._assembler = assemblerOf(server)
        self._assembler.include(_assembleHTTP)
        self._authenticator = Authenticator(authenticate)
        self._origins = Origins([*listed(hosts), *self._authenticator.hosts], listed(origins))
        self._caller: Caller | None = None

    def forCaller(self, caller: Caller) -> Self:
        """This endpoint for someone who has logged in already, as a cred realm's avatar."""
        if not isinstance(caller, Caller):
            raise TypeError(f"forCaller takes a Caller, not a {type(caller).__name__}")
        view = copy(self)
        view._caller = caller
        return view

    def render(self, request: Any) -> int:
        self._serve(request, below=any(request.postpath or ()), ownsSite=False)
        return NOT_DONE_YET

    def _serve(self, request: Any, *, below: bool, ownsSite: bool) -> None:
        ours = WebRequest(request, below, ownsSite, self._authenticator, self._server.trace)
        admission = self._assembler.part(_assembleHTTP)
        admission.enter(ours, self._origins, self._authenticator, self._caller)


class HTTPService(Listener):
    """Serves `resource` at `/mcp`, with limits on bodies, connections and slow peers.

    A description binds TCP to loopback, and gives a UNIX socket to its owner, unless it says
    otherwise. Beyond loopback it needs authentication, or `allowUnauthenticated`.
    """

    def __init__(
        self,
        resource: MCPResource,
        endpoint: str | IStreamServerEndpoint,
        *,
        allowUnauthenticated: bool = False,
    ) -> None:
        exposable = allowUnauthenticated or not resource._authenticator.isOpen
        site = GuardedSite(resource, resource._server, resource._assembler.reactor)
        super().__init__(resource._server, endpoint, site, exposable)

    def _drain(self, timeout: float) -> Deferred[Any]:
        drained = assemblerOf(self._server).part(_assembleHTTP).drain(timeout)
        return drained.addCallback(lambda _: self._factory.hangUp(GRACE_SECONDS))
