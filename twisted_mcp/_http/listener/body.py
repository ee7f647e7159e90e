"""A request's body as it arrives, and the room that large ones share."""

from twisted.internet.defer import Deferred

from ..._wire.errors import busy
from ..request import HEAD_BYTES, tooLarge, unavailable
from ..settings import HTTPSettings

# So much is taken from anyone, and never refused, so that large bodies cannot shut small ones out.
SMALL_BYTES = 2**14


class BodyRoom:
    """Counts the large bodies of one listener against `maxPendingBytes`."""

    def __init__(self, settings: HTTPSettings) -> None:
        self._settings = settings
        self._taken = 0

    def resize(self, before: int, after: int) -> None:
        """One body has grown, or is gone. Raises `HTTPError` if there is no room for it."""
        taken = self._taken + after - before
        # A body that is alone always has room.
        if taken > max(self._settings.maxPendingBytes, after) and after > before:
            raise unavailable(busy("too many large bodies are held (maxPendingBytes)"))
        self._taken = taken


class Body:
    """Holds only a small start until it is wanted, which is once the caller is known."""

    size = 0
    isWhole = False
    isWanted = False
    _charged = 0
    _arrival: Deferred[None] | None = None

    def __init__(self, room: BodyRoom, limit: int) -> None:
        self._room = room
        self._limit = limit
        self._data: bytes | bytearray = b""

    def space(self) -> int:
        """How much more it will take now."""
        return (self._limit + 1 if self.isWanted else SMALL_BYTES) - self.size

    def add(self, piece: bytes, isLast: bool) -> None:
        """Raises `HTTPError`."""
        if not self.size:
            self._data = piece if isLast else bytearray(piece)
        else:
            self._data += piece
        self.size += len(piece)
        if isLast:
            self.isWhole, self._data = True, bytes(self._data)
        if self.size > self._limit:
            raise tooLarge(self._limit)
        if self.size > SMALL_BYTES:
            self._room.resize(self._charged, self.size)
            self._charged = self.size

    def want(self) -> Deferred[None]:
        """Fires at `announce`, once it is whole, or is cancelled at `release`."""
        self.isWanted, self._arrival = True, Deferred()
        return self._arrival

    def announce(self) -> None:
        arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.callback(None)

    def read(self) -> bytes:
        return bytes(self._data)

    def start(self) -> bytes:
        return bytes(self._data[:HEAD_BYTES])

    def release(self) -> None:
        self._data = b""
        if self._charged:
            self._room.resize(self._charged, 0)
            self._charged = 0
        if self._arrival is not None:
            self._arrival.cancel()
