"""One budget of bytes for all that a server holds on its clients' behalf.

Bytes pass through three pools: a message is `arriving`, its request is `open`, and its answer is
`unread`. Whatever keeps bytes has a `Holding` in one of them, until they are really freed. Only a
call that has asked a question needs room in an earlier pool, for its answer. New requests that are
in that answer's way go `aside`, so the pools cannot block each other for good.
"""

from collections.abc import Callable, Hashable
from math import inf
from operator import length_hint
from typing import Any

from twisted.internet.defer import Deferred

from ..._async.recent import Recent
from ..._wire.errors import ProtocolError, busy
from .limiter import Allowance, ClientKey
from .pool import Pool

# How long a peer may stand still while others wait. A lost upload can safely be sent again, and a
# reader's progress shows only in large steps.
STILL_SENDER_SECONDS = 3.0
STILL_SECONDS = 8.0
_MAX_BULKY = 1000
_LEAST_ASIDE_BYTES = 2**28

# What a decoded value, and a list or dict besides, costs beyond its text.
_VALUE_BYTES = 40
_CONTAINER_BYTES = 150
# An ordinary request counts by its length, so this much of its decoded form is not charged.
_FREE_DECODED_BYTES = 2**12
_UNSIZED = frozenset({int, float, bool, type(None)})


class Budget:
    """The three pools. Each may hold half of `limit`, since they are seldom full together."""

    def __init__(self, limit: int, reactor: Any) -> None:
        self.limit = limit
        half = max(limit // 2, 1)
        self.arriving = Pool(half, reactor, STILL_SENDER_SECONDS)
        # It is no fault to think a question over, or to leave a session idle, so some are spared.
        self.open = Pool(half, reactor, STILL_SECONDS, spared=half // 4)
        self.unread = Pool(half, reactor, STILL_SECONDS)
        self.aside = Allowance(max(4 * limit, _LEAST_ASIDE_BYTES))
        # The kinds of request whose answers have taken room in `unread`.
        self.bulky: Recent[Hashable, None] = Recent(_MAX_BULKY)

    @property
    def bytes(self) -> int:
        return self.arriving.bytes + self.open.bytes + self.unread.bytes

    @property
    def waiting(self) -> int:
        return self.arriving.waiting + self.open.waiting + self.unread.waiting

    def stop(self) -> None:
        for pool in (self.arriving, self.open, self.unread):
            pool.stop()


class Account:
    """Who bytes are charged to. With no `clientKey` it is the host, who never loses any."""

    _isBehind = False

    def __init__(self, budget: Budget, clientKey: ClientKey) -> None:
        self.budget = budget
        self.clientKey = clientKey
        self.isOneOfMany = clientKey is not None
        # When each of its uploads began, in that order.
        self._uploads: dict[object, float] = {}

    @property
    def hasAsked(self) -> bool:
        """Whether any of its calls waits for an answer."""
        return False

    def uploadBegan(self, upload: object, when: float) -> None:
        self._uploads.setdefault(upload, when)

    def uploadEnded(self, upload: object) -> None:
        self._uploads.pop(upload, None)

    def mayBeAnswering(self, askedAt: float) -> bool:
        """Whether an upload that began in time may be the answer to a question."""
        return self.hasAsked and next(iter(self._uploads.values()), inf) <= askedAt + STILL_SECONDS

    def hasRoom(self, size: int) -> bool:
        """Whether it may keep `size` bytes more, for what cannot wait its turn."""
        return self.budget.open.hasRoom(self.clientKey, size)

    def whenAnswerable(self, isUnderWay: bool = False) -> Deferred[None] | None:
        """`None` if there is room for a further answer, of whatever size. Otherwise its turn."""
        unread = self.budget.unread
        return unread.whenRoom(self.clientKey, unread.limit // 2, isUnderWay)

    def fellBehind(self) -> None:
        """More of its output is unread. Too much counts as a wait, which only a reader survives."""
        if not self._isBehind and (turn := self.whenAnswerable()) is not None:
            self._setBehind(True)
            turn.addCallback(lambda _: self._setBehind(False))

    def _setBehind(self, isBehind: bool) -> None:
        self._isBehind = isBehind


class Holding:
    """The bytes that one thing keeps for a client, in the pool `open` unless another is given.

    With a `takeBack`, the next move is the client's. That is called, to end the thing, if it
    stands still while others wait.
    """

    __slots__ = ("account", "movedAt", "pool", "size", "takeBack")

    def __init__(
        self,
        account: Account,
        takeBack: Callable[[], object] | None = None,
        pool: Pool | None = None,
    ) -> None:
        self.account = account
        self.takeBack = takeBack
        self.pool = pool or account.budget.open
        self.size = 0
        self.movedAt = 0.0

    @property
    def mayBeTaken(self) -> bool:
        """Not from the host, nor while the answer to it may be arriving."""
        account = self.account
        isAnswered = self.pool is account.budget.open and account.mayBeAnswering(self.movedAt)
        return account.isOneOfMany and not isAnswered

    def resize(self, size: int) -> None:
        """Record what it holds, whether or not there is room."""
        if size != self.size:
            if self.takeBack is not None and not self.size:
                self.moved()
            oldSize, self.size = self.size, size
            self.pool.record(self.account.clientKey, oldSize, size)
            if self.takeBack is not None:
                self._watch()

    def moved(self) -> None:
        """Its client has made progress."""
        self.movedAt = self.pool.now()

    def countsAsMovingUntil(self, when: float) -> None:
        self.movedAt = max(self.movedAt, when)

    def awaitClient(self, takeBack: Callable[[], object] | None) -> None:
        """The next move is the client's from now on or, with `None`, ours."""
        self.takeBack = takeBack
        self.moved()
        self._watch()

    def _watch(self) -> None:
        self.pool.watch(self, 0 if self.takeBack is None else self.size)


def weightOf(value: Any, size: int = 0) -> int:
    """What to charge for a decoded value, whose text had `size` bytes if that is known.

    A list of small numbers or of empty objects takes up to 35 times the memory of its text.
    """
    if 0 < size <= _FREE_DECODED_BYTES // 8:
        return size
    weight, seen, level = 0, 0, [value]
    # A handler may have tied its arguments into a cycle, but a text has fewer values than bytes.
    while level and (not size or seen < size):
        seen += len(level)
        sized = [each for each in level if type(each) not in _UNSIZED]
        containers = [each for each in sized if type(each) is dict or type(each) is list]
        weight += sum(map(length_hint, sized)) + _VALUE_BYTES * len(level)
        weight += _CONTAINER_BYTES * len(containers)
        level = []
        for each in containers:
            if type(each) is dict and not size:
                weight += sum(map(length_hint, each))
            level += each.values() if type(each) is dict else each
    return max(size, weight - _FREE_DECODED_BYTES)


def noRoom(what: str) -> ProtocolError:
    return busy(f"there is no room for {what} (maxPendingBytes)")
