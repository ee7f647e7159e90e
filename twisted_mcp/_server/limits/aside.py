"""Requests that wait on the disk, so that answers to questions can get past them."""

from collections import deque
from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred

from ..._async.timers import Timer
from ..._platform.spool import Spool
from .budget import Account
from .shares import Share

# How often a request that waits looks whether it is in the way.
_LOOK_SECONDS = 0.25
# Each counts as at least this, which bounds their number.
_LEAST_BYTES = 2**16
# A file gives nothing back until all of it has been read, so a long queue takes several.
_FILE_BYTES = 2**20


def whenInTheWay(
    share: Share, turn: Deferred[None], reactor: Any, makeWay: Callable[[], None], isOnStream: bool
) -> None:
    """Call `makeWay` if a new request, until its `turn`, holds up answers that would make room."""

    def look() -> None:
        isHeldUp = share.budget.arriving.waiting > 0 or (isOnStream and share.hasAsked)
        if isHeldUp and share.suspended and share.budget.open.isClogged:
            makeWay()
        else:
            timer.set(_LOOK_SECONDS)

    def stop(outcome: Any) -> Any:
        timer.cancel()
        return outcome

    timer = Timer(reactor, look)
    timer.set(0)
    turn.addBoth(stop)


class Aside:
    """One connection's queue of them."""

    def __init__(self, account: Account) -> None:
        self._allowance, self._clientKey = account.budget.aside, account.clientKey
        self._kept: deque[tuple[Spool, int]] = deque()

    def add(self, data: bytes) -> bool:
        """False if its client has had its part of the disk, or the disk will not have it."""
        isRoomy = self._kept and self._kept[-1][0].size < _FILE_BYTES
        spool, charge = self._kept[-1][0] if isRoomy else Spool(), max(len(data), _LEAST_BYTES)
        if not (self._allowance.hasRoom(self._clientKey, charge) and spool.add(data)):
            return False
        self._allowance.add(self._clientKey, charge)
        self._kept.append((spool, len(data)))
        return True

    def first(self) -> bytes:
        """Raises `OSError`."""
        spool, size = self._kept[0]
        return spool.peek(size)

    def dropFirst(self) -> None:
        spool, size = self._kept.popleft()
        spool.skip(size)
        self._allowance.add(self._clientKey, -max(size, _LEAST_BYTES))
