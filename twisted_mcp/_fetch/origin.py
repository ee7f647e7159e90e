"""HTTP requests to one origin: their headers, redirects and bodies, and why they fail."""

import re
from collections.abc import Callable, Mapping
from typing import Any, NoReturn
from urllib.parse import quote, urljoin, urlsplit

from twisted.internet.defer import Deferred
from twisted.internet.error import ConnectError, ConnectionClosed, DNSLookupError
from twisted.python.failure import Failure
from twisted.web.client import ResponseFailed
from twisted.web.http_headers import Headers

from .._async.cancellation import abandonable
from .._async.internals import isNotHTTP
from .._async.logstream import printable
from .._wire.revisions import LIBRARY_VERSION
from .bodies import PLAIN, decoding, streamBody
from .cleartext import credentialsIn
from .cookies import Cookies
from .errors import BodyTooLong, FetchFailed, Unconnected
from .proxy import authority, connectionPool
from .routes import Route
from .tls import explained, requireTLS
from .uploads import Body, producerOf

# Gives the headers that authorize a request with this method to this URL.
Credentials = Callable[[bytes, str], Mapping[str, str]]

MAX_CONNECTIONS = 256
# Node and uvicorn close a connection that has been idle for five seconds. We drop it sooner,
# since a POST that is lost to their close cannot safely be sent again.
_IDLE_SECONDS = 4
MAX_REDIRECTS = 2
_NAME = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")
_VALUE = re.compile(r"[\x20-\x7e\t]*")
# Firewalls refuse a request with no agent. With no Accept-Encoding, any coding would be allowed.
_DEFAULT_HEADERS = {"user-agent": f"twisted_mcp/{LIBRARY_VERSION}", "accept-encoding": "identity"}


class Origin:
    """Makes requests to the origin of `url`, each with `headers`, over a pool of connections.

    Raises `ValueError` for what cannot be sent. Its requests fail with `FetchFailed`.
    """

    _ifNotHTTP = "it does not speak HTTP"

    def __init__(self, reactor: Any, url: str, headers: Mapping[str, str], route: Route) -> None:
        self._reactor = reactor
        self._route = route
        self.url = checkedRequest(url, False, headers, route)
        # A query may hold a key, which has no place in an error.
        self.place = self.url.partition("?")[0]
        # The addresses at which the server has been reached, where the route lets us know.
        self.peers: set[str] = set()
        self._headers = _DEFAULT_HEADERS | {
            name.strip().lower(): _checkedHeader(name.strip(), value.strip())
            for name, value in headers.items()
        }
        # A user's own agent may have a jar of its own, which a header of ours would override.
        self._cookies = Cookies() if route.agent is None else None
        # Where the last response came from, after any redirects.
        self._answeredAt: str | None = None
        self._followsRedirects = True
        self._pool = connectionPool(reactor)
        self._pool.maxPersistentPerHost = MAX_CONNECTIONS
        self._pool.cachedConnectionTimeout = _IDLE_SECONDS
        self._agent = route.agentFor(reactor, self.url, self._pool, self.peers)

    async def request(
        self,
        method: bytes,
        url: str,
        headers: Mapping[str, Any],
        body: Body,
        sign: Credentials = lambda method, url: {},
        redirects: int = MAX_REDIRECTS,
    ) -> Any:
        """The response, whose body is still to be read.

        Only a redirect that keeps the method is followed, and only within the origin, so that
        credentials go nowhere else.
        """
        if credentials := sign(method, url):
            self._route.requireEncrypted(url, ["the token"])
        sent = self._headersFor(url, {**headers, **credentials})
        response = await self._send(method, url, sent, body)
        self._answeredAt = url
        if self._cookies and (given := response.headers.getRawHeaders(b"set-cookie")):
            self._cookies.keep(url, given)
        if response.code not in (307, 308) or not (redirects and self._followsRedirects):
            return response
        try:
            target = urljoin(url, header(response, "location"))
        except ValueError:
            return response
        if urlsplit(target)[:2] != urlsplit(url)[:2]:
            return response
        await self.drain(response)
        return await self.request(method, checkedURL(target), headers, body, sign, redirects - 1)

    def refuseCookies(self) -> None:
        self._cookies = None

    def leaveRedirects(self) -> None:
        """Follow none, for a user that has rules of its own about them."""
        self._followsRedirects = False

    def stream(self, response: Any, consume: Callable[[bytes], object]) -> Deferred[None]:
        """Feed a body to `consume`. Cancelling, or an exception there, drops the connection."""
        consume = decoding(codingOf(response), consume)
        return streamBody(self._reactor, response, consume).addErrback(self._notRead)

    def drain(self, response: Any) -> Deferred[None]:
        """Wait for the end of a body that does not matter, so that its connection is reused."""
        return streamBody(self._reactor, response, lambda data: None).addErrback(self._notRead)

    def isCompressedUnasked(self, response: Any) -> bool:
        return codingOf(response) not in PLAIN and self._headers["accept-encoding"] == "identity"

    def discard(self, response: Any) -> None:
        """Let go of a response. If its body is still on its way, drop the connection."""
        self.drain(response).addErrback(lambda _: None).cancel()

    async def read(self, response: Any, limit: int, into: bytearray | None = None) -> bytes:
        """The whole body. If that fails, what had come is in `into`."""
        body = bytearray() if into is None else into

        def consume(data: bytes) -> None:
            body.extend(data)
            if len(body) > limit:
                raise BodyTooLong(limit)

        await self.stream(response, consume)
        return bytes(body)

    def close(self) -> Deferred[Any]:
        # A response that ends later must not leave its connection in the pool.
        self._pool.persistent = False
        closed: Deferred[Any] = self._pool.closeCachedConnections()
        return closed

    def _headersFor(self, url: str, more: Mapping[str, Any]) -> Headers:
        values = self._headers | dict(more)
        if self._cookies and (kept := self._cookies.headerFor(url)):
            values["cookie"] = f"{values['cookie']}; {kept}" if "cookie" in values else kept
        return Headers({name: [value] for name, value in values.items()})

    def _send(self, method: bytes, url: str, headers: Headers, body: Body) -> Any:
        def failed(failure: Failure) -> NoReturn:
            # A server that expects TLS and gets none only ever hangs up.
            mayWantTLS = not self._answeredAt and _innermost(failure).check(ConnectionClosed)
            hint = "; check http:// against https://" if mayWantTLS else ""
            kind = Unconnected if failure.check(ConnectError, DNSLookupError) else FetchFailed
            cause = self._cause(failure).rstrip(".")
            raise self._reworded(kind(f"cannot reach {self.place}: {cause}{hint}"))

        # A user's own agent would not show us a refusal that comes before the end of the body.
        upload = producerOf(body, isPaced=self._route.agent is None)
        # A cancelled agent fails with one of several errors, and callers need `CancelledError`.
        return abandonable(
            self._agent.request(method, url.encode(), headers, upload).addErrback(failed)
        )

    def _notRead(self, failure: Failure) -> NoReturn:
        failure.trap(ResponseFailed, FetchFailed)
        if isinstance(failure.value, FetchFailed):
            raise self._reworded(failure.value)
        raise self._reworded(FetchFailed(f"the server's answer broke off: {self._cause(failure)}"))

    def _cause(self, failure: Failure) -> str:
        failure = _innermost(failure)
        if isNotHTTP(failure):
            return self._ifNotHTTP
        text = printable(failure.getErrorMessage() or type(failure.value).__name__)
        return explained(text, failure.value, takesTrustRoot=self._route.agent is None)

    def _reworded(self, error: FetchFailed) -> Exception:
        """For a subclass whose users expect other exceptions."""
        return error


