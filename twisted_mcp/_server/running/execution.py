"""One run of a handler that has to be waited for."""

from collections.abc import Callable, Coroutine, Hashable, Sequence
from contextvars import copy_context
from functools import partial
from inspect import CORO_RUNNING, getcoroutinestate, isawaitable
from types import CoroutineType
from typing import TYPE_CHECKING, Any

import msgspec
from twisted.internet.defer import CancelledError, Deferred, fail, succeed
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._async.once import Once
from ..._async.threads import NoThread, Threads
from ..._async.timers import sleep
from ..._toolset.handler import Handler
from ..._wire.errors import ToolError
from ..limits.budget import Holding
from ..limits.shares import Place
from ..requests.request import ClientRequest
from .callcontext import CallContext
from .coroutines import Cancellable, Coroutines, called, firstCause, runInThread, stepped
from .exitstack import Scope
from .queueing import Queueing, leave
from .results import AS_IT_IS, Judge
from .timing import Deadline, HandlerTimedOut, StallWarnings, timedOut, tooLate

if TYPE_CHECKING:
    from .providing import ProvidedRun

_log = Logger("twisted_mcp")


class Means(msgspec.Struct, frozen=True):
    """What all of a server's runs share."""

    reactor: Any
    threads: Threads
    coroutines: Coroutines
    stalls: StallWarnings
    # The runs that have no result yet, each with the toolset that its handler is of.
    unsettled: dict["Execution", Hashable]


