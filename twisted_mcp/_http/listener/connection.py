"""One connection: its requests in turn, its deadlines, and its close."""

from collections.abc import Callable
from math import inf
from typing import Any, Protocol

from twisted.internet import protocol
from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.python.failure import Failure
from zope.interface import implementer

from ..._async.internals import writeAtOnce
from ..._async.timers import Timer
from ..._server.limits.budget import Account, noRoom
from ..._server.limits.intake import SHORT_BYTES, Intake
from ..._server.locality import remotePeer
from ..._wire.errors import ProtocolError, busy
from ..request import HTTPError, unavailable
from ..settings import HTTPSettings
from .body import Body
from .deadline import BYTES_A_SECOND, READER_SECONDS, Deadline
from .head import UNREADABLE, Head
from .output import ConnectionOutput
from .places import Places
from .reader import MAX_HEAD_BYTES, RequestReader
from .request import ListenerRequest, ListenerState
from .rounds import Rounds

HEALTH_PATH = "/health"
# For a peer that was refused while it was sending to read why. Closing at once would reset it.
LINGER_SECONDS = 5.0
# Pipelined requests give way to other connections after this long.
_TURN_SECONDS = 0.01
# Reading goes on during a request, in order to see the peer leave, until so much is waiting.
_MAX_UNREAD = 2**14
_UNCHARGED_BYTES = SHORT_BYTES + 2**13


class Owner(ListenerState, Protocol):
    """The listener, as its connections see it."""

    places: Places

    def opened(self, connection: "HTTPConnection") -> None: ...

    def closed(self, connection: "HTTPConnection") -> None: ...

    def serve(self, request: ListenerRequest) -> None: ...


