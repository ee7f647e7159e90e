"""Sharing out a listener's connections."""

from collections.abc import Callable
from typing import Protocol

from ..._server.limits.limiter import Allowance, ClientKey


class Occupant(Protocol):
    """A connection."""

    def displace(self) -> None:
        """It has lost its place, and is to close unless it soon brings work."""


class Places:
    """Gives up to `limit` connections a place. One that has work takes that of one that has none.

    The longest idle gives way first, and then the oldest that only listens for notices.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._idle: dict[Occupant, None] = {}
        # Each with the way to end its stream.
        self._listening: dict[Occupant, Callable[[], object]] = {}
        self._working: dict[Occupant, ClientKey] = {}
        self._allowance = Allowance(limit)

    def enter(self, occupant: Occupant) -> bool:
        """For a new connection: whether a place is free."""
        if isFree := self._isAnyFree():
            self._idle[occupant] = None
        return isFree

    def work(self, occupant: Occupant, clientKey: ClientKey, isStranger: bool) -> bool:
        """Whether it may serve a request for that client. A stranger's ends nobody's stream."""
        hadPlace = self.leave(occupant)
        if not (self._allowance.hasRoom(clientKey) and (hadPlace or self._makeRoom(isStranger))):
            return False
        self._working[occupant] = clientKey
        self._allowance.add(clientKey)
        return True

    def listen(self, occupant: Occupant, end: Callable[[], object]) -> None:
        if self.leave(occupant):
            self._listening[occupant] = end

    def rest(self, occupant: Occupant) -> None:
        if self.leave(occupant):
            self._idle[occupant] = None

    def leave(self, occupant: Occupant) -> bool:
        """Gives whether it had a place."""
        if occupant in self._idle:
            del self._idle[occupant]
        elif occupant in self._working:
            self._allowance.add(self._working.pop(occupant), -1)
        else:
            return self._listening.pop(occupant, None) is not None
        return True

    def _isAnyFree(self) -> bool:
        return len(self._idle) + len(self._listening) + len(self._working) < self._limit

    def _makeRoom(self, isStranger: bool) -> bool:
        if self._isAnyFree():
            return True
        spare = self._idle or (() if isStranger else self._listening)
        if (occupant := next(iter(spare), None)) is None:
            return False
        end = self._listening.get(occupant)
        self.leave(occupant)
        if end is not None:
            end()
        occupant.displace()
        return True
