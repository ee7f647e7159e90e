"""One call to an upstream, which may outlast the request that began it."""

from typing import Any, TypeVar

from twisted.internet.defer import Deferred, fail
from twisted.python.failure import Failure

from ..._async.once import Once
from ..._schema.shape import unchanged
from ..._server.limits.budget import Holding, weightOf
from ..._server.running.suspension import SuspendableCall
from ..._toolset.caller import Peer
from ..._toolset.errors import Unanswered
from ..._toolset.questions import Answer
from ..._wire.codec import JSON, quoted
from ..._wire.errors import INTERNAL_ERROR, METHOD_NOT_FOUND, ProtocolError
from .consent import isFieldless, withField, withoutField
from .translation import canAnswer, questionParams, withoutRoots

T = TypeVar("T")


class Finished(Exception):
    """A call has had its result before its client could be asked."""


class NoAnswer(ProtocolError):
    """A client has let a question lapse, or has answered it with an error."""


class RelayedCall:
    """Passes what an upstream says during a call to the client, as any handler would.

    To its request it counts as work only from when it is sent, and until it is refused.
    """

    # Whether the upstream has shown that it is at work, and whether it has done so by a result for
    # one of the call's several requests.
    isUnderWay = hasResult = False
    _answered: Once[None] | None = None

    def __init__(self, context: SuspendableCall, hasRoots: bool) -> None:
        self.context = context
        self.request = context.first
        self._hasRoots = hasRoots
        self.isOpen = True
        self.isSent = False
        # The upstream's id for it, if it runs as a task of revision 2025-11-25.
        self.taskId: str | None = None
        self._exchange = context.request.exchange
        self._exchange.retractWork()
        # Each open question, with the error that it is being withdrawn for, if it is.
        self._asked: dict[Answer, Exception | None] = {}

    @property
    def peer(self) -> Peer:
        """The client as the upstream is to know it."""
        return self.context.peer if self._hasRoots else withoutRoots(self.context.peer)

    @property
    def isAsking(self) -> bool:
        return bool(self._asked)

    def noteSent(self) -> None:
        if not self.isSent:
            self.isSent = True
            self._exchange.beginWork()

    def noteRefusal(self) -> None:
        if self.isSent and not self.isUnderWay:
            self.isSent = False
            self._exchange.retractWork()

    def noteWork(self) -> None:
        self.isUnderWay = True

    def noteResult(self) -> None:
        self.isUnderWay = self.hasResult = True

    def noteTask(self, id: str) -> None:
        self.taskId = id

    def ask(self, question: JSON, key: str | None = None) -> Deferred[JSON]:
        if not canAnswer(self.peer, question):
            reason = f"the client cannot answer {quoted(question.get('method'))}"
            return fail(ProtocolError(METHOD_NOT_FOUND, reason))
        read: Any = unchanged
        if isFieldless(question):
            question, read = withField(question), withoutField
        answer = self.context.questions.pose(
            question["method"], questionParams(question), key, read
        )
        self._asked[answer] = None
        return self.keeping(question, answer.addBoth(self._closed, answer))

    def keeping(self, value: object, until: Deferred[T]) -> Deferred[T]:
        """Charge the client for something of the upstream's that waits for its answer."""

        def freed(outcome: Any) -> Any:
            holding.resize(0)
            return outcome

        holding = Holding(self.context.request.share, self._takeBack)
        holding.resize(weightOf(value))
        return until.addBoth(freed)

    def progress(self, report: JSON) -> None:
        self.isUnderWay = True
        if isinstance(report.get("progress"), int | float):
            self.context.progress({key: it for key, it in report.items() if key != "progressToken"})

    def log(self, entry: JSON) -> None:
        if self.context.peer.wantsLog(entry.get("level")):
            self.context.log(entry)

    def end(self, outcome: Any) -> Any:
        """A callback for its outcome, which waits for the questions that the client already has.

        Those may be another call's, which this one only carries.
        """
        self.isOpen = False
        return Deferred.fromCoroutine(self._linger(outcome)) if self._asked else outcome

    async def _linger(self, outcome: Any) -> Any:
        try:
            if not self.context.cancelled:
                self._withdraw([each for each in self._asked if not each.isSent], Finished())
            if self._asked and not self.context.cancelled:
                self._answered = Once()
                await self.keeping(outcome, self._answered.wait())
        finally:
            self._withdraw(list(self._asked), callHasEnded())
        return outcome

    def _takeBack(self) -> None:
        """Once there is a result, it is the questions that give way."""
        if self._answered is not None:
            self._answered.fire(None)
        else:
            self.context.takeBack()

    def _withdraw(self, answers: list[Answer], error: Exception) -> None:
        for answer in answers:
            if answer in self._asked:
                self._asked[answer] = error
                answer.cancel()

    def _closed(self, outcome: Any, answer: Answer) -> Any:
        if (error := self._asked.pop(answer)) is not None:
            outcome = Failure(error)
        elif isinstance(outcome, Failure) and outcome.check(Unanswered):
            outcome = Failure(NoAnswer(INTERNAL_ERROR, str(outcome.value)))
        if self._answered is not None and not self._asked:
            self._answered.fire(None)
        return outcome


def callHasEnded() -> ProtocolError:
    return ProtocolError(INTERNAL_ERROR, "the call that asked this has ended")
