"""Room for a long message while it arrives."""

from math import inf
from typing import Protocol

from twisted.internet.defer import CancelledError, Deferred

from .budget import Account, Holding, noRoom

# So much of a message is taken from anyone, so that long ones cannot shut short ones out.
SHORT_BYTES = 2**14
# A connection that waits keeps its last read, and its peer may have left unnoticed. So they are
# bounded: to one for each so many bytes of the pool, but not below these, in all and for a client.
_BYTES_FOR_A_WAITER = 2**16
_MIN_WAITERS, _MIN_OWN_WAITERS = 256, 4
_PAUSE_SECONDS = 1.0


class Inlet(Protocol):
    """The connection that an intake is for."""

    def resume(self) -> None:
        """The wait for room has ended."""

    def hasStalled(self) -> None:
        """The peer has stopped sending, and its room is needed."""


class Intake(Holding):
    """Reserves room ahead of a connection's input. Read nothing more while it `isWaiting`."""

    _turn: Deferred[None] | None = None
    # How much had come when it last counted as having moved. A trickle does not count.
    _movedAtSize = 0
    # Of its latest run of uploads, each of which followed the last at once.
    _beganAt = _endedAt = -inf

    def __init__(self, inlet: Inlet, account: Account) -> None:
        super().__init__(account, pool=account.budget.arriving)
        self._inlet = inlet
        self.isInUse = False

    @property
    def isWaiting(self) -> bool:
        return self._turn is not None

    def chargeTo(self, account: Account) -> None:
        """What was reserved is given up, and must be asked for again."""
        if account is not self.account:
            self.hold(0)
            self.account, self.pool = account, account.budget.arriving

    def expect(self, size: int, length: int | None, most: int) -> None:
        """`size` bytes have come of a message that has `length`, if that is known, or `most`.

        Raises `ProtocolError` if it would have to wait, and too many of its client's do.
        """
        if self._turn is not None:
            return
        if (length or size) <= SHORT_BYTES:
            self.hold(0)
        elif self.takeBack is None or (length or min(size + 1, most)) > self.size:
            self._reserve(size, length or min(2 * size, most), length or most)
        elif size >= self._movedAtSize + SHORT_BYTES:
            self._movedAtSize = size
            self.moved()

    def hold(self, size: int) -> None:
        """Nothing more is expected of the peer, and `size` bytes are still kept."""
        if self.isInUse or size:
            self.isInUse = size > 0
            turn, self._turn = self._turn, None
            if turn is not None:
                turn.cancel()
            if self.takeBack is not None:
                self._endedAt = self.pool.now()
            self.account.uploadEnded(self)
            self.awaitClient(None)
            self.resize(size)

    def _reserve(self, size: int, wanted: int, most: int) -> None:
        def take() -> None:
            # If each of many lines grew by steps, none might ever get its last.
            isShort = isUnderWay and not pool.hasRoom(clientKey, wanted, besides=self.size)
            self.resize(most if isShort else wanted)
            self.awaitClient(self._inlet.hasStalled)
            self._movedAtSize = size

        def hasRoom(_: None) -> None:
            self._turn = None
            take()
            self._inlet.resume()

        self.isInUse = True
        pool, clientKey = self.pool, self.account.clientKey
        isUnderWay = self.takeBack is not None
        if (
            not isUnderWay
            and pool.waiting >= max(_MIN_WAITERS, pool.limit // _BYTES_FOR_A_WAITER)
            and pool.waitingFor(clientKey) >= _MIN_OWN_WAITERS
        ):
            raise noRoom("another of this client's uploads to wait")
        if not isUnderWay and pool.now() > self._endedAt + _PAUSE_SECONDS:
            self._beganAt = pool.now()
        self.account.uploadBegan(self, self._beganAt)
        self._turn = pool.whenRoom(clientKey, wanted, isUnderWay, self.size)
        if self._turn is None:
            take()
        else:
            self.awaitClient(None)
            self._turn.addCallbacks(hasRoom, lambda failure: failure.trap(CancelledError))
