"""Running an author's function within the limits, with its timeout and its cancellation."""

from collections.abc import Callable, Iterator, Sequence
from contextvars import copy_context
from inspect import isawaitable
from itertools import takewhile
from time import perf_counter
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, fail, succeed
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.threads import Threads
from .._toolset.call import Call
from .._toolset.errors import Suspended, ToolError
from .._toolset.handler import Handler
from .._wire.errors import ProtocolError
from .coroutines import asTask, finishInThread, stepped
from .limiter import Limiter

_log = Logger("twisted_mcp")

STALL_SECONDS = 0.25
_PLAIN = frozenset({str, int, float, bool, dict, list, type(None)})


class TimedOut(ToolError):
    pass


class Runner:
    def __init__(self, reactor: Any, maxThreads: int) -> None:
        self.reactor = reactor
        self.threads = Threads(reactor, maxThreads)
        self._stalled: set[str] = set()

    def run(
        self,
        handler: Handler,
        keywords: dict[str, Any],
        gates: Sequence[Limiter],
        call: Call | None,
    ) -> Any:
        """The handler's result if it is there at once, and otherwise a Deferred. It may raise."""
        if handler.blocking or handler.asyncio:
            return Execution(self, handler, gates, call).queue(keywords)
        for gate in gates:
            if gate.running >= gate.maxRunning:
                return Execution(self, handler, gates, call).queue(keywords)
        # Most calls end here, having needed neither a slot nor a Deferred.
        outcome = self.invoke(handler, keywords)
        if type(outcome) in _PLAIN or not (isawaitable(outcome) or type(outcome) is Failure):
            return outcome
        return Execution(self, handler, gates, call).adopt(outcome)

    def invoke(self, handler: Handler, keywords: dict[str, Any]) -> Any:
        began = perf_counter()
        try:
            return handler(keywords)
        finally:
            if (seconds := perf_counter() - began) > STALL_SECONDS:
                self.timed(handler, seconds)

    def timed(self, handler: Handler, seconds: float) -> None:
        if seconds > STALL_SECONDS and handler.label not in self._stalled:
            self._stalled.add(handler.label)
            _log.warn(
                "{handler} held the reactor for {seconds:.1f} s, during which nothing else was "
                "served; declare it with blocking=True to run it in a thread",
                handler=handler.label,
                seconds=seconds,
            )


class Execution:
    """One run of a handler that has to be waited for.

    Its result is settled before the handler is cancelled, since a handler can swallow that.
    Its slots are held until the handler has really ended, so such handlers cannot pile up.
    """

    def __init__(
        self, runner: Runner, handler: Handler, gates: Sequence[Limiter], call: Call | None
    ) -> None:
        self._runner = runner
        self._handler = handler
        self._gates = gates
        self._call = call
        self._held = 0
        self._stopped = False
        self._timer: Any = None
        self._interrupt: Callable[[], object] = self._withdraw
        self._result: Deferred[Any] = Deferred(lambda _: self._stop(CancelledError()))

    def queue(self, keywords: dict[str, Any]) -> Deferred[Any]:
        self._keywords = keywords
        self._context = copy_context()
        self._advance()
        return self._result

    def adopt(self, outcome: Any) -> Deferred[Any]:
        for gate in self._gates:
            gate.running += 1
        self._held = len(self._gates)
        self._follow(self._asDeferred(outcome))
        return self._result

    def _advance(self) -> None:
        if self._held == len(self._gates):
            self._context.run(self._start)
            return
        try:
            self._gates[self._held].enter(self._entered)
        except ProtocolError:
            self._ended(Failure())

    def _entered(self) -> None:
        self._held += 1
        self._advance()

    def _withdraw(self) -> None:
        self._gates[self._held].withdraw(self._entered)
        self._ended(None)

    def _start(self) -> None:
        handler, runner, keywords = self._handler, self._runner, self._keywords
        self._interrupt = _nothing
        try:
            if handler.blocking:
                work = runner.threads.run(self._inThread)
            elif handler.asyncio:
                work, self._interrupt = asTask(
                    lambda: handler(keywords), handler.label, runner.reactor
                )
            else:
                work = self._asDeferred(runner.invoke(handler, keywords))
        except BaseException:
            work = fail()
        self._follow(work)
        if self._stopped:
            # By something that the handler did in its first step, too early to be interrupted.
            self._cancelHandler()

    def _inThread(self) -> Any:
        if self._stopped:
            return None
        outcome = finishInThread(self._handler(self._keywords), self._handler.label)
        if isinstance(outcome, Iterator):
            # A generator or a cursor does its work as it is read, so that is done here too.
            return list(takewhile(lambda _: not self._stopped, outcome))
        return outcome

    def _asDeferred(self, outcome: Any) -> Deferred[Any]:
        if isinstance(outcome, Deferred):
            work = outcome
        elif isawaitable(outcome):
            work = Deferred.fromCoroutine(stepped(outcome, self._handler.label, self._timed))
        else:
            work = succeed(outcome)
        self._interrupt = work.cancel
        return work

    def _timed(self, seconds: float) -> None:
        self._runner.timed(self._handler, seconds)

    def _follow(self, work: Deferred[Any]) -> None:
        work.addBoth(self._ended)
        timeout = self._handler.timeout
        if timeout is not None and not self._result.called:
            error = TimedOut(f"{self._handler.label} timed out after {timeout:g} s")
            self._timer = self._runner.reactor.callLater(timeout, self._stop, error)

    def _stop(self, error: Exception) -> None:
        self._stopped = True
        if self._call is not None:
            self._call._cancelled = True
        self._settle(Failure(error))
        self._cancelHandler()

    def _cancelHandler(self) -> None:
        try:
            self._interrupt()
        except Exception:
            _log.failure("Cancelling {handler} failed", handler=self._handler.label)

    def _settle(self, outcome: Any) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()
        self._result.callback(outcome)

    def _ended(self, outcome: Any) -> None:
        self._interrupt = _nothing
        if not self._stopped:
            self._settle(outcome)
        elif isinstance(outcome, Failure) and not outcome.check(
            CancelledError, ToolError, Suspended
        ):
            _log.failure("{handler} failed once stopped", outcome, handler=self._handler.label)
        held, self._held = self._gates[: self._held], 0
        for gate in reversed(held):
            gate.leave()


def _nothing() -> None:
    pass
