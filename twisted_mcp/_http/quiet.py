"""The POSTs that have begun to wait for their answers."""

from collections.abc import Callable
from typing import Any

from .._async.timers import Timer

_SECONDS = 1.0

# Is given the seconds that it has waited so far.
KeepAlive = Callable[[float], object]


class QuietPosts:
    """Has each keep itself alive, once it has waited a while.

    Most are answered before that, and so need neither a stream nor a timer of their own.
    """

    def __init__(self, reactor: Any) -> None:
        self._now = reactor.seconds
        self._since: dict[KeepAlive, float] = {}
        self._timer = Timer(reactor, self._ring)

    def add(self, keepAlive: KeepAlive) -> None:
        if not self._since:
            self._timer.set(_SECONDS)
        self._since[keepAlive] = self._now()

    def discard(self, keepAlive: KeepAlive) -> None:
        if self._since.pop(keepAlive, None) is not None and not self._since:
            self._timer.cancel()

    def _ring(self) -> None:
        now, since, self._since = self._now(), self._since, {}
        for keepAlive, began in since.items():
            keepAlive(max(now - began, 0))
