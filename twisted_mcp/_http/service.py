"""Streamable HTTP on a port of its own."""

from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IStreamServerEndpoint

from .._app.listeners import Listener
from .._server.lifecycle import GRACE_SECONDS
from .resource import MCPResource
from .site import GuardedSite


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
        self._mcp = resource._endpoint
        exposable = allowUnauthenticated or not resource._guard.isOpen
        super().__init__(resource._server, endpoint, GuardedSite(resource), exposable)

    def _drain(self, timeout: float) -> Deferred[Any]:
        return self._mcp.close(timeout).addCallback(lambda _: self._factory.hangUp(GRACE_SECONDS))
