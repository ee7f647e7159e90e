"""A Site of our own, with the limits that twisted.web lacks."""

from io import BytesIO
from math import inf
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure
from twisted.web.http import HTTPChannel
from twisted.web.server import Site

from .._wire.errors import busy
from .limited import LimitedRequest
from .request import HEAD_BYTES, HTTPError, tooLarge, unavailable

IDLE_SECONDS = 75.0
# Sending a request or reading a response may take `requestTimeout`, and a second for each of these.
BYTES_A_SECOND = 2**15
LINGER_SECONDS = 5.0
SWEEP_SECONDS = 1.0
# Bodies this small are never refused for want of memory, so that large ones cannot shut them out.
_SMALL_BYTES = 2**14
_PATHS = (b"/mcp", b"/mcp/")


class GuardedRequest(LimitedRequest):
    """Goes straight to the endpoint, within the limits on bodies."""

    channel: Any
    # Held back for a moment, for the start of the body, which has the request's id.
    refusal: HTTPError | None = None

    def gotLength(self, length: int | None) -> None:
        settings = self.channel.site.settings
        self.maxBodyBytes = settings.maxLineBytes
        self.content = BytesIO()
        if self.channel.surplus:
            reason = f"{settings.maxConnections} connections are open (maxConnections)"
            self.refusal = unavailable(busy(reason))
        elif length is not None and length > self.maxBodyBytes:
            self.refusal = self._tooLarge()
        else:
            return
        if length == 0 or self.requestHeaders.hasHeader(b"Expect"):
            self._refuse(self.refusal)
        else:
            self.channel.deadline = self.channel.site.now()

    def handleContentChunk(self, data: bytes) -> None:
        if self.refusal is not None and not self._refused:
            self._head = data[:HEAD_BYTES]
            self._refuse(self.refusal)
        super().handleContentChunk(data)
        if (
            self._received > _SMALL_BYTES
            and not self._refused
            and not self.channel.receive(len(data))
        ):
            self._refuse(unavailable(busy("too many large bodies are held (maxPendingBytes)")))

    def requestReceived(self, command: bytes, path: bytes, version: bytes) -> None:
        if self.refusal is not None and not self._refused:
            self._refuse(self.refusal)
        if not self._refused:
            self.channel.handling()
        # Twisted then takes the body for empty, and parses no form before anyone is authenticated.
        self.content.seek(0)
        super().requestReceived(command, path, version)

    def process(self) -> None:
        self.site = self.channel.site
        self.prepath, self.postpath = [], []
        self.site.resource._serve(self, below=self.path not in _PATHS, ownsSite=True)

    def _tooLarge(self) -> HTTPError:
        return tooLarge(self.maxBodyBytes)

    def _refuse(self, refusal: HTTPError) -> None:
        super()._refuse(refusal)
        self.channel.linger()


class GuardedChannel(HTTPChannel):
    """Has a deadline whenever the next move is the peer's. Twisted's starts over with each byte."""

    site: Any
    transport: Any
    deadline = inf
    surplus = False
    _idle = True
    _full = False
    _bodyBytes = 0

    def connectionMade(self) -> None:
        super().connectionMade()
        self.deadline = self.site.now() + IDLE_SECONDS
        self.surplus = self.site.admitted >= self.site.settings.maxConnections
        self.site.opened(self)
        if self.surplus:
            # It is refused when it asks: a client does not expect an answer before that.
            self._idle, self.deadline = False, self.site.now() + SWEEP_SECONDS

    def dataReceived(self, data: bytes) -> None:
        if self._idle and data and not self.paused:
            self._idle = False
            self.deadline = self.site.now() + self.site.settings.requestTimeout
        super().dataReceived(data)

    def receive(self, size: int) -> bool:
        """Count part of a large body. False if there is no room for it."""
        self._bodyBytes += size
        self.site.bodyBytes += size
        self.deadline += size / BYTES_A_SECOND
        return bool(self.site.bodyBytes <= max(self.site.settings.maxPendingBytes, self._bodyBytes))

    def handling(self) -> None:
        self._idle, self.deadline = False, inf

    def linger(self) -> None:
        self._releaseBody()
        self.deadline = self.site.now() + LINGER_SECONDS

    def requestDone(self, request: Any) -> None:
        self._releaseBody()
        self._idle = True
        self.deadline = self.site.now() + IDLE_SECONDS + request.sentLength / BYTES_A_SECOND
        if self._full and self.persistent:
            # Twisted would go on answering a peer that sends requests and reads nothing.
            self.paused = True
            self.transport.pauseProducing()
        super().requestDone(request)

    def pauseProducing(self) -> None:
        self._full = True
        super().pauseProducing()

    def resumeProducing(self) -> None:
        self._full = False
        super().resumeProducing()
        if self.paused and not self._full:
            self.paused = False
            self.dataReceived(b"")

    def expire(self) -> None:
        request = self.requests[-1] if self.requests else None
        if self.transport.disconnecting or self._full:
            self.deadline = inf
            self.transport.abortConnection()
            return
        if request is not None and not request.startedWriting:
            seconds = self.site.settings.requestTimeout
            late = HTTPError(408, f"the request took over {seconds:g} s (requestTimeout)")
            request._refuse(request.refusal or late)
            if request.refusal is not None:
                return
        self.linger()
        self.loseConnection()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._releaseBody()
        super().connectionLost(reason)
        self.site.closed(self)

    def _releaseBody(self) -> None:
        self.site.bodyBytes -= self._bodyBytes
        self._bodyBytes = 0


class GuardedSite(Site):
    """Counts connections and bodies, and keeps the deadlines."""

    noisy = False

    def __init__(self, resource: Any, server: Any, reactor: Any) -> None:
        super().__init__(resource, GuardedRequest, timeout=None, reactor=reactor)
        self.protocol = GuardedChannel  # type: ignore[assignment, method-assign]
        self.settings = server
        self.now = reactor.seconds
        self.channels: set[GuardedChannel] = set()
        self.admitted = 0
        self.bodyBytes = 0
        self._sweep: Any = None
        self._emptied: list[Deferred[None]] = []

    def acceptableProtocols(self) -> list[bytes]:
        # Without ALPN there is only HTTP/1.1. With it, Twisted 24.11 fails on a recent pyOpenSSL.
        return []

    def log(self, request: Any) -> None:
        """No access log: it is a large share of a request's cost, and a URL can hold a token."""

    def opened(self, channel: GuardedChannel) -> None:
        self.channels.add(channel)
        self.admitted += not channel.surplus
        if self._sweep is None:
            self._sweep = self.reactor.callLater(SWEEP_SECONDS, self._expire)

    def closed(self, channel: GuardedChannel) -> None:
        self.channels.remove(channel)
        self.admitted -= not channel.surplus
        if not self.channels and self._sweep is not None:
            self._sweep.cancel()
            self._sweep = None
        while self._emptied and not self.channels:
            self._emptied.pop().callback(None)

    def hangUp(self, patience: float) -> Deferred[None]:
        """Flush and close every connection."""
        emptied: Deferred[None] = Deferred()
        if not self.channels:
            emptied.callback(None)
            return emptied
        self._emptied.append(emptied)
        for channel in list(self.channels):
            channel.deadline = self.now() + patience
            if not channel.transport.disconnecting:
                channel.loseConnection()
        return emptied

    def _expire(self) -> None:
        # One timer for all, since setting one for each request would cost more than the request.
        self._sweep = self.reactor.callLater(SWEEP_SECONDS, self._expire)
        now = self.now()
        for channel in [each for each in self.channels if each.deadline < now]:
            channel.expire()
