"""The way that HTTP requests take: direct, through a proxy, or by a user's own agent."""

import os
from collections.abc import Iterable
from typing import Any
from urllib.parse import urlsplit

import attrs
from twisted.internet.endpoints import HostnameEndpoint, wrapClientTLS
from twisted.web.client import URI, Agent
from twisted.web.iweb import IAgentEndpointFactory
from zope.interface import implementer

from .cleartext import requireEncrypted
from .proxy import Proxy, agentThrough
from .tls import clientTLS


@attrs.frozen
class Route:
    """The options of `connect` that say how to reach a host. A login goes the same way."""

    trustRoot: Any = None
    agent: Any = None
    proxy: str | None = attrs.field(default=None, repr=False)
    allowUnencrypted: bool = False

    def __attrs_post_init__(self) -> None:
        if isinstance(self.trustRoot, str | os.PathLike):
            raise TypeError("trustRoot is no path; give ssl.Certificate.loadPEM(the file's bytes)")
        if self.agent is not None and self.trustRoot is not None:
            raise TypeError("give agent or trustRoot, not both: an agent has its own TLS policy")
        if self.agent is not None and self.proxy is not None:
            raise TypeError("give agent or proxy, not both: an agent makes its own connections")
        self._throughProxy()

    @property
    def isDirect(self) -> bool:
        """Whether we make the connection to the host ourselves."""
        return self.agent is None and self.proxy is None

    def requireEncrypted(self, url: str, credentials: Iterable[str]) -> None:
        """Raises `Unencrypted` unless what `credentials` describe may be sent to `url`.

        Only the URL counts, since a proxy or an agent passes plain HTTP on as it is.
        """
        parts = urlsplit(url)
        for each in credentials:
            requireEncrypted(each, parts.scheme, parts.hostname, self.allowUnencrypted)

    def agentFor(self, reactor: Any, url: str, pool: Any, peers: set[str]) -> Any:
        """An agent for one origin. A direct one adds to `peers` each address that it reaches."""
        if self.isDirect:
            origin = _OneOrigin(reactor, url, self.trustRoot, peers)
            return Agent.usingEndpointFactory(reactor, origin, pool)
        if self.proxy is not None and url.startswith("http:"):
            # Some proxies close after each response without saying so, which would lose a POST.
            pool.persistent = False
        return self.agent or agentThrough(self._throughProxy(), reactor, self.trustRoot, pool)

    def _throughProxy(self) -> Proxy | None:
        return None if self.proxy is None else Proxy.fromURL(self.proxy, self.allowUnencrypted)


@implementer(IAgentEndpointFactory)
class _OneOrigin:
    """Is an `Agent`'s endpoint for every request.

    Left to itself, it would make one each time, and load the trusted certificates again.
    """

    def __init__(self, reactor: Any, url: str, trustRoot: Any, peers: set[str]) -> None:
        uri = URI.fromBytes(url.encode())
        host = urlsplit(url).hostname or ""
        self._peers = peers
        self._endpoint: Any = HostnameEndpoint(reactor, host, uri.port)
        if uri.scheme == b"https":
            self._endpoint = wrapClientTLS(clientTLS(host, trustRoot), self._endpoint)

    def endpointForURI(self, uri: object) -> Any:
        return self

    def connect(self, protocolFactory: Any) -> Any:
        return self._endpoint.connect(protocolFactory).addCallback(self._connected)

    def _connected(self, protocol: Any) -> Any:
        self._peers.add(protocol.transport.getPeer().host)
        return protocol
