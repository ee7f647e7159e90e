"""Running a tool, a prompt or a resource for a request. Every entry goes this one way."""

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import msgspec
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.python.failure import Failure

from ..._schema.shape import Mismatch, payer
from ..._toolset.call import Call
from ..._toolset.entry import Around, Entry
from ..._toolset.handler import Handler
from ..._toolset.registry import Registry
from ..._toolset.tools import Tool
from ..._wire.codec import JSON, copied
from ..._wire.errors import INVALID_PARAMS, ProtocolError, ToolError
from ..._wire.messages import optional
from ..catalog import authorize
from ..extensions import Extensions
from ..requests.endings import Cause
from ..requests.exchange import Outcome, eventually
from ..requests.request import ClientRequest
from .callcontext import CallContext
from .coroutines import Coroutines
from .entryrun import EntryRun
from .requeststate import RequestState, alreadyUsed, bindingOf, refused
from .resultcheck import ResultCheck
from .results import Reading, Results, refuse
from .runner import Runner
from .suspension import SuspendableCall, callOf
from .waiting import Suspensions

# Passes a retry to the process that asked. Gives `None` if no process has that call.
Forward = Callable[[ClientRequest, RequestState], Deferred[JSON | None]]


class Invocations(msgspec.Struct, eq=False):
    """Checks scopes and arguments, runs the wrappers and the handler, and says what came of it."""

    _runner: Runner
    _results: Results
    _suspensions: Suspensions
    _extensions: Extensions
    _coroutines: Coroutines
    _catalog: Registry
    _forward: Forward | None = None

    def forwardBy(self, forward: Forward) -> None:
        self._forward = forward

    def run(self, request: ClientRequest, entry: Entry, target: str, arguments: JSON) -> Outcome:
        """`target` is the name or the URI that was asked for."""
        # Scopes first, so that a refusal for headers tells nothing of a tool that is hidden.
        if entry.scopes:
            authorize(request, entry)
        if request.checkHeaders is not None and isinstance(entry, Tool) and entry.mirrors:
            request.checkHeaders(entry)
        payer.set(request.share.clientKey)
        if request.params.get("requestState") is not None:
            return self.resume(request, entry, target, arguments)
        return self._start(request, entry, target, arguments, None)

    def resume(
        self, request: ClientRequest, entry: Entry | None, target: str, arguments: JSON
    ) -> Outcome:
        """For a request that brings answers. The entry may have been taken away since it asked."""

        def recover(result: JSON | None = None) -> Outcome:
            if result is not None:
                return result
            if states.isSpent(state):
                raise alreadyUsed()
            if entry is None or state.answers is None or not entry.mayReplay(request.method):
                raise refused("the call that asked is gone, and it may have partly run")
            states.spend(request, state.key, state.round)
            return self._start(request, entry, target, arguments, state)

        states = self._suspensions.states
        state = states.open(request, bindingOf(request, target, arguments))
        answers = optional(request.params, "inputResponses", dict)
        if (call := self._suspensions.calls.get(state.key)) is not None:
            turn = cast("SuspendableCall", call).answer(request, state.round, answers)
            return request.exchange.adopt(turn)
        if self._forward is None or state.process == states.process or states.isSpent(state):
            return recover()
        return cast("Outcome", self._forward(request, state).addCallback(recover))

    async def consult(
        self,
        request: ClientRequest,
        entry: Entry,
        handler: Handler,
        keywords: dict[str, Any],
        read: Callable[[Any], Any],
    ) -> Any:
        """What `read` makes of a completer's or a listing's value. Those cannot ask questions."""
        context = None
        if handler.callParameter is not None:
            context = CallContext(request, self._suspensions.reactor)
            keywords[handler.callParameter] = Call(context)
        running = maybeDeferred(
            self._runner.run, handler, keywords, request, entry.toolset, context, Reading(read)
        )
        try:
            return await request.exchange.adopt(running)
        except ToolError as error:
            raise ProtocolError(INVALID_PARAMS, str(error)) from None

    def _start(
        self,
        request: ClientRequest,
        entry: Entry,
        target: str,
        arguments: JSON,
        replayed: RequestState | None,
    ) -> Outcome:
        handler, wrappers = entry.handler, self._extensions.around(entry)
        isPlain = handler.callParameter is None and not (wrappers or entry.around)
        # A handler may change what it is given, and a retry is compared with what was sent.
        given = arguments if isPlain or entry.invoker.isVerbatim else copied(arguments)
        ignoreExtras = self._suspensions.settings.ignoreExtras
        try:
            keywords = entry.invoker.prepare(given, request.params, ignoreExtras)
        except Mismatch as mismatch:
            reason = f"{handler.label}: {mismatch.explain('argument', 'the input')}"
            return refuse(entry, request.exchange, Cause.BAD_ARGUMENTS, reason)
        except RecursionError:
            reason = f"{handler.label}: the input is nested too deeply"
            return refuse(entry, request.exchange, Cause.BAD_ARGUMENTS, reason)
        except BaseException:
            return self._results.ofFailure(Failure(), entry, request.exchange)
        context = None if isPlain else self._callFor(request, entry, (target, arguments), replayed)
        innermost = EntryRun(
            self._runner, self._results, self._catalog, request, entry, target, keywords, context
        )
        if context is None:
            outcome = innermost.start()
        else:
            call = Call(context)
            if handler.callParameter is not None:
                keywords[handler.callParameter] = call
            run: Callable[[], Outcome] = innermost.proceed
            for wrapper in reversed(entry.around):
                run = partial(self._wrapped, wrapper, call, arguments, run, entry)
            for own in reversed(wrappers):
                run = partial(own, call, arguments, run)
            outcome = context.begin(run)
        return outcome if isinstance(outcome, dict) else request.exchange.adopt(outcome)

    def _callFor(
        self,
        request: ClientRequest,
        entry: Entry,
        asked: tuple[str, JSON],
        replayed: RequestState | None,
    ) -> SuspendableCall:
        offered: JSON = {}
        if "inputResponses" in request.params or replayed is not None:
            # An answer that comes before its question could be sent again and again.
            isHarmless = entry.mayReplay(request.method) and not entry.around
            if request.isInBackground or replayed is not None or isHarmless:
                offered = optional(request.params, "inputResponses", dict)
            offered = offered | ((replayed and replayed.answers) or {})
        round = replayed.round if replayed else 0
        return SuspendableCall(request, entry, asked, offered, round, self._suspensions)

    def _wrapped(
        self, wrapper: Around, call: Call, arguments: JSON, run: Callable[[], Outcome], entry: Entry
    ) -> Outcome:
        """Guards the server against what a user's wrapper may do."""

        def begin() -> Any:
            callOf(call).request.exchange.beginWork()
            return self._coroutines.follow(wrapper(call, copied(arguments), proceed))

        def proceed() -> Deferred[JSON]:
            return eventually(run).addCallback(check.handOn)

        first = callOf(call).first
        check = ResultCheck(first.method, "a wrapper", "proceed()")
        checked = maybeDeferred(begin).addCallback(check.take)
        return checked.addErrback(self._results.ofFailure, entry, first.exchange)
