"""Waiting for something that happens once."""

from typing import Any, Generic, TypeVar

from twisted.internet.defer import Deferred, fail, succeed
from twisted.python.failure import Failure

T = TypeVar("T")


class Once(Generic[T]):
    """An outcome that any number may wait for. A waiter that cancels disturbs no other."""

    def __init__(self) -> None:
        self._waiting: dict[Deferred[T], None] = {}
        self._outcome: Any = None
        self.happened = False

    def wait(self) -> Deferred[T]:
        """The outcome, in a Deferred of the caller's own. Waiters are told in order."""
        if self.happened:
            outcome = self._outcome
            return fail(outcome) if isinstance(outcome, Failure) else succeed(outcome)
        waiter: Deferred[T] = Deferred(lambda waiter: self._waiting.pop(waiter, None))
        self._waiting[waiter] = None
        return waiter

    def fire(self, outcome: T | Failure) -> None:
        """Tell everyone who waits, now or later. Only the first call counts."""
        if not self.happened:
            self.happened, self._outcome = True, outcome
            for waiter in list(self._waiting):
                if not waiter.called:
                    waiter.callback(outcome)
            self._waiting.clear()
