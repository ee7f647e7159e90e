"""Sharing out what is counted: slots, threads, places in a queue, subscriptions."""

from collections import OrderedDict
from collections.abc import Callable, Hashable

from ..._wire.errors import busy

Start = Callable[[], None]
# A client among several, or `None` for one that has the server to itself.
ClientKey = Hashable | None


def crowdedAt(limit: int) -> int:
    """The last eighth of a limit is kept for clients that have little of it."""
    return limit - limit // 8


def isLittle(own: int, limit: int) -> bool:
    """Whether a client may use that last eighth: it has at most two, or 0.4% of the limit."""
    return own <= max(limit // 256, 2)


def fits(limit: int, total: int, clientKey: ClientKey, own: int) -> bool:
    """Whether all clients may have `total` of a limit, when `clientKey` would have `own` of it."""
    return total <= crowdedAt(limit) or (
        total <= limit and (clientKey is None or isLittle(own, limit))
    )


class Limiter:
    """Slots, and a queue in which the clients that wait for one take turns."""

    def __init__(self, maxRunning: int, maxQueued: int) -> None:
        self._maxRunning = maxRunning
        self._maxQueued = maxQueued
        self.running = 0
        # While fewer than this are running, anyone may begin at once.
        self.freeBelow = crowdedAt(maxRunning)
        self._runningBy: dict[ClientKey, int] = {}
        self._queues: dict[ClientKey, OrderedDict[Start, None]] = {}
        self._queued = 0
        self._isStarting = False

    def enter(self, clientKey: ClientKey, start: Start, mayRefuse: bool = True) -> None:
        """Take a slot and call `start`, now or in turn. A refusal is a `ProtocolError`."""
        queue = self._queues.get(clientKey, ())
        # A free slot is not ours while `_startQueued` is still working through the queue.
        if not queue and not (self._isStarting and self._queued) and self._mayRun(clientKey):
            self.occupy(clientKey)
            start()
        elif not mayRefuse or fits(self._maxQueued, self._queued + 1, clientKey, len(queue) + 1):
            self._queues.setdefault(clientKey, OrderedDict())[start] = None
            self._queued += 1
        else:
            raise busy(
                f"{self.running} calls are running (maxConcurrent or maxPerClient) "
                f"and {self._queued} wait (maxQueued)"
            )

    def passPause(self, clientKey: ClientKey) -> bool:
        """Take a slot if only a pause stands in the way."""
        if mayPass := not self.freeBelow and self.running < self._maxRunning:
            self.occupy(clientKey)
        return mayPass

    def occupy(self, clientKey: ClientKey) -> None:
        """Take a slot for work that has begun already."""
        self.running += 1
        if clientKey is not None:
            self._runningBy[clientKey] = self._runningBy.get(clientKey, 0) + 1

    def withdraw(self, clientKey: ClientKey, start: Start) -> None:
        if start in self._queues.get(clientKey, ()):
            self._dequeue(clientKey, start)

    def leave(self, clientKey: ClientKey) -> None:
        self.running -= 1
        if clientKey is not None and (left := self._runningBy.pop(clientKey) - 1):
            self._runningBy[clientKey] = left
        if self._queued:
            self._startQueued()

    def pause(self) -> None:
        """Start nothing until `resume`."""
        self.freeBelow = 0

    def resume(self) -> None:
        self.freeBelow = crowdedAt(self._maxRunning)
        self._startQueued()

    def _mayRun(self, clientKey: ClientKey) -> bool:
        own = self._runningBy.get(clientKey, 0)
        return self.freeBelow > 0 and fits(self._maxRunning, self.running + 1, clientKey, own + 1)

    def _dequeue(self, clientKey: ClientKey, start: Start) -> None:
        self._queued -= 1
        del self._queues[clientKey][start]
        if not self._queues[clientKey]:
            del self._queues[clientKey]

    def _startQueued(self) -> None:
        # A queued handler that ends at once calls this again. The loop below takes over from such
        # calls, since a long queue would otherwise overflow the stack.
        if self._isStarting:
            return
        self._isStarting = True
        try:
            while self.running < self._maxRunning:
                # Few are passed over, since few clients can each have more than a little.
                for clientKey in filter(self._mayRun, self._queues):
                    self._queues[clientKey] = self._queues.pop(clientKey)
                    self._dequeue(clientKey, start := next(iter(self._queues[clientKey])))
                    self.occupy(clientKey)
                    start()
                    break
                else:
                    return
        finally:
            self._isStarting = False


class Allowance:
    """A bounded count of what clients keep for long. One among several leaves a quarter."""

    def __init__(self, limit: int) -> None:
        self.limit = limit
        self.total = 0
        self._mostOfOne = limit - limit // 4
        self._byClient: dict[ClientKey, int] = {}

    def of(self, clientKey: ClientKey) -> int:
        return self._byClient.get(clientKey, 0)

    def hasRoom(self, clientKey: ClientKey, amount: int = 1) -> bool:
        if self.total + amount <= self._mostOfOne:
            return True
        own = self._byClient.get(clientKey, 0) + amount
        if clientKey is not None and own > self._mostOfOne:
            return False
        return fits(self.limit, self.total + amount, clientKey, own)

    def add(self, clientKey: ClientKey, amount: int = 1) -> None:
        """An amount below zero gives back."""
        self.total += amount
        if own := self._byClient.pop(clientKey, 0) + amount:
            self._byClient[clientKey] = own
