"""One request on our own listener, and the framing of its response."""

from collections.abc import Callable
from http import HTTPStatus
from time import monotonic
from typing import Any, Protocol

from twisted.internet.defer import CancelledError, Deferred, fail
from twisted.internet.interfaces import ISSLTransport

from ..._async.timers import Timer
from ..._lines.protocol import Observer
from ..._server.limits.aside import Aside, whenInTheWay
from ..._server.limits.budget import Account, noRoom
from ..._server.limits.outbox import Outbox
from ..._server.limits.shares import Share
from ..._server.requests.recording import Watcher
from ..._toolset.caller import Caller
from ..._wire.codec import JSON
from ..._wire.remains import Remains
from ..authentication import Authenticator
from ..request import MAX_SKIPPED_BYTES, Headers, HTTPError, tooLarge, traceEvents, unavailable
from .body import Body
from .head import Head
from .output import ConnectionOutput
from .routes import MAX_BODY_BYTES, MAX_HEAD_BYTES, Replay
from .webview import WebView

# A refusal waits this long for the start of the body, which has the request's id.
_ID_SECONDS = 0.2
_STATUS_LINES = {
    int(status): f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus
}


class Carrier(Protocol):
    """The connection of a request."""

    transport: Any
    stranger: Account
    outbox: Outbox
    output: ConnectionOutput
    client: str
    remotePeer: str | None

    def chargeTo(self, account: Account) -> None: ...

    def onlyListens(self, end: Callable[[], object]) -> None: ...

    def relay(self, data: bytes, onCaughtUp: Callable[[], object]) -> bool: ...

    def charge(self) -> None: ...

    def receiveBody(self) -> Deferred[None]: ...

    def responded(self, keepAlive: bool, size: int) -> None:
        """`size` is how many bytes of the response the peer may have yet to read."""

    def abort(self) -> None: ...


class ListenerState(Protocol):
    """What the requests of one listener have in common."""

    reactor: Any
    authenticator: Authenticator
    watcher: Callable[[], Watcher | None]
    paths: frozenset[str]
    # The header `Date`, with the end of its line.
    date: bytes
    # A twisted.web Site, which listens nowhere.
    site: Any


