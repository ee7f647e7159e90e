"""The bounds on work that has been accepted and is not finished."""

from collections import OrderedDict
from collections.abc import Callable, Hashable
from weakref import WeakValueDictionary

import attrs

from .._toolset.caller import Caller
from .._wire.errors import busy
from .settings import CoreSettings

Start = Callable[[], None]


@attrs.define(eq=False)
class Limiter:
    """Slots for running handlers, a queue for those that wait, and a count of open requests."""

    maxRunning: int
    maxQueued: int
    maxOpen: int
    maxBytes: int
    running: int = 0
    open: int = 0
    _bytes: int = 0
    _queue: OrderedDict[Start, None] = attrs.Factory(OrderedDict)
    _starting: bool = False

    def admit(self, size: int) -> None:
        """Refuse a new request that there is no room to keep."""
        if self.open >= self.maxOpen:
            raise busy(f"{self.open} requests are open, and maxQueued allows no more")
        if self.open and self._bytes + size > self.maxBytes:
            raise busy(
                f"open requests hold {self._bytes} bytes, and maxPendingBytes allows no more"
            )

    def hold(self, size: int) -> None:
        self.open += 1
        self._bytes += size

    def drop(self, size: int) -> None:
        self.open -= 1
        self._bytes -= size

    def enter(self, start: Start) -> None:
        """Take a slot and call `start`, now or in turn."""
        # A free slot is not ours while `leave` is still working through the queue.
        if self.running < self.maxRunning and not self._queue:
            self.running += 1
            start()
        elif len(self._queue) < self.maxQueued:
            self._queue[start] = None
        else:
            raise busy(
                f"{self.running} calls are running (maxConcurrent or maxPerClient) "
                f"and {len(self._queue)} wait (maxQueued)"
            )

    def occupy(self) -> None:
        """Take a slot for work that has begun already."""
        self.running += 1

    def withdraw(self, start: Start) -> None:
        self._queue.pop(start, None)

    def leave(self) -> None:
        self.running -= 1
        # A queued handler that ends at once calls this again. The loop below takes over from such
        # calls, since a long queue would otherwise overflow the stack.
        if self._starting:
            return
        self._starting = True
        try:
            while self._queue and self.running < self.maxRunning:
                self.running += 1
                self._queue.popitem(last=False)[0]()
        finally:
            self._starting = False


@attrs.frozen(eq=False)
class Share:
    """The limits that one client's work counts against."""

    # Who it is, as far as the transport can tell: a caller, an address or a connection.
    client: Hashable
    # The client's own, unless it has the server to itself, and then the server's.
    limiters: tuple[Limiter, ...]

    @property
    def hasRivals(self) -> bool:
        return len(self.limiters) > 1


# For hooks, which no client has asked for.
UNLIMITED = Share(None, ())


def clientOf(caller: Caller) -> Hashable:
    """The client that a caller counts as, from whatever connection or address."""
    return "caller", caller.name


class Shares:
    """Divides a server's limits among its clients. A share lasts while something holds it."""

    def __init__(self, settings: CoreSettings) -> None:
        self._settings = settings
        running, queued = settings.maxConcurrent, settings.maxQueued
        most = running + queued + settings.maxSubscriptions
        self._all = Limiter(running, queued, most, settings.maxPendingBytes)
        self._byClient: WeakValueDictionary[Hashable, Share] = WeakValueDictionary()

    def whole(self) -> Share:
        """For a client that may take everything, as the host on stdio may."""
        return Share(object(), (self._all,))

    def of(self, client: Hashable) -> Share:
        """For one client among several."""
        share = self._byClient.get(client)
        if share is None:
            running, queued = self._settings.maxPerClient, self._settings.maxQueued // 2
            most, mostBytes = running + queued + 1, self._settings.maxPendingBytes // 2
            share = Share(client, (Limiter(running, queued, most, mostBytes), self._all))
            self._byClient[client] = share
        return share

    def openRequests(self) -> int:
        """How many requests are open, of all clients."""
        return self._all.open

    def runningHandlers(self) -> int:
        return self._all.running
