"""Doing something later, once or again and again."""

from collections.abc import Callable
from time import monotonic
from typing import Any

from twisted.internet.defer import Deferred
from twisted.internet.interfaces import IDelayedCall


class Timer:
    """At most one pending call of `action`.

    Unlike a `DelayedCall` it exists before it is set, and can be cancelled in any state.
    """

    __slots__ = ("_action", "_call", "_due", "_reactor")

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
        self._due = monotonic() + seconds

    def within(self, seconds: float) -> None:
        """Ring in `seconds`, unless it is set to ring sooner."""
        if self._call is None or self._call.getTime() > self._reactor.seconds() + seconds:
            self.set(seconds)

    def cancel(self) -> None:
        call, self._call = self._call, None
        if call is not None and call.active():
            call.cancel()

    def realign(self) -> None:
        """Ring when it was meant to, though the wall clock has been set back."""
        self.within(max(self._due - monotonic(), 0))

    def _ring(self) -> None:
        self._call = None
        self._action()


class Ticker:
    """Calls `action` again and again. Unlike a `LoopingCall`, it starts and stops in any state."""

    def __init__(self, reactor: Any, seconds: float, action: Callable[[], None]) -> None:
        self._seconds = seconds
        self._action = action
        self._timer = Timer(reactor, self._tick)

    def start(self) -> None:
        """The first tick comes one interval from now."""
        if not self._timer.isSet:
            self._timer.set(self._seconds)

    def stop(self) -> None:
        self._timer.cancel()

    def _tick(self) -> None:
        self._timer.set(self._seconds)
        self._action()


def sleep(reactor: Any, seconds: float) -> Deferred[None]:
    """`deferLater`, on a `Timer`."""
    woken: Deferred[None] = Deferred(lambda _: timer.cancel())
    timer = Timer(reactor, lambda: woken.callback(None))
    timer.set(seconds)
    return woken


def realignTimers(reactor: Any) -> None:
    for call in reactor.getDelayedCalls():
        if isinstance(timer := getattr(call.func, "__self__", None), Timer):
            timer.realign()
