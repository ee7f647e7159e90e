"""Running a coroutine that awaits both asyncio's futures and Deferreds."""

import asyncio
import types
from collections.abc import Awaitable, Coroutine, Generator
from inspect import isawaitable
from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure


class Loop:
    """An asyncio event loop that something else keeps running."""

    def __init__(self, eventLoop: asyncio.AbstractEventLoop) -> None:
        self.eventLoop = eventLoop

    def woken(self, task: "BridgedTask") -> None:
        """`task` has a step to take."""


class BridgedTask:
    """A real asyncio task, as timeouts and task groups need, in which Deferreds can be awaited.

    `ended` has its outcome once it has really ended.
    """

    def __init__(self, loop: Loop, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._loop = loop
        self._coroutine = coroutine
        self._awaited: Deferred[Any] | None = None
        self.ended: Deferred[Any] = Deferred()
        self._task = loop.eventLoop.create_task(self._run())
        self._task.add_done_callback(self._finished)
        loop.woken(self)

    @property
    def needsLoop(self) -> bool:
        """False once it has ended, and while it waits for a Deferred."""
        return self._awaited is None and not self.ended.called

    def cancel(self) -> None:
        """It meets the `CancelledError` of whatever it waits for: Twisted's or asyncio's."""
        if self._awaited is not None:
            self._awaited.cancel()
        else:
            self._task.cancel()
            self._loop.woken(self)

    async def _run(self) -> Any:
        outcome: Any = self._coroutine
        try:
            # A coroutine may return a Deferred, as a callback may.
            while isawaitable(outcome):
                outcome = await self._steps(outcome)
        except (SystemExit, KeyboardInterrupt) as error:
            # A task would raise these out of the event loop.
            raise RuntimeError("the handler tried to exit") from error
        return outcome

    @types.coroutine
    def _steps(self, awaitable: Awaitable[Any]) -> Generator[Any, Any, Any]:
        steps: Any = awaitable if isinstance(awaitable, Coroutine) else awaitable.__await__()
        resume, value = steps.send, None
        while True:
            try:
                awaited = resume(value)
            except StopIteration as finished:
                return finished.value
            try:
                if isinstance(awaited, Deferred):
                    resume, value = steps.send, (yield from self._wait(awaited).__await__())
                else:
                    resume, value = steps.send, (yield awaited)
            except GeneratorExit:
                steps.close()
                raise
            except BaseException as error:
                resume, value = steps.throw, error

    async def _wait(self, deferred: Deferred[Any]) -> Any:
        future = self._loop.eventLoop.create_future()

        def fired(outcome: Any) -> Any:
            if not future.cancelled():
                self._awaited = None
                future.set_result(outcome)
                self._loop.woken(self)
            # The Deferred's own `__await__` reads a result from it once the coroutine is resumed.
            return None if isinstance(outcome, Failure) else outcome

        self._awaited = deferred
        deferred.addBoth(fired)
        try:
            outcome = await future
        except asyncio.CancelledError:
            self._awaited = None
            deferred.cancel()
            raise
        if isinstance(outcome, Failure):
            outcome.raiseException()
        return outcome

    def _finished(self, task: asyncio.Task[Any]) -> None:
        # It may have been cancelled before its first step.
        self._coroutine.close()
        if task.cancelled():
            self.ended.errback(CancelledError())
        elif task.exception() is not None:
            self.ended.errback(task.exception())
        else:
            self.ended.callback(task.result())
