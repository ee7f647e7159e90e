"""What every server declares of Tasks, and which calls may become one."""

from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, maybeDeferred, succeed

from ..._server.extensions import Extension, Wrapper
from ..._server.host import ExtensionHost
from ..._server.portrait import Portrait
from ..._server.requests.exchange import Outcome
from ..._server.requests.methodtable import Era, Method
from ..._server.requests.request import ClientRequest, Handle, Layer
from ..._server.running.suspension import SuspendableCall, callOf
from ..._toolset.call import Call
from ..._toolset.entry import Entry
from ..._toolset.tools import Tool
from ..._wire.codec import JSON
from ..._wire.messages import optional
from .terms import TASKS, TaskSettings, demandTasks, followsTasks

if TYPE_CHECKING:
    from .keeper import TaskKeeper

# Without authentication, whoever knows a task's whole id can reach it.
_LOGGED_CHARACTERS = 8


class Tasks(Extension):
    """One life of the extension, from a server's start to its close.

    `redis` is the server's, if it has one.
    """

    label = "the store of tasks"

    def __init__(
        self, host: ExtensionHost, settings: TaskSettings, redis: Any, portrait: Portrait
    ) -> None:
        self._parts = host, settings, redis, portrait
        # No client can send it. It names the runs in the request log.
        self._run = Method(
            "tasks/run", lambda request: self._kept().run(request), Era.NEITHER, target="name"
        )
        self._isDraining = False
        # A store may hold tasks already. Memory holds none, so it can wait for the first.
        hasStore = settings.tasks is not None or redis is not None
        self._keeper = self._makeKeeper() if hasStore else None

    async def start(self) -> None:
        if self._keeper is not None:
            await self._keeper.start()

    def isBusy(self) -> bool:
        return self._keeper is not None and self._keeper.isBusy()

    def drain(self, seconds: float) -> Deferred[None]:
        self._isDraining = True
        return succeed(None) if self._keeper is None else self._keeper.drain(seconds)

    async def stop(self) -> None:
        if self._keeper is not None:
            await self._keeper.stop()

    def capabilities(self, era: Era) -> JSON:
        return {TASKS: {}} if era is Era.STATELESS else {}

    def methods(self) -> list[Method]:
        def method(name: str, handle: Handle) -> Method:
            return Method(name, handle, Era.STATELESS, "taskId", _LOGGED_CHARACTERS)

        return [
            method("tasks/get", lambda request: self._kept().get(request)),
            method("tasks/update", lambda request: self._kept().update(request)),
            method("tasks/cancel", lambda request: self._kept().cancel(request)),
            self._run,
        ]

    def aroundMethods(self) -> dict[str | None, Layer]:
        return {"subscriptions/listen": _listen}

    def aroundCall(self, entry: Entry) -> Wrapper | None:
        mayDetach = entry.handler.callParameter is not None and not entry.invoker.isVerbatim
        mayBeTask = mayDetach or entry.around or "task" in entry.extensionOptions
        return self.around if isinstance(entry, Tool) and mayBeTask else None

    def around(self, public: Call, arguments: JSON, proceed: Callable[[], Outcome]) -> Outcome:
        call = callOf(public)
        mode, request = call.entry.extensionOptions.get("task"), call.request
        if self._keeper is not None and self._keeper.adopts(call):
            return proceed()
        if mode == "required":
            demandTasks(request, call.entry.handler.label)
        if not followsTasks(request):
            return proceed()
        call.allowDetaching(partial(self.makeTask, call, arguments))
        return call.detach().addCallback(lambda _: proceed()) if mode else proceed()

    def makeTask(self, call: SuspendableCall, arguments: JSON) -> Deferred[JSON]:
        """Store a call that is detaching, and carry it on. Gives the result that announces it."""
        return maybeDeferred(lambda: self._kept().makeTask(call, arguments))

    def _kept(self) -> "TaskKeeper":
        if self._keeper is None:
            self._keeper = self._makeKeeper()
            # Memory opens at once.
            Deferred.fromCoroutine(self._keeper.start())
            if self._isDraining:
                self._keeper.drain(0)
        return self._keeper

    def _makeKeeper(self) -> "TaskKeeper":
        from .keeper import TaskKeeper

        return TaskKeeper(*self._parts, self._run)


def _listen(request: ClientRequest, proceed: Handle) -> Outcome:
    # Task ids are never granted, since clients poll; asking for them still takes the extension.
    if "taskIds" in optional(request.params, "notifications", dict):
        demandTasks(request, "subscribing to tasks")
    return proceed(request)
