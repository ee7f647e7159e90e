"""The requests that one call takes: most often one, and more for questions or for a task."""

from typing import Any

from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._async.timers import sleep
from .._client.calls.rounds import cancellationOf, failureOf, pollSeconds
from .._client.errors import BadReply, Disconnected
from .._client.members import lenient, member
from .._client.retryafter import pauseAfter
from .._client.waiting import together
from .._toolset.answers import NO_ANSWER
from .._toolset.tools import Tool
from .._wire.codec import JSON
from .._wire.errors import MISSING_CAPABILITY, ProtocolError
from .._wire.headers import headersFor
from .._wire.messages import present
from .connections.call import NoAnswer, RelayedCall
from .connections.connection import UpstreamConnection
from .connections.connector import FIRST_PAUSE, Down
from .connections.tasks import FINAL_STATUSES, TASKS_META, WITH_TASKS
from .connections.translation import TRY_AGAIN, checkQuestions, statelessAnswers
from .entries import OLD_TASK
from .instance import Instance

# A round that asks nothing is the upstream's way to ask for more time.
_PAUSE_SECONDS = 0.1
_MAX_PAUSES = 100
# The pause doubles each time, so these take about 6 s.
_POLL_RETRIES = 6
_OLD_TASK_MILLISECONDS = 86_400_000


