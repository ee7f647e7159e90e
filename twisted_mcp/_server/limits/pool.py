"""Bytes that clients share, and the turns that they take when those are short."""

from collections import OrderedDict
from collections.abc import Callable
from functools import partial
from operator import attrgetter
from typing import Any, Protocol

from twisted.internet.defer import Deferred

from ..._async.timers import Ticker, Timer
from .limiter import ClientKey

_LOOK_SECONDS = 1.0
# What holds more than this is counted apart too, so that what is small need not wait behind it.
SMALL_BYTES = 2**15


class Watched(Protocol):
    """Something whose next move is its client's."""

    size: int
    movedAt: float
    takeBack: Callable[[], object] | None

    @property
    def mayBeTaken(self) -> bool: ...


class Pool:
    """Has clients wait for room, in turn, and takes it back only from what stands still.

    A client has room while it holds less than is free, whatever the size of what comes next. So
    a large message is not overtaken for ever, and each client leaves room for another. A further
    quarter is for clients that hold little, and a further half for finishing what has begun.

    While anyone waits, what has stood still for `patience` seconds is ended, largest first, until
    no more than `spared` bytes of that are left.
    """

    def __init__(self, limit: int, reactor: Any, patience: float, spared: int = 0) -> None:
        self.limit = limit
        self.now: Callable[[], float] = reactor.seconds
        self.bytes = self.waiting = self._watchedBytes = self._inLargeThings = 0
        # A client that holds no more than this is small, and passes the large ones.
        self._little = limit // 256
        self._patience = patience
        self._spared = spared
        self._byClient: dict[ClientKey, int] = {}
        # What the clients that hold little have together, and what the others count for.
        self._ofSmall = self._ofLarge = 0
        self._largeThingsBy: dict[ClientKey, int] = {}
        # The size of the one thing by which a client has overdrawn.
        self._overdrafts: dict[ClientKey, int] = {}
        self._watched: dict[Watched, int] = {}
        self._queues: OrderedDict[ClientKey, dict[Deferred[None], Callable[[], bool]]]
        self._queues = OrderedDict()
        self._nextTurns = Timer(reactor, self._giveTurns)
        self._looking = Ticker(reactor, _LOOK_SECONDS, self._takeBackStill)
        self._lookedAt = 0.0

    @property
    def isClogged(self) -> bool:
        """Whether more of it waits for clients' next moves than would be spared."""
        return self._watchedBytes > self._spared

    def waitingFor(self, clientKey: ClientKey) -> int:
        return len(self._queues.get(clientKey, ()))

    def heldBy(self, clientKey: ClientKey) -> int:
        return self._byClient.get(clientKey, 0)

    def holdsLittle(self, clientKey: ClientKey) -> bool:
        return self.heldBy(clientKey) <= self._little

    def hasRoom(
        self, clientKey: ClientKey, size: int, isUnderWay: bool = False, besides: int = 0
    ) -> bool:
        """`besides` is what the same thing holds already, which is not held against it."""
        own = self.heldBy(clientKey) - besides
        if isUnderWay:
            own -= self._overdrafts.get(clientKey, 0)
            return 2 * max(own, self._ofLarge) < 3 * self.limit
        if clientKey is None:
            return own < self.limit
        free = self.limit - self._ofLarge - self._ofSmall
        if size > self.limit // 2:
            # Two such would leave nothing for anyone else.
            free -= self.limit // 2
        return own < free or self._fitsAmongSmall(own + size)

    def hasRoomToSpare(self, clientKey: ClientKey, size: int) -> bool:
        """For what may be dropped, and so must never make anything else wait."""
        own = self.heldBy(clientKey)
        return self.bytes + size <= self.limit // 4 or self._fitsAmongSmall(own + size)

    def hasRoomForSmall(self, clientKey: ClientKey, size: int) -> bool:
        """For a thing that is known to stay small, whatever large ones its client has.

        Any other may grow once it is in, so gets the reserve only while its client holds little.
        """
        own = self.heldBy(clientKey) - self._largeThingsBy.get(clientKey, 0)
        return own + size <= self._little and self.bytes - self._inLargeThings < self.limit // 4

    def whenRoom(
        self, clientKey: ClientKey, size: int, isUnderWay: bool = False, besides: int = 0
    ) -> Deferred[None] | None:
        """`None` if it has room now. Otherwise fires at its turn, which is to be taken at once."""
        if self.hasRoom(clientKey, size, isUnderWay, besides):
            return None
        if not self._queues:
            self._lookedAt = self.now()
            self._looking.start()
        turn: Deferred[None] = Deferred(partial(self._leaveQueue, clientKey))
        hasRoom = partial(self.hasRoom, clientKey, size, isUnderWay, besides)
        self._queues.setdefault(clientKey, {})[turn] = hasRoom
        self.waiting += 1
        return turn

    def record(self, clientKey: ClientKey, oldSize: int, size: int) -> None:
        """One thing of that client's has changed its size."""
        if size > SMALL_BYTES or oldSize > SMALL_BYTES:
            change = size * (size > SMALL_BYTES) - oldSize * (oldSize > SMALL_BYTES)
            self._inLargeThings += change
            if own := self._largeThingsBy.pop(clientKey, 0) + change:
                self._largeThingsBy[clientKey] = own
        before, change = self._byClient.pop(clientKey, 0), size - oldSize
        if after := before + change:
            self._byClient[clientKey] = after
        self.bytes += change
        little = self._little
        if before <= little >= after:
            self._ofSmall += change
        else:
            self._count(before, -1)
            self._count(after, +1)
            if after <= self.limit // 2:
                self._overdrafts.pop(clientKey, None)
        # The scraps of others are left to the next look, or each small call would search the queue.
        if change < 0 and self._queues and (before > little or clientKey in self._queues):
            self._offerRoom()

    def overdraw(self, clientKey: ClientKey, size: int) -> None:
        """A request of any size is let in, and so must not keep out the answers that it needs."""
        if size > self.limit // 2:
            self._overdrafts[clientKey] = size

    def watch(self, thing: Watched, size: int) -> None:
        """`size` is how much of it waits for its client."""
        self._watchedBytes += size - self._watched.get(thing, 0)
        if size:
            self._watched[thing] = size
        else:
            self._watched.pop(thing, None)

    def stop(self) -> None:
        self._nextTurns.cancel()
        self._looking.stop()

    def _fitsAmongSmall(self, own: int) -> bool:
        return own <= self._little and self._ofSmall < self.limit // 4

    def _count(self, own: int, sign: int) -> None:
        if own <= self._little:
            self._ofSmall += sign * own
        else:
            # However far one client has overdrawn, it cannot make all the others wait.
            self._ofLarge += sign * min(own, self.limit // 2)

    def _offerRoom(self) -> None:
        if not self._nextTurns.isSet:
            self._nextTurns.set(0)

    def _giveTurns(self) -> None:
        for clientKey in list(self._queues):
            queue = self._queues.get(clientKey, {})
            turn = next((each for each, hasRoom in queue.items() if hasRoom()), None)
            if turn is not None:
                self._queues.move_to_end(clientKey)
                self._leaveQueue(clientKey, turn)
                turn.callback(None)
                if self._queues:
                    self._offerRoom()

    def _leaveQueue(self, clientKey: ClientKey, turn: Deferred[None]) -> None:
        del self._queues[clientKey][turn]
        self.waiting -= 1
        if not self._queues[clientKey]:
            del self._queues[clientKey]
        if not self._queues:
            self.stop()

    def _takeBackStill(self) -> None:
        # By the look before this one, so that a peer is not blamed for a pause of the reactor's.
        since, self._lookedAt = self._lookedAt + _LOOK_SECONDS - self._patience, self.now()
        still = [each for each in self._watched if each.movedAt <= since and each.mayBeTaken]
        excess = sum(each.size for each in still) - self._spared
        for thing in sorted(still, key=attrgetter("size"), reverse=True):
            if excess > 0 and thing in self._watched and thing.takeBack is not None:
                excess -= thing.size
                self.watch(thing, 0)
                thing.takeBack()
        if self._queues:
            self._offerRoom()
