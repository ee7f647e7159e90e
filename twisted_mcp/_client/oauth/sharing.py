"""Doing a piece of work once for all who need it at the same time."""

from collections.abc import Callable, Coroutine, Hashable
from typing import Any

from twisted.internet.defer import Deferred

from ..._async.once import Once
from ..waiting import ignore, together


class _Job:
    """Work under way, which is cancelled when the last of its waiters has left."""

    def __init__(self, work: Coroutine[Any, Any, None]) -> None:
        self.outcome: Once[None] = Once()
        self.isAbandoned = False
        self._waiters = 0
        self._work = Deferred.fromCoroutine(work).addBoth(self.outcome.fire)

    async def wait(self) -> None:
        self._waiters += 1
        try:
            await self.outcome.wait()
        finally:
            self._waiters -= 1
            if not self._waiters:
                self.isAbandoned = True
                self._work.cancel()


class SharedWork:
    """Runs one job for each key at a time, and gives its outcome to all who ask meanwhile.

    So a hundred calls that are refused together open one browser, and fail together if the user
    says no.
    """

    def __init__(self) -> None:
        self._jobs: dict[_Job, Hashable] = {}

    async def run(self, key: Hashable, start: Callable[[], Coroutine[Any, Any, None]]) -> None:
        same = (each for each in self._jobs if self._jobs[each] == key and not each.isAbandoned)
        if (job := next(same, None)) is None:
            job = _Job(start())
            self._jobs[job] = key
            # The first to wait, so that the job is gone before any waiter can ask for another.
            job.outcome.wait().addBoth(lambda _: self._jobs.pop(job))
        await job.wait()

    def ended(self) -> Deferred[Any]:
        """Fires once all work has ended. What was cancelled may still be storing tokens."""
        return together(each.outcome.wait().addErrback(ignore) for each in list(self._jobs))
