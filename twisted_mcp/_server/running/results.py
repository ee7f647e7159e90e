"""What a client is told for each way in which a handler can end."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from twisted.internet.defer import CancelledError
from twisted.python.failure import Failure

from ..._async.threads import NoThread
from ..._schema.shape import Mismatch, unchanged
from ..._toolset.entry import Entry
from ..._toolset.errors import CannotAsk, ErrorResult, Unanswered
from ..._toolset.porting import errorOf
from ..._wire.codec import JSON
from ..._wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    ProtocolError,
    ToolError,
    busy,
    missingCapability,
)
from ..requests.endings import Cause
from ..requests.exchange import Exchange
from ..requests.faults import FaultLog
from ..settings import CoreSettings
from .coroutines import firstCause
from .timing import HandlerTimedOut

_CLIENTS_TO_MEND = (Cause.BAD_ARGUMENTS, Cause.BAD_REQUEST, Cause.TOOL_ERROR, Cause.UNANSWERED)


class Judge(Protocol):
    """Makes a run's result of how its handler ended. Either method may raise."""

    def returned(self, value: Any, /) -> Any: ...

    def failed(self, failure: Failure, /) -> Any: ...


class Reading(NamedTuple):
    """The `Judge` for a function whose failures are its caller's to deal with."""

    read: Callable[[Any], Any]

    def returned(self, value: Any) -> Any:
        return self.read(value)

    def failed(self, failure: Failure) -> Failure:
        return failure


AS_IT_IS = Reading(unchanged)


class Results:
    """Each method gives a result or raises `ProtocolError`, as the kind of entry has it.

    For a failure it also tells `exchange` the cause, since to a client most of them look alike.
    """

    def __init__(self, faults: FaultLog, settings: CoreSettings) -> None:
        self._faults = faults
        self._settings = settings

    def ofValue(self, value: Any, entry: Entry, target: str, exchange: Exchange) -> JSON:
        try:
            return entry.invoker.present(value, target)
        except Mismatch as mismatch:
            label = entry.handler.label
            reference = self._faults.record(Failure(mismatch), label)
            problems = mismatch.explain("field", "the value")
            reason = f"{label} gave a bad result: {problems}; {reference}"
            return refuse(entry, exchange, Cause.CRASH, reason)
        except BaseException:
            return self.ofFailure(Failure(), entry, exchange)

    def ofFailure(self, failure: Failure, entry: Entry, exchange: Exchange) -> JSON:
        failure = firstCause(failure)
        error, label = errorOf(failure.value), entry.handler.label
        if isinstance(error, ErrorResult):
            return error.result
        if isinstance(error, ProtocolError):
            raise error
        if isinstance(error, NoThread):
            raise busy(f"{error.strerror}")
        if isinstance(error, CannotAsk):
            exchange.blame(Cause.UNANSWERED)
            raise missingCapability(error.capabilities, f"{label}: {error}")
        if isinstance(error, Unanswered):
            return refuse(entry, exchange, Cause.UNANSWERED, str(error))
        if isinstance(error, HandlerTimedOut):
            return refuse(entry, exchange, Cause.TIMEOUT, str(error))
        if isinstance(error, ToolError):
            return refuse(entry, exchange, Cause.TOOL_ERROR, str(error))
        if isinstance(error, CancelledError):
            return refuse(entry, exchange, Cause.CANCELLED, f"{label} was cancelled")
        reference = self._faults.record(failure, label)
        exposed = self._settings.exposeErrors
        if exposed is True or (exposed and isinstance(error, tuple(exposed))):
            label += f": {type(error).__name__}: {failure.getErrorMessage()}"
            return refuse(entry, exchange, Cause.CRASH, f"{label}; {reference}")
        return refuse(entry, exchange, Cause.CRASH, f"{label} failed; {reference}")

    def ofIgnoredQuestion(self, entry: Entry, exchange: Exchange) -> JSON:
        label = entry.handler.label
        reason = f"{label} did not wait for its question; write `await call.ask(...)`"
        reference = self._faults.record(Failure(RuntimeError(reason)), label)
        return refuse(entry, exchange, Cause.CRASH, f"{reason}; {reference}")


def refuse(entry: Entry, exchange: Exchange, cause: Cause, reason: str) -> JSON:
    """Fail a call of `entry`, with `reason` for the client and `cause` for the record."""
    exchange.blame(cause)
    return entry.refuse(INVALID_PARAMS if cause in _CLIENTS_TO_MEND else INTERNAL_ERROR, reason)
