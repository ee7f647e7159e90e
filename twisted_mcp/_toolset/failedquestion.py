"""The Deferred of a question that has no answer to give."""

from collections.abc import Generator
from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._async.internals import failureSoFar


class FailedQuestion(Deferred[Any]):
    """Has failed with `error`, knows whether the handler looked, and can be kept out of the log.

    Twisted logs a failure that nobody handles, and `gatherResults` handles none of those that it
    is given. Swallowing one would turn it into `None`, which code that is still running would take
    for a yes. So `silence` sets the failure aside, and whoever looks afterwards gets it back.
    """

    _seen = False
    # While silenced: what this Deferred is waiting for, and the failure that was taken from it.
    _aside: tuple[Deferred[Any], Failure] | None = None

    def __init__(self, error: BaseException) -> None:
        super().__init__()
        self.errback(error)

    @property
    def unseen(self) -> bool:
        """Whether the failure is still here, and nobody has awaited or gathered it."""
        return not self._seen and failureSoFar(self) is not None

    def silence(self) -> None:
        if failureSoFar(self) is not None:
            super().addErrback(self._setAside)

    def addCallbacks(self, *arguments: Any, **keywords: Any) -> Deferred[Any]:
        # This is how `gatherResults` looks.
        self._seen = True
        self._restore()
        return super().addCallbacks(*arguments, **keywords)

    def addErrback(self, *arguments: Any, **keywords: Any) -> Deferred[Any]:
        self._restore()
        return super().addErrback(*arguments, **keywords)

    def addBoth(self, *arguments: Any, **keywords: Any) -> Deferred[Any]:
        self._restore()
        return super().addBoth(*arguments, **keywords)

    def __iter__(self) -> Generator[Deferred[Any], None, Any]:
        self._seen = True
        self._restore()
        return super().__iter__()

    __await__ = __iter__

    def _setAside(self, failure: Failure) -> Deferred[Any]:
        self._aside = Deferred(), failure
        return self._aside[0]

    def _restore(self) -> None:
        aside, self._aside = self._aside, None
        if aside is not None:
            aside[0].errback(aside[1])