def header(response: Any, name: str) -> str:
    values = response.headers.getRawHeaders(name.encode())
    return str(values[-1].decode("latin-1").strip()) if values else ""


def codingOf(response: Any) -> str:
    return header(response, "content-encoding").lower()


def headersOf(response: Any) -> dict[str, str]:
    """By name, in lower case. The values of one that is repeated are joined."""
    return {
        name.decode("latin-1").lower(): b", ".join(values).decode("latin-1")
        for name, values in response.headers.getAllRawHeaders()
    }


def _innermost(failure: Failure) -> Failure:
    while reasons := getattr(failure.value, "reasons", None):
        failure = reasons[0]
    return failure


def checkedRequest(url: str, hasToken: bool, headers: Mapping[str, str], route: Route) -> str:
    """`url` as it is sent. Raises `ValueError` if it, or what is to go with it, cannot be."""
    url = checkedURL(url)
    token = ["the token"] if hasToken else []
    route.requireEncrypted(url, [*token, *credentialsIn(url, headers)])
    return url


def checkedURL(url: str) -> str:
    try:
        parts = urlsplit(url)
        host, port = (parts.hostname or "").encode("idna").decode(), parts.port
    except ValueError as error:
        raise ValueError(f"the URL is not valid: {error}") from None
    if not host:
        raise ValueError("the URL has no host; write it as in http://127.0.0.1:8080/mcp")
    if parts.username is not None:
        raise ValueError("the URL holds a user's name; give credentials as a token or a header")
    if parts.scheme == "https":
        requireTLS("https")
    rest = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return f"{parts.scheme}://{authority(host, port)}" + quote(rest, safe="/?%:@!$&'()*+,;=[]")


def _checkedHeader(name: str, value: str) -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(f"{name!r} is not a valid header name")
    if not _VALUE.fullmatch(value):
        raise ValueError(f"the header {name} holds a line break or characters that are not ASCII")
    return value
