"""Starting a job, `wait_for_job` and `cancel_job`."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from typing import Any, Protocol

import attrs
from msgspec.structs import replace
from twisted.internet.defer import Deferred
from twisted.logger import Logger

from ..._async.timers import sleep
from ..._server.catalog import Catalog
from ..._server.extensions import Extension, Wrapper
from ..._server.host import ExtensionHost
from ..._server.requests.exchange import Outcome, eventually
from ..._server.requests.methodtable import Method
from ..._server.requests.request import ClientRequest, Handle, Layer
from ..._server.running.suspension import SuspendableCall, callOf
from ..._toolset.call import Call
from ..._toolset.caller import Peer
from ..._toolset.entry import Entry
from ..._toolset.outputs import Output
from ..._toolset.tools import Tool, declareTool, toolError
from ..._wire.codec import JSON
from ..._wire.errors import INVALID_PARAMS, ProtocolError, ToolError
from ..._wire.revisions import STATELESS

_log = Logger("twisted_mcp")

JOB = "twisted-mcp/job"
# Well within the minute after which several hosts give up on a call.
WAIT_SECONDS = 20
_POLL_SECONDS = 0.5
_WAIT = "wait_for_job"
_TASKS = "io.modelcontextprotocol/tasks"
_FOLLOWER = Peer(STATELESS, {"extensions": {_TASKS: {}}})


class TaskMaker(Protocol):
    """What this needs of the extension Tasks."""

    def methods(self) -> Iterable[Method]: ...
    def around(self, public: Call, arguments: JSON, proceed: Callable[[], Outcome]) -> Outcome: ...
    def makeTask(self, call: SuspendableCall, arguments: JSON) -> Deferred[JSON]: ...


class _AsItIs(Output):
    """For a tool that gives a finished result."""

    def present(self, value: Any) -> JSON:
        return dict(value)


class Jobs(Extension):
    """Runs the tools whose names match `patterns` as jobs. It must be plugged in before Tasks."""

    label = "jobs"

    def __init__(self, host: ExtensionHost, patterns: Collection[str], tasks: TaskMaker) -> None:
        self._host = host
        self._patterns = patterns
        self._unchecked = list(patterns)
        self._tasks = tasks
        self._methods = {each.name: each.handle for each in tasks.methods()}
        waiting = declareTool(self._wait, {"name": _WAIT, "readOnly": True})
        invoker: Any = waiting.invoker
        self.tools = [
            attrs.evolve(waiting, invoker=attrs.evolve(invoker, output=_AsItIs())),
            declareTool(self._cancel, {"name": "cancel_job", "idempotent": True}),
        ]

    def layers(self) -> list[Layer]:
        return [self._list]

    def aroundCall(self, entry: Entry) -> Wrapper | None:
        isAuthors = isinstance(entry, Tool) and not isinstance(entry.toolset, Catalog)
        return self._start if isAuthors and self._isChosen(entry.key) else None

    async def _wait(self, job: str, call: Call) -> Any:
        """Wait a while for a job that another tool has started. Gives its result once it has one.

        @param job: The id that the job was given.
        """
        context, job = callOf(call), job.strip()
        for pollsLeft in reversed(range(int(WAIT_SECONDS / _POLL_SECONDS) + 1)):
            task = await self._ask(context, "tasks/get", job)
            if task["status"] == "completed":
                return {name: it for name, it in task["result"].items() if name != "resultType"}
            if task["status"] in ("failed", "cancelled"):
                return toolError(task.get("statusMessage", "the job was cancelled"))
            for key, question in task.get("inputRequests", {}).items():
                # The job may have been started from another of its caller's hosts.
                if not context.request.peer.declares(need := question["method"].split("/")[0]):
                    raise ToolError(
                        f"the job waits for an answer, and this host offers no {need}; "
                        "wait for it from the host that started it"
                    )
                answer = await context.questions.pose(
                    question["method"], question["params"], None, dict
                )
                await self._ask(context, "tasks/update", job, inputResponses={key: answer})
            if pollsLeft:
                await sleep(self._host.reactor, _POLL_SECONDS)
        progress = f" ({task['statusMessage']})" if "statusMessage" in task else ""
        return _unfinished(job, f"is still running{progress}")

    async def _cancel(self, job: str, call: Call) -> str:
        """Stop a job. What it has done so far is not undone.

        @param job: The id that the job was given.
        """
        await self._ask(callOf(call), "tasks/cancel", job.strip())
        task = await self._ask(callOf(call), "tasks/get", job.strip())
        if task["status"] == "cancelled":
            return "The job is cancelled."
        return f"The job had already ended; {_WAIT} tells how."

    async def _ask(self, call: SuspendableCall, method: str, job: str, **more: Any) -> JSON:
        params = {"taskId": job, **more}
        request = replace(call.request, method=method, params=params, peer=_FOLLOWER)
        try:
            return await eventually(self._methods[method], request)
        except ProtocolError as error:
            if error.code != INVALID_PARAMS:
                raise
            raise ToolError(error.message.replace("task", "job", 1)) from None

    def _start(self, public: Call, arguments: JSON, proceed: Callable[[], Outcome]) -> Outcome:
        def makeJob() -> Deferred[JSON]:
            made = self._tasks.makeTask(call, arguments)
            if _followsTasks(call.request):
                return made
            return made.addCallback(lambda task: _unfinished(task["taskId"], "has started"))

        call = callOf(public)
        if call.isDetached:
            # It is being run again from the store, and Tasks may not wrap such a tool itself.
            return self._tasks.around(public, arguments, proceed)
        call.allowDetaching(makeJob)
        return call.detach().addCallback(lambda _: proceed())

    def _list(self, request: ClientRequest, proceed: Handle) -> Outcome:
        if request.method != "tools/list" or request.isPassed:
            return proceed(request)
        return eventually(proceed, request).addCallback(self._amended)

    def _amended(self, page: JSON) -> JSON:
        """The start of a job does not match the schema of its result."""
        self._checkPatterns()
        tools = [
            {name: member for name, member in each.items() if name != "outputSchema"}
            if "outputSchema" in each and self._isChosen(each["name"])
            else each
            for each in page["tools"]
        ]
        return page | {"tools": tools}

    def _checkPatterns(self) -> None:
        """At the first list, since upstreams have no tools until then."""
        while self._unchecked:
            pattern = self._unchecked.pop()
            if not any(fnmatchcase(each.key, pattern) for each in self._host.entries("tools")):
                _log.warn("jobs has {pattern!r}, which no tool matches", pattern=pattern)

    def _isChosen(self, name: str) -> bool:
        return any(fnmatchcase(name, each) for each in self._patterns)


def _followsTasks(request: ClientRequest) -> bool:
    return request.peer.revision.stateless and request.peer.declares("extensions", _TASKS)


def _unfinished(job: str, state: str) -> JSON:
    text = f'The job {state}. To get its result, call {_WAIT} with the job "{job}".'
    return {"content": [{"type": "text", "text": text}], "_meta": {JOB: job}}
