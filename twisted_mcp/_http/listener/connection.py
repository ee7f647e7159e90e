"""One connection: its requests in turn, its deadlines, and its close."""

from math import inf
from typing import Any, Protocol

from twisted.internet import protocol
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from ..._async.timers import Timer
from ..._lines.backlog import Backlog
from ..._wire.errors import busy
from ..request import HTTPError, tooLarge, unavailable
from ..settings import HTTPSettings
from .body import SMALL_BYTES, Body, BodyRoom
from .head import UNREADABLE, Head
from .output import Output
from .reader import RequestReader
from .request import Front, ListenerRequest
from .rounds import Rounds

IDLE_SECONDS = 75.0
# Sending a request or reading a response may take a second longer for each of these.
BYTES_A_SECOND = 2**15
# For a peer that was refused while it was sending to read why. Closing at once would reset it.
LINGER_SECONDS = 5.0
# A connection that is one too many has this long to ask, and be told so.
_SURPLUS_SECONDS = 1.0
# A refusal waits this long for the start of the body, which has the request's id.
_ID_SECONDS = 0.2
# Pipelined requests give way to other connections after this long.
_TURN_SECONDS = 0.01
# Reading goes on during a request, in order to see the peer leave, until so much is waiting.
_MAX_UNREAD = 2**16


class Owner(Front, Protocol):
    """The listener, as its connections see it."""

    def opened(self, connection: "Connection") -> bool:
        """False if it is one too many."""

    def closed(self, connection: "Connection") -> None: ...

    def serve(self, request: ListenerRequest) -> None: ...