class Execution(msgspec.Struct, eq=False):
    """Holds a share's slots while a handler runs, and gives one `result`.

    That is settled before the handler is cancelled, since a handler can swallow that.
    Its slots and its arguments are charged until the handler has really ended, so such handlers
    cannot pile up. While it is paused at a question it has no slots, and its time stands still.
    """

    _means: Means
    _handler: Handler
    _provided: "ProvidedRun | None"
    _judge: Judge
    _request: ClientRequest | None
    _call: CallContext | None
    _deadline: Deadline | None
    result: Deferred[Any] = None  # type: ignore[assignment]
    _slots: Sequence[Place] = ()
    _work: Cancellable | None = None
    _coroutine: Coroutine[Any, Any, Any] | None = None
    # Most runs need none of the rest.
    _queueing: Queueing | None = None
    _resuming: Deferred[None] | None = None
    _settled: Once[None] | None = None
    _over: Once[None] | None = None
    _leftover: Holding | None = None
    _isCommitting: bool = False
    _isPaused: bool = False
    _isStopped: bool = False

    def __post_init__(self) -> None:
        self.result = Deferred(self._cancelled)

    @property
    def isQueued(self) -> bool:
        """Whether it waits for its turn to begin, or to go on after a question."""
        return self._queueing is not None

    def queue(self, keywords: dict[str, Any]) -> None:
        """Call the handler once it has its slots."""
        context, request = copy_context(), self._request
        if request is None:
            context.run(self._start, keywords, ())
            return
        # Work in the background has been accepted already, and is bounded where that was done.
        mayRefuse = not request.isInBackground
        self._enqueue(request, mayRefuse, lambda slots: context.run(self._start, keywords, slots))

    def adopt(self, outcome: Any) -> None:
        """Follow what the handler gave when it was called without slots."""
        if self._request is not None:
            self._slots = self._request.share.places
            for limiter, clientKey in self._slots:
                limiter.occupy(clientKey)
        self._work = work = outcome if type(outcome) is Deferred else self._asDeferred(outcome)
        self._follow(work)

    def pause(self) -> None:
        if self._isPaused or self.isQueued or self.result.called or self._isCommitting:
            return
        self._isPaused = True
        if self._deadline is not None:
            self._deadline.pause()
        if self._handler.blocking:
            self._means.threads.allow(+1)
        slots, self._slots = self._slots, ()
        leave(slots)

    def resume(self, request: ClientRequest, mayRefuse: bool) -> Deferred[None]:
        """Be that request's. Fires once it has its slots, or if it `mayRefuse`, fails as busy."""
        self._request = self._request and request
        if not self._isPaused:
            return succeed(None)
        self._resuming = resuming = Deferred[None]()
        self._enqueue(request, mayRefuse, self._goOn)
        return resuming

    def whenSettled(self) -> Deferred[None]:
        """For a run that has no result yet: fires once it has."""
        self._settled = self._settled or Once()
        return self._settled.wait()

    def whenEnded(self) -> Deferred[None]:
        """For a run that has not ended: fires once its handler really has."""
        self._over = self._over or Once()
        return self._over.wait()

    def abandon(self) -> None:
        if not (self.result.called or self._isCommitting or self._isStopped):
            self._stop(CancelledError())

    def timeOut(self, how: str) -> None:
        if not self.result.called and not self._isCommitting:
            if self._request is not None and not self._request.exchange.hasBegunWork:
                how += "; it was still waiting to begin, and nothing was done"
            self._stop(HandlerTimedOut(f"{self._handler.label} {how}"))

    def _enqueue(
        self, request: ClientRequest, mayRefuse: bool, onHeld: Callable[[Sequence[Place]], object]
    ) -> None:
        places = request.share.placesWithThread if self._handler.blocking else request.share.places
        self._queueing = Queueing(places, request.exchange, mayRefuse, onHeld, self._refused)
        self._queueing.advance()

    def _refused(self, refusal: Failure) -> None:
        resuming, self._resuming, self._queueing = self._resuming, None, None
        if resuming is None:
            self._ended(refusal)
        else:
            resuming.errback(refusal)

    def _goOn(self, slots: Sequence[Place]) -> None:
        resuming, self._resuming, self._isPaused = self._resuming, None, False
        self._queueing, self._slots = None, slots
        if self._handler.blocking:
            self._means.threads.allow(-1)
        if self._deadline is not None:
            self._deadline.resume()
        self._enforceDeadline()
        if resuming is not None:
            resuming.callback(None)

    def _start(self, keywords: dict[str, Any], slots: Sequence[Place]) -> None:
        handler, means = self._handler, self._means
        self._queueing, self._slots = None, slots
        if self._request is not None:
            self._request.exchange.beginWork()
        if handler.timeout is not None:
            self._deadline = Deadline(means.reactor, handler.timeout)
        try:
            if self._provided is not None:
                self._coroutine = run = self._provided.run(keywords, self._commit, self._isAsking)
                work, self._work = means.coroutines.start(run, handler, means.stalls)
            elif handler.blocking:
                self._work = work = Deferred.fromCoroutine(self._inThread(keywords))
            elif handler.asyncio:
                work, self._work = means.coroutines.start(
                    called(partial(handler, keywords)), handler
                )
            else:
                self._work = work = self._asDeferred(means.stalls.call(handler, keywords))
        except BaseException:
            work = fail()
        self._follow(work)

    def _follow(self, work: Deferred[Any]) -> None:
        work.addBoth(self._ended)
        self._enforceDeadline()
        # The handler's own first step may have stopped it, before there was anything to interrupt.
        if self._isStopped:
            self._cancelHandler()
        elif self._call is not None and self._call.cancelled:
            self.abandon()

    def _asDeferred(self, outcome: Any) -> Deferred[Any]:
        if type(outcome) is CoroutineType:
            self._coroutine = outcome
        elif isinstance(outcome, Deferred):
            return outcome
        elif not isawaitable(outcome):
            return succeed(outcome)
        return Deferred.fromCoroutine(stepped(outcome, self._handler, self._means.stalls))

    async def _inThread(self, keywords: dict[str, Any]) -> Any:
        # One that can ask has to go on in the thread in which it began.
        handler, lane = self._handler, self._means.threads.lane()
        scope = Scope(self._means.threads.run if handler.callParameter is None else lane.run)
        inThread = partial(scope.call, inThread=True)
        try:
            return await runInThread(
                handler, keywords, inThread, lambda: self._isStopped, self._isAsking
            )
        except NoThread:
            if self._request is not None:
                self._request.exchange.retractWork()
            raise
        finally:
            lane.close()

    def _isAsking(self) -> bool:
        return self._call is not None and self._call.threadWaits()

    def _commit(self) -> None:
        """The handler has succeeded, so the client must hear what its providers make of that."""
        if self._hasOverrun():
            consequence = "its providers were told to undo their part, but the rest is done"
            self._stop(tooLate(self._handler, consequence))
        else:
            self._isCommitting = True

    def _hasOverrun(self) -> bool:
        """Whether its time ran out while the reactor was held, so that no timer could ring."""
        isExempt = self._handler.blocking or self._isCommitting or self._isPaused
        return not isExempt and self._deadline is not None and self._deadline.hasPassed()

    def _enforceDeadline(self) -> None:
        if self._deadline is not None and not (self.result.called or self._isPaused):
            self._deadline.enforce(partial(self.timeOut, timedOut(self._handler)))

    def _cancelled(self, _: object) -> None:
        self._stop(CancelledError())

    def _stop(self, error: Exception) -> None:
        self._isStopped = True
        if self._provided is not None:
            self._provided.stop(error)
        if self._call is not None:
            self._call.stopped()
        self._settle(Failure(error))
        if self.isQueued and not self._isPaused:
            self._ended(None)
        self._cancelHandler()
        if (self._slots or self._isPaused) and self._request is not None:
            self._leftover = Holding(self._request.share)
            self._leftover.resize(self._request.exchange.size)

    def _cancelHandler(self) -> None:
        if self._work is None or (self._provided and self._provided.isLeaving):
            return
        if self._coroutine is not None and getcoroutinestate(self._coroutine) == CORO_RUNNING:
            # Its own step has led to this, and Twisted can cancel only a coroutine that waits.
            later = sleep(self._means.reactor, 0)
            later.addCallbacks(lambda _: self._cancelHandler(), lambda cancelled: None)
            self.whenEnded().addCallback(lambda _: later.cancel())
        else:
            with _log.failuresHandled("Cancelling {handler} failed", handler=self._handler.label):
                self._work.cancel()

    def _settle(self, outcome: Any) -> None:
        if self._deadline is not None:
            self._deadline.pause()
        del self._means.unsettled[self]
        if isinstance(outcome, Failure):
            try:
                outcome = self._judge.failed(outcome)
            except BaseException:
                outcome = Failure()
        self.result.callback(outcome)
        if self._settled is not None:
            self._settled.fire(None)

    def _ended(self, outcome: Any) -> None:
        self._work = None
        # A run with providers has judged its value before it left them.
        if not (self._isStopped or self._provided or isinstance(outcome, Failure)):
            try:
                outcome = self._judge.returned(outcome)
            except BaseException:
                outcome = Failure()
        if not self._isStopped:
            if self._deadline and not isinstance(outcome, Failure) and self._hasOverrun():
                outcome = Failure(tooLate(self._handler))
            self._settle(outcome)
        elif isinstance(outcome, Failure) and not firstCause(outcome).check(
            CancelledError, ToolError
        ):
            _log.failure("{handler} failed once stopped", outcome, handler=self._handler.label)
        if self._leftover is not None:
            self._leftover.resize(0)
        # Failures can keep this object for a while, but must not keep the arguments.
        self._request = self._provided = self._call = None
        self._judge = AS_IT_IS
        if (queueing := self._queueing) is not None:
            self._queueing = None
            queueing.cancel()
        slots, self._slots = self._slots, ()
        leave(slots)
        if self._isPaused:
            self._goOn(())
        if self._over is not None:
            self._over.fire(None)
