"""A connection over a separate input and output."""

from collections.abc import Callable
from typing import Any

from twisted.internet.error import ConnectionAborted, ConnectionDone, ConnectionLost
from twisted.internet.protocol import connectionDone
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.timers import Timer
from .._wire.errors import ProtocolError
from .._wire.remains import Remains
from .protocol import ServerProtocol
from .wires import READ_BYTES, Wire

_log = Logger("twisted_mcp")


class PipeProtocol(ServerProtocol):
    """End of input drains the open requests. A broken output cancels them.

    It writes at once, which saves a turn of the reactor and four system calls. So it is for us, and
    not for the transport, to gather the replies of one turn.
    """

    def __init__(self, input: int, output: int, release: Callable[[], object], *parts: Any) -> None:
        """`release` closes the descriptors. `parts` are those of a `ServerProtocol`."""
        super().__init__(*parts)
        self._wire = Wire(self._reactor, input, output)
        self._release = release
        self._endOfTurn = Timer(self._reactor, super()._flushSoon)
        self.broken = False

    def connect(self) -> None:
        self._wire.connect(self)

    def readWhatHasCome(self) -> None:
        """Serve the input that is waiting, as when the reactor will get no turn to read it."""
        unread = self.MAX_LENGTH + READ_BYTES
        while self.connected and unread > 0 and (data := self._wire.readWaiting()):
            unread -= len(data)
            self.dataReceived(data)
        while self._nextTurn.isSet:
            self._nextTurn.cancel()
            self.resume()

    def dataReceived(self, data: bytes) -> None:
        super().dataReceived(self._wire.topUp(data))

    def badLineReceived(self, line: bytes, error: ProtocolError) -> None:
        # No web page can write here, so a line that looks like HTTP is no reason to close.
        self._refuseUnread(Remains(line), error)

    def readConnectionLost(self) -> None:
        # The last line may have no newline.
        self.dataReceived(b"\n")
        self.canHear = False
        self._session.questions.abandon()
        self.drain(self._settings.drainTimeout)

    def writeConnectionLost(self) -> None:
        # After this, `loseConnection` would wait for ever.
        self.transport.connectionLost(Failure(ConnectionLost("the output was closed")))

    def abort(self) -> None:
        self.transport.connectionLost(Failure(ConnectionAborted("the output was not being read")))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self.broken = not reason.check(ConnectionDone)
        self._endOfTurn.cancel()
        with _log.failuresHandled("Closing a connection's input and output failed"):
            self._wire.release()
            self._release()
        super().connectionLost(reason)

    def _flushSoon(self) -> None:
        if not self._endOfTurn.isSet:
            self._endOfTurn.set(0)

    def write(self, data: bytes) -> None:
        self._wire.write(data)
