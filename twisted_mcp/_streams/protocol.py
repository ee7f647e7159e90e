"""A server's end of a stream of lines."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

from twisted.internet.defer import Deferred
from twisted.internet.error import ConnectionDone
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from .._async.internals import sendPromptly
from .._async.once import Once
from .._async.timers import Timer
from .._handshake.factory import SessionFactory
from .._lines.protocol import MessageProtocol, Observer
from .._server.limits.budget import STILL_SECONDS, noRoom
from .._server.limits.intake import SHORT_BYTES, Intake
from .._server.limits.shares import Share
from .._server.parts import GRACE_SECONDS
from .._server.party import Party
from .._server.requests.turns import goesOnWithWork, waitForTurn
from .._toolset.caller import Caller
from .._wire.codec import JSON, decode, encode
from .._wire.errors import INVALID_REQUEST, ProtocolError, shuttingDown
from .._wire.messages import RequestId, errorReply
from .._wire.remains import Remains
from .asidelines import AsideLines
from .connections import Connection, Connections
from .heldline import HeldLine
from .output import CONGESTED_BYTES, Output

_log = Logger("twisted_mcp")

# The longest that one connection's input keeps the reactor from the others.
TURN_SECONDS = 0.01
_HTTP = re.compile(rb"[A-Z]+ \S+ HTTP/\d|(?i:host): ")


class StreamSettings(Protocol):
    """The settings of a `Server` that a stream reads."""

    maxLineBytes: int
    trace: Observer | None
    requestTimeout: float
    drainTimeout: float


@implementer(IHalfCloseableProtocol)
class ServerProtocol(MessageProtocol):
    """Joins a session to a transport, and is the channel of all its requests.

    A stream has no authentication, so `caller` is only for one who is known by other means.
    `admit` is given the transport, and raises `ProtocolError` if its peer is not to be served.
    """

    address: Any = None
    peerAddress: str | None = None
    _output: Output
    # False once its input has ended, so that no answer can come.
    canHear = True
    _peerLeft = False
    # The line that is being served.
    _line = b""
    # Made on need, like the timers: a full collection walks all that each idle connection keeps.
    _aside: AsideLines | None = None
    _held: HeldLine | None = None

    def __init__(
        self,
        sessions: SessionFactory,
        share: Share,
        party: Party,
        admit: Callable[[Any], None],
        connections: Connections,
        reactor: Any,
        settings: StreamSettings,
        caller: Caller | None = None,
    ) -> None:
        super().__init__(settings.maxLineBytes, settings.trace)
        self.share = share
        self._party = party
        # `None` once the peer has spoken.
        self._admit: Callable[[Any], None] | None = admit
        self.connection = Connection(self)
        self._session = sessions.ofBothEras(share, party, self._drop, self)
        self._connections = connections
        self._reactor = reactor
        self._settings = settings
        self.caller = caller
        self.heardAt: float = reactor.seconds()
        self._intake = Intake(self, share)

    @cached_property
    def closed(self) -> Once[None]:
        return Once()

    @cached_property
    def _lineDeadline(self) -> Timer:
        return Timer(self._reactor, self._lineIsLate)

    @cached_property
    def _nextTurn(self) -> Timer:
        return Timer(self._reactor, self.resume)

    @property
    def draining(self) -> bool:
        return self._session.requests.draining

    @property
    def isIdle(self) -> bool:
        """Whether closing it would lose no work that has begun, and nothing that is moving."""
        isBusy = self._output.isBeingRead or (self._intake.isInUse and not self.paused)
        return (
            self.share.isOneOfMany
            and not (isBusy or self.draining or self.share.hasAsked or self._aside)
            and self._session.requests.areAllSubscriptions()
        )

    def connectionMade(self) -> None:
        self._output = Output(self, self.share, self._reactor)
        try:
            self._meetPeer()
            self._connections.makeRoom()
        except ProtocolError as error:
            self.turnAway(error)
            return
        sendPromptly(self.transport)
        self._connections.add(self.connection, self)

    def dataReceived(self, data: bytes) -> None:
        if self._admit is not None:
            try:
                # Again, since under `haproxy:` the real peer is known only with the first bytes.
                self._meetPeer()
            except ProtocolError as error:
                self.turnAway(error)
                return
            self._admit = None
        if self._intake.isInUse and not self.paused and b"\n" in data:
            # From here on it is charged as a request.
            self._releaseLine()
        super().dataReceived(data)
        if self._skipped is not None:
            self._lineDeadline.set(self._settings.requestTimeout)
        elif self.share.isOneOfMany and not self.paused:
            self._reserveForLine()

    def lineReceived(self, line: bytes) -> None:
        self._line = line
        super().lineReceived(line)
        self._line = b""
        if (
            self._lines
            and self._reactor.seconds() > self.heardAt + TURN_SECONDS
            and not self.paused
        ):
            self.pauseProducing()
            self._nextTurn.set(0)

    def messageReceived(self, message: Any) -> None:
        size = len(self._line)
        if self._aside:
            # A short request may be a poll for the very questions that fill the room.
            if size > SHORT_BYTES and not goesOnWithWork(message):
                self._hold(self._aside.whenEmpty(), self._line, message)
                return
            self._aside.overtakenBy(message)
        if (turn := self._waitForTurn(message, size)) is None:
            self._serve(message, size)
        else:
            self._hold(turn, self._line, message)

    def badLineReceived(self, line: bytes, error: ProtocolError) -> None:
        if _HTTP.match(line):
            # Or a web page could post to this port, and have its body taken for a request.
            self.turnAway(ProtocolError(INVALID_REQUEST, "this port takes JSON lines, not HTTP"))
        else:
            self._refuseUnread(Remains(line), error)

    def send(self, message: JSON | list[JSON] | None) -> None:
        if message is not None and self.connected:
            line = encode(message)
            if self.observer is not None:
                self._observe("out", line)
            self._output.add(line)
            # The replies to one read go out in one write, at its end.
            if not self._delivering:
                self._flushSoon()

    reply = send

    def congested(self) -> bool:
        return self._output.unread > CONGESTED_BYTES

    def reconnect(self, delay: float) -> None:
        pass

    def refuseMore(self) -> None:
        self._session.requests.refuseMore()

    def drain(self, seconds: float) -> None:
        """Answer what is open, flush, and close."""
        deadline = self._reactor.seconds() + seconds

        def forAnswers(_: None) -> Deferred[None]:
            left = min(deadline - self._reactor.seconds(), seconds) if self.canHear else 0
            return self.share.suspended.whenAnswered(self._isThis, self._reactor, left)

        drained = self._session.requests.drain(seconds).addCallback(forAnswers)
        drained.addCallback(lambda _: self._hangUp(max(seconds, GRACE_SECONDS)))

    def turnAway(self, error: ProtocolError) -> None:
        self._giveUpWaiting(error)
        self._refuse(None, error)
        self._ignoreInput()
        self.drain(0)

    def write(self, data: bytes) -> None:
        self.transport.write(data)

    def abort(self) -> None:
        self.transport.abortConnection()

    def resume(self) -> None:
        isHeld = self._held is not None and self._held.isWaiting
        if self.connected and self.paused and not (isHeld or self._intake.isWaiting):
            self.resumeProducing()

    def hasStalled(self) -> None:
        self._refuseLine(noRoom("a line that has stopped coming"))

    def readConnectionLost(self) -> None:
        """Cancel what is open. Replies that are ready still go, as `nc -N` expects."""
        self._peerLeft = True
        # The last line may have no newline.
        self.dataReceived(b"\n")
        self._session.close()
        self._hangUp(STILL_SECONDS, waitsForReader=True)

    def writeConnectionLost(self) -> None:
        self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.connected = False
        self._ignoreInput()
        self._nextTurn.cancel()
        self._output.closed()
        if not self._peerLeft and not reason.check(ConnectionDone):
            self._connections.failed(self.connection, reason)
        self._session.close()
        self.share.suspended.abort(self._isThis)
        self._connections.remove(self.connection)
        self._party.end()
        self.closed.fire(None)

    def _meetPeer(self) -> None:
        self.address = self.transport.getPeer()
        self.peerAddress = getattr(self.address, "host", None)
        if self._admit is not None:
            self._admit(self.transport)

    def _deliver(self) -> None:
        self.heardAt = self._reactor.seconds()
        super()._deliver()
        self._output.flush()

    def _flushSoon(self) -> None:
        self._output.flush()

    def _drop(self) -> None:
        self._output.drop()

    def _waitForTurn(self, message: Any, size: int) -> Deferred[None] | None:
        return waitForTurn(self.share, message, size, self._output.unread > 0)

    def _serve(self, message: Any, size: int) -> None:
        self._session.receive(message, self, size, self.caller)

    def _hold(self, turn: Deferred[None], line: bytes, message: Any) -> None:
        if self._held is None:
            share, reactor, patience = self.share, self._reactor, self._settings.requestTimeout
            aside = AsideLines(share, reactor, self._waitForTurn, self._serve, self._refuse)
            self._held = HeldLine(share, aside, reactor, patience, self._takeHeld, self._refuse)
            self._aside = aside
        self._held.wait(turn, line, message)
        self._intake.hold(len(line))
        self.pauseProducing()

    def _giveUpWaiting(self, error: ProtocolError | None = None) -> None:
        for waiting in (self._aside, self._held):
            if waiting is not None:
                waiting.giveUp(error)

    def _takeHeld(self, line: bytes) -> None:
        self._intake.hold(0)
        if line:
            self._line = line
            self.messageReceived(decode(line))
            self._line = b""
        self.resume()

    def _reserveForLine(self) -> None:
        if (size := len(self._unfinished)) <= SHORT_BYTES:
            self._releaseLine()
            return
        self._lineDeadline.set(self._settings.requestTimeout)
        self._intake.expect(size, None, self.MAX_LENGTH)
        if self._intake.isWaiting:
            self.pauseProducing()

    def _releaseLine(self) -> None:
        if self._intake.isInUse:
            self._intake.hold(0)
            self._lineDeadline.cancel()

    def _tooLong(self) -> ProtocolError:
        if self.MAX_LENGTH >= 2**16:
            # Not for a small limit, where a flood of such lines would fill the log cheaply.
            _log.warn("Skipped a line over {limit} bytes (maxLineBytes)", limit=self.MAX_LENGTH)
        return super()._tooLong()

    def _refuseLine(self, error: ProtocolError) -> None:
        self._skipLine(error)
        if self._skipped is not None:
            self._lineDeadline.set(self._settings.requestTimeout)
        if not self._delivering:
            self._deliver()

    def _skipLine(self, error: ProtocolError) -> None:
        self._releaseLine()
        super()._skipLine(error)

    def _lineSkipped(self, remains: Remains, error: ProtocolError) -> None:
        if not (self._skipped or self._intake.isInUse):
            self._lineDeadline.cancel()
        if _HTTP.match(remains.head):
            self.badLineReceived(remains.head, error)
        else:
            self._refuseUnread(remains, error)

    def _refuseUnread(self, remains: Remains, error: ProtocolError) -> None:
        if remains.isReply:
            # An error under its id would pass for the answer to a request of the client's.
            self._session.questions.lose(remains.id, error.message)
            self._session.requests.noteRefusal(error, self, self.caller)
        else:
            self._refuse(remains.id, error)

    def _refuse(self, id: RequestId | None, error: ProtocolError) -> None:
        self.send(errorReply(id, error))
        self._session.requests.noteRefusal(error, self, self.caller)
        # A flood of bad lines must wait for its errors to be read too.
        if not self.paused and (turn := waitForTurn(self.share, None, 0)) is not None:
            self._hold(turn, b"", None)

    def _lineIsLate(self) -> None:
        seconds = self._settings.requestTimeout
        if self.paused:
            self._lineDeadline.set(seconds)
            return
        if self._skipped is None:
            reason = f"no more of a line came for {seconds:g} s (requestTimeout), and it is skipped"
            self._skipLine(ProtocolError(INVALID_REQUEST, reason))
        self._reportSkipped()
        self._deliver()

    def _ignoreInput(self) -> None:
        self._lines.clear()
        self._unfinished.clear()
        self._giveUpWaiting()
        self._skipped = None
        self._releaseLine()
        self._lineDeadline.cancel()
        self.dataReceived = lambda data: None  # type: ignore[method-assign]

    def _discardInput(self) -> None:
        """What the peer still has on its way."""
        self.dataReceived = lambda data: self._output.awaitQuiet()  # type: ignore[method-assign]
        self._output.awaitQuiet()
        self.transport.resumeProducing()

    def _isThis(self, channel: object) -> bool:
        return channel is self

    def _hangUp(self, patience: float, waitsForReader: bool = False) -> None:
        self.share.suspended.abort(self._isThis)
        if self.connected:
            isSending = self.paused or self._intake.isInUse or bool(self._aside)
            self._giveUpWaiting(shuttingDown())
            self.connected = False
            self._ignoreInput()
            if isSending and self.share.isOneOfMany and not self._peerLeft:
                self._discardInput()
        self._output.close(patience, waitsForReader)
