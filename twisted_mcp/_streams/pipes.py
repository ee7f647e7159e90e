"""A connection over a separate input and output."""

import fcntl
import os
import select
import stat
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from twisted.internet.error import ConnectionAborted, ConnectionDone, ConnectionLost
from twisted.internet.protocol import connectionDone
from twisted.internet.stdio import StandardIO
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.timers import Ticker
from .._wire.errors import ProtocolError
from .protocol import ServerProtocol

_log = Logger("twisted_mcp")

_PROBE_SECONDS = 0.4
_STOCK_READ_BYTES = 2**13
_READ_BYTES = 2**16


class PipeProtocol(ServerProtocol):
    """End of input drains the open requests. A broken output cancels them."""

    def __init__(self, input: int, output: int, release: Callable[[], object], *parts: Any) -> None:
        """`release` closes the descriptors. `parts` are those of a `ServerProtocol`."""
        super().__init__(*parts)
        self._descriptors = (input, output)
        # StandardIO makes them non-blocking, for everyone who shares them, and closes neither.
        self._flags = {each: fcntl.fcntl(each, fcntl.F_GETFL) for each in (input, output)}
        self._release = release
        self._probe = Ticker(self._reactor, _PROBE_SECONDS, self._probeOutput)
        self.broken = False

    def connect(self) -> None:
        StandardIO(self, *self._descriptors, reactor=self._reactor)  # type: ignore[call-arg, misc]
        if stat.S_ISSOCK(os.fstat(self._descriptors[1]).st_mode):
            self._probe.start()
            self._probeOutput()

    def readWhatHasCome(self) -> None:
        """Serve the input that is waiting, as when the reactor will get no turn to read it."""
        unread = self.MAX_LENGTH + _READ_BYTES
        with suppress(OSError):
            while self.connected and unread > 0:
                data = os.read(self._descriptors[0], _READ_BYTES)
                unread -= len(data) or unread
                self.dataReceived(data)
        while self._nextTurn.isSet:
            self._nextTurn.cancel()
            self._resume()

    def dataReceived(self, data: bytes) -> None:
        if len(data) == _STOCK_READ_BYTES:
            # Twisted has filled its small buffer, so more is probably waiting. Reading it now
            # saves a turn of the reactor for every 8 KiB.
            with suppress(OSError):
                data += os.read(self._descriptors[0], _READ_BYTES)
        super().dataReceived(data)

    def badLineReceived(self, line: bytes, error: ProtocolError) -> None:
        # No web page can write here, so a line that looks like HTTP is no reason to close.
        self._refuse(None, error)

    def readConnectionLost(self) -> None:
        # The last line may have no newline.
        self.dataReceived(b"\n")
        self._session.questions.abandon()
        self.drain(self._settings.drainTimeout)

    def writeConnectionLost(self) -> None:
        # After this, `loseConnection` would wait for ever.
        self.transport.connectionLost(Failure(ConnectionLost("the output was closed")))

    def abort(self) -> None:
        self.transport.connectionLost(Failure(ConnectionAborted("the output was not being read")))

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._probe.stop()
        self.broken = not reason.check(ConnectionDone)
        with _log.failuresHandled("Closing a connection's input and output failed"):
            for descriptor, flags in self._flags.items():
                fcntl.fcntl(descriptor, fcntl.F_SETFL, flags)
            self._release()
        super().connectionLost(reason)

    def _probeOutput(self) -> None:
        """Notice a host that has died, which on a socket only a write would otherwise show."""
        if not self.connected:
            return
        poller = select.poll()
        poller.register(self._descriptors[1], select.POLLERR | select.POLLHUP)
        if poller.poll(0):
            self.writeConnectionLost()
