"""Questions by replay: answer from the record, or note the question and stop the handler."""

from collections import Counter
from collections.abc import Callable
from copy import deepcopy
from hashlib import sha256
from typing import Any, TypeVar

from twisted.internet.defer import Deferred, succeed

from .._schema.shape import Mismatch
from .._wire.codec import JSON, canonical, quoted
from .._wire.errors import INVALID_PARAMS, ProtocolError
from .errors import Suspended, Unanswered

T = TypeVar("T")

MAX_OPEN_QUESTIONS = 64
# The one member of an answer that stands in for none, holding the reason.
NO_ANSWER = "unanswered"


class _Refusal(Deferred[Any]):
    """A question that has failed, and knows whether anybody has looked."""

    _gathered = False

    def addCallbacks(self, *arguments: Any, **keywords: Any) -> Deferred[Any]:
        # `gatherResults` looks in this way, and leaves the failure where it is.
        self._gathered = True
        return super().addCallbacks(*arguments, **keywords)

    @property
    def unseen(self) -> bool:
        return not self._gathered and getattr(self._debugInfo, "failResult", None) is not None


class QuestionLog:
    """The questions of one run of a handler."""

    def __init__(self, offered: JSON) -> None:
        self._offered = offered
        self._occurrences: Counter[str] = Counter()
        self._failed: list[_Refusal] = []
        # The answers that the handler took, which its next run will need again.
        self.taken: JSON = {}
        self.open: JSON = {}

    def pose(
        self, method: str, params: JSON, key: str | None, read: Callable[[JSON], T]
    ) -> Deferred[T]:
        question = {"method": method, "params": params}
        if key is None:
            key = sha256(canonical(question)).hexdigest()[:20]
        # A chosen key counts too, or one "yes" would pass for every turn of a loop.
        self._occurrences[key] += 1
        if self._occurrences[key] > 1:
            key = f"{key}#{self._occurrences[key]}"
        if key not in self._offered:
            if len(self.open) < MAX_OPEN_QUESTIONS:
                self.open[key] = question
            return self.suspend()
        self.taken[key] = answer = self._offered[key]
        try:
            if not isinstance(answer, dict):
                raise Mismatch.of(f"must be an object, not {quoted(answer)}")
            if NO_ANSWER in answer:
                reason = quoted(answer[NO_ANSWER], 300)
                raise Unanswered("cancel", f"the client did not answer {method}: {reason}")
            # A copy, since the handler may change what it gets, and the record must not.
            return succeed(read(deepcopy(answer)))
        except Mismatch as mismatch:
            problem = mismatch.explain("field", "it")
            return self.refuse(ProtocolError(INVALID_PARAMS, f"bad answer to {method}: {problem}"))
        except Unanswered as error:
            return self.refuse(error)

    def suspend(self) -> Deferred[Any]:
        return self.refuse(Suspended())

    def refuse(self, error: BaseException) -> Deferred[Any]:
        failed = _Refusal()
        failed.errback(error)
        self._failed.append(failed)
        return failed

    def wasIgnored(self) -> bool:
        """Whether a handler that has returned went past a question without waiting for it."""
        # Once it has been given answers, it may have had no more need of a refusal.
        couldNotKnow = bool(self.open) or not self.taken
        return couldNotKnow and bool(self._failed) and all(each.unseen for each in self._failed)

    def close(self) -> None:
        """Keep the failures that nobody collected, as `gatherResults` leaves them, out of the log.

        An errback would turn them into `None`, which code that is still running takes for a yes.
        """
        failed, self._failed = self._failed, []
        for deferred in failed:
            if deferred._debugInfo is not None:
                deferred._debugInfo.failResult = None
