"""Running one start-up or shut-down hook, or a lifespan, which is both."""

from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred, TimeoutError, maybeDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._async.cancellation import abandonable
from ..._async.once import Once
from ..._async.threads import Threads
from ..._async.timers import Timer
from ..._toolset.depends import Lifespan, managerOf
from ..._toolset.handler import Handler
from ..._wire.errors import ToolError
from ..parts import GRACE_SECONDS
from ..running.coroutines import Coroutines
from ..running.exitstack import Scope
from ..running.runner import Runner

_log = Logger("twisted_mcp")

# A start-up hook that has taken this long is named in the log, and again each time that doubles.
SLOW_SECONDS = 5.0


class HookRunner:
    """Gives a start-up hook all the time that it takes, and each shut-down hook `seconds`."""

    def __init__(
        self, reactor: Any, runner: Runner, threads: Threads, coroutines: Coroutines, seconds: float
    ) -> None:
        self._threads = threads
        self._coroutines = coroutines
        self._observer: Callable[[Failure, bool], object] = lambda failure, atStart: None
        self._reactor = reactor
        self._runner = runner
        self._seconds = max(seconds, GRACE_SECONDS)
        self._isClosing = False
        self._deadlines: set[Timer] = set()

    def observe(self, observer: Callable[[Failure, bool], object]) -> None:
        """For a test: be shown each failure of a hook, and whether that was a start-up hook."""
        self._observer = observer

    def startUp(self, hook: Handler) -> Deferred[Handler | None]:
        """For a lifespan, it gives the second half, as a shut-down hook."""
        waited = SLOW_SECONDS

        def remind() -> None:
            nonlocal waited
            _log.warn(
                "Still waiting for {hook}, after {seconds:g} s", hook=hook.label, seconds=waited
            )
            reminder.set(waited)
            waited *= 2

        def ended(outcome: Any) -> Any:
            reminder.cancel()
            if isinstance(outcome, Failure):
                self._observer(outcome, True)
            return outcome

        reminder = Timer(self._reactor, remind)
        running = self._run(hook).addCallback(self._enter, hook)
        reminder.set(waited)
        return running.addBoth(ended)

    def shutDown(self, hook: Handler) -> Deferred[None]:
        """Never fails, so that no hook keeps another from its turn."""

        def ended(outcome: Any) -> None:
            if isinstance(outcome, Failure):
                late = TimeoutError(f"it was cancelled after {self._seconds:g} s")
                cause = outcome if deadline.isSet else Failure(late)
                _log.failure("{hook} failed", cause, hook=hook.label)
                self._observer(cause, False)
            deadline.cancel()
            self._deadlines.discard(deadline)

        running = self._run(hook)
        deadline = Timer(self._reactor, running.cancel)
        deadline.set(self._seconds)
        self._deadlines.add(deadline)
        return running.addBoth(ended)

    def closeWithin(self, seconds: float) -> None:
        """Give each shut-down hook `seconds` from now on. A later call can only hurry them."""
        seconds = max(seconds, GRACE_SECONDS)
        self._seconds = min(seconds, self._seconds) if self._isClosing else seconds
        self._isClosing = True
        for deadline in self._deadlines:
            deadline.within(self._seconds)

    def _enter(self, given: object, hook: Handler) -> Deferred[Handler] | None:
        if not isinstance(given, Lifespan):
            return None
        lifespan = OpenLifespan(hook, given.manager, Scope(self._threads.run), self._coroutines)
        secondHalf = Handler(lifespan.leave, f"the end of {hook.label}")
        return lifespan.whenEntered().addCallback(lambda _: secondHalf)

    def _run(self, hook: Handler) -> Deferred[Any]:
        keywords = {"reactor": self._reactor} if hook.takesReactor else {}
        return maybeDeferred(self._runner.run, hook, keywords, None)


class OpenLifespan:
    """A context manager that stays entered from a start-up to a shut-down.

    One coroutine both enters and leaves it, since asyncio's task groups must be left in the task
    that entered them.
    """

    def __init__(self, hook: Handler, manager: Any, scope: Scope, coroutines: Coroutines) -> None:
        self._entered: Once[None] = Once()
        self._closing: Once[None] = Once()
        self._ended: Once[None] = Once()
        living, work = coroutines.start(self._live(manager, scope, hook.blocking), hook)
        self._cancel = work.cancel
        living.addBoth(self._ended.fire)
        self._ended.wait().addBoth(self._entered.fire)

    def whenEntered(self) -> Deferred[None]:
        return abandonable(self._entered.wait(), self._giveUp)

    def leave(self) -> Deferred[None]:
        self._closing.fire(None)
        return abandonable(self._ended.wait(), self._cancel)

    def _giveUp(self) -> None:
        # If it is entered all the same, as in a thread, it is left at once.
        self._closing.fire(None)
        self._cancel()

    async def _live(self, manager: Any, scope: Scope, inThread: bool) -> None:
        await scope.enter(managerOf(manager), inThread)
        self._entered.fire(None)
        error = None
        try:
            await self._closing.wait()
        except GeneratorExit:
            raise
        except BaseException as raised:
            # As when a task of its own group has failed.
            error = raised
        if (error := await scope.leave(error)) is not None:
            raise error


def logFailedStart(failure: Failure) -> None:
    if failure.check(ToolError):
        _log.critical("Cannot start: {reason}", reason=str(failure.value))
    else:
        _log.failure("A start-up hook failed", failure)
