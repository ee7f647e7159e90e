"""A request's body as it arrives."""

from twisted.internet.defer import Deferred

from ..._server.limits.aside import Aside
from ..._server.limits.intake import SHORT_BYTES
from ..._wire.messages import RequestId
from ..._wire.remains import END_BYTES, Remains
from ..request import LINE_SETTING, MAX_SKIPPED_BYTES, tooLarge


class Body:
    """Holds only a small start until it is wanted, which is once the caller is known.

    Of a message that is over the limit it keeps the `remains`, until those have its id.
    """

    # Class defaults, since a body that came whole with its head never reads them.
    isWanted = False
    _setting = LINE_SETTING
    _skipped = 0
    _maySkip = True

    def __init__(self, limit: int, start: bytes, isWhole: bool) -> None:
        """`start` has at most `SHORT_BYTES`."""
        self.limit = limit
        self.data: bytes | bytearray = start if isWhole else bytearray(start)
        self.isWhole = isWhole
        self.remains: Remains | None = None
        self.aside: Aside | None = None
        self._arrival: Deferred[None] | None = None

    @property
    def hasStarted(self) -> bool:
        return bool(self.data or self.isWhole or self._skipped)

    @property
    def isReady(self) -> bool:
        """Whether all has come that is of any use."""
        if self.isWhole or self.remains is None:
            return self.isWhole
        hasHead = self._skipped > min(self.limit, END_BYTES)
        return (hasHead and not self.remains.awaitsId) or self._skipped > MAX_SKIPPED_BYTES

    @property
    def isGrowing(self) -> bool:
        return self.isWanted and not self.isWhole and self.remains is None

    def setAside(self, aside: Aside) -> bool:
        """Keep only its start in memory. False if there is no room on the disk."""
        if aside.add(bytes(self.data)):
            self.aside, self.data = aside, self.data[:END_BYTES]
        return self.aside is not None

    def read(self) -> bytes:
        return bytes(self.data) if self.aside is None else self.aside.first()

    def skip(self) -> None:
        self.remains, self._skipped, self.data = Remains(self.data), len(self.data), b""

    def restrict(self, limit: int, setting: str, length: int | None) -> None:
        """For one that is no message. Raises `HTTPError` if it claims a `length` over `limit`."""
        if limit < self.limit:
            self.limit, self._setting = limit, setting
        if self.remains is not None or (length or 0) > limit:
            raise tooLarge(self.limit, self._setting)
        self._maySkip = False

    def space(self) -> int:
        """How much more it will take now."""
        if self.remains is not None and self.isWanted:
            return MAX_SKIPPED_BYTES
        size = self._skipped or len(self.data)
        return (self.limit + 1 if self.isWanted else SHORT_BYTES) - size

    def add(self, piece: bytes, isLast: bool) -> None:
        """Raises `HTTPError`."""
        self.isWhole = isLast
        if self.remains is not None:
            self.remains.add(piece)
            self._skipped += len(piece)
            return
        self.data += piece
        if len(self.data) <= self.limit:
            self.data = bytes(self.data) if isLast else self.data
        elif self._maySkip:
            self.skip()
        else:
            raise tooLarge(self.limit, self._setting)

    def want(self) -> Deferred[None]:
        """Fires at `announce`, once it is ready, or is cancelled at `release`."""
        self.isWanted, self._arrival = True, Deferred()
        return self._arrival

    def announce(self) -> None:
        arrival, self._arrival = self._arrival, None
        if arrival is not None:
            arrival.callback(None)

    def id(self) -> RequestId | None:
        """For a refusal. The official Python client shows the reason only if that has an id."""
        return (self.remains or Remains(self.data if self.isWhole else self.data[:SHORT_BYTES])).id

    def release(self) -> None:
        self.data = b""
        if self.aside is not None:
            self.aside.dropFirst()
            self.aside = None
        if self._arrival is not None:
            self._arrival.cancel()
