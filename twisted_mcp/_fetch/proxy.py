"""Making HTTP requests through an outgoing proxy.

For an https URL the proxy is asked for a tunnel with CONNECT, and TLS runs through that to the
origin, whose certificate is checked as it is without a proxy. A request for an http URL is handed
to the proxy whole, since most proxies allow tunnels to port 443 only.
"""

import re
from base64 import b64encode
from typing import Any, NoReturn
from urllib.parse import unquote_to_bytes, urlsplit

import attrs
from twisted.internet.defer import Deferred
from twisted.internet.endpoints import HostnameEndpoint, connectProtocol, wrapClientTLS
from twisted.internet.error import ConnectError, DNSLookupError
from twisted.internet.interfaces import IStreamClientEndpoint
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure
from twisted.web.client import (
    Agent,
    HostnameCachingHTTPSPolicy,
    HTTPConnectionPool,
    ProxyAgent,
)
from twisted.web.http_headers import Headers
from twisted.web.iweb import IAgent, IAgentEndpointFactory, IPolicyForHTTPS
from zope.interface import implementer

from .._async.internals import boundHeads, poolOnlyLasting, silencePool
from .bodies import streamBody
from .cleartext import isLoopback, requireEncrypted
from .tls import clientTLS

_MAX_HEAD_BYTES = 2**16
_STATUS_LINE = re.compile(rb"HTTP/1\.[01] (\d{3})\b")
_REMEDIES = {
    401: "check the name and password in its URL",
    403: "it does not allow this host or port",
    407: "give a name and password that it takes, as in http://NAME:PASSWORD@HOST:PORT",
}


class ProxyError(Exception):
    """The proxy is out of reach, or would not pass a request on. The text has no credentials."""


@attrs.frozen
class Proxy:
    """Where a proxy is. Neither its `str` nor its `repr` shows its credentials."""

    scheme: str
    host: str
    port: int
    authorization: bytes | None = attrs.field(default=None, repr=False)

    @classmethod
    def fromURL(cls, url: str, allowUnencrypted: bool = False) -> "Proxy":
        """From `http://[NAME:PASSWORD@]HOST[:PORT]`, or https. A bare `HOST:PORT` means http."""
        url = url.strip()
        try:
            parts = urlsplit(url if "://" in url else f"http://{url}")
            host, port = (parts.hostname or "").encode("idna").decode(), parts.port
            if parts.scheme not in ("http", "https") or not re.fullmatch(r"[\w.:-]+", host):
                raise ValueError
            # A password with a bare / ? or # in it would pass for a port and a path.
            if parts.path.strip("/") or parts.query or parts.fragment:
                raise ValueError
        except ValueError:
            # Neither the URL nor the parser's error is quoted: both may hold the password.
            raise ValueError(
                "the proxy must be a URL such as http://proxy.example.com:3128, or "
                "http://NAME:PASSWORD@HOST:PORT with punctuation in the password percent-encoded"
            ) from None
        authorization = None
        if parts.username is not None:
            requireEncrypted("the proxy's password", parts.scheme, host, allowUnencrypted)
            pair = unquote_to_bytes(f"{parts.username}:{parts.password or ''}")
            authorization = b"Basic " + b64encode(pair)
        return cls(
            parts.scheme, host, port or (80 if parts.scheme == "http" else 443), authorization
        )

    def __str__(self) -> str:
        return f"{self.scheme}://{authority(self.host, self.port)}"


def connectionPool(reactor: Any, persistent: bool = True) -> Any:
    """The pool for any agent of ours. It is quiet, and bounds the head of each response."""
    pool = HTTPConnectionPool(reactor, persistent)
    silencePool(pool)
    poolOnlyLasting(pool)
    boundHeads(pool, _MAX_HEAD_BYTES)
    return pool


def agentThrough(proxy: Proxy | None, reactor: Any, trustRoot: Any = None, pool: Any = None) -> Any:
    """An `IAgent` that uses `proxy`, or a plain one for `None`.

    Its requests can fail with `ProxyError`. They have no time limit, and can be cancelled.
    """
    # Cached, or the trusted certificates would be loaded again for each connection.
    policy = HostnameCachingHTTPSPolicy(_Policy(trustRoot))
    pool = pool or connectionPool(reactor, persistent=False)
    if proxy is None:
        return Agent(reactor, policy, pool=pool)
    return _ProxiedAgent(reactor, proxy, policy, pool)


@implementer(IPolicyForHTTPS)
@attrs.frozen
class _Policy:
    """How an agent checks the certificate of each host."""

    _trustRoot: Any

    def creatorForNetloc(self, hostname: bytes, port: int) -> Any:
        return clientTLS(hostname.decode("ascii"), self._trustRoot)


