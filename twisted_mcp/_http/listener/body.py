"""A request's body as it arrives, and the room that large ones share."""

from twisted.internet.defer import Deferred

from ..._wire.errors import busy
from ..._wire.messages import RequestId
from ..request import HEAD_BYTES, leadingId, tooLarge, unavailable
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

    __slots__ = ("_arrival", "_charged", "_limit", "_room", "data", "isWanted", "isWhole")

    def __init__(self, room: BodyRoom, limit: int, start: bytes, isWhole: bool) -> None:
        """`start` has at most `SMALL_BYTES`."""
        self._room = room
        self._limit = limit
        self.data: bytes | bytearray = start if isWhole else bytearray(start)
        self.isWhole = isWhole
        self.isWanted = False
        self._charged = 0
        self._arrival: Deferred[None] | None = None

    def space(self) -> int:
        """How much more it will take now."""
        return (self._limit + 1 if self.isWanted else SMALL_BYTES) - len(self.data)

    def add(self, piece: bytes, isLast: bool) -> None:
        """Raises `HTTPError`."""
        self.data += piece
        self.isWhole, size = isLast, len(self.data)
        if size > self._limit:
            raise tooLarge(self._limit)
        if size > SMALL_BYTES:
            self._room.resize(self._charged, size)
            self._charged = size
        if isLast:
            self.data = bytes(self.data)

    def want(self) -> Deferred[None]:
        """Fires at `announce`, once it is whole, or is cancelled at `release`."""
        self.isWanted, self._arrival = True, Deferred()
        return self._arrival

    def announce(self) -> None:
        arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.callback(None)

    def leadingId(self) -> RequestId | None:
        return leadingId(bytes(self.data[:HEAD_BYTES]))

    def release(self) -> None:
        self.data = b""
        if self._charged:
            self._room.resize(self._charged, 0)
            self._charged = 0
        if self._arrival is not None:
            self._arrival.cancel()
