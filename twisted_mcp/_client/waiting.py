"""Deadlines for what the user asks, and waits that always end when they are cancelled."""

from collections.abc import Callable, Iterable
from itertools import takewhile
from math import inf
from typing import Any, TypeVar

from twisted.internet.defer import (
    CancelledError,
    Deferred,
    FirstError,
    gatherResults,
    maybeDeferred,
)
from twisted.python.failure import Failure

from .._async.cancellation import abandonable
from .._async.timers import Timer
from .errors import TimedOut

T = TypeVar("T")


class Stopwatch:
    """Adds up the time during which at least one of the Deferreds given to `time` was pending.

    To that it adds what is on the stopwatch `plus`.
    """

    def __init__(self, seconds: Callable[[], float], plus: "Stopwatch | None" = None) -> None:
        self._seconds = seconds
        self._plus = plus
        self._total = self._since = 0.0
        self._pending = 0

    @property
    def running(self) -> bool:
        return self._pending > 0 or (self._plus is not None and self._plus.running)

    def read(self) -> float:
        return self._own() if self._plus is None else self._own() + self._plus.read()

    def _own(self) -> float:
        return self._total + self._seconds() - self._since if self._pending else self._total

    def time(self, work: Deferred[T]) -> Deferred[T]:
        def stop(outcome: Any) -> Any:
            self._total, self._since = self._own(), self._seconds()
            self._pending -= 1
            return outcome

        if not work.called:
            self._total, self._since = self._own(), self._seconds()
            self._pending += 1
            work.addBoth(stop)
        return work


class Deadlines:
    """One timer for all operations with the same timeout, since they fall due in their order."""

    def __init__(self, reactor: Any, timeout: float) -> None:
        self.timeout = timeout
        self._reactor = reactor
        self._due: dict[Operation, float] = {}
        self._timer = Timer(reactor, self._ring)
        self._setFor = 0.0

    def add(self, operation: "Operation") -> None:
        due = self._due[operation] = self._reactor.seconds() + self.timeout
        if not self._timer.isSet:
            self._setFor = due
            self._timer.set(self.timeout)

    def discard(self, operation: "Operation") -> None:
        self._due.pop(operation, None)
        if not self._due:
            self._timer.cancel()

    def _ring(self) -> None:
        # Rounding can leave the clock just short of the time that the timer was set for.
        now = max(self._reactor.seconds(), self._setFor)
        expired = list(takewhile(lambda each: self._due[each] <= now, self._due))
        for operation in expired:
            del self._due[operation]
        if self._due:
            self._setFor = next(iter(self._due.values()))
            self._timer.set(self._setFor - now)
        for operation in expired:
            operation.expire(self.timeout)


class Operation:
    """One thing that the user asked for, which may take many requests, under one deadline.

    It is a key of `running` until it ends. Time on the stopwatch `answering` extends the deadline,
    since a person who is slow to answer a question is not a server that is slow.
    """

    # Most operations share a timer, and never need one of their own.
    _timer: Timer | None = None
    _shared: Deadlines | None = None
    _onStop: Callable[[], object] | None = None

    def __init__(
        self,
        reactor: Any,
        running: dict["Operation", None],
        label: str,
        answering: Stopwatch | None,
    ) -> None:
        self._reactor = reactor
        self._running = running
        self._label = label
        self._work: Deferred[Any] | None = None
        self._answering = answering
        self._excused = 0.0 if answering is None else answering.read()
        self.result: Deferred[Any] = Deferred(self._cancel)
        running[self] = None

    def follow(self, work: Deferred[Any], timeout: float, shared: Deadlines | None = None) -> None:
        """Give `result` the outcome of `work`, unless `timeout` seconds pass first."""
        self._work = work
        work.addBoth(self._settle)
        if self not in self._running:
            work.cancel()
        elif timeout == inf:
            return
        elif shared is not None and shared.timeout == timeout:
            self._shared = shared
            shared.add(self)
        else:
            self._expireIn(timeout, timeout)

    def excuse(self, answer: Deferred[T]) -> Deferred[T]:
        """Extend the deadline by the time that `answer` takes."""
        if self._answering is None:
            self._answering = Stopwatch(self._reactor.seconds)
        return self._answering.time(answer)

    def onStop(self, action: Callable[[], object] | None) -> None:
        """What `stop` is to do at once, though a callback has stopped it from inside its work."""
        self._onStop = action

    def raiseIfStopped(self, *unwanted: Deferred[Any]) -> None:
        """For work that has called a user's callback: a running coroutine cannot be cancelled."""
        if self not in self._running:
            for each in unwanted:
                each.addErrback(ignore).cancel()
            raise CancelledError()

    def stop(self, error: BaseException) -> None:
        if self._leave():
            if self._onStop is not None:
                self._onStop()
            if self._work is not None:
                self._work.cancel()
            self.result.errback(error)

    def _expireIn(self, seconds: float, timeout: float) -> None:
        self._timer = Timer(self._reactor, lambda: self.expire(timeout))
        self._timer.set(seconds)

    def _cancel(self, result: Deferred[Any]) -> None:
        self.stop(CancelledError())

    def _settle(self, outcome: Any) -> None:
        if self._leave():
            self._work = None
            self.result.callback(outcome)

    def _leave(self) -> bool:
        """Stop running. False if it had already."""
        if self not in self._running:
            return False
        del self._running[self]
        if self._shared is not None:
            self._shared.discard(self)
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        return True

    def expire(self, timeout: float) -> None:
        """Fail with `TimedOut`, unless time spent on answers has moved the deadline."""
        self._timer = None
        if self not in self._running:
            return
        if self._answering is not None:
            owed = self._answering.read() - self._excused
            if self._answering.running:
                owed = max(owed, min(timeout, 1.0))
            if owed > 0:
                self._excused += owed
                self._expireIn(owed, timeout)
                return
        reason = f"{self._label} got no answer in {timeout:g} s; allow it more with timeout="
        self.stop(TimedOut(reason))


def consult(callback: Callable[..., object], *arguments: Any) -> Deferred[Any]:
    """The result of a user's callback. Cancelling it fails even if the callback swallows that."""
    return abandonable(maybeDeferred(callback, *arguments))


def together(work: Iterable[Deferred[T]]) -> Deferred[list[T]]:
    """All the results, or the first failure as it is, with the rest cancelled."""
    parts = list(work)

    def abandon(failure: Failure) -> Failure:
        for part in parts:
            part.cancel()
        return failure.value.subFailure if isinstance(failure.value, FirstError) else failure

    return gatherResults(parts, consumeErrors=True).addErrback(abandon)


def ignore(outcome: object) -> None:
    pass
