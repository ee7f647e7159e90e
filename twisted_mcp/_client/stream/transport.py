"""A client's end of a stream of lines."""

from collections import deque
from collections.abc import Hashable, Mapping
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure

from ..._async.closing import TimedClose
from ..._async.internals import keepLittleUnsent, sendPromptly
from ..._async.once import Once
from ..._async.timers import Timer
from ..._fetch.tls import explained
from ..._lines.protocol import MessageProtocol
from ..._platform.spool import Gathered
from ..._wire.codec import JSON, encode
from ..._wire.errors import INVALID_REQUEST, PARSE_ERROR, ProtocolError
from ..._wire.remains import Remains
from ..errors import BadReply, Disconnected
from ..session import noise
from ..session.envelopes import ourId
from ..session.session import Session
from .outgoing import PIECE_BYTES, Outgoing

# How long a connection gets to flush when it is closed.
GRACE_SECONDS = 2.0
# How long a proper line gets to follow one that may be the server's message, or only its log.
_DOUBT_SECONDS = 1.0
# A server that cannot read a request says so within this time of having it.
_REFUSAL_SECONDS = 2.0
_LONG_REQUESTS = 64


class StreamTransport(MessageProtocol):
    """A session's `Transport` over a connection that carries one JSON message a line."""

    hasHeaders = False
    _mayBeHTTP = True
    _unfinished: Gathered

    def __init__(self, session: Session) -> None:
        super().__init__(session.settings.maxMessageBytes, session.settings.trace)
        self.session = session
        self._unfinished = Gathered()
        self._outgoing = Outgoing(self._write, self._beginning, session.transit)
        # The size, the id and the time of sending of each of the latest long requests.
        self._longRequests: deque[tuple[int, int, float]] = deque(maxlen=_LONG_REQUESTS)
        self._closed: Once[None] = Once()
        self._closing = TimedClose(session.reactor, self._abort)
        self._hasSpoken = self._isIndented = False
        self._lineBytes = 0
        self._doubting = Timer(session.reactor, self._giveUpDoubting)
        # The deadline of each request whose reply has been seen after other text on its line.
        self._doubted: dict[int, float] = {}
        # The start of a message whose line has ended too soon, with the lines that have followed.
        self._torn: Remains | None = None

    def connectionMade(self) -> None:
        sendPromptly(self.transport)
        keepLittleUnsent(self.transport)
        self.transport.registerProducer(self._outgoing, True)

    def request(self, message: JSON, headers: Mapping[str, str] | None) -> None:
        id = message["id"]
        self._outgoing.send(id, encode(message), self.session.callerOf(id))

    def post(self, message: JSON, caller: Hashable = None) -> Deferred[None]:
        if not self.connected:
            return succeed(None)
        sent: Deferred[None] = Deferred()
        # Not in the caller's turn, where a cancellation would wait behind its other requests.
        self._outgoing.send(sent, encode(message), None)
        return sent

    def abandon(self, id: int) -> bool:
        return self._outgoing.withdraw(id)

    def suspects(self, error: Exception) -> list[int]:
        if isinstance(error, ProtocolError) and error.code in (PARSE_ERROR, INVALID_REQUEST):
            # We write only valid JSON, so what a server cannot read is too long for it.
            since = self._serversTime() - _REFUSAL_SECONDS
            for _, id, sent in sorted(self._longRequests, reverse=True):
                if sent > since and id in self.session.pending:
                    return [id]
        return [id for id in self.session.awaited() if not self._outgoing.isWaiting(id)]

    def listen(self) -> Deferred[None]:
        return succeed(None)

    def close(self) -> Deferred[None]:
        self._outgoing.handOverAll()
        if self.connected:
            self._closing.begin(self.transport, GRACE_SECONDS)
        return self._closed.wait()

    def dataReceived(self, data: bytes) -> None:
        wasArriving = bool(self._unfinished)
        super().dataReceived(data)
        if wasArriving or self._unfinished:
            # Not dots or a progress bar, with which a server that has hung could go on for ever.
            isMessage = b"{" in self._unfinished.head
            self.session.transit.moved(self, isWhole=not isMessage)

    def lineReceived(self, line: bytes) -> None:
        self._lineBytes = len(line)
        super().lineReceived(line)

    def messageReceived(self, message: Any) -> None:
        self._hasSpoken = True
        self.session.receive(message, self._lineBytes)

    def badLineReceived(self, line: bytes, error: ProtocolError) -> None:
        if messages := noise.messagesIn(line):
            noise.skip(self.session, line, "what shares a line with a message")
            for message in messages:
                self.messageReceived(message)
            return
        noise.skip(self.session, line, "a line that is not a message")
        if not self._hasSpoken and self._mayBeHTTP and line.startswith(b"HTTP/1."):
            # Its headers would each be reported too.
            self._lines.clear()
            self.session.lost(Disconnected("the server speaks HTTP; give its http:// URL"))
        elif not self._hasSpoken and noise.OTHER_FRAMING.match(line):
            self._isIndented |= b"jsonrpc" in line
            self._doubt()
        else:
            text, id = noise.replyAfterText(line)
            self._doubtReply(id)
            self._brokenLine(text, error)

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        super().connectionLost(reason)
        self._unfinished.clear()
        self._closing.closed()
        self._doubting.cancel()
        self.session.lost(self.explain(reason))
        self._closed.fire(None)

    def explain(self, reason: Failure) -> Disconnected:
        cause = explained(reason.getErrorMessage(), reason.value)
        return Disconnected(f"the connection to the server ended: {cause}")

    def _takeUnfinished(self) -> bytes:
        return self._unfinished.take()

    def _write(self, data: bytes) -> None:
        self.transport.write(data)

    def _beginning(self, key: object, line: bytes) -> None:
        if self.observer is not None:
            self._observe("out", line)
        if len(line) >= PIECE_BYTES and type(key) is int:
            self._longRequests.append((len(line), key, self._serversTime()))

    def _serversTime(self) -> float:
        """A clock that stands still while a message is on its way."""
        return float(self.session.reactor.seconds() - self.session.transit.total)

    def _lineSkipped(self, remains: Remains, error: ProtocolError) -> None:
        noise.settle(self.session, remains, None)
        if not remains.isMessage:
            self._doubtReply(noise.replyAfterText(remains.head)[1])

    def _brokenLine(self, text: bytes, error: ProtocolError) -> None:
        remains = Remains(text)
        if remains.isMessage or text.rstrip() == b"{":
            self._torn = remains if remains.awaitsId else None
            noise.settle(self.session, remains, error)
        elif self._torn is not None:
            # A line break in a string, or a message that is indented.
            self._torn.add(b"\n" + text)
            if self._torn.isReply and self._torn.id is not None:
                self._doubtReply(ourId(self._torn.id))
                self._torn = None

    def _doubtReply(self, id: int | None) -> None:
        if id in self.session.pending:
            self._hasSpoken |= not self._isIndented
            self._doubt(id)

    def _doubt(self, id: int | None = None) -> None:
        if id is not None:
            self._doubted[id] = self.session.reactor.seconds() + _DOUBT_SECONDS
        if self.connected and not self._doubting.isSet:
            self._doubting.set(_DOUBT_SECONDS)

    def _giveUpDoubting(self) -> None:
        # A header alone may be a line of a log. One that frames has a message after it.
        if not self._hasSpoken and (self._isIndented or self._unfinished):
            reason = "the server does not write each message on one line, with no headers"
            return self.session.lost(Disconnected(reason))
        now = self.session.reactor.seconds()
        for id in [id for id, due in self._doubted.items() if due <= now]:
            del self._doubted[id]
            reason = (
                "the server wrote other text on the line of its reply, or broke that line; it "
                "must write each message on a line of its own, and log to stderr"
            )
            self.session.requests.withdraw(id, BadReply(reason))
        return self._doubt() if self._doubted else None

    def _abort(self) -> None:
        getattr(self.transport, "abortConnection", self.transport.loseConnection)()
