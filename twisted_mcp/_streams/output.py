"""The writing half of a server's stream, and its close."""

from functools import cached_property
from typing import Any, Protocol

from .._async.internals import keepLittleUnsent
from .._async.timers import Timer
from .._server.limits.budget import STILL_SECONDS, Account
from .._server.limits.outbox import Outbox

# Unread output past which notifications are held back.
CONGESTED_BYTES = 2**20
_WRITE_BYTES = 2**16
_QUIET_SECONDS = 0.5


class Stream(Protocol):
    """What an `Output` is the writing half of."""

    transport: Any

    def write(self, data: bytes) -> None: ...

    def abort(self) -> None: ...


class Output:
    """Gathers lines until `flush`, and writes them to `stream` as its client reads."""

    _isClosing = False
    # While closing: the further time that each step of the reader earns.
    _extension = 0.0

    def __init__(self, stream: Stream, account: Account, reactor: Any) -> None:
        self._stream = stream
        self._outbox = Outbox(self, account)
        stream.transport.registerProducer(self._outbox, True)
        keepLittleUnsent(stream.transport)
        self._reactor = reactor
        self._lines = bytearray()

    # These two are needed only at the close.
    @cached_property
    def _deadline(self) -> Timer:
        return Timer(self._reactor, self.drop)

    @cached_property
    def _quiet(self) -> Timer:
        return Timer(self._reactor, lambda: self._outbox.whenSent(self._lose))

    @property
    def unread(self) -> int:
        return self._outbox.size

    @property
    def isBeingRead(self) -> bool:
        return self._outbox.size > 0 and self._outbox.stillSeconds < STILL_SECONDS

    def add(self, line: bytes) -> None:
        if len(self._lines) + len(line) < _WRITE_BYTES:
            self._lines += line
            self._lines += b"\n"
        else:
            lines, self._lines = self._lines, bytearray()
            self._outbox.write(b"".join((lines, line, b"\n")))

    def flush(self) -> None:
        if self._lines:
            lines, self._lines = self._lines, bytearray()
            self._outbox.write(bytes(lines))

    def handOn(self, piece: bytes) -> None:
        self._stream.write(piece)

    def close(self, seconds: float, waitsForReader: bool) -> None:
        """Send the rest and close, within `seconds` in all, or of each step of the reader."""
        self._extension = seconds if waitsForReader else 0
        if not self._isClosing:
            self._isClosing = True
            self.flush()
            self._deadline.set(seconds)
            self._outbox.whenSent(self._lose)
        elif self._deadline.isSet:
            self._deadline.within(seconds)

    def awaitQuiet(self) -> None:
        """Closing a socket that has unread input resets it, and its peer then loses our output."""
        if self._deadline.isSet or not self._isClosing:
            self._quiet.set(_QUIET_SECONDS)

    def drop(self) -> None:
        self.closed()
        self._stream.abort()

    def closed(self) -> None:
        self._isClosing = True
        self._outbox.forget()
        self._deadline.cancel()
        self._quiet.cancel()

    def wasRead(self) -> None:
        if self._extension and self._deadline.isSet:
            self._deadline.set(self._extension)

    def _lose(self) -> None:
        if self._quiet.isSet:
            return
        # A transport does not close while it has a producer.
        self._stream.transport.unregisterProducer()
        self._stream.transport.loseConnection()
