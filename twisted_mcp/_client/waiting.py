"""Deadlines, and ways of waiting that cancellation cannot be kept out of."""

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
from .errors import TimedOut

T = TypeVar("T")


class Stopwatch:
    """The time during which at least one question was being answered."""

    def __init__(self, seconds: Callable[[], float]) -> None:
        self._seconds = seconds
        self._total = self._since = 0.0
        self.running = 0

    def read(self) -> float:
        return self._total + self._seconds() - self._since if self.running else self._total

    def time(self, work: Deferred[T]) -> Deferred[T]:
        def stop(outcome: Any) -> Any:
            self._total, self._since = self.read(), self._seconds()
            self.running -= 1
            return outcome

        if not work.called:
            self._total, self._since = self.read(), self._seconds()
            self.running += 1
            work.addBoth(stop)
        return work


class Deadlines:
    """One timer for all operations with the same timeout, since they fall due in their order."""

    def __init__(self, reactor: Any, timeout: float) -> None:
        self.timeout = timeout
        self._reactor = reactor
        self._due: dict[Operation, float] = {}
        self._timer: Any = None

    def add(self, operation: "Operation") -> None:
        due = self._due[operation] = self._reactor.seconds() + self.timeout
        if self._timer is None:
            self._timer = self._reactor.callLater(self.timeout, self._ring, due)

    def discard(self, operation: "Operation") -> None:
        self._due.pop(operation, None)
        if not self._due and self._timer is not None:
            self._timer.cancel()
            self._timer = None

    def _ring(self, setFor: float) -> None:
        now, self._timer = max(self._reactor.seconds(), setFor), None
        expired = list(takewhile(lambda each: self._due[each] <= now, self._due))
        for operation in expired:
            del self._due[operation]
        if self._due:
            due = next(iter(self._due.values()))
            self._timer = self._reactor.callLater(due - now, self._ring, due)
        for operation in expired:
            operation.expire(self.timeout)


class Operation:
    """One thing that the user asked for, which may take many requests, under one deadline."""

    _timer: Any = None
    _shared: Deadlines | None = None

    def __init__(
        self, reactor: Any, others: dict["Operation", None], label: str, thinking: Stopwatch | None
    ) -> None:
        self._reactor = reactor
        self._open = others
        self._label = label
        self._work: Deferred[Any] | None = None
        # A person who takes long to answer is not a server that takes long.
        self.thinking = thinking
        self._excused = 0.0 if thinking is None else thinking.read()
        self.result: Deferred[Any] = Deferred(self._cancel)
        others[self] = None

    def follow(self, work: Deferred[Any], timeout: float, shared: Deadlines | None = None) -> None:
        self._work = work
        work.addBoth(self._settle)
        if self not in self._open:
            work.cancel()
        elif timeout == inf:
            return
        elif shared is not None and shared.timeout == timeout:
            self._shared = shared
            shared.add(self)
        else:
            self._timer = self._reactor.callLater(timeout, self.expire, timeout)

    def stop(self, error: BaseException) -> None:
        if self._leave():
            if self._work is not None:
                self._work.cancel()
            self.result.errback(error)

    def _cancel(self, result: Deferred[Any]) -> None:
        self.stop(CancelledError())

    def _settle(self, outcome: Any) -> None:
        if self._leave():
            self._work = None
            self.result.callback(outcome)

    def _leave(self) -> bool:
        if self not in self._open:
            return False
        del self._open[self]
        if self._shared is not None:
            self._shared.discard(self)
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        return True

    def expire(self, timeout: float) -> None:
        self._timer = None
        if self not in self._open:
            return
        if self.thinking is not None:
            owed = self.thinking.read() - self._excused
            if self.thinking.running:
                owed = max(owed, min(timeout, 1.0))
            if owed > 0:
                self._excused += owed
                self._timer = self._reactor.callLater(owed, self.expire, timeout)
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
