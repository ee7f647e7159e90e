"""A client's end of a stream of lines."""

import re
from collections.abc import Mapping
from typing import Any

from twisted.internet.defer import Deferred, succeed
from twisted.internet.protocol import connectionDone
from twisted.python.failure import Failure

from .._async.closing import TimedClose
from .._async.once import Once
from .._lines.backlog import Backlog
from .._lines.protocol import MessageProtocol
from .._wire.codec import JSON, encode, quoted
from .._wire.errors import ProtocolError
from .errors import BadReply, Disconnected, tooLong
from .session import Session
from .tls import explained

# How long a connection gets to flush when it is closed.
GRACE_SECONDS = 2.0

# These match the start of a line that is too long or is not JSON, to find which request has lost
# its reply. The second is for a reply whose id comes after its result.
_REPLY = re.compile(
    rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"id"\s*:\s*(\d{1,18})\s*,'
    rb'\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"(?:result|error)"'
)
_UNNAMED_REPLY = re.compile(rb'\s*\{\s*(?:"jsonrpc"\s*:\s*"2\.0"\s*,\s*)?"(?:result|error)"')


class StreamTransport(MessageProtocol):
    """A session's `Transport` over a connection that carries one JSON message a line."""

    hasHeaders = False

    def __init__(self, session: Session) -> None:
        super().__init__(session.settings.maxMessageBytes, session.settings.trace)
        self.session = session
        self._unread = Backlog()
        self._closed: Once[None] = Once()
        self._closing = TimedClose(session.reactor, self._abort)

    def connectionMade(self) -> None:
        if hasattr(self.transport, "setTcpNoDelay") and hasattr(self.transport.getPeer(), "port"):
            self.transport.setTcpNoDelay(True)
        self.transport.registerProducer(self._unread, True)

    def request(self, message: JSON, headers: Mapping[str, str] | None) -> None:
        self.sendLine(encode(message))

    def post(self, message: JSON) -> Deferred[None]:
        if self.connected:
            line = encode(message)
            self.sendLine(line)
            if self._unread.full and "method" not in message:
                self._unread.bytes += len(line)
                if self._unread.bytes > 2 * self.MAX_LENGTH:
                    self.session.lost(Disconnected("the server keeps asking, and does not read"))
        return succeed(None)

    def abandon(self, id: int) -> bool:
        return False

    def listen(self) -> Deferred[None]:
        return succeed(None)

    def close(self) -> Deferred[None]:
        if self.connected:
            self._closing.begin(self.transport, GRACE_SECONDS)
        return self._closed.wait()

    def messageReceived(self, message: Any) -> None:
        self.session.receive(message)

    def badLineReceived(self, line: bytes, error: ProtocolError) -> None:
        text = line[:400].decode(errors="replace").strip()
        self.session.skipped(f"a line that is not a message, {quoted(text, 200)},")
        if line.startswith(b"HTTP/1."):
            # Its headers would each be reported too.
            self._lines.clear()
            self.session.lost(Disconnected("the server speaks HTTP; give its http:// URL"))
        elif found := _REPLY.match(line):
            self.session.fail(int(found[1]), BadReply(f"in the server's reply, {error.message}"))
        elif _UNNAMED_REPLY.match(line) and len(awaited := self.session.awaited()) == 1:
            self.session.fail(awaited[0], BadReply(f"in the server's reply, {error.message}"))

    def lineLengthExceeded(self, line: bytes) -> None:
        self.session.skipped(f"a line of more than {self.MAX_LENGTH} bytes (maxMessageBytes)")
        if found := _REPLY.match(line):
            self.session.fail(int(found[1]), tooLong(self.MAX_LENGTH))
        elif _UNNAMED_REPLY.match(line):
            # The id was in the part that we skipped. Fail all, or one would wait for its timeout.
            for id in self.session.awaited():
                self.session.withdraw(id, tooLong(self.MAX_LENGTH))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        super().connectionLost(reason)
        self._closing.closed()
        self.session.lost(self.explain(reason))
        self._closed.fire(None)

    def explain(self, reason: Failure) -> Disconnected:
        cause = explained(reason.getErrorMessage(), reason.value)
        return Disconnected(f"the connection to the server ended: {cause}")

    def _abort(self) -> None:
        getattr(self.transport, "abortConnection", self.transport.loseConnection)()
