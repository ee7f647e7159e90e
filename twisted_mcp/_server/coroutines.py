"""Running a handler's coroutine: on the reactor, in a thread, or as an asyncio task."""

import re
from collections.abc import Awaitable, Callable, Coroutine, Generator
from inspect import isawaitable
from time import perf_counter
from typing import Any

from twisted.internet.defer import CancelledError, Deferred

from .._async.internals import asyncioLoopOf
from .._wire.errors import ToolError

ASYNCIO_REMEDY = (
    "it awaits asyncio code; declare it with asyncio=True, and run under the asyncio reactor "
    "(twistd --reactor=asyncio)"
)
# How asyncio, and the libraries on it, complain of being run outside a task.
_OUTSIDE_TASK = re.compile(
    "event loop|inside a task|the parent task|async library|await wasn't used with future"
)


def stepped(
    awaitable: Awaitable[Any], label: str, timed: Callable[[float], None]
) -> Generator[Any, Any, Any]:
    """`awaitable`, with each step timed and asyncio's errors explained."""
    steps: Any = awaitable if isinstance(awaitable, Coroutine) else awaitable.__await__()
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
            timed(perf_counter() - began)
        if not isinstance(awaited, Deferred):
            resume, value = steps.throw, ToolError(f"{label}: {ASYNCIO_REMEDY}")
            continue
        try:
            resume, value = steps.send, (yield awaited)
        except BaseException as error:
            resume, value = steps.throw, error
    # A coroutine may return a Deferred, as a callback may.
    return (yield from stepped(outcome, label, timed)) if isawaitable(outcome) else outcome


def finishInThread(outcome: Any, label: str) -> Any:
    """The result of a blocking handler, which may await questions, since they never wait."""
    if not isawaitable(outcome):
        return outcome
    steps = outcome.__await__()
    try:
        steps.send(None)
    except StopIteration as finished:
        return finishInThread(finished.value, label)
    steps.close()
    raise ToolError(f"{label}: with blocking=True it may await only the questions of its Call")


def asTask(
    start: Callable[[], Any], label: str, reactor: Any
) -> tuple[Deferred[Any], Callable[[], object]]:
    """Run a handler as an asyncio task. Gives its real end, and the way to cancel it."""
    loop = asyncioLoopOf(reactor)
    if loop is None:
        raise ToolError(
            f"{label}: asyncio=True needs the asyncio reactor (twistd --reactor=asyncio)"
        )

    async def guarded() -> Any:
        try:
            outcome = start()
            while isawaitable(outcome):
                outcome = await (
                    outcome.asFuture(loop) if isinstance(outcome, Deferred) else outcome
                )
            return outcome
        except RuntimeError as error:
            if re.search(r"bad yield: <\w*Deferred", str(error)):
                raise ToolError(
                    f"{label}: it awaits a Deferred in an asyncio task; "
                    "await deferred.asFuture(asyncio.get_running_loop()) instead"
                ) from error
            raise
        except (SystemExit, KeyboardInterrupt) as error:
            # A task would raise these out of the event loop.
            raise RuntimeError("the handler tried to exit") from error

    def finish(task: Any) -> None:
        if task.cancelled():
            ended.errback(CancelledError())
        elif task.exception() is not None:
            ended.errback(task.exception())
        else:
            ended.callback(task.result())

    ended: Deferred[Any] = Deferred()
    task = loop.create_task(guarded())
    task.add_done_callback(finish)
    return ended, task.cancel
