"""Giving up on a peer for its silence, and not for a stall of our own reactor.

After a stall, timers ring before any socket is read. So silence is counted in looks, of which a
stall of any length is only one.
"""

from collections.abc import Callable
from typing import Any

from .._async.timers import Ticker

_LOOKS = 6


class Silence:
    """Calls `giveUp` once `arrivals` has given the same count for `seconds`, unless stopped."""

    def __init__(
        self,
        reactor: Any,
        seconds: float,
        giveUp: Callable[[], object],
        arrivals: Callable[[], int] = lambda: 0,
    ) -> None:
        self._giveUp = giveUp
        self._arrivals = arrivals
        self._seen, self._looks = arrivals(), 0
        self._ticker = Ticker(reactor, seconds / _LOOKS, self._look)
        self._ticker.start()

    def stop(self) -> None:
        self._ticker.stop()

    def _look(self) -> None:
        seen, self._seen = self._seen, self._arrivals()
        self._looks = self._looks + 1 if seen == self._seen else 0
        if self._looks == _LOOKS:
            self.stop()
            self._giveUp()