@implementer(IAgent, IAgentEndpointFactory, IStreamClientEndpoint)
class _ProxiedAgent:
    """Chooses for each request between a tunnel, the proxy itself, and no proxy.

    As an endpoint it connects to the proxy, and says that it was the proxy if that fails.
    """

    def __init__(self, reactor: Any, proxy: Proxy, policy: Any, pool: Any) -> None:
        self._reactor = reactor
        self._proxy = proxy
        self._policy = policy
        self._tunnelling = Agent.usingEndpointFactory(reactor, self, pool)
        self._forwarding = ProxyAgent(self, reactor, pool)
        self._direct = Agent(reactor, pool=pool)

    def request(
        self, method: bytes, uri: bytes, headers: Headers | None = None, bodyProducer: Any = None
    ) -> Any:
        parts = urlsplit(uri.decode("ascii"))
        if parts.scheme != "http":
            return self._tunnelling.request(method, uri, headers, bodyProducer)
        # Plain HTTP is trusted with secrets on loopback because it stays on this machine.
        if isLoopback(parts.hostname) and not isLoopback(self._proxy.host):
            return self._direct.request(method, uri, headers, bodyProducer)
        headers = Headers() if headers is None else headers.copy()
        if self._proxy.authorization is not None:
            headers.setRawHeaders(b"Proxy-Authorization", [self._proxy.authorization])
        responding = self._forwarding.request(method, uri, headers, bodyProducer)
        return responding.addCallback(self._checkForwarded, parts.hostname)

    def endpointForURI(self, uri: Any) -> Any:
        host = uri.host.decode("ascii").strip("[]")
        return _TunnelEndpoint(self, self._proxy, self._policy, host, uri.port)

    def _checkForwarded(self, response: Any, host: str) -> Any:
        # Any other status may be the origin's own.
        if response.code == 407:
            unwanted = streamBody(self._reactor, response, lambda data: None)
            unwanted.addErrback(lambda _: None).cancel()
            raise _refusal(self._proxy, host, 407)
        return response

    def connect(self, protocolFactory: Any) -> Any:
        host, port = self._proxy.host, self._proxy.port
        endpoint: Any = HostnameEndpoint(self._reactor, host, port)
        if self._proxy.scheme == "https":
            endpoint = wrapClientTLS(self._policy.creatorForNetloc(host.encode(), port), endpoint)
        return endpoint.connect(protocolFactory).addErrback(self._unreachable)

    def _unreachable(self, failure: Failure) -> NoReturn:
        failure.trap(ConnectError, DNSLookupError)
        raise ProxyError(f"the proxy {self._proxy} is out of reach: {failure.getErrorMessage()}")


@implementer(IStreamClientEndpoint)
@attrs.frozen
class _TunnelEndpoint:
    """Connects to an origin with TLS, through a tunnel."""

    _toProxy: Any
    _proxy: Proxy
    _policy: Any
    _host: str
    _port: int

    def connect(self, protocolFactory: Any) -> Any:
        # Only now, since an agent asks for an endpoint even when it has a connection to reuse.
        from twisted.protocols.tls import TLSMemoryBIOFactory

        tls = self._policy.creatorForNetloc(self._host.encode(), self._port)
        secured = TLSMemoryBIOFactory(tls, True, protocolFactory)
        tunnel = _Tunnel(self._proxy, authority(self._host, self._port), secured)
        opening = connectProtocol(self._toProxy, tunnel).addCallback(lambda _: tunnel.opened)
        return opening.addCallback(lambda protocol: protocol.wrappedProtocol)


class _Tunnel(Protocol):
    """Sends CONNECT. Once the proxy agrees, the connection is that of a protocol from `factory`."""

    transport: Any

    def __init__(self, proxy: Proxy, target: str, factory: Any) -> None:
        self._proxy = proxy
        self._target = target
        self._factory = factory
        self._head = b""
        self._inner: Any = None
        self.opened: Deferred[Any] = Deferred(lambda _: self.transport.abortConnection())

    def connectionMade(self) -> None:
        head = f"CONNECT {self._target} HTTP/1.1\r\nHost: {self._target}\r\n".encode()
        if self._proxy.authorization is not None:
            head += b"Proxy-Authorization: %s\r\n" % self._proxy.authorization
        self.transport.write(head + b"\r\n")

    def dataReceived(self, data: bytes) -> None:
        if self._inner is not None:
            self._inner.dataReceived(data)
        elif not self.opened.called:
            self._head += data
            if b"\r\n\r\n" in self._head or len(self._head) > _MAX_HEAD_BYTES:
                self._answered()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        if self._inner is not None:
            self._inner.connectionLost(reason)
        elif not self.opened.called:
            cause = reason.getErrorMessage()
            self.opened.errback(ProxyError(f"the proxy {self._proxy} gave no answer: {cause}"))

    def _answered(self) -> None:
        # Nothing of the origin's can follow the head yet: in TLS the client speaks first.
        head, self._head = self._head, b""
        status = _STATUS_LINE.match(head)
        if status is None or len(head) > _MAX_HEAD_BYTES:
            self._fail(ProxyError(f"the proxy {self._proxy} does not speak HTTP"))
        elif not status[1].startswith(b"2"):
            self._fail(_refusal(self._proxy, self._target, int(status[1])))
        else:
            self._inner = self._factory.buildProtocol(self.transport.getPeer())
            self._inner.makeConnection(self.transport)
            self.opened.callback(self._inner)

    def _fail(self, error: ProxyError) -> None:
        self.transport.abortConnection()
        self.opened.errback(error)


def _refusal(proxy: Proxy, target: str, status: int) -> ProxyError:
    remedy = _REMEDIES.get(status, "it may be unable to reach that host")
    return ProxyError(f"the proxy {proxy} answered HTTP {status} for {target}; {remedy}")


def authority(host: str, port: int | None) -> str:
    """A host and any port, as a URL has them."""
    return (f"[{host}]" if ":" in host else host) + ("" if port is None else f":{port}")
