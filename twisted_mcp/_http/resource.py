"""The endpoint as a twisted.web resource."""

from collections.abc import Iterable
from copy import copy
from typing import Any, Self

from twisted.web.resource import Resource
from twisted.web.server import NOT_DONE_YET

from .._app.server import Server, coreOf
from .._toolset.caller import Caller
from .admission import enter
from .authentication import Authenticate, Authenticator, listed
from .endpoint import Endpoint
from .origins import Origins
from .webrequest import WebRequest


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
        self._guard = Authenticator(authenticate)
        self._origins = Origins([*listed(hosts), *self._guard.hosts], listed(origins))
        self._endpoint = Endpoint.of(coreOf(server))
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
        visit = WebRequest(request, below, ownsSite, self._guard, self._server.trace)
        enter(self._endpoint, self._origins, visit, self._caller)
