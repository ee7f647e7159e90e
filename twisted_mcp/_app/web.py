"""The two ways to serve over HTTP: as a resource in a Site, and on a port of its own."""

import re
from collections.abc import Iterable
from copy import copy
from typing import Any, Self

from twisted.internet.defer import Deferred
from twisted.web.resource import IResource, Resource
from twisted.web.server import NOT_DONE_YET

from .._async.providers import Provider, Renders, ServerEndpointLike
from .._http.admission import Admission
from .._http.authentication import Authenticate, Authenticator, publicURLOf
from .._http.endpoint import Endpoint
from .._http.listener.factory import ListenerFactory
from .._http.origins import Origins
from .._http.replication import SessionReplication, changeSharer
from .._http.request import HTTPRequest, RouteRequest
from .._http.sessionendpoint import SessionEndpoint
from .._http.sessionids import SessionIds
from .._http.sessions import Sessions
from .._http.traffic import Traffic
from .._http.webrequest import WebRequest
from .._server.parts import GRACE_SECONDS
from .._toolset.caller import Caller, listed
from .assembly import Assembly
from .listeners import Listener
from .server import Server, assemblerOf
from .signin import SignInResource, bearerOf, refuseLateSignIn


def _assembleHTTP(parts: Assembly) -> Admission:
    """Once for a server, since a Klein route or a realm may make a resource for each request."""
    reactor, settings, factory = parts.reactor, parts.settings, parts.sessions
    sessions = Sessions(factory, parts.shares, changeSharer(parts.bus), reactor, settings)
    parts.subscriptions.makeRoomBy(sessions.makeRoom)
    traffic = Traffic(sessions, parts.shares, parts.lifecycle, reactor)
    replication = SessionReplication(sessions, parts.bus, parts.lifecycle, reactor)
    ids = SessionIds(parts.sealer, reactor.seconds)
    sessionEndpoint = SessionEndpoint(sessions, ids, replication, traffic, factory, reactor)
    endpoint = Endpoint(traffic, sessionEndpoint, factory, parts.methods, reactor, settings)
    parts.lifecycle.add(traffic)
    parts.lifecycle.add(replication)
    return Admission(endpoint, traffic, parts.lifecycle, parts.strangers, reactor, settings)


class MCPResource(Resource, Provider):  # type: ignore[misc]
    """Streamable HTTP for both eras, at any path of any Site.

    `authenticate` is a `Bearer`, or a function of the request that gives a `Caller` or `None`.
    Loopback names and plain addresses are always answered; `hosts` lists other names that the
    server is reached by, and `origins` the web pages, besides local ones, that may call it.

    A server's `signIn` takes the place of `authenticate`. With neither, it serves only this
    machine, and nobody if it has a public name, unless the server has `allowUnauthenticated`.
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
        if server.signIn is None:
            self._assembler.include(refuseLateSignIn)
        elif authenticate is not None:
            raise ValueError("the server has signIn, which authenticates; give one of the two")
        else:
            authenticate = bearerOf(server)
        self._url = publicURLOf(authenticate)
        ownHost = [self._url.netloc] if self._url else []
        self._origins = Origins([*listed(hosts), *ownHost], listed(origins))
        self._authenticator = Authenticator(
            authenticate,
            self._origins.knowsHost,
            self._assembler.catalog.scopesInUse,
            lambda found: self._assembler.current().coroutines.follow(found),
        )
        self._caller: Caller | None = None

    def forCaller(self, caller: Caller) -> Self:
        """This endpoint for someone who has logged in already, as a cred realm's avatar."""
        if not isinstance(caller, Caller):
            raise TypeError(f"forCaller takes a Caller, not a {type(caller).__name__}")
        view = copy(self)
        view._caller = caller
        return view

    def render(self, request: Any) -> int:
        watcher = self._assembler.current().watcher
        self._admit(WebRequest(request, self._authenticator, self._server.trace, watcher))
        return NOT_DONE_YET

    def _admit(self, request: HTTPRequest, allowUnauthenticated: bool = False) -> None:
        admission = self._assembler.part(_assembleHTTP)
        admission.enter(
            request, self._origins, self._authenticator, self._caller, allowUnauthenticated
        )

    def _admitToRoute(self, request: RouteRequest, allowUnauthenticated: bool) -> None:
        admission = self._assembler.part(_assembleHTTP)
        admission.enterRoute(
            request, self._origins, self._authenticator.isOpen, allowUnauthenticated
        )


class HTTPService(Listener):
    """Serves `resource` on a port of its own, with limits on bodies, connections and slow peers.

    It is at `/mcp`, and also at `path`, which by default is that of its `Bearer`'s `resource`.
    `GET /health` says whether the server is serving, and whether all is well.

    `routes` is a twisted.web resource for all other paths, such as a Klein app's `resource()`.
    It does its own authentication, since that of `resource` is only for MCP.

    A description binds TCP to loopback, and gives a UNIX socket to its owner, unless it says
    otherwise. To serve other machines, through a proxy too, it needs authentication or
    `allowUnauthenticated`.
    """

    def __init__(
        self,
        resource: MCPResource,
        endpoint: str | ServerEndpointLike,
        *,
        allowUnauthenticated: bool = False,
        path: str | None = None,
        routes: IResource | Renders | None = None,
    ) -> None:
        if routes is not None and not IResource.providedBy(routes):
            raise TypeError(
                f"routes must be a twisted.web resource, not a {type(routes).__name__}; "
                "give a Klein app's resource(), or a Site's resource"
            )
        if resource._server.signIn is not None:
            routes = SignInResource(resource._server, routes)
        if path is None:
            path = resource._url.path if resource._url else "/mcp"
        elif not re.fullmatch(r"/[^?#]*", path):
            raise ValueError(f"the path {path!r} must be like /shop/mcp")
        self._path = path
        factory = ListenerFactory(
            lambda request: resource._admit(request, allowUnauthenticated),
            lambda request: resource._admitToRoute(request, allowUnauthenticated),
            lambda: resource._assembler.part(_assembleHTTP).health(),
            lambda: resource._assembler.current().shares.stranger(),
            lambda: resource._assembler.current().watcher,
            ["/mcp", path],
            routes,
            resource._authenticator,
            resource._assembler.reactor,
            resource._server,
        )
        super().__init__(
            resource._server,
            endpoint,
            factory,
            authenticates=not resource._authenticator.isOpen,
            allowUnauthenticated=allowUnauthenticated,
            exposure=resource._origins.exposure,
        )

    def _location(self) -> str:
        address, scheme = self.address, "https" if self._isEncrypted else "http"
        if not hasattr(address, "port"):
            return f"{scheme}://localhost{self._path} at {super()._location()}"
        host = f"[{address.host}]" if ":" in address.host else address.host
        return f"{scheme}://{host}:{address.port}{self._path}"

    def _drain(self, timeout: float) -> Deferred[Any]:
        assembler = assemblerOf(self._server)
        deadline = assembler.reactor.seconds() + timeout

        def hangUp(_: None) -> Deferred[None]:
            left = min(deadline - assembler.reactor.seconds(), timeout)
            closed: Deferred[None] = self._factory.hangUp(GRACE_SECONDS, left)
            return closed

        return assembler.part(_assembleHTTP).drain(timeout).addCallback(hangUp)
