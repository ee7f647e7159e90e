"""The bounds on work that has been accepted and is not finished."""

from collections import OrderedDict
from collections.abc import Callable

import attrs

from .._wire.errors import BUSY, ProtocolError

Start = Callable[[], None]


def busy(reason: str) -> ProtocolError:
    return ProtocolError(BUSY, f"the server is busy: {reason}; try again later")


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

    def withdraw(self, start: Start) -> None:
        self._queue.pop(start, None)

    def leave(self) -> None:
        self.running -= 1
        # Handlers that end at once come back here, and would overflow the stack.
        if self._starting:
            return
        self._starting = True
        try:
            while self._queue and self.running < self.maxRunning:
                self.running += 1
                self._queue.popitem(last=False)[0]()
        finally:
            self._starting = False