class ListenerRequest:
    """A `RouteRequest` that writes its own response. Once that is over, its methods do nothing."""

    ownsSite = True
    share: Share
    _refusalDue: Timer | None = None

    def __init__(
        self, head: Head, body: Body, carrier: Carrier, front: ListenerState, trace: Observer | None
    ) -> None:
        self._head = head
        self._body = body
        self._carrier = carrier
        self._front = front
        self._trace = trace
        self._keepAlive = head.keepAlive
        self.method = head.method
        self.path = head.path
        self.isHTTP10 = head.isHTTP10
        self.below = head.path not in front.paths
        self.header: Callable[[str], str | None] = head.values.get
        self.outbox = carrier.outbox
        self.client = carrier.client
        self.remotePeer = carrier.remotePeer
        self.caller: Caller | None = None
        self.began = monotonic()
        self.over = False
        self._isStreaming = self._isLost = False
        self._headers: dict[bytes, bytes] | None = None
        self._watchers: tuple[Callable[[], object], ...] = ()
        self._view: WebView | None = None
        self._heldRefusal: HTTPError | None = None

    @property
    def watcher(self) -> Watcher | None:
        return self._front.watcher()

    @property
    def hasBody(self) -> bool:
        return self._body.isWhole or self._body.isReady

    @property
    def webRequest(self) -> Any:
        if self._view is None:
            transport = self._carrier.transport
            self._view = WebView(self._head, bytes(self._body.data), transport, self._front.site)
        return self._view.request

    def chargeTo(self, share: Share, caller: Caller | None) -> None:
        self.share, self.caller = share, caller
        if not self.over:
            self._carrier.chargeTo(share)

    def receiveBody(self) -> Deferred[None]:
        if self.over:
            return fail(CancelledError())
        if self._head.expectsContinue:
            self._carrier.output.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        return self._carrier.receiveBody()

    def body(self, limit: int) -> bytes | Remains:
        """The listener has applied that limit already."""
        return Remains() if self.over else self._body.remains or self._body.read()

    def makeWay(self, turn: Deferred[None]) -> None:
        def setAside() -> None:
            if self._body.setAside(Aside(self.share)):
                self._carrier.charge()
            else:
                self.refuse(unavailable(noRoom("this request until questions are answered")))
                turn.cancel()

        if self._body.aside is None:
            whenInTheWay(self.share, turn, self._front.reactor, setAside, isOnStream=False)

    def releaseBody(self) -> None:
        self._body.release()
        self._carrier.charge()

    def onlyListens(self, end: Callable[[], object]) -> None:
        if not self.over:
            self._carrier.onlyListens(end)

    def headerNames(self) -> tuple[str, ...]:
        return tuple(self._head.values)

    def isRevoked(self) -> bool:
        return self._front.authenticator.hasRevoked(self)

    def isSecure(self) -> bool:
        return bool(ISSLTransport.providedBy(self._carrier.transport))

    def scopeChallenge(self, error: JSON) -> Headers:
        return self._front.authenticator.insufficient(self, error)

    def setHeaders(self, headers: Headers) -> None:
        self._headers = {**(self._headers or {}), **headers}

    def refuse(self, refusal: HTTPError) -> None:
        if self.over:
            return
        self._heldRefusal = refusal
        if self._body.hasStarted or self._head.expectsContinue:
            self.sendRefusal()
        else:
            self._refusalDue = self._refusalDue or Timer(self._front.reactor, self.sendRefusal)
            self._refusalDue.set(_ID_SECONDS)

    def respond(self, status: int, body: bytes = b"") -> None:
        if body and self._trace is not None and not (self.over or self._isStreaming):
            self._trace("out", body)
        self.respondWith(status, b"application/json", body)

    def respondWith(self, status: int, contentType: bytes, body: bytes) -> None:
        if self.over:
            return
        if self._isStreaming:
            self.abort()
            return
        if body:
            framing = b"Content-Type: %b\r\nContent-Length: %d\r\n" % (contentType, len(body))
        else:
            framing = b"" if status == 204 else b"Content-Length: 0\r\n"
        head = self._responseHead(status, framing)
        self._carrier.output.write(head if self.method == "HEAD" else head + body)
        self._end(len(body))

    def write(self, data: bytes) -> None:
        if self.over:
            return
        if self._trace is not None:
            traceEvents(self._trace, data)
        # HTTP/1.0 has no chunks, so there the end of the connection is the end of the body.
        isChunked = not self.isHTTP10
        if data and isChunked:
            data = b"%x\r\n%b\r\n" % (len(data), data)
        if not self._isStreaming:
            self._isStreaming = True
            self._keepAlive &= isChunked
            data = self._responseHead(200, b"Transfer-Encoding: chunked\r\n" * isChunked) + data
        self._carrier.output.write(data)

    def finish(self) -> None:
        if not self.over:
            if not self.isHTTP10:
                self._carrier.output.write(b"0\r\n\r\n")
            self._end(self.outbox.size)

    def abort(self) -> None:
        if not self.over:
            self.over = True
            self._carrier.abort()

    def onDisconnect(self, callback: Callable[[], object]) -> None:
        if self._isLost:
            callback()
        else:
            self._watchers += (callback,)

    def expectRoute(self) -> None:
        self._carrier.chargeTo(self._carrier.stranger)
        if sum(map(len, self._head.lines), len(self._head.target)) > MAX_HEAD_BYTES:
            raise HTTPError(431, f"this path takes {MAX_HEAD_BYTES} bytes of URL and headers")
        self._body.restrict(MAX_BODY_BYTES, "for paths other than MCP's", self._head.length)

    def serveRoute(self) -> Deferred[None]:
        def end() -> None:
            if not served.called:
                served.callback(None)

        def finish() -> None:
            if not self.over:
                self._end(self.outbox.size)
            end()

        def send(data: bytes) -> bool:
            return self._carrier.relay(data, replay.caughtUp)

        served: Deferred[None] = Deferred(lambda _: self.abort())
        replay = Replay(self._carrier.transport, self._front.site, send, finish, self.abort)
        self._isStreaming, self._keepAlive = True, False
        self.onDisconnect(replay.lost)
        self.onDisconnect(end)
        replay.start(self._head, bytes(self._body.data))
        return served

    def skipBody(self) -> bool:
        """For one that is too large. Gives whether it is still to be served."""
        head, body = self._head, self._body
        self._keepAlive = False
        isSent = head.method == "POST" and not head.expectsContinue
        # It is let in, since its id may come last, and a question may be waiting for it.
        if maySkip := isSent and (head.length or 0) <= MAX_SKIPPED_BYTES:
            body.skip()
        if not (maySkip and body.hasStarted):
            self.refuse(tooLarge(body.limit))
        return maySkip

    def bodyHasGrown(self) -> None:
        if self._heldRefusal is not None and self._body.hasStarted:
            if self._body.remains and self._heldRefusal.status == 413:
                # That was in case it never came. Now the endpoint will refuse it.
                self._takeRefusal()
            self.sendRefusal()

    def sendRefusal(self) -> None:
        """That which waits for the request's id, if there is one."""
        if (refusal := self._takeRefusal()) is not None:
            refusal.send(self, self._body.id())

    def closeAfterResponse(self) -> None:
        self._keepAlive = False

    def lose(self) -> None:
        """The peer has gone, or its connection has refused it, so stop working for it."""
        self.over = self._isLost = True
        self._takeRefusal()
        watchers, self._watchers = self._watchers, ()
        if self._view is not None:
            self._view.lose()
        for callback in watchers:
            callback()

    def _takeRefusal(self) -> HTTPError | None:
        refusal, self._heldRefusal = self._heldRefusal, None
        if self._refusalDue is not None:
            self._refusalDue.cancel()
        return refusal

    def _responseHead(self, status: int, framing: bytes) -> bytes:
        if not (self._keepAlive and self._body.isWhole):
            self._keepAlive = False
            framing += b"Connection: close\r\n"
        elif self.isHTTP10:
            framing += b"Connection: keep-alive\r\n"
        if self._headers is not None or self._view is not None:
            ours = self._headers or {}
            theirs = self._view.responseHeaders(besides=ours) if self._view else ()
            for name, value in (*theirs, *ours.items()):
                framing += b"%b: %b\r\n" % (name, b" ".join(value.splitlines()))
        return b"%b%b%b\r\n" % (_STATUS_LINES[status], self._front.date, framing)

    def _end(self, size: int) -> None:
        # They refer back to us, and a cycle would keep the request until it is collected.
        self.over, self._watchers = True, ()
        if self._heldRefusal is not None:
            self._takeRefusal()
        if self._view is not None:
            self._view.finish()
        self._carrier.responded(self._keepAlive, size)
