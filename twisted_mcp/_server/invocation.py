"""A request that runs a tool, a prompt or a resource, and what each way of ending means."""

from __future__ import annotations

from typing import Any

from twisted.internet.defer import CancelledError, Deferred
from twisted.python.failure import Failure

from .._schema.shape import Mismatch
from .._toolset.call import Call
from .._toolset.caller import permits
from .._toolset.entry import Entry
from .._toolset.errors import CannotAsk, ToolError
from .._toolset.questions import QuestionLog
from .._wire.codec import JSON
from .._wire.errors import (
    FORBIDDEN,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    ProtocolError,
    missingCapability,
)
from .._wire.messages import TASKS
from .exchange import Exchange, Outcome
from .requeststate import RequestState
from .runner import TimedOut


def authorize(exchange: Exchange, entry: Entry) -> None:
    if not permits(exchange.caller, entry.scopes):
        scopes = sorted(entry.scopes)
        message = f"{entry.handler.label} needs the scopes: {' '.join(scopes)}"
        raise ProtocolError(FORBIDDEN, message, {"scopes": scopes})


def demandTasks(exchange: Exchange, what: str) -> None:
    if not exchange.followsTasks():
        reason = f"{what} needs a client with the extension {TASKS}"
        raise missingCapability({"extensions": {TASKS: {}}}, reason)


class Invocation:
    _interview: QuestionLog | None = None

    def __init__(self, exchange: Exchange, entry: Entry, target: str) -> None:
        self._exchange = exchange
        self._entry = entry
        self._target = target

    def run(self, arguments: JSON, task: str | None = None) -> Outcome:
        exchange, entry = self._exchange, self._entry
        handler, core = entry.handler, exchange.core
        if entry.scopes:
            authorize(exchange, entry)
        if task == "required":
            demandTasks(exchange, handler.label)
        self._arguments = arguments
        call = None
        if handler.callParameter is not None or "requestState" in exchange.params:
            self._replay = RequestState(exchange, self._target, arguments)
            self._interview = QuestionLog(self._replay.answers)
        try:
            # A handler may change what it is given, and its next run must start from what was sent.
            given = arguments if self._interview is None else _copied(arguments)
            keywords = entry.prepare(given, core.settings.ignoreExtras)
        except Mismatch as mismatch:
            problems = mismatch.explain("argument", "the input")
            return entry.refuse(INVALID_PARAMS, f"{handler.label}: {problems}")
        except RecursionError:
            return entry.refuse(INVALID_PARAMS, f"{handler.label}: the input is nested too deeply")
        except BaseException:
            return self._failed(Failure())
        if task is not None and exchange.detach():
            return self._detached({})
        if handler.callParameter is not None:
            # Made here, since threads that raced to make it could each make one.
            exchange.outbox()
            call = keywords[handler.callParameter] = Call(exchange, self._interview)
        try:
            outcome = core.runner.run(handler, keywords, exchange.session.gates, call)
        except BaseException:
            return self._failed(Failure())
        if type(outcome) is Deferred:
            return outcome.addCallbacks(self._returned, self._failed)
        return self._returned(outcome)

    def _returned(self, value: Any) -> Outcome:
        if self._interview is not None:
            if self._interview.wasIgnored():
                return self._ignored(self._interview)
            if suspended := self._suspended():
                return suspended
        try:
            return self._entry.present(value, self._target)
        except Mismatch as mismatch:
            label = self._entry.handler.label
            reference = self._exchange.logUnexpected(Failure(mismatch), label)
            problems = mismatch.explain("field", "the value")
            return self._entry.refuse(
                INTERNAL_ERROR, f"{label} gave a bad result: {problems}; {reference}"
            )
        except BaseException:
            return self._failed(Failure())

    def _failed(self, failure: Failure) -> Outcome:
        failure = _firstCause(failure)
        error, label = failure.value, self._entry.handler.label
        if not isinstance(error, TimedOut) and (suspended := self._suspended()):
            return suspended
        if isinstance(error, ProtocolError):
            raise error
        if isinstance(error, CannotAsk):
            raise missingCapability(error.capabilities, f"{label}: {error}")
        if isinstance(error, ToolError):
            code = INTERNAL_ERROR if isinstance(error, TimedOut) else INVALID_PARAMS
            return self._entry.refuse(code, str(error))
        if isinstance(error, CancelledError):
            return self._entry.refuse(INTERNAL_ERROR, f"{label} was cancelled")
        reference = self._exchange.logUnexpected(failure, label)
        exposed = self._exchange.core.settings.exposeErrors
        if exposed is True or (exposed and isinstance(error, tuple(exposed))):
            label += f": {type(error).__name__}: {failure.getErrorMessage()}"
            return self._entry.refuse(INTERNAL_ERROR, f"{label}; {reference}")
        return self._entry.refuse(INTERNAL_ERROR, f"{label} failed; {reference}")

    def _ignored(self, interview: QuestionLog) -> JSON:
        """Asking now would make it look as if the answer counted."""
        interview.close()
        label = self._entry.handler.label
        reason = f"{label} did not wait for its question; write `await call.ask(...)`"
        reference = self._exchange.logUnexpected(Failure(RuntimeError(reason)), label)
        return self._entry.refuse(INTERNAL_ERROR, f"{reason}; {reference}")

    def _suspended(self) -> Outcome | None:
        """Judged by the record, not by how the handler ended, so that it cannot swallow one."""
        if self._interview is None:
            return None
        self._interview.close()
        if self._interview.open:
            return self._replay.inputRequired(self._interview)
        if self._exchange.detaching and not self._exchange.settled:
            return self._detached(self._interview.taken)
        return None

    def _detached(self, answers: JSON) -> Outcome:
        tasks = self._exchange.core.backing.tasks
        return tasks.create(self._exchange, self._target, self._arguments, answers)


def _copied(value: Any) -> Any:
    """Several times quicker than `deepcopy`, which JSON has no need of."""
    if type(value) is dict:
        return {name: _copied(member) for name, member in value.items()}
    if type(value) is list:
        return [_copied(item) if type(item) in (dict, list) else item for item in value]
    return value


def _firstCause(failure: Failure) -> Failure:
    """What went wrong inside `gatherResults`."""
    while isinstance(inner := getattr(failure.value, "subFailure", None), Failure):
        failure = inner
    return failure
