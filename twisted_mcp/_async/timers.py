"""Doing something later, once or again and again."""

from collections.abc import Callable
from typing import Any

from twisted.internet.interfaces import IDelayedCall
from twisted.internet.task import LoopingCall


class Timer:
    """At most one pending call of `action`.

    Unlike a `DelayedCall` it exists before it is set, and can be cancelled in any state.
    """

    __slots__ = ("_action", "_call", "_reactor")

    def __init__(self, reactor: Any, action: Callable[[], object]) -> None:
        self._reactor = reactor
        self._action = action
        self._call: IDelayedCall | None = None

    @property
    def isSet(self) -> bool:
        return self._call is not None

    def set(self, seconds: float) -> None:
        """Ring in `seconds`, in place of any time that was set before."""
        self.cancel()
        self._call = self._reactor.callLater(seconds, self._ring)

    def within(self, seconds: float) -> None:
        """Ring in `seconds`, unless it is set to ring sooner."""
        if self._call is None or self._call.getTime() > self._reactor.seconds() + seconds:
            self.set(seconds)

    def cancel(self) -> None:
        call, self._call = self._call, None
        if call is not None and call.active():
            call.cancel()

    def _ring(self) -> None:
        self._call = None
        self._action()


class Ticker:
    """A `LoopingCall` on `reactor` that can be started and stopped in any state."""

    def __init__(self, reactor: Any, seconds: float, action: Callable[[], None]) -> None:
        self._reactor = reactor
        self._seconds = seconds
        self._action = action
        self._loop: LoopingCall | None = None

    def start(self) -> None:
        """The first tick comes one interval from now."""
        if self._loop is None:
            # A new one each time: one that is restarted during its own tick would run twice over.
            self._loop = LoopingCall(self._action)
            self._loop.clock = self._reactor
            self._loop.start(self._seconds, now=False)

    def stop(self) -> None:
        loop, self._loop = self._loop, None
        if loop is not None and loop.running:
            loop.stop()
