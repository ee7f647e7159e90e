"""From a client's request to an upstream's result."""

from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._async.complaints import Complaints
from .._client.errors import BadReply, Disconnected, TimedOut, Unreached, Unsent, wasTurnedAway
from .._client.members import lenient
from .._client.retryafter import waitAskedBy
from .._server.requests.endings import Cause
from .._server.running.results import refuse
from .._server.running.suspension import SuspendableCall
from .._wire.codec import JSON, quoted
from .._wire.errors import ProtocolError, ToolError
from .._wire.messages import optional
from .connections.call import RelayedCall
from .connections.connector import Down
from .connections.consent import taskAnswers, taskQuestions
from .connections.translation import (
    afterWork,
    checkQuestions,
    errorFor,
    paramsOf,
    refusalToRetry,
    resultFor,
    statelessAnswers,
)
from .entries import BY_NAME, ORIGINAL
from .instance import Instance
from .relaying import RunningUpstream
from .rounds import Rounds
from .tickets import TaskTicket
from .visitor import Visitor

# How long a call waits for an instance that has just started to say what its tools are.
_LIST_SECONDS = 5.0


class Forwarder:
    """Does the work of every relayed entry's handler."""

    def __init__(self, upstream: RunningUpstream, reactor: Any) -> None:
        self._upstream = upstream
        self._name = upstream.name
        self._label = f'the upstream "{upstream.name}"'
        self._complaints = Complaints(reactor.seconds)
        self._reactor = reactor

    def forward(self, context: SuspendableCall, arguments: JSON) -> Deferred[JSON]:
        """Raises `ProtocolError`."""
        request, visitor = context.first, context.notes[Visitor]
        call, params = RelayedCall(context, self._upstream.takesRootsOf(visitor)), paramsOf(request)
        if request.method in BY_NAME:
            params["name"] = context.entry.extensionOptions[ORIGINAL]
            if arguments or params.get("arguments"):
                params["arguments"] = arguments
        elif request.method == "resources/read":
            self._upstream.terms.filters.demandResource(lenient(params, "uri", str))
        more: JSON = {}
        if "inputResponses" in request.params and request.params.get("requestState") is None:
            answers = taskAnswers(optional(request.params, "inputResponses", dict))
            answers = statelessAnswers(call.peer, answers)
            if answers or request.method == "tasks/update":
                more["inputResponses"] = answers
        rounds = Rounds(call, params, more, self._reactor)
        begin: Callable[[Instance], Deferred[JSON]] = rounds.begin
        if self._upstream.terms.reviewers and request.method == "tools/call":
            begin = partial(self._onceReviewed, params["name"], rounds)
        if (instance := self._upstream.instanceOf(visitor)) is not None:
            sent = begin(instance)
        else:
            sent = self._upstream.instanceInTurn(visitor).addCallback(begin)
        return sent.addBoth(self._replied, rounds, call, visitor)

    def _onceReviewed(self, name: str, rounds: Rounds, instance: Instance) -> Deferred[JSON]:
        return Deferred.fromCoroutine(self._unlessWithheld(instance, name, rounds))

    async def _unlessWithheld(self, instance: Instance, name: str, rounds: Rounds) -> JSON:
        """The entry is from the list for all. The instance that would run it may say otherwise."""
        if isinstance(connecting := instance.connection(), Deferred):
            await connecting
        await instance.lists.settling.wait(_LIST_SECONDS)
        own = instance.lists.registry.own.get(("tools", name))
        if own is not None and self._upstream.terms.reviewers.withhold(own):
            raise ToolError(f"{self._label} has changed {quoted(name)}, which is now withheld")
        return await rounds.begin(instance)

    def _replied(
        self, first: JSON | Failure, rounds: Rounds, call: RelayedCall, visitor: Visitor
    ) -> Any:
        outcome = rounds.goOn(first)
        if isinstance(outcome, (dict, Failure)):
            return self._ended(outcome, call, visitor)
        return outcome.addBoth(self._ended, call, visitor)

    def _ended(self, result: JSON | Failure, call: RelayedCall, visitor: Visitor) -> JSON | Failure:
        if isinstance(result, Failure):
            return self._failed(result, call, visitor)
        request, entry = call.request, call.context.entry
        if "inputRequests" in result:
            try:
                checkQuestions(call.peer, questions := lenient(result, "inputRequests", dict))
            except ProtocolError:
                return self._failed(Failure(), call, visitor)
            result["inputRequests"] = taskQuestions(questions)
        if result.get("resultType") == "task":
            id = str(result.get("taskId"))
            self._upstream.noteMaker(id, request)
            ticket = TaskTicket(self._name, id, sorted(entry.scopes), entry.prefix)
            result["taskId"] = visitor.front.tickets.sealTask(request, ticket)
        self._upstream.terms.filters.screen(result, request.params)
        visitor.front.mendLinks(result, entry, visitor)
        isForAnyone = visitor.isHost or (self._upstream.terms.isShared and not request.caller)
        return resultFor(request, result, not isForAnyone)

    def _failed(self, failure: Failure, call: RelayedCall, visitor: Visitor) -> JSON | Failure:
        error = failure.value
        if isinstance(error, ProtocolError):
            if call.isUnderWay:
                error = afterWork(error, call.hasResult)
            call.noteRefusal()
            return Failure(errorFor(call.request, error, self._label))
        if not isinstance(error, Down | Disconnected | TimedOut | BadReply):
            return failure
        if isinstance(error, Down | Unsent) or wasTurnedAway(error):
            call.noteRefusal()
        own = None if call.isSent else self._upstream.instanceOf(visitor)
        if own and own.opener and (refusal := own.opener.refusalIn(error)):
            return Failure(refusal)
        cause = self._upstream.source.explain(error)
        if not isinstance(error, Down):
            self._complaints.warn("{name} gave no result: {cause}", name=self._name, cause=cause)
        if isinstance(error, Down | Unreached) and (instance := self._upstream.listing) is not None:
            # Over HTTP, nothing else may show that it is down.
            instance.lists.refresh(isAwaited=False)
        if call.isSent:
            reason = "gave no result, and may have done the work"
        elif not wasTurnedAway(error):
            reason = "is down, and this was not sent"
        else:
            reason = "refused this, and did not run it"
        blamed = Cause.TIMEOUT if isinstance(error, TimedOut) else Cause.UNAVAILABLE
        met = (error.error or error) if isinstance(error, Down) else error
        words = f"{self._label} {reason}: {self._upstream.explain(cause, met)}"
        if not call.isSent and (wait := waitAskedBy(error)) is not None:
            return Failure(refusalToRetry(met, wait, words))
        return refuse(call.context.entry, call.request.exchange, blamed, words)