class Connection(protocol.Protocol):
    """Serves one request at a time, and begins none while the peer is behind in reading.

    It has a `deadline` whenever the next move is the peer's, and its owner calls `expire` then.
    """

    transport: Any
    output: Output
    _body: Body

    def __init__(
        self, owner: Owner, room: BodyRoom, rounds: Rounds, reactor: Any, settings: HTTPSettings
    ) -> None:
        self._owner = owner
        self._room = room
        self._rounds = rounds
        self._now = reactor.seconds
        self._settings = settings
        self._reader = RequestReader()
        self._later = Timer(reactor, self._resume)
        self.backlog = Backlog(self.advance)
        self.deadline = inf
        self.client = ""
        self._request: ListenerRequest | None = None
        self._heldRefusal: HTTPError | None = None
        # What the head has left of `requestTimeout`, which does not run until the body is wanted.
        self._secondsLeft = 0.0
        self._isUnserved = self._isAdvancing = self._isPaused = self._isClosing = False

    def connectionMade(self) -> None:
        self.output = Output(self.transport, self.backlog, self._rounds)
        self._isSurplus = not self._owner.opened(self)
        self._isIdle = not self._isSurplus
        self.deadline = self._now() + (_SURPLUS_SECONDS if self._isSurplus else IDLE_SECONDS)

    def dataReceived(self, data: bytes) -> None:
        if not self._isClosing:
            self._reader.receive(data)
            if self.output.isPlainSocket:
                self._rounds.join(self)
            else:
                self.advance()

    def connectionLost(self, reason: Failure = protocol.connectionDone) -> None:
        self._stopServing()
        self._owner.closed(self)

    def readRequest(self) -> None:
        """Begin the next request, if its turn and its head have come. `advance` serves it."""
        settings, reader = self._settings, self._reader
        if self._request is not None or not reader.unread or self.backlog.full or self._isClosing:
            return
        if self._isIdle:
            self._isIdle, self.deadline = False, self._now() + settings.requestTimeout
        try:
            if (head := reader.head()) is None:
                return
            request = self._begin(head, reader.body(SMALL_BYTES), reader.remaining == 0)
        except HTTPError as error:
            self._fail(error)
            return
        if reader.remaining != 0:
            self._secondsLeft = self.deadline - self._now()
        self.deadline = inf
        if self._isSurplus:
            reason = f"{settings.maxConnections} connections are open (maxConnections)"
            request.closeAfterResponse()
            self.refuse(unavailable(busy(reason)))
        elif (head.length or len(self._body.data)) > settings.maxLineBytes:
            request.closeAfterResponse()
            self.refuse(tooLarge(settings.maxLineBytes))
        else:
            self._isUnserved = True

    def advance(self) -> None:
        """Do what can be done with what has arrived."""
        if self._isAdvancing or self._isClosing:
            return
        self._isAdvancing = True
        try:
            began = self._now()
            while self._step() and not self._isClosing:
                if self._now() > began + _TURN_SECONDS:
                    self._later.set(0)
                    break
        except HTTPError as error:
            self._fail(error)
        finally:
            self._isAdvancing = False
        unread = len(self._reader.unread)
        mustPause = unread > _MAX_UNREAD or (unread > 0 and self.backlog.full and self._isIdle)
        if mustPause != self._isPaused and not self._isClosing:
            self._isPaused = mustPause
            (self.transport.pauseProducing if mustPause else self.transport.resumeProducing)()

    def receiveBody(self) -> Deferred[None]:
        """Take the rest of the body. If that fails, the request is refused and lost."""
        arrival = self._body.want()
        self.deadline = self._now() + self._secondsLeft
        if self._expectsContinue:
            self.output.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        self.advance()
        return arrival

    def refuse(self, refusal: HTTPError) -> None:
        body = self._body
        if body.data or body.isWhole or self._expectsContinue:
            assert self._request is not None
            refusal.send(self._request, body.leadingId())
        else:
            self._heldRefusal = refusal
            self._later.set(_ID_SECONDS)

    def responded(self, keepAlive: bool, unread: int) -> None:
        self._request = None
        self._body.release()
        readingTime = unread / BYTES_A_SECOND
        if keepAlive:
            self._isIdle = True
            self.deadline = self._now() + IDLE_SECONDS + readingTime
            if not self._isAdvancing:
                self.advance()
        elif self._body.isWhole and not self._reader.unread:
            self.close(IDLE_SECONDS + readingTime)
        else:
            self._linger(LINGER_SECONDS + readingTime)

    def expire(self) -> None:
        if self.transport.disconnecting or self.backlog.full:
            self.abort()
            return
        if not self._isClosing and (self._request is not None or self._reader.isInHead):
            seconds = self._settings.requestTimeout
            self._fail(HTTPError(408, f"the request took over {seconds:g} s (requestTimeout)"))
        self.close(LINGER_SECONDS)

    def close(self, patience: float) -> None:
        """Flush and close, and abort if that takes over `patience` seconds."""
        self._sendHeldRefusal()
        self._stopServing()
        self.deadline = self._now() + patience
        if not self.transport.disconnecting:
            self.transport.loseConnection()

    def abort(self) -> None:
        self._isClosing, self.deadline = True, inf
        self.backlog.forget()
        self.transport.abortConnection()

    def _step(self) -> bool:
        """Whether there may be another request to begin."""
        if self._request is None:
            self.readRequest()
        if self._isUnserved and self._request is not None:
            self._isUnserved = False
            self._owner.serve(self._request)
        elif self._request is None:
            return False
        if self._request is not None and not self._body.isWhole:
            self._readBody()
            if self._body.data or self._body.isWhole:
                self._sendHeldRefusal()
            if self._body.isWhole:
                self._body.announce()
        return self._request is None and bool(self._reader.unread)

    def _begin(self, head: Head, start: bytes, isWhole: bool) -> ListenerRequest:
        self._expectsContinue = head.expectsContinue
        self._body = Body(self._room, self._settings.maxLineBytes, start, isWhole)
        # Not when the connection is made: under `haproxy:` it is known only with the first bytes.
        self.client = self.client or str(getattr(self.transport.getPeer(), "host", ""))
        self._request = ListenerRequest(head, self._body, self, self._owner, self._settings.trace)
        return self._request

    def _readBody(self) -> None:
        piece, isLast = self._reader.body(self._body.space()), self._reader.remaining == 0
        self._body.add(piece, isLast)
        self.deadline = inf if isLast else self.deadline + len(piece) / BYTES_A_SECOND

    def _resume(self) -> None:
        self._sendHeldRefusal()
        self.advance()

    def _sendHeldRefusal(self) -> None:
        refusal, self._heldRefusal = self._heldRefusal, None
        if refusal is not None and self._request is not None:
            self._later.cancel()
            refusal.send(self._request, self._body.leadingId())

    def _fail(self, error: HTTPError) -> None:
        """The request cannot be read to its end, so neither can any that follows it."""
        request = self._request or self._begin(UNREADABLE, b"", False)
        request.closeAfterResponse()
        error.send(request, self._body.leadingId())
        request.lose()

    def _linger(self, seconds: float) -> None:
        """Drop all that the peer still sends, until it has read our answer and closed."""
        self._stopServing()
        self.deadline = self._now() + seconds
        self.transport.resumeProducing()
        if self.output.isPlainSocket:
            self.transport.loseWriteConnection()

    def _stopServing(self) -> None:
        self._isClosing = True
        self._later.cancel()
        self._reader = RequestReader()
        self.output.end()
        request, self._request = self._request, None
        if request is not None:
            request.lose()
            self._body.release()
