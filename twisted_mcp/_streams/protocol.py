"""A server's end of a stream of lines."""

import re
from typing import Any, Protocol

from twisted.internet.error import ConnectionDone
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from .._async.closing import TimedClose
from .._async.once import Once
from .._async.timers import Timer
from .._handshake.factory import SessionFactory
from .._lines.backlog import Backlog
from .._lines.protocol import MessageProtocol, Observer
from .._server.limiter import Share
from .._server.parts import GRACE_SECONDS
from .._toolset.caller import Caller
from .._wire.codec import JSON, encode
from .._wire.errors import INVALID_REQUEST, ProtocolError
from .._wire.messages import errorReply
from .connections import Connection, Connections

_log = Logger("twisted_mcp")

# Unread output past which notifications are held back, and past which no more input is read.
# The second is high because some clients write everything before they read anything.
CONGESTED_BYTES = 2**20
STALLED_BYTES = 16 * 2**20
# The longest that one connection's input keeps the reactor from the others.
TURN_SECONDS = 0.01
_WRITE_BYTES = 2**16
_HTTP = re.compile(rb"[A-Z]+ \S+ HTTP/\d|(?i:host): ")


class StreamSettings(Protocol):
    """The settings of a `Server` that a stream reads."""

    maxLineBytes: int
    trace: Observer | None
    drainTimeout: float


@implementer(IHalfCloseableProtocol)
class ServerProtocol(MessageProtocol):
    """Joins a session to a transport, and is the channel of all its requests.

    A stream has no authentication, so `caller` is only for one who is known by other means.
    """

    address: Any = None

    def __init__(
        self,
        sessions: SessionFactory,
        share: Share,
        connections: Connections,
        reactor: Any,
        settings: StreamSettings,
        caller: Caller | None = None,
    ) -> None:
        super().__init__(settings.maxLineBytes, settings.trace)
        self.share = share
        self.closed: Once[None] = Once()
        self.connection = Connection(self)
        self._session = sessions.ofBothEras(share, self)
        self._connections = connections
        self._reactor = reactor
        self._settings = settings
        self.caller = caller
        self._seconds = reactor.seconds
        self._backlog = Backlog(self._resume)
        self._output: list[bytes] = []
        self._outputBytes = 0
        self._lineBytes = 0
        self._turnEnds = 0.0
        self._nextTurn = Timer(reactor, self._resume)
        self._closing = TimedClose(reactor, self.abort)
        self._peerLeft = False

    @property
    def draining(self) -> bool:
        return self._session.requests.draining

    def connectionMade(self) -> None:
        self.address = self.transport.getPeer()
        self.transport.registerProducer(self._backlog, True)
        try:
            self._connections.checkRoom()
        except ProtocolError as error:
            self._turnAway(error)
            return
        if hasattr(self.transport, "setTcpNoDelay") and hasattr(self.address, "port"):
            self.transport.setTcpNoDelay(True)
        self._connections.add(self.connection)

    def lineReceived(self, line: bytes) -> None:
        self._lineBytes = len(line)
        super().lineReceived(line)
        if self._lines and self._seconds() > self._turnEnds and not self.paused:
            self.pauseProducing()
            self._nextTurn.set(0)

    def messageReceived(self, message: Any) -> None:
        self._session.receive(message, self, self._lineBytes, self.caller)

    def badLineReceived(self, line: bytes, error: ProtocolError) -> None:
        if _HTTP.match(line):
            # Or a web page could post to this port, and have its body taken for a request.
            self._turnAway(ProtocolError(INVALID_REQUEST, "this port takes JSON lines, not HTTP"))
        else:
            self.send(errorReply(None, error))

    def lineLengthExceeded(self, line: bytes) -> None:
        if self.MAX_LENGTH >= _WRITE_BYTES:
            # Not for a small limit, where a flood of such lines would fill the log cheaply.
            _log.warn("Skipped a line over {limit} bytes (maxLineBytes)", limit=self.MAX_LENGTH)
        super().lineLengthExceeded(line)

    def send(self, message: JSON | list[JSON] | None) -> None:
        if message is None or not self.connected:
            return
        line = encode(message)
        if self.observer is not None:
            self._observe("out", line)
        self._output += (line, b"\n")
        self._outputBytes += len(line) + 1
        # The replies to one read go out in one write.
        if not self._delivering or self._outputBytes >= _WRITE_BYTES:
            self._flush()

    reply = send

    def congested(self) -> bool:
        return self._backlog.bytes > CONGESTED_BYTES

    def reconnect(self, delay: float) -> None:
        pass

    def refuseMore(self) -> None:
        self._session.requests.refuseMore()

    def drain(self, seconds: float) -> None:
        """Answer what is open, flush, and close."""
        drained = self._session.requests.drain(seconds)
        drained.addCallback(lambda _: self._hangUp(max(seconds, GRACE_SECONDS)))

    def abort(self) -> None:
        self.transport.abortConnection()

    def readConnectionLost(self) -> None:
        """Cancel what is open. Replies that are ready still go, as `nc -N` expects."""
        self._peerLeft = True
        # The last line may have no newline.
        self.dataReceived(b"\n")
        self._session.close()
        self._hangUp(GRACE_SECONDS)

    def writeConnectionLost(self) -> None:
        self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.connected = False
        self._ignoreInput()
        self._nextTurn.cancel()
        self._closing.closed()
        if not self._peerLeft and not reason.check(ConnectionDone):
            self._connections.failed(self.connection, reason)
        self._session.close()
        self._connections.remove(self.connection)
        self.closed.fire(None)

    def _deliver(self) -> None:
        self._turnEnds = self._seconds() + TURN_SECONDS
        super()._deliver()
        self._flush()

    def _flush(self) -> None:
        if self._output:
            data = b"".join(self._output)
            self._output, self._outputBytes = [], 0
            self.transport.write(data)
            self._backlog.wrote(len(data))
            if self._backlog.bytes > STALLED_BYTES and not self.paused:
                self.pauseProducing()

    def _resume(self) -> None:
        if self.paused and self.connected and self._backlog.bytes <= STALLED_BYTES:
            self.resumeProducing()

    def _turnAway(self, error: ProtocolError) -> None:
        self.send(errorReply(None, error))
        self._ignoreInput()
        self.drain(0)

    def _ignoreInput(self) -> None:
        self._lines.clear()
        self._unfinished.clear()
        self.dataReceived = lambda data: None  # type: ignore[method-assign]

    def _hangUp(self, patience: float) -> None:
        if self.connected:
            self._flush()
            self.connected = False
            self._ignoreInput()
        self._closing.begin(self.transport, patience)
