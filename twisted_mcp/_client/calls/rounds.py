"""Seeing a request through the results that are not yet its answer: questions, and tasks."""

from collections.abc import Callable, Coroutine, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import Any

import attrs
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from ..._async.once import Once
from ..._wire.codec import JSON, quoted
from ..._wire.errors import INTERNAL_ERROR, ProtocolError
from ..errors import BadReply, Disconnected, IssuerAway, LoginFailed, errorFrom, inDoubt, isUndone
from ..members import lenient, member
from ..retryafter import pauseAfter
from ..session.answers import MAX_QUESTIONS, answer
from ..session.requests import Reporter
from ..session.session import Session
from ..values import Progress
from ..waiting import Operation, together

MAX_ROUNDS = 100
MAX_TASK_QUESTIONS = 10_000
_RETRIES = 30
_OVER = ("completed", "failed", "cancelled")
# In seconds: when the server names no interval, and the bounds on one that it does.
_POLL, _QUICKEST_POLL, _SLOWEST_POLL = 1.0, 0.02, 3600.0
# In seconds: the wait before a round with no questions is repeated. It doubles up to `_POLL`.
_FIRST_PAUSE = 0.05


@attrs.define
class Conversation:
    """One request, with all the further ones that it takes to reach its final result.

    A subclass overrides `finished` and `refused` to make something else of the outcome.
    """

    session: Session
    operation: Operation
    method: str
    params: JSON
    progress: Reporter | None
    headers: Mapping[str, str] | None

    def start(self) -> Deferred[Any]:
        """What `finished` makes of the request's final result, or `refused` of its failure."""
        if self.method == "tools/call":
            self.operation.noteCall()
        return self._send(self.params).addBoth(self._replied)

    def finished(self, result: JSON) -> Any:
        return result

    def refused(self, failure: Failure) -> Any:
        """Only the first request can be refused. A later one follows work that has begun."""
        return failure

    def goOn(self, steps: Coroutine[Any, Any, JSON]) -> Deferred[JSON]:
        """Take the steps that follow the first result. No failure of theirs may invite a retry."""
        return Deferred.fromCoroutine(steps).addErrback(_afterWork)

    def _send(self, params: JSON) -> Deferred[JSON]:
        return self.session.request(
            self.method, params, self.progress, self.headers, operation=self.operation
        )

    def _replied(self, outcome: JSON | Failure) -> Any:
        if isinstance(outcome, Failure):
            return self.refused(outcome)
        if outcome.get("resultType", "complete") == "complete":
            return self.finished(outcome)
        return self.goOn(self._continue(outcome)).addCallback(self.finished)

    async def _continue(self, result: JSON) -> JSON:
        pause = _FIRST_PAUSE
        for roundsLeft in range(MAX_ROUNDS, -1, -1):
            kind = result.get("resultType")
            if kind in (None, "complete"):
                return result
            if kind == "task" and self.method == "tools/call":
                return await self._follow(result)
            if kind != "input_required":
                raise BadReply(f"{self.method} gave a result of the unknown type {quoted(kind)}")
            if not roundsLeft:
                break
            again = dict(self.params)
            if questions := lenient(result, "inputRequests", dict):
                again["inputResponses"] = await self._answer(questions)
                pause = _FIRST_PAUSE
            else:
                # It asks nothing, so the server is shedding load or is not ready.
                await self.session.pause(pause, True)
                pause = min(2 * pause, _POLL)
            if result.get("requestState") is not None:
                again["requestState"] = result["requestState"]
            result = await self._retrying(partial(self._send, again), isUndone)
        raise BadReply(f"{self.method} still wanted input after {MAX_ROUNDS} rounds of answers")

    async def _answer(self, questions: JSON) -> JSON:
        if len(questions) > MAX_QUESTIONS:
            raise BadReply(f"the server asked more than {MAX_QUESTIONS} questions at once")
        requests = [member(questions, key, dict) for key in questions]
        excuse, settings = self.operation.excuse, self.session.settings
        answers = together(excuse(answer(settings, each)) for each in requests)
        self.operation.raiseIfStopped(answers)
        return dict(zip(questions, await answers, strict=True))

    def _report(self, task: JSON, last: Progress) -> Progress:
        """Pass on a task's message as progress, if it is new. Gives the latest report."""
        message = lenient(task, "statusMessage", str)
        if not message or message == last.message:
            return last
        report = Progress(last.done + 1, None, message)
        self.session.callbacks.inform(self.progress, report, len(message))
        self.operation.raiseIfStopped()
        return report

    @contextmanager
    def _owning(self, about: JSON) -> Iterator[None]:
        """Cancel a task that we leave running. Only we know its id, so nobody else could."""
        left: Once[None] = Once()
        left.wait().addCallback(lambda _: self.session.tell("tasks/cancel", about))
        self.operation.onStop(lambda: left.fire(None))
        try:
            yield
        except Exception:
            left.fire(None)
            raise
        finally:
            self.operation.onStop(None)

    async def _follow(self, created: JSON) -> JSON:
        about = {"taskId": member(created, "taskId", str)}
        with self._owning(about):
            task = await self._poll(created, about)
        if task["status"] == "completed":
            return member(task, "result", dict)
        if task["status"] == "failed":
            raise failureOf(task)
        raise cancellationOf(task, about)

    async def followOlderTask(self, task: JSON) -> JSON:
        """The result of a task of revision 2025-11-25, where a request of its own fetches that."""
        about = {"taskId": member(task, "taskId", str)}
        report = Progress(0)
        with self._owning(about):
            while member(task, "status", str) == "working":
                report = self._report(task, report)
                await self.session.pause(pollSeconds(task, "pollInterval"), False)
                task = await self._persist("tasks/get", about)
            if task["status"] not in _OVER:
                # If the task needs input, the server asks for it while this request is open.
                return await self._persist("tasks/result", about)
        if task["status"] == "cancelled":
            raise cancellationOf(task, about)
        return await self._persist("tasks/result", about)

    async def _poll(self, task: JSON, about: JSON) -> JSON:
        """The task's last state."""
        # Hashes, since a key can be as long as a message.
        answered: set[int] = set()
        report, isFirst = Progress(0), True
        while True:
            status = member(task, "status", str)
            if status in _OVER and not isFirst:
                return task
            report = self._report(task, report)
            asked = lenient(task, "inputRequests", dict)
            fresh = {key: asked[key] for key in asked if hash(key) not in answered}
            if fresh:
                answered.update(map(hash, fresh))
                if len(answered) > MAX_TASK_QUESTIONS:
                    raise BadReply(f"a task asked more than {MAX_TASK_QUESTIONS} questions")
                answers = await self._answer(fresh)
                await self._persist("tasks/update", about | {"inputResponses": answers})
            # The result that creates a task lacks its outcome and questions, so get those at once.
            if not isFirst or status == "working":
                await self.session.pause(pollSeconds(task), isFirst or bool(fresh))
            task, isFirst = await self._persist("tasks/get", about), False

    async def _persist(self, method: str, params: JSON) -> JSON:
        """A task can outlive its server's process, so a restart or an overload is waited out."""
        return await self._retrying(partial(self.session.request, method, params), _isTemporary)

    async def _retrying(
        self, send: Callable[[], Deferred[JSON]], mayRetry: Callable[[Any], bool]
    ) -> JSON:
        for _ in range(_RETRIES):
            try:
                return await send()
            except (Disconnected, ProtocolError) as error:
                if self.session.ended is not None or not mayRetry(error):
                    raise
                pause = pauseAfter(error, _POLL)
            await self.session.pause(pause, False)
        return await send()


def _afterWork(failure: Failure) -> Failure:
    assert failure.value is not None
    return Failure(inDoubt(failure.value)) if isUndone(failure.value) else failure


def _isTemporary(error: Disconnected | ProtocolError) -> bool:
    if isinstance(error, ProtocolError):
        return isUndone(error) or error.retryAfter is not None
    if isinstance(error, LoginFailed):
        return isinstance(error, IssuerAway)
    return error.status is None or error.status == 429 or error.status >= 500


def failureOf(task: JSON) -> Exception:
    return errorFrom(task.get("error") or task.get("statusMessage"))


def cancellationOf(task: JSON, about: JSON | None = None) -> ProtocolError:
    parts = "the task was cancelled on the server", lenient(task, "statusMessage", str)
    return ProtocolError(INTERNAL_ERROR, ": ".join(filter(None, parts)), about)


def pollSeconds(task: JSON, name: str = "pollIntervalMs") -> float:
    given = task.get(name)
    if not isinstance(given, int | float):
        return _POLL
    return min(max(given, _QUICKEST_POLL * 1000), _SLOWEST_POLL * 1000) / 1000
