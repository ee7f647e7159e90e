"""Running an author's function within the limits, with its timeout and its cancellation."""

from __future__ import annotations

from collections.abc import Collection, Hashable
from functools import cached_property
from inspect import isawaitable
from types import CoroutineType
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

from twisted.internet.defer import Deferred, DeferredList
from twisted.python.failure import Failure

from ..._async.cancellation import atMost
from ..._async.threads import Threads
from ..._async.timers import sleep
from ..._toolset.handler import Handler
from ..limits.shares import Share
from ..requests.request import ClientRequest
from .callcontext import CallContext
from .coroutines import PLAIN, Coroutines
from .execution import Execution, Means
from .results import AS_IT_IS, Judge
from .timing import Deadline, StallWarnings, tooLate

if TYPE_CHECKING:
    from .providing import ProvidedRun, Replacements

_NOT_VALUES = frozenset({Deferred, CoroutineType, Failure})


class Runner:
    """Runs handlers, each where it has asked to be run: on the reactor, a thread or a task."""

    def __init__(self, reactor: Any, threads: Threads, coroutines: Coroutines) -> None:
        self._reactor = reactor
        self._unsettled: dict[Execution, Hashable] = {}
        self._means = Means(reactor, threads, coroutines, StallWarnings(), self._unsettled)
        self._replacements: WeakKeyDictionary[Share, Replacements] = WeakKeyDictionary()
        # Those whose providers have yet to clean up, with their toolsets.
        self._providing: dict[Execution, Hashable] = {}
        # The toolsets of the handlers that are on the stack, and so have no `Execution` yet.
        self._calling: list[Hashable] = []

    def replaceProviders(self, share: Share, replacements: Replacements) -> None:
        """For a test: in the calls of one client."""
        self._replacements[share] = replacements

    def run(
        self,
        handler: Handler,
        keywords: dict[str, Any],
        request: ClientRequest | None,
        toolset: Hashable = None,
        call: CallContext | None = None,
        judge: Judge = AS_IT_IS,
    ) -> Any:
        """The handler's result if it is there at once, and otherwise a Deferred. It may raise.

        A hook has no `request`, and so no limits. `judge` makes the value into the result.
        That is part of the run, and within its timeout, since a lazy value works as it is read.
        """
        mustQueue = handler.blocking or handler.asyncio or handler.dependencies
        deadline = None
        for limiter, _ in request.share.places if request else ():
            if limiter.running >= limiter.freeBelow:
                mustQueue = True
        if not mustQueue:
            # Most calls end here, having needed neither a slot nor a Deferred.
            if handler.timeout is not None:
                deadline = Deadline(self._reactor, handler.timeout)
            if request is not None:
                request.exchange.beginWork()
            self._calling.append(toolset)
            try:
                outcome = self._means.stalls.call(handler, keywords)
            finally:
                self._calling.pop()
            if type(outcome) in PLAIN or not (type(outcome) in _NOT_VALUES or isawaitable(outcome)):
                outcome = judge.returned(outcome)
                if deadline is None or not deadline.hasPassed():
                    return outcome
                raise tooLate(handler)
        provided = None
        if handler.dependencies and request is not None:
            replacements = self._replacements.get(request.share, {})
            lane = self._means.threads.lane()
            provided = self._providedRun(handler, replacements, judge.returned, lane)
        execution = Execution(self._means, handler, provided, judge, request, call, deadline)
        self._unsettled[execution] = toolset
        if call is not None:
            call.supervise(execution)
        if provided is not None:
            self._providing[execution] = toolset
            execution.whenEnded().addCallback(lambda _: self._providing.pop(execution))
        if mustQueue:
            execution.queue(keywords)
        else:
            execution.adopt(outcome)
        return execution.result

    @cached_property
    def _providedRun(self) -> type[ProvidedRun]:
        # Imported late, with all that watches over writes, since many servers have no provider.
        from .providing import ProvidedRun

        return ProvidedRun

    def queued(self) -> int:
        """How many runs wait for their turn, in any client's queue or in the server's."""
        return sum(each.isQueued for each in self._unsettled)

    async def finish(self, toolsets: Collection[Hashable], seconds: float) -> None:
        """Wait for the runs of those toolsets' handlers, and stop any that take over `seconds`.

        A toolset that is taken out of `toolsets` during the wait is spared.
        """
        if any(each in toolsets for each in self._calling):
            # A handler has unmounted its own toolset.
            await sleep(self._reactor, 0)
        theirs = [each for each, toolset in self._unsettled.items() if toolset in toolsets]
        settled = DeferredList([each.whenSettled() for each in theirs], consumeErrors=True)
        await atMost(self._reactor, seconds, settled)
        for execution in reversed(theirs):
            if self._unsettled.get(execution) in toolsets:
                execution.timeOut(f"was stopped {seconds:g} s after its toolset was unmounted")

    def whenCleanedUp(self, toolset: Hashable, seconds: float) -> Deferred[None]:
        """Fires when the providers of a toolset's runs have finished, or after `seconds`."""
        ends = [each.whenEnded() for each, its in self._providing.items() if its is toolset]
        return atMost(self._reactor, seconds, DeferredList(ends, consumeErrors=True))