@implementer(IHalfCloseableProtocol)
class HTTPConnection(protocol.Protocol):
    """Serves one request at a time, and begins none while the peer is behind in reading.

    It has a `deadline` whenever the next move is the peer's, and its owner calls `expire` then.
    What it holds is charged to `stranger`, and once a request's caller is known, to that caller.
    """

    transport: Any
    output: ConnectionOutput
    _body: Body

    def __init__(
        self, owner: Owner, stranger: Account, rounds: Rounds, reactor: Any, settings: HTTPSettings
    ) -> None:
        self._owner = owner
        self.stranger = stranger
        self._intake = Intake(self, stranger)
        self._rounds = rounds
        self._now = reactor.seconds
        self._settings = settings
        self._reader = RequestReader()
        self._later = Timer(reactor, self.advance)
        self.deadline = Deadline(self._now, settings.keepAlive)
        self.client = ""
        self.remotePeer: str | None = None
        self._request: ListenerRequest | None = None
        self._resumeRoute: Callable[[], object] | None = None
        self._isIdle = True
        self._awaitsServing = self._isAdvancing = self._isPaused = self._isClosing = False

    def connectionMade(self) -> None:
        self.output = ConnectionOutput(self, self.transport, self.stranger, self._rounds)
        self.outbox = self.output.outbox
        self._owner.opened(self)
        if not self._owner.places.enter(self):
            self.displace()

    def dataReceived(self, data: bytes) -> None:
        if not self._isClosing:
            self._reader.receive(data)
            if self.output.isPlainSocket:
                self._rounds.join(self)
            else:
                self.advance()

    def readConnectionLost(self) -> None:
        """It cancels a request under way, as a whole close would. An answer still goes."""
        # The asyncio reactor reports this before the round that would serve the last request.
        self.advance()
        self.close(LINGER_SECONDS)

    def writeConnectionLost(self) -> None:
        """Our own doing, in `_linger`."""

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self.outbox.forget()
        self._stopServing(inf)
        self._owner.places.leave(self)
        self._owner.closed(self)

    def readRequest(self) -> None:
        """Begin the next request, if its turn and its head have come. `advance` serves it."""
        settings, reader = self._settings, self._reader
        if self._request is not None or not reader.unread or self.outbox.isFull or self._isClosing:
            return
        try:
            head = reader.head()
            if head is None:
                # A stray line break is not the start of a request.
                if self._isIdle and reader.isInHead:
                    self._isIdle = False
                    self.deadline.allow(settings.requestTimeout)
                return
            request = self._begin(head, reader.body(SHORT_BYTES), reader.remaining == 0)
        except HTTPError as error:
            self._fail(error)
            return
        self.deadline.pause(settings.requestTimeout if self._isIdle else None)
        self._isIdle = False
        if self.deadline.isSurplus:
            request.closeAfterResponse()
        fits = (head.length or len(self._body.data)) <= settings.maxLineBytes
        self._awaitsServing = fits or request.skipBody()

    def advance(self) -> None:
        """Do what can be done with what has arrived."""
        if self._isAdvancing or self._isClosing:
            return
        self._isAdvancing = True
        try:
            turnEnds = self._now() + _TURN_SECONDS if self._reader.unread else 0
            while self._step() and not self._isClosing:
                if self._now() > turnEnds:
                    self._later.set(0)
                    break
        except HTTPError as error:
            self._fail(error)
        finally:
            self._isAdvancing = False
        unread, intake = len(self._reader.unread), self._intake
        if intake.isInUse or unread + self._reader.headBytes > SHORT_BYTES // 4:
            self.charge()
        if unread or intake.isInUse or self._isPaused:
            isBehind = unread > 0 and self.outbox.isFull and self._isIdle
            mustPause = unread > _MAX_UNREAD or isBehind or intake.isWaiting
            if mustPause != self._isPaused and not self._isClosing:
                self._isPaused = mustPause
                (self.transport.pauseProducing if mustPause else self.transport.resumeProducing)()

    def chargeTo(self, account: Account) -> None:
        """For the rest of this request. Raises `HTTPError` if there is no place for it."""
        if not self._owner.places.work(self, account.clientKey, account is self.stranger):
            self.displace()
            raise self._oneTooMany()
        if self.deadline.isSurplus:
            self.deadline.place(self._settings.requestTimeout)
        if account is not self._intake.account or account is not self.outbox.account:
            self._intake.chargeTo(account)
            self.outbox.chargeTo(account)

    def onlyListens(self, end: Callable[[], object]) -> None:
        self._owner.places.listen(self, end)

    def displace(self) -> None:
        self.deadline.displace()
        if self._request is not None:
            self._request.closeAfterResponse()

    def relay(self, data: bytes, onCaughtUp: Callable[[], object]) -> bool:
        """Send what a route has written. False if the peer is behind, or has been dropped."""
        if self._isClosing:
            return False
        self.output.write(data)
        if self.outbox.isFull and self._resumeRoute is None:
            self._resumeRoute = onCaughtUp
            self.deadline.awaitReader(READER_SECONDS)
        return not self.outbox.isFull

    def receiveBody(self) -> Deferred[None]:
        """Take the rest of the body. If that fails, the request is refused and lost."""
        arrival = self._body.want()
        self.deadline.resume()
        self.advance()
        return arrival

    def responded(self, keepAlive: bool, size: int) -> None:
        self._request = None
        self._body.release()
        if self._intake.isInUse:
            self.charge()
        self._isIdle = keepAlive
        self._rest()
        if keepAlive:
            if self._reader.unread and not self._isAdvancing:
                # Not at once: the call that has answered still has its slot.
                self._later.set(0)
        elif not self._body.isWhole:
            self._linger(LINGER_SECONDS)
        elif self.output.isPlainSocket and (self._reader.unread or size > SHORT_BYTES):
            self._linger(READER_SECONDS)
        else:
            self.close(READER_SECONDS)

    def expire(self) -> None:
        if self.transport.disconnecting or self.outbox.isFull:
            self.abort()
            return
        if not self._isClosing and (self._request is not None or self._reader.isInHead):
            seconds = self._settings.requestTimeout
            late = HTTPError(408, f"the request took over {seconds:g} s (requestTimeout)")
            self._fail(self._oneTooMany() if self.deadline.isSurplus else late)
        # The end of its last answer may still be in the transport, where the outbox cannot see it.
        isUnused = self._isIdle and not (self._isClosing or self.deadline.isSurplus)
        forReader = READER_SECONDS - self._settings.keepAlive if isUnused else 0
        self.close(max(LINGER_SECONDS, forReader))

    def close(self, patience: float) -> None:
        """Flush and close, and abort if the peer holds that up for `patience` seconds."""
        if self._request is not None:
            self._request.sendRefusal()
        self._stopServing(patience)
        self.output.end(isHalfClose=False)

    def hangUp(self, least: float, most: float) -> None:
        """Close within a time that depends on how much there is to send."""
        self.close(least)
        seconds = max(least, min(most, self.outbox.size / BYTES_A_SECOND))
        self.deadline.awaitReader(seconds, isFinal=True)

    def abort(self) -> None:
        self._isClosing = True
        self.deadline.awaitReader(inf, isFinal=True)
        self._reader = RequestReader()
        self.outbox.forget()
        self._intake.hold(0)
        self.transport.abortConnection()

    drop = abort

    def charge(self) -> None:
        """A small request counts as nothing, so that large ones cannot shut it out."""
        if self._isClosing:
            return
        reader, intake, wasWaiting = self._reader, self._intake, self._intake.isWaiting
        if self._request is None and reader.isInHead:
            intake.chargeTo(self.stranger)
            intake.expect(reader.headBytes, None, MAX_HEAD_BYTES)
        elif self._request is not None and self._body.isGrowing:
            size, rest = len(self._body.data), reader.remaining
            intake.expect(size, rest and size + rest, self._body.limit)
        else:
            # The start of a body is one read at most, and others must not shut out a caller by it.
            held = len(reader.unread) if self._request is None or self._body.isWhole else 0
            if self._request is not None:
                # A head is kept as lines and as values too.
                held += 2 * reader.headBytes + len(self._body.data)
            intake.hold(held if held > _UNCHARGED_BYTES else 0)
        if intake.isWaiting and not wasWaiting:
            self.deadline.pause()

    def resume(self) -> None:
        self.deadline.resume()
        self.advance()

    def hasStalled(self) -> None:
        if self.outbox.isFull:
            self.abort()
        else:
            self._fail(unavailable(noRoom("a request that has stopped coming")))

    def handOn(self, piece: bytes) -> None:
        if self.output.isPlainSocket:
            writeAtOnce(self.transport, piece)
        else:
            self.transport.write(piece)

    def wasRead(self) -> None:
        self.deadline.wasRead()
        if self.outbox.isFull:
            return
        if self._request is None:
            self._rest()
        resume, self._resumeRoute = self._resumeRoute, None
        if resume is not None and not self._isClosing:
            self.deadline.allow(inf)
            resume()
        self.advance()

    def _step(self) -> bool:
        """Whether there may be another request to begin."""
        if self._request is None:
            self.readRequest()
        if self._awaitsServing and self._request is not None:
            self._awaitsServing = False
            self._owner.serve(self._request)
        elif self._request is None:
            return False
        if self._request is not None and not self._body.isWhole:
            self._readBody()
            if self._request is not None:
                self._request.bodyHasGrown()
            if self._body.isReady:
                self._body.announce()
        return self._request is None and bool(self._reader.unread)

    def _oneTooMany(self) -> HTTPError:
        limit = self._settings.maxConnections
        return unavailable(busy(f"{limit} connections are open (maxConnections)"))

    def _begin(self, head: Head, start: bytes, isWhole: bool) -> ListenerRequest:
        self._body = Body(self._settings.maxLineBytes, start, isWhole)
        if not isWhole or self._intake.isInUse:
            self._intake.chargeTo(self.stranger)
            self._intake.hold(0)
        # Not when the connection is made: under `haproxy:` it is known only with the first bytes.
        if not self.client:
            self.client = str(getattr(self.transport.getPeer(), "host", ""))
            self.remotePeer = remotePeer(self.transport)
        self._request = ListenerRequest(head, self._body, self, self._owner, self._settings.trace)
        return self._request

    def _readBody(self) -> None:
        piece, isLast = self._reader.body(self._body.space()), self._reader.remaining == 0
        self._body.add(piece, isLast)
        if self._body.remains is not None and self._request is not None:
            self._request.closeAfterResponse()
        if isLast:
            self.deadline.allow(inf)
        else:
            self.deadline.received(len(piece))
        try:
            self.charge()
        except ProtocolError as error:
            raise unavailable(error) from None

    def _rest(self) -> None:
        """It has no request, and is idle once the last answer has been read."""
        if not self.outbox.size:
            self._owner.places.rest(self)
        if self._isIdle and not (self._isClosing or self.deadline.isSurplus):
            isBehind = self.outbox.size or self._reader.unread
            self.deadline.awaitReader(READER_SECONDS if isBehind else self._settings.keepAlive)

    def _fail(self, error: HTTPError) -> None:
        """The request cannot be read to its end, so neither can any that follows it."""
        request = self._request or self._begin(UNREADABLE, b"", False)
        request.closeAfterResponse()
        error.send(request, self._body.id())
        request.lose()

    def _linger(self, seconds: float) -> None:
        """Drop all that the peer still sends, until it has read our answer and closed."""
        self._stopServing(seconds)
        self.output.end(isHalfClose=True)
        self.transport.resumeProducing()

    def _stopServing(self, patience: float) -> None:
        self._isClosing = True
        self._later.cancel()
        self._reader = RequestReader()
        self.output.flush()
        self.deadline.awaitReader(max(patience, READER_SECONDS if self.outbox.size else 0))
        request, self._request = self._request, None
        if request is not None:
            request.lose()
            self._body.release()
        self._intake.hold(0)
