"""Running a handler's coroutine: on the reactor, in a thread, or as an asyncio task."""

import re
from collections.abc import Awaitable, Callable, Coroutine, Generator, Iterator
from functools import partial
from inspect import isawaitable, iscoroutine
from itertools import takewhile
from time import perf_counter
from types import CoroutineType
from typing import Any, Protocol

from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure

from ..._async.bridge import BridgedTask, Loop
from ..._async.cancellation import abandonable
from ..._async.internals import asyncioLoopOf
from ..._platform import ASYNCIO_REACTOR
from ..._toolset.handler import Handler
from ..._wire.errors import ToolError
from .timing import STALL_SECONDS, StallWarnings

ASYNCIO_REMEDY = (
    "it awaits asyncio code; declare it with asyncio=True, and run under the asyncio reactor "
    f"(--reactor={ASYNCIO_REACTOR})"
)
NEEDS_REACTOR = f"asyncio=True needs the asyncio reactor (--reactor={ASYNCIO_REACTOR})"
# The usual values, for which `isawaitable` would be slow to say no.
PLAIN = frozenset({str, int, float, bool, dict, list, type(None)})
# How asyncio, and the libraries on it, complain of being run outside a task.
_OUTSIDE_TASK = re.compile(
    "event loop|inside a task|the parent task|async library|await wasn't used with future"
)


class Cancellable(Protocol):
    """Work that can be asked to stop."""

    def cancel(self) -> object: ...


def stepped(
    awaitable: Awaitable[Any], handler: Handler, stalls: StallWarnings | None
) -> Generator[Any, Any, Any]:
    """`awaitable`, with each step timed and asyncio's errors explained."""
    isCoroutine = type(awaitable) is CoroutineType or isinstance(awaitable, Coroutine)
    steps: Any = awaitable if isCoroutine else awaitable.__await__()
    label = handler.label
    resume = steps.send
    value: Any = None
    while True:
        began = perf_counter()
        try:
            awaited = resume(value)
        except StopIteration as finished:
            outcome = finished.value
            break
        except RuntimeError as error:
            if _OUTSIDE_TASK.search(str(error)):
                raise ToolError(f"{label}: {ASYNCIO_REMEDY}") from error
            raise
        finally:
            if (seconds := perf_counter() - began) > STALL_SECONDS and stalls is not None:
                stalls.warn(handler, seconds)
        if not isinstance(awaited, Deferred):
            resume, value = steps.throw, ToolError(f"{label}: {ASYNCIO_REMEDY}")
            continue
        try:
            resume, value = steps.send, (yield awaited)
        except GeneratorExit:
            # Nothing waits for it any more, as with a lifespan whose server was never closed.
            steps.close()
            raise
        except BaseException as error:
            resume, value = steps.throw, error
    if type(outcome) in PLAIN or not isawaitable(outcome):
        return outcome
    # A coroutine may return a Deferred, as a callback may.
    return (yield from stepped(outcome, handler, stalls))


async def runInThread(
    handler: Handler,
    keywords: dict[str, Any],
    inThread: Callable[[Callable[[], Any]], Awaitable[Any]],
    isStopped: Callable[[], bool],
    isAsking: Callable[[], bool],
) -> Any:
    """The result of a blocking handler. Its steps go to `inThread`, and it waits on the reactor.

    No thread ever blocks on an answer, which under a `Clock` would hang the test.
    """
    steps: Any = None

    def begin() -> tuple[bool, Any]:
        return (True, None) if isStopped() else goOn(handler(keywords))

    def goOn(outcome: Any) -> tuple[bool, Any]:
        nonlocal steps
        if isawaitable(outcome):
            steps = outcome.__await__()
            return step(None)
        if isinstance(outcome, Iterator):
            # A generator or a cursor does its work as it is read, so that is done here too.
            outcome = list(takewhile(lambda _: not isStopped(), outcome))
        return True, outcome

    def step(error: BaseException | None) -> tuple[bool, Any]:
        """Whether it has finished, and its result or else what it waits for."""
        try:
            return False, steps.send(None) if error is None else steps.throw(error)
        except StopIteration as finished:
            outcome = finished.value
        except RuntimeError as raised:
            if not _OUTSIDE_TASK.search(str(raised)):
                raise
            return False, None
        return goOn(outcome)

    isFinished, value = await inThread(begin)
    while not isFinished:
        if isStopped():
            error: BaseException | None = CancelledError()
        elif isinstance(value, Deferred) and (isAsking() or value.called):
            error = await _failureOf(value)
        else:
            await inThread(steps.close)
            remedy = "with blocking=True it may await only the questions of its Call"
            raise ToolError(f"{handler.label}: {remedy}; for asyncio code, give it asyncio=True")
        isFinished, value = await inThread(partial(step, error))
    return value


def _failureOf(awaited: Deferred[Any]) -> Deferred[BaseException | None]:
    def fired(outcome: Any) -> Any:
        isFailure = isinstance(outcome, Failure)
        ended.callback(outcome.value if isFailure else None)
        # The Deferred's own `__await__` reads a result from it once the coroutine is resumed.
        return None if isFailure else outcome

    ended: Deferred[Any] = Deferred(lambda _: awaited.cancel())
    awaited.addBoth(fired)
    return ended


class Coroutines:
    """Runs users' coroutines, as asyncio tasks wherever there is an event loop."""

    def __init__(self, reactor: Any) -> None:
        eventLoop = asyncioLoopOf(reactor)
        loop = eventLoop and Loop(eventLoop)
        self.loop: Callable[[], Loop | None] = lambda: loop

    def useLoop(self, find: Callable[[], Loop | None]) -> None:
        """For a test, whose reactor has none."""
        self.loop = find

    def start(
        self,
        coroutine: Coroutine[Any, Any, Any],
        handler: Handler,
        stalls: StallWarnings | None = None,
    ) -> tuple[Deferred[Any], Cancellable]:
        """Run code of `handler`. Gives its real end, and what to cancel."""
        if (loop := self.loop()) is not None:
            task = BridgedTask(loop, coroutine)
            return task.ended.addErrback(_explained, handler.label), task
        if handler.asyncio:
            coroutine.close()
            raise ToolError(f"{handler.label}: {NEEDS_REACTOR}")
        work: Deferred[Any] = Deferred.fromCoroutine(stepped(coroutine, handler, stalls))
        return work, work

    def follow(self, outcome: Any) -> Any:
        """A Deferred if middleware or the like has given what needs the loop, or else `outcome`."""
        if not isawaitable(outcome) or isinstance(outcome, Deferred):
            return outcome
        if (loop := self.loop()) is None:
            return outcome
        task = BridgedTask(loop, outcome if iscoroutine(outcome) else called(lambda: outcome))
        return abandonable(task.ended.addErrback(_explained, "a function"), task.cancel)


async def called(function: Callable[[], Any]) -> Any:
    return function()


def firstCause(failure: Failure) -> Failure:
    """What went wrong inside `gatherResults`."""
    while isinstance(inner := getattr(failure.value, "subFailure", None), Failure):
        failure = inner
    return failure


def _explained(failure: Failure, label: str) -> Failure:
    if failure.check(RuntimeError) and re.search(r"bad yield: <\w*Deferred", str(failure.value)):
        raise ToolError(
            f"{label}: it awaits a Deferred in a further task, as wait_for and gather make; "
            "await deferred.asFuture(asyncio.get_running_loop()) there"
        ) from failure.value
    return failure
