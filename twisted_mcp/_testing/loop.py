"""An event loop for asyncio code under a `Clock`, where no reactor turns one."""

import asyncio
import sys
from functools import cache

from .._async.bridge import BridgedTask, Loop
from .._async.internals import asyncioLoopOf

# Then the test gets its turn, so that it can advance its clock to a handler's timeout.
PATIENCE_SECONDS = 5.0
_LOOK_SECONDS = 0.001


class InlineLoop(Loop):
    """Runs a task on the spot until it ends or waits for a Deferred, as a blocking handler is run.

    It takes the loop that is running or that of an asyncio reactor, if there is one, since what a
    test has made may be bound to that.
    """

    def __init__(self) -> None:
        try:
            super().__init__(asyncio.get_running_loop())
        except RuntimeError:
            reactor = sys.modules.get("twisted.internet.reactor")
            super().__init__(asyncioLoopOf(reactor) or _spareLoop())
        self._tasks: set[BridgedTask] = set()

    def woken(self, task: BridgedTask) -> None:
        self._tasks.add(task)
        if not self.eventLoop.is_running():
            self.eventLoop.run_until_complete(self._settle())
        self._tasks = {each for each in self._tasks if each.needsLoop}

    async def _settle(self) -> None:
        deadline = self.eventLoop.time() + PATIENCE_SECONDS
        while any(task.needsLoop for task in self._tasks) and self.eventLoop.time() < deadline:
            await asyncio.sleep(_LOOK_SECONDS)


@cache
def _spareLoop() -> asyncio.AbstractEventLoop:
    """One for all tests, since a module's clients and locks stay bound to their first loop."""
    return asyncio.new_event_loop()
