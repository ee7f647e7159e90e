"""A call that outlasts its request, so that a handler can wait for an answer and run only once.

A question ends the call's request with `input_required`, while its handler stays where it is. The
request that brings the answers becomes the call's own, and gets its next questions or its result.
"""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from ..._async.threads import onReactorThread
from ..._async.timers import Timer
from ..._toolset.call import Call, contextOf
from ..._toolset.entry import Entry
from ..._toolset.questions import Answer, Questions
from ..._wire.codec import JSON
from ..._wire.errors import ProtocolError
from ..catalog import authorize
from ..limits.suspended import stopped
from ..requests.endings import Cause
from ..requests.exchange import Outcome
from ..requests.request import ClientRequest
from .callcontext import CallContext
from .execution import Execution
from .requeststate import alreadyUsed
from .waiting import Suspensions, Waiting

T = TypeVar("T")


class SuspendableCall(CallContext):
    """One call of an entry, from its first request until its result has been given to one.

    It has a `_turn` while a request waits on it, and without one it is suspended. `asked` is its
    target and arguments. `offered` are the answers for a replay, which has had `round` rounds.
    """

    # What an extension keeps with the call, by a key of its own.
    notes: dict[object, Any] = {}
    # Most calls never ask or detach, and so need none of these.
    _questions: Questions | None = None
    _waiting: Waiting | None = None
    _flushing: Timer | None = None
    _detacher: Callable[[], Deferred[JSON]] | None = None
    _detaching: Answer | None = None
    # What it ended with while it was suspended.
    _outcome: JSON | Failure | None = None

    def __init__(
        self,
        request: ClientRequest,
        entry: Entry,
        asked: tuple[str, JSON],
        offered: JSON,
        round: int,
        suspensions: Suspensions,
    ) -> None:
        super().__init__(request, suspensions.reactor)
        self.entry = entry
        self.first = request
        # Whether it has left its client's request behind, and goes on in the background.
        self.isDetached = request.isInBackground
        self.isOver = False
        # Whether it has asked a question, or to be detached.
        self.hasAsked = False
        self._record = request.exchange.beginCall(entry)
        self._asked, self._offered, self._round = asked, offered, round
        self._suspensions = suspensions
        self._execution: Execution | None = None
        self._turn: Deferred[JSON] | None = None
        self._work: Deferred[JSON] | None = None
        # While above zero, the handler is being run or is about to be, and may ask more.
        self._driving = 1

    @property
    def questions(self) -> Questions:
        if self._questions is None:
            self._questions = Questions(self._offered, self.isDetached, self._changed)
            self.hasAsked = True
            if self.isOver:
                self._questions.close()
        return self._questions

    @property
    def awaitsRetry(self) -> bool:
        return self.peer.revision.stateless and not self.isDetached

    @property
    def channel(self) -> object:
        return self.request.exchange.channel

    def supervise(self, execution: Execution) -> None:
        self._execution = execution

    def note(self, key: object, value: Any) -> None:
        self.notes = self.notes | {key: value}

    def begin(self, run: Callable[[], Outcome]) -> Outcome:
        """The outcome for the first request."""
        try:
            outcome = run()
        except BaseException as error:
            self._end(error)
            raise
        if isinstance(outcome, dict):
            self._end(outcome)
            return outcome
        turn: Deferred[JSON] = Deferred(self.cancel)
        self._turn, self._work = turn, outcome
        outcome.addBoth(self._ended)
        self._driving -= 1
        self._flush()
        return turn

    def drive(self, run: Callable[[], T]) -> T:
        """Call what runs some of the handler. All that it asks meanwhile goes out in one round."""
        self._driving += 1
        try:
            return run()
        finally:
            self._driving -= 1
            if self._turn is not None:
                self._flush()

    def answer(self, request: ClientRequest, round: int, answers: JSON) -> Deferred[JSON]:
        """For a client's retry. If that raises `ProtocolError`, the call is as it was."""
        if self.entry.scopes:
            authorize(request, self.entry)
        if self._waiting is None or round != self._waiting.round or self._turn is not None:
            raise alreadyUsed()
        return self.resume(request, answers)

    def resume(self, request: ClientRequest, answers: JSON) -> Deferred[JSON]:
        """Make `request` the call's own, and go on once the handler has its slots again."""

        def deliver() -> None:
            request.exchange.beginWork()
            self.questions.give(answers, outcomes)
            if (detaching := self._detaching) is not None and self.isDetached:
                self._detaching = None
                detaching.give(None)

        def hasSlots(refusal: Failure | None) -> None:
            self._driving -= 1
            if refusal is not None and self._turn is not None:
                if self._waiting is not None:
                    self._waiting.start(self, request, self.questions.taken)
                self._turn = None
                turn.errback(refusal)
            elif self._outcome is not None:
                self._end(self._outcome)
            elif not self.isOver:
                self.drive(deliver)

        outcomes = self.questions.read(answers)
        if self._waiting is not None:
            self._waiting.answeredBy(request)
        self._serve(request)
        request.exchange.carryOn(self._record)
        turn: Deferred[JSON] = Deferred(self.cancel)
        self._turn = turn
        self._driving += 1
        execution, mayRefuse = self._execution, self.awaitsRetry
        resuming = succeed(None) if execution is None else execution.resume(request, mayRefuse)
        resuming.addBoth(hasSlots)
        return turn

    def cancel(self, _: object = None) -> None:
        """Stop it, with no answer to any request."""
        self._turn, self.cancelled = None, True
        if not self.isOver:
            self._end(None)

    def abort(self, error: ProtocolError) -> None:
        """Stop it, and give `error` to the request that waits on it, if any does."""
        if self._waiting is not None:
            self._waiting.stop()
        self._record.end(error)
        turn, self._turn = self._turn, None
        if turn is not None:
            turn.errback(error)
        elif not (self.awaitsRetry or self.isOver) and self._outcome is None:
            # Whoever is putting its questions comes back at once, and must find it.
            work, self._outcome, self.cancelled = self._work, Failure(error), True
            if work is not None:
                work.cancel()
            self.questions.close()
            self.request.exchange.withdrawQuestions()
            return
        self.cancel()

    def takeBack(self) -> None:
        self.abort(stopped("there is no room for it to wait (maxPendingBytes)"))

    def allowDetaching(self, detacher: Callable[[], Deferred[JSON]]) -> None:
        """`detacher` gives what the request is to get, having called `goOnInBackground`."""
        self._detacher = detacher

    def detach(self) -> Deferred[None]:
        if self._detacher is None or self.isDetached:
            return succeed(None)
        self.hasAsked = True
        self._detaching = self._detaching or Answer(self._changed, lambda _: None)
        return self._detaching

    def goOnInBackground(self, request: ClientRequest) -> Deferred[JSON]:
        self.isDetached = True
        self.questions.askAgainIfBad()
        if self._waiting is not None:
            self._waiting.close()
        return self.resume(request, {})

    def threadWaits(self) -> bool:
        isOurs = self._isDetaching or (self._questions is not None and self._questions.areAwaited)
        if isOurs:
            self._changed()
        return isOurs

    @property
    def _isDetaching(self) -> bool:
        return self._detaching is not None and self._detaching.isAwaited

    def _changed(self) -> None:
        if not onReactorThread(self._reactor):
            # A blocking handler may yet add callbacks, which must not meet an answer half way.
            if not self.entry.handler.blocking:
                self._reactor.callFromThread(self._changed)
        elif not hasattr(self._reactor, "callFromThread"):
            # A test should not have to advance its clock.
            self._flush()
        elif not (self._driving or self.isOver):
            self._flushing = self._flushing or Timer(self._reactor, self._flush)
            self._flushing.set(0)

    def _flush(self) -> None:
        if not self.hasAsked or self._driving or self.isOver:
            return
        if self._turn is None:
            if self._waiting is not None and not self.questions.areSent:
                self.request.exchange.withdrawQuestions()
        elif self._isDetaching:
            self._handOver()
        elif self.questions.areAwaited:
            self._suspend()

    def _suspend(self) -> None:
        request, execution, questions = self.request, self._execution, self.questions
        if (waiting := self._waiting) is None:
            parts = self._suspensions, self.first, self._asked, self._round, self._record
            self._waiting = waiting = Waiting(*parts, Timer(self._reactor, self._lapse))
            if not self.peer.revision.stateless:
                # In that era the request stays open while its client is asked.
                request.exchange.observe(self.cancel)
        try:
            waiting.nextRound(self, request, execution is not None and self.entry.handler.blocking)
        except ProtocolError as error:
            return self.abort(error)
        result = {"resultType": "input_required", "inputRequests": questions.send()}
        if not self.isDetached:
            answers = questions.taken if self.entry.mayReplay(self.first.method) else None
            result["requestState"] = waiting.sealed(answers, self.awaitsRetry)
        waiting.start(self, request, questions.taken)
        turn, self._turn = self._turn, None
        if execution is not None:
            execution.pause()
        assert turn is not None
        return turn.callback(result)

    def _lapse(self) -> None:
        self._record.blame(Cause.UNANSWERED)
        self.cancel()

    def _handOver(self) -> None:
        def reply(outcome: JSON | Failure) -> None:
            if not turn.called:
                turn.callback(outcome)

        def failed(failure: Failure) -> None:
            if self._execution is None or turn.called:
                self.cancel()
                reply(failure)
            elif (detaching := self._detaching) is not None:
                # It has begun, so a refusal would have its client run it a second time.
                self._turn, self._detaching, self._detacher = turn, None, None
                self.drive(lambda: detaching.give(None))

        assert self._turn is not None and self._detacher is not None
        turn, self._turn = self._turn, None
        exchange, handing = self.request.exchange, self._detacher()
        exchange.observe(lambda _: handing.cancel())
        handing.addCallbacks(reply, failed)

    def _ended(self, outcome: JSON | Failure) -> None:
        if self.isOver or self._outcome is not None:
            return
        if self._turn is not None:
            self._end(outcome)
            return
        self._outcome = outcome
        if self._waiting is not None and self._waiting.keep(outcome):
            self.request.exchange.withdrawQuestions()

    def _end(self, ending: Any) -> None:
        """Give `ending` to the request that waits, if one does, and then stop all that is left."""
        self.isOver = True
        if self._waiting is not None:
            self._waiting.stop()
        self._record.end(ending.value if isinstance(ending, Failure) else ending)
        turn, work, self._turn, self._work = self._turn, self._work, None, None
        if turn is not None:
            turn.callback(ending)
        elif work is not None and self._outcome is None:
            work.cancel()
        execution, self._execution, self._detacher = self._execution, None, None
        if execution is not None:
            # A wrapper may have given a result without waiting for the handler.
            execution.abandon()
        if not self.hasAsked:
            return
        if self._flushing is not None:
            self._flushing.cancel()
        if self._questions is not None:
            self._questions.close()
        if self._detaching is not None and self._detaching.isAwaited:
            self._detaching.cancel()
        if self._waiting is not None:
            self._waiting.close()
        # These refer back to us, and a cycle would keep the arguments until it is collected.
        self._flushing = self._waiting = self._detaching = self._outcome = None


# For a wrapper or a handler of the library's own, which is never a completer or a listing.
callOf = cast("Callable[[Call], SuspendableCall]", contextOf)
