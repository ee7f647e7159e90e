"""How long a handler may take, and how long it may hold the reactor."""

from collections.abc import Callable
from time import perf_counter
from typing import Any

from twisted.logger import Logger

from ..._async.timers import Timer
from ..._toolset.handler import Handler
from ..._wire.errors import ToolError

_log = Logger("twisted_mcp")

STALL_SECONDS = 0.25


class HandlerTimedOut(ToolError):
    """A handler was stopped for taking longer than it was allowed."""


def timedOut(handler: Handler) -> str:
    how = f"timed out after {handler.timeout:g} s"
    if handler.blocking:
        how += "; its thread cannot be stopped, and may still do its work"
    return how


def tooLate(
    handler: Handler, consequence: str = "its work is done, so do not repeat it"
) -> HandlerTimedOut:
    return HandlerTimedOut(
        f"{handler.label} {timedOut(handler)}, but could not be stopped and ran to its end: "
        f"{consequence}"
    )


class StallWarnings:
    """Tells an author, once for each handler, that it has kept the reactor from other work."""

    def __init__(self) -> None:
        self._warned: set[str] = set()

    def call(self, handler: Handler, keywords: dict[str, Any]) -> Any:
        began = perf_counter()
        try:
            return handler(keywords)
        finally:
            if (seconds := perf_counter() - began) > STALL_SECONDS:
                self.warn(handler, seconds)

    def warn(self, handler: Handler, seconds: float) -> None:
        if handler.label not in self._warned:
            self._warned.add(handler.label)
            _log.warn(
                "{handler} held the reactor for {seconds:.1f} s, during which nothing else was "
                "served; declare it with blocking=True to run it in a thread",
                handler=handler.label,
                seconds=seconds,
            )


class Deadline:
    """The time that a handler has, from now. It stands still between `pause` and `resume`."""

    _timer: Timer | None = None

    def __init__(self, reactor: Any, seconds: float) -> None:
        self._reactor = reactor
        self._seconds = seconds
        self.resume()

    def enforce(self, timeOut: Callable[[], object]) -> None:
        """Call `timeOut` when the time is up, unless there is a `pause` first."""
        if self._timer is not None:
            return
        self._timer = Timer(self._reactor, timeOut)
        self._timer.set(self._left())

    def pause(self) -> None:
        self._seconds = self._left()
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def resume(self) -> None:
        self._began, self._reallyBegan = self._reactor.seconds(), perf_counter()

    def hasPassed(self) -> bool:
        """A test's clock may jump or stand still, so the real one has to agree."""
        return perf_counter() - self._reallyBegan > self._seconds and not self._left()

    def _left(self) -> float:
        return float(max(self._seconds - (self._reactor.seconds() - self._began), 0))