class Rounds:
    """Gets a call's result from an upstream of either era. `more` is what a round adds to `params`.

    An ordinary call goes without a coroutine, which is slow to start and to resume.
    """

    _extensions: JSON | None = None
    _pauses = 0

    def __init__(self, call: RelayedCall, params: JSON, more: JSON, reactor: Any) -> None:
        self._call = call
        self._entry = call.context.entry
        self._params = params
        self._more = more
        self._reactor = reactor

    def begin(self, instance: Instance) -> Deferred[JSON]:
        """The outcome of the first request, which is to be given to `goOn`."""
        self._instance = instance
        return self._send()

    def goOn(self, outcome: JSON | Failure) -> Any:
        """The outcome of the whole call, or a Deferred of it."""
        if type(outcome) is dict and outcome.get("resultType") in ("input_required", "task"):
            return Deferred.fromCoroutine(self._toTheEnd(outcome)).addBoth(self._call.end)
        return self._call.end(outcome)

    def _followsTasks(self) -> bool:
        """Whether a task is ours to see through: a wrapper or our own task needs its result."""
        call = self._call
        clientCan = call.request.peer.revision.stateless and not call.context.isDetached
        return not clientCan or bool(self._entry.around)

    def _send(self) -> Deferred[JSON]:
        connection = self._instance.connection()
        if isinstance(connection, UpstreamConnection):
            return self._sendBy(connection)
        return connection.addCallback(self._sendBy)

    def _sendBy(self, connection: UpstreamConnection) -> Deferred[JSON]:
        call, entry, params = self._call, self._entry, self._params
        self._connection = connection
        if connection.isStateless:
            headers = None
            if isinstance(entry, Tool) and entry.mirrors:
                headers = headersFor(entry.mirrors, params.get("arguments"))
            params = params | self._more if self._more else params
            sent = connection.request(call, call.request.method, params, headers, self._extensions)
            return sent.addErrback(self._offerTasks) if self._followsTasks() else sent
        if call.hasResult:
            raise Down("it has changed its revision since it asked")
        if connection.mustPrepareFor(call) or entry.extensionOptions.get(OLD_TASK):
            return Deferred.fromCoroutine(connection.holding(self._sendInSteps(connection)))
        return connection.request(call, call.request.method, params)

    def _offerTasks(self, failure: Failure) -> Any:
        """Send it again if it was refused, and so has not run, because it must be a task."""
        error = failure.value
        if self._extensions or not isinstance(error, ProtocolError):
            return failure
        needed = error.data.get("requiredCapabilities") if type(error.data) is dict else None
        if error.code != MISSING_CAPABILITY or needed != {"extensions": WITH_TASKS}:
            return failure
        self._call.noteRefusal()
        self._extensions = WITH_TASKS
        return self._send()

    async def _sendInSteps(self, connection: UpstreamConnection) -> JSON:
        call = self._call
        await connection.prepareFor(call)
        if self._entry.extensionOptions.get(OLD_TASK):
            return await self._runOldTask(connection)
        return await connection.request(call, call.request.method, self._params)

    async def _toTheEnd(self, result: JSON) -> JSON:
        while result.get("resultType") == "input_required":
            state, questions = result.get("requestState"), lenient(result, "inputRequests", dict)
            answering = Deferred.fromCoroutine(self._connection.holding(self._answer(questions)))
            answers = await self._call.keeping(state, answering)
            self._more = present(requestState=state, inputResponses=answers or None)
            result = await self._send()
        if result.get("resultType") == "task" and self._followsTasks():
            return await self._connection.holding(self._followTask(self._connection, result))
        return result

    async def _answer(self, questions: JSON) -> JSON:
        if questions:
            checkQuestions(self._call.peer, questions)
            return statelessAnswers(self._call.peer, await self._askAll(questions))
        self._pauses += 1
        if self._pauses >= _MAX_PAUSES:
            raise BadReply(f"it still had no result after {_MAX_PAUSES} rounds")
        await sleep(self._reactor, _PAUSE_SECONDS)
        return {}

    async def _askAll(self, questions: JSON) -> JSON:
        asking = (self._call.ask(it, key).addErrback(_dismissed) for key, it in questions.items())
        return dict(zip(questions, await together(asking), strict=True))

    async def _followTask(self, connection: UpstreamConnection, task: JSON) -> JSON:
        """The result of a task of the stateless era. Its questions are put to the call's client."""
        call, about = self._call, {"taskId": member(task, "taskId", str)}
        answered: set[str] = set()
        try:
            while True:
                task = await self._poll(connection, "tasks/get", about)
                if task.get("status") in FINAL_STATUSES:
                    break
                asked = lenient(task, "inputRequests", dict)
                if fresh := {key: it for key, it in asked.items() if key not in answered}:
                    # Only those that are still shown need be remembered.
                    answered = set(asked)
                    checkQuestions(call.peer, asked)
                    update = about | {"inputResponses": await self._askAll(fresh)}
                    await self._poll(connection, "tasks/update", update)
                else:
                    await sleep(self._reactor, pollSeconds(task))
        except Exception as error:
            connection.session.tell("tasks/cancel", about | TASKS_META)
            if isinstance(error, ProtocolError) and error.code != MISSING_CAPABILITY:
                # It is not the task's own error.
                raise BadReply(f"its task could not be followed: {error}") from None
            raise
        if task["status"] == "completed":
            return member(task, "result", dict)
        if task["status"] == "failed":
            raise failureOf(task)
        raise cancellationOf(task)

    async def _runOldTask(self, connection: UpstreamConnection) -> JSON:
        """The result of a tool that revision 2025-11-25 runs only as a task."""
        task = {"task": {"ttl": _OLD_TASK_MILLISECONDS}}
        created = await connection.request(self._call, "tools/call", self._params | task)
        if "task" not in created:
            return created
        about = {"taskId": member(member(created, "task", dict), "taskId", str)}
        self._call.noteTask(about["taskId"])
        try:
            # It is answered when the task ends, and the task's questions come meanwhile.
            return await self._poll(connection, "tasks/result", about)
        except Exception:
            connection.session.tell("tasks/cancel", about)
            raise

    async def _poll(self, connection: UpstreamConnection, method: str, about: JSON) -> JSON:
        """A step of a task can be repeated, so a failure that may pass does not lose the task."""
        for attempt in range(_POLL_RETRIES):
            try:
                return await connection.request(self._call, method, about, extensions=WITH_TASKS)
            except (ProtocolError, Disconnected) as error:
                isFinal = isinstance(error, ProtocolError) and error.code not in TRY_AGAIN
                if (isFinal and error.retryAfter is None) or connection.session.ended is not None:
                    raise
                pause = pauseAfter(error, FIRST_PAUSE * 2**attempt)
            await sleep(self._reactor, pause)
        return await connection.request(self._call, method, about, extensions=WITH_TASKS)


def _dismissed(failure: Failure) -> JSON:
    """The stateless era has no way to answer with an error. A dismissal is the nearest."""
    failure.trap(NoAnswer)
    return {"action": "cancel", NO_ANSWER: failure.getErrorMessage()}
