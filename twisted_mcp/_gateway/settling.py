"""Having a listing wait for lists that are on their way, but only briefly."""

from typing import Any

from twisted.internet.defer import Deferred, succeed

from .._async.cancellation import atMost
from .._async.once import Once


class Settling:
    """Knows whether any of the work that it is shown is under way, and since when."""

    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._work: set[Deferred[Any]] = set()
        self._since = 0.0
        self._settled: Once[None] = Once()

    @property
    def isSettled(self) -> bool:
        return not self._work

    def include(self, work: Deferred[Any]) -> None:
        if not self._work:
            self._since, self._settled = self._reactor.seconds(), Once()
        if work not in self._work:
            self._work.add(work)
            work.addBoth(self._ended, work)

    def wait(self, seconds: float) -> Deferred[None]:
        """Fires when it has ended, or `seconds` after it began: a slow upstream costs them once."""
        left = min(self._since + seconds - self._reactor.seconds(), seconds)
        if self.isSettled or left <= 0:
            return succeed(None)
        return atMost(self._reactor, left, self._settled.wait())

    def _ended(self, outcome: Any, work: Deferred[Any]) -> Any:
        self._work.remove(work)
        if not self._work:
            self._settled.fire(None)
        return outcome
