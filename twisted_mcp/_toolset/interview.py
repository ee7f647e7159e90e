"""Questions by replay: answer from the record, or note the question and stop the handler."""

from collections import Counter
from collections.abc import Callable
from hashlib import sha256
from typing import Any, TypeVar

from twisted.internet.defer import Deferred, fail, succeed

from .._schema.shape import Mismatch
from .._wire.codec import JSON, canonical, quoted
from .._wire.errors import INVALID_PARAMS, ProtocolError
from .errors import Suspended, Unanswered

T = TypeVar("T")

MAX_OPEN_QUESTIONS = 64


class Interview:
    """The questions of one run of a handler."""

    def __init__(self, offered: JSON) -> None:
        self._offered = offered
        self._occurrences: Counter[str] = Counter()
        self._failed: list[Deferred[Any]] = []
        # The answers that the handler took, which its next run will need again.
        self.taken: JSON = {}
        self.open: JSON = {}

    def pose(
        self, method: str, params: JSON, key: str | None, read: Callable[[JSON], T]
    ) -> Deferred[T]:
        question = {"method": method, "params": params}
        if key is None:
            digest = sha256(canonical(question)).hexdigest()[:20]
            self._occurrences[digest] += 1
            key = f"{digest}-{self._occurrences[digest]}"
        if key not in self._offered:
            if len(self.open) >= MAX_OPEN_QUESTIONS:
                return self.suspend()
            if self.open.setdefault(key, question) != question:
                raise ValueError(f"two different questions have the key {key!r}")
            return self.suspend()
        self.taken[key] = answer = self._offered[key]
        try:
            if not isinstance(answer, dict):
                raise Mismatch.of(f"must be an object, not {quoted(answer)}")
            return succeed(read(answer))
        except Mismatch as mismatch:
            problem = mismatch.explain("field", "it")
            return self.refuse(ProtocolError(INVALID_PARAMS, f"bad answer to {method}: {problem}"))
        except Unanswered as error:
            return self.refuse(error)

    def suspend(self) -> Deferred[Any]:
        return self.refuse(Suspended())

    def refuse(self, error: BaseException) -> Deferred[Any]:
        self._failed.append(fail(error))
        return self._failed[-1]

    def close(self) -> None:
        """Silence the failures that nobody collected, as `gatherResults` leaves them."""
        for deferred in self._failed:
            deferred.addErrback(lambda failure: None)
        self._failed.clear()
