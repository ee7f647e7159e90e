"""A server's end of a stream of lines."""

import re
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.error import ConnectionDone
from twisted.internet.interfaces import IHalfCloseableProtocol
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from .._async.once import Once
from .._lines.backlog import Backlog
from .._lines.protocol import MessageProtocol
from .._server.dispatcher import Core
from .._server.lifecycle import GRACE_SECONDS
from .._server.limiter import busy
from .._server.session import Session, shuttingDown
from .._toolset.caller import Caller
from .._wire.codec import JSON, encode
from .._wire.errors import INVALID_REQUEST, ProtocolError
from .._wire.messages import errorReply

_log = Logger("twisted_mcp")

# Unread output past which notifications are held back, and past which no more input is read.
# The second is high because some clients write everything before they read anything.
CONGESTED_BYTES = 2**20
STALLED_BYTES = 16 * 2**20
# The longest that one connection's input keeps the reactor from the others.
TURN_SECONDS = 0.01
_WRITE_BYTES = 2**16
_HTTP = re.compile(rb"[A-Z]+ \S+ HTTP/\d|(?i:host): ")


class Connection:
    """One client on a stream."""

    def __init__(self, protocol: "ServerProtocol") -> None:
        self._protocol = protocol
        self._closed: Once[None] = Once()

    @property
    def address(self) -> Any:
        """The peer's address, as its transport gives it."""
        return self._protocol.address

    def close(self, drain: float = 0) -> Deferred[None]:
        """Close it, giving open requests `drain` seconds to finish. Fires when it is closed."""
        closed = self.whenClosed()
        if not self._closed.happened:
            self._protocol.drain(drain)
        return closed

    def whenClosed(self) -> Deferred[None]:
        """Fires when it has closed, for whatever reason."""
        return self._closed.wait()


@implementer(IHalfCloseableProtocol)
class ServerProtocol(MessageProtocol):
    """Joins a session to a transport, and is the channel of all its requests."""

    address: Any = None
    caller: Caller | None = None

    def __init__(self, core: Core, shared: bool = True) -> None:
        super().__init__(core.settings.maxLineBytes, core.settings.trace)
        self.core = core
        self.connection = Connection(self)
        origin = object()
        self.session = Session(core, origin, core.shareOf(origin) if shared else None, self)
        self._seconds = core.reactor.seconds
        self._backlog = Backlog(self._resume)
        self._output: list[bytes] = []
        self._outputBytes = 0
        self._lineBytes = 0
        self._turnEnds = 0.0
        self._nextTurn: Any = None
        self._deadline: Any = None
        self._accepted = False
        self._peerLeft = False

    def connectionMade(self) -> None:
        lifecycle, limit = self.core.lifecycle, self.core.settings.maxConnections
        self.address = self.transport.getPeer()
        if lifecycle.closed:
            return self._turnAway(shuttingDown())
        if len(lifecycle.attached) >= limit:
            return self._turnAway(busy(f"{limit} connections are open (maxConnections)"))
        if hasattr(self.transport, "setTcpNoDelay") and hasattr(self.address, "port"):
            self.transport.setTcpNoDelay(True)
        self.transport.registerProducer(self._backlog, True)
        self._accepted = True
        lifecycle.attached.add(self.connection)
        lifecycle.tell("connected", self.connection)
        return None

    def lineReceived(self, line: bytes) -> None:
        self._lineBytes = len(line)
        super().lineReceived(line)
        if self._lines and self._seconds() > self._turnEnds and not self.paused:
            self.pauseProducing()
            self._nextTurn = self.core.reactor.callLater(0, self._resume)

    def messageReceived(self, message: Any) -> None:
        self.session.receive(message, self, self._lineBytes, self.caller)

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

    def drain(self, timeout: float) -> None:
        """Answer what is open, flush, and close."""
        self.session.drain(timeout).addCallback(lambda _: self._hangUp(max(timeout, GRACE_SECONDS)))

    def abort(self) -> None:
        self.transport.abortConnection()

    def readConnectionLost(self) -> None:
        """Cancel what is open. Replies that are ready still go, as `nc -N` expects."""
        self._peerLeft = True
        # The last line may have no newline.
        self.dataReceived(b"\n")
        self.session.close()
        self._hangUp(GRACE_SECONDS)

    def writeConnectionLost(self) -> None:
        self.abort()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.connected = False
        self._ignoreInput()
        for call in (self._nextTurn, self._deadline):
            if call is not None and call.active():
                call.cancel()
        lifecycle = self.core.lifecycle
        if self._accepted and not self._peerLeft and not reason.check(ConnectionDone):
            lifecycle.tell("failed", self.connection, reason)
        self.session.close()
        lifecycle.attached.discard(self.connection)
        if self._accepted:
            lifecycle.tell("disconnected", self.connection)
        self.connection._closed.fire(None)

    def _deliver(self) -> None:
        self._turnEnds = self._seconds() + TURN_SECONDS
        super()._deliver()
        self._flush()

    def _flush(self) -> None:
        if self._output:
            data = b"".join(self._output)
            self._output, self._outputBytes = [], 0
            self.transport.write(data)
            if self._backlog.full:
                self._backlog.bytes += len(data)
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
        if self._deadline is not None and self._deadline.active():
            if self._deadline.getTime() > self._seconds() + patience:
                self._deadline.reset(patience)
        elif self.connected:
            self._flush()
            self.connected = False
            self._ignoreInput()
            self._deadline = self.core.reactor.callLater(patience, self.abort)
            if self._accepted:
                # A transport does not close while it has a producer.
                self.transport.unregisterProducer()
            self.transport.loseConnection()
