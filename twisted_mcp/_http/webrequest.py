"""The front for a user's own Site: from a twisted.web request to an `HTTPRequest`."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.error import ConnectionAborted
from twisted.python.failure import Failure

from .._async.internals import keepLittleUnsent, peerHasLeft, sendUnencoded
from .._lines.protocol import Observer
from .._server.limits.outbox import PIECE_BYTES, Outbox, Outlet
from .._server.limits.shares import Share
from .._server.locality import remoteHost, remotePeer
from .._server.requests.recording import Watcher
from .._toolset.caller import Caller
from .._wire.codec import JSON
from .._wire.remains import END_BYTES, Remains
from .authentication import Authenticator
from .request import MAX_SKIPPED_BYTES, Headers, HTTPError, traceEvents


class WebRequest(Outlet):
    """An `HTTPRequest` on a twisted.web request. Once the peer has gone, its methods do nothing."""

    ownsSite = False
    # A resource is called only once twisted.web has stored the body.
    hasBody = True
    share: Share
    caller: Caller | None = None
    _outbox: Outbox | None = None
    _watchers: list[Callable[[], object]] | None = None

    def __init__(
        self,
        request: Any,
        authenticator: Authenticator,
        trace: Observer | None,
        watcher: Watcher | None,
    ) -> None:
        self.webRequest = request
        self.method: str = request.method.decode("latin-1")
        self.path: str = request.path.decode("latin-1")
        self.below = any(request.postpath or ())
        self.isHTTP10: bool = request.clientproto == b"HTTP/1.0"
        address, transport = request.getClientAddress(), request.transport
        self.client = str(getattr(address, "host", ""))
        # A stream of HTTP/2 has no transport.
        self.remotePeer: str | None = remoteHost(address) or (transport and remotePeer(transport))
        self._authenticator = authenticator
        self.watcher = watcher
        self.began = monotonic()
        self._trace = trace
        self._ended = False

    @property
    def over(self) -> bool:
        return self._ended or peerHasLeft(self.webRequest)

    @property
    def outbox(self) -> Outbox:
        self._outbox = self._outbox or Outbox(self, self.share)
        return self._outbox

    def header(self, name: str) -> str | None:
        values = self.webRequest.requestHeaders.getRawHeaders(name.encode())
        return b", ".join(values).decode("latin-1") if values else None

    def chargeTo(self, share: Share, caller: Caller | None) -> None:
        self.share, self.caller = share, caller

    def receiveBody(self) -> Deferred[None]:
        return succeed(None)

    def body(self, limit: int) -> bytes | Remains:
        if self.over:
            return Remains()
        if (size := self.webRequest.content.seek(0, 2)) <= limit:
            return self._read(-1)
        remains = Remains(self._read(END_BYTES))
        if remains.awaitsId and size <= MAX_SKIPPED_BYTES:
            while piece := self.webRequest.content.read(2**20):
                remains.add(piece)
        return remains

    def makeWay(self, turn: Deferred[None]) -> None:
        """Its body takes none of our room."""

    def releaseBody(self) -> None:
        """twisted.web keeps it, and a long one on the disk."""

    def onlyListens(self, end: Callable[[], object]) -> None:
        """The connections of a Site are not ours to share out."""

    def headerNames(self) -> tuple[str, ...]:
        headers = self.webRequest.requestHeaders.getAllRawHeaders()
        return tuple(name.lower().decode("latin-1") for name, _ in headers)

    def isRevoked(self) -> bool:
        return self._authenticator.hasRevoked(self)

    def isSecure(self) -> bool:
        return bool(self.webRequest.isSecure())

    def scopeChallenge(self, error: JSON) -> Headers:
        return self._authenticator.insufficient(self, error)

    def setHeaders(self, headers: Headers) -> None:
        for name, value in headers.items():
            self.webRequest.setHeader(name, value)

    def refuse(self, refusal: HTTPError) -> None:
        if not self.over:
            refusal.send(self, Remains(self._read(END_BYTES)).id)

    def respond(self, status: int, body: bytes = b"") -> None:
        if self.over:
            return
        request = self.webRequest
        if request.startedWriting:
            self.abort()
            return
        if status != 200:
            request.setResponseCode(status, _PHRASES.get(status))
        if status != 204:
            request.setHeader(b"Content-Length", b"%d" % len(body))
        if body:
            request.setHeader(b"Content-Type", b"application/json")
            if self._trace is not None:
                self._trace("out", body)
        if len(body) > PIECE_BYTES:
            self._send(body)
        else:
            request.write(body)
        self.finish()

    def write(self, data: bytes) -> None:
        if self.over:
            return
        if self.webRequest.producer is None:
            sendUnencoded(self.webRequest)
        if self._trace is not None:
            traceEvents(self._trace, data)
        self._send(data)

    def finish(self) -> None:
        if not self.over:
            self._ended = True
            if self._outbox is None:
                self.webRequest.finish()
            else:
                self._outbox.whenSent(self._sent)

    def abort(self) -> None:
        if not self.over:
            self.drop()

    def onDisconnect(self, callback: Callable[[], object]) -> None:
        if self.over:
            # Twisted tells nobody who asks after the fact.
            if not self.webRequest.finished:
                callback()
        elif self._watchers is None:
            self._watchers = [callback]
            self.webRequest.notifyFinish().addErrback(self._disconnected)
        else:
            self._watchers.append(callback)

    def _send(self, data: bytes) -> None:
        if self.webRequest.producer is None:
            keepLittleUnsent(self.webRequest.transport)
            self.webRequest.registerProducer(self.outbox, True)
            self.onDisconnect(self.outbox.forget)
        self.outbox.write(data)

    def _sent(self) -> None:
        if self.webRequest.producer is not None:
            self.webRequest.unregisterProducer()
        self.webRequest.finish()

    def handOn(self, piece: bytes) -> None:
        self.webRequest.write(piece)

    def drop(self) -> None:
        self._ended = True
        if self._outbox is not None:
            self._outbox.forget()
        if self.webRequest.transport is not None:
            self.webRequest.transport.abortConnection()
        else:
            # A stream of HTTP/2, which does not tell its request when it is reset by us.
            self.webRequest.channel.abortConnection()
            self.webRequest.connectionLost(Failure(ConnectionAborted()))

    def _read(self, size: int) -> bytes:
        self.webRequest.content.seek(0)
        return bytes(self.webRequest.content.read(size))

    def _disconnected(self, reason: object) -> None:
        for callback in self._watchers or ():
            callback()


_PHRASES = {421: b"Misdirected Request", 429: b"Too Many Requests"}
