"""Reading server-sent events, in time linear in their size and within a bound."""

from collections.abc import Iterator

from .codec import BYTE_ORDER_MARK

# A field's name and a byte order mark do not count against the limit.
_DECORATION = len(BYTE_ORDER_MARK + b"data: ")
_MAX_RETRY_DIGITS = 10


class EventTooLong(ValueError):
    """An event is over the limit. The rest of its stream cannot be read."""


class EventParser:
    """Parses one connection's stream. `lastId` and `retry` are what resuming it needs."""

    def __init__(self, maxBytes: int, lastId: bytes = b"", retry: float | None = None) -> None:
        self.lastId = lastId
        self.retry = retry
        self._maxBytes = maxBytes
        self._line = bytearray()
        self._data = bytearray()
        self._id = lastId
        self._name = b""
        self._atStart = True
        self._afterReturn = False

    def feed(self, chunk: bytes) -> Iterator[tuple[bytes, bytes]]:
        """The name and the data of each event that `chunk` completes, unless it has no data."""
        if not chunk:
            return
        splitNewline = self._afterReturn and chunk.startswith(b"\n")
        self._afterReturn = chunk.endswith(b"\r")
        for piece in chunk[splitNewline:].splitlines(keepends=True):
            text = piece.rstrip(b"\r\n")
            self._line += text
            if len(self._line) > self._maxBytes + _DECORATION:
                raise EventTooLong
            if len(text) == len(piece):
                return
            line = bytes(self._line)
            self._line.clear()
            if self._atStart:
                line, self._atStart = line.removeprefix(BYTE_ORDER_MARK), False
            if line:
                self._field(line)
                continue
            name, data = self._name or b"message", bytes(self._data[:-1])
            # Only now, or resuming would skip an event that arrived in part.
            self.lastId, self._name = self._id, b""
            self._data.clear()
            if data:
                yield name, data

    def _field(self, line: bytes) -> None:
        name, _, value = line.partition(b":")
        value = value.removeprefix(b" ")
        if name == b"data":
            if len(self._data) + len(value) > self._maxBytes:
                raise EventTooLong
            self._data += value + b"\n"
        elif name == b"event":
            self._name = value
        elif name == b"id" and b"\0" not in value:
            self._id = value
        elif name == b"retry" and value.isdigit() and len(value) <= _MAX_RETRY_DIGITS:
            self.retry = int(value) / 1000
