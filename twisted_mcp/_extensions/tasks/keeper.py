"""Making a call into a task, and the methods `tasks/get`, `tasks/update` and `tasks/cancel`."""

import os
import sys
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from secrets import token_hex, token_urlsafe
from typing import Any

import attrs
from twisted.internet.defer import Deferred

from ..._schema.forms import checkFilledIn
from ..._schema.shape import Mismatch, Unsupported
from ..._server.catalog import demandScopes
from ..._server.host import ExtensionHost
from ..._server.portrait import Portrait
from ..._server.requests.exchange import Outcome
from ..._server.requests.methodtable import Method
from ..._server.requests.request import ClientRequest
from ..._server.running.suspension import SuspendableCall
from ..._toolset.answers import NO_ANSWER, accepted, badAnswer, rootsOf, sampled
from ..._toolset.errors import Unanswered
from ..._wire.codec import JSON
from ..._wire.errors import INVALID_PARAMS, ProtocolError, shuttingDown
from ..._wire.messages import required
from ...interfaces import TaskStoreLike
from .memory import MAX_BYTES, MemoryStore
from .quota import TaskQuota
from .records import Stored, TaskRecords
from .recovery import TaskRecovery
from .run import Run
from .running import RunningTasks
from .task import UNCONFIRMED, Task, marked, storedCaller
from .terms import TaskSettings, demandTasks
from .turns import StoreTurns

_LONGEST_ID = 64


class TaskKeeper:
    """Has a server's tasks, from when it first needs any to its close.

    `redis` is the server's, if it has one. Each run is a request of `method`, which leads to `run`.
    """

    def __init__(
        self,
        host: ExtensionHost,
        settings: TaskSettings,
        redis: Any,
        portrait: Portrait,
        method: Method,
    ) -> None:
        self._portrait = portrait
        # Memory is ours alone, and Redis keeps servers apart by their prefixes.
        self._signature = None if settings.tasks is None else portrait.dump()
        self._host = host
        self._settings = settings
        store = _storeFor(settings, host.reactor, redis)
        self._durable = not isinstance(store, MemoryStore)
        maxBytes = sys.maxsize if self._durable else MAX_BYTES
        quota = TaskQuota(settings.maxTasks, maxBytes, host.reactor.seconds)
        self._records = TaskRecords(store, quota, settings.maxTaskBytes, host.reactor)
        # Apart, so that a store which is slow to take writes holds up no poll.
        self._reads, self._writes = StoreTurns(), StoreTurns()
        self._running = RunningTasks(host, self._records, method)
        self._recovery = TaskRecovery(host.reactor, self._records, self._running, portrait)
        # The tasks in memory whose end no client has learnt, oldest first, with their expiries.
        self._unreported: OrderedDict[str, float] = OrderedDict()
        host.bus.on("task.cancelled", lambda event: self._running.stop(event["id"]))
        host.bus.on("task.answered", lambda event: self._running.answered(event["id"]))

    async def start(self) -> None:
        await self._records.open()
        if self._durable:
            self._recovery.start()

    def isBusy(self) -> bool:
        self._forgetExpired()
        return bool(self._unreported) or len(self._running) > 0

    def drain(self, seconds: float) -> Deferred[None]:
        # Nobody could ever fetch the result of a task that is only in memory.
        closing = Deferred.fromCoroutine(self._running.close(seconds if self._durable else 0))
        self._recovery.stop()
        return closing

    async def stop(self) -> None:
        await self._records.close()

    def makeTask(self, call: SuspendableCall, arguments: JSON) -> Deferred[JSON]:
        """Store a call that is detaching, and carry it on. Gives the result that announces it."""
        request, entry = call.request, call.entry
        now, caller, party = self._host.reactor.seconds(), request.caller, request.party
        task = Task(
            id=token_urlsafe(24),
            tool=entry.key,
            arguments=arguments,
            meta=marked(
                request.meta, entry.scopes, party is not None and party.isHost, self._signature
            ),
            capabilities=request.peer.capabilities,
            caller=None if caller is None else storedCaller(caller),
            created=now,
            updated=now,
            expires=now + self._settings.taskLifetime,
            owner=token_hex(8),
            answers=dict(call.questions.taken),
        )
        return self._writes.take(partial(self._create, task, call), request)

    def get(self, request: ClientRequest) -> Outcome:
        return self._reads.take(self._get, request)

    def update(self, request: ClientRequest) -> Outcome:
        return self._writes.take(self._update, request)

    def cancel(self, request: ClientRequest) -> Outcome:
        return self._writes.take(self._cancel, request)

    def run(self, request: ClientRequest) -> Outcome:
        return self._running.callTool(request)

    def adopts(self, call: SuspendableCall) -> bool:
        """Give a call to the task whose run has made it, if one has."""
        if isinstance(run := call.request.exchange.channel, Run):
            run.adopt(call)
        return isinstance(run, Run)

    async def _create(self, task: Task, call: SuspendableCall, request: ClientRequest) -> JSON:
        self._refuseIfClosing()
        stored = await self._records.add(self._unconfirmed(task), request.share.clientKey)
        self._recovery.start()
        if not request.exchange.settled and not self._running.closing:
            stored = await self._confirm(stored, task.interruptions)
        if request.exchange.settled or self._running.closing:
            # Nobody will ever know the id.
            await self._records.remove(task.id, stored.version)
            raise shuttingDown()
        if not self._durable:
            self._forgetExpired()
            self._unreported[task.id] = task.expires
        self._running.start(stored, request.share, call)
        return {"resultType": "task", **task.view()}

    async def _get(self, request: ClientRequest) -> JSON:
        # It may have waited since it was let in, and its answer may be of any size.
        unread = request.share.budget.unread
        if (room := unread.whenRoom(request.share.clientKey, unread.limit)) is not None:
            await room
        stored = await self._find(request, self._running.read)
        task = self._running.withNews(stored.task)
        self._recovery.notice(stored)
        if task.isOver:
            self._unreported.pop(task.id, None)
        return task.view()

    async def _update(self, request: ClientRequest) -> JSON:
        found = (await self._find(request, self._records.get)).task
        given = required(request.params, "inputResponses", dict)

        def answered(stored: Stored) -> Task | None:
            task = stored.task
            answers = {key: required(given, key, dict) for key in task.questions if key in given}
            if not answers:
                return None
            for key, answer in answers.items():
                _checkAnswer(task.questions[key], answer)
            left = {key: each for key, each in task.questions.items() if key not in answers}
            task = attrs.evolve(task, answers=task.answers | answers, questions=left)
            # An owner stores for itself that it has the answers, before its handler goes on.
            if left or task.owner is not None:
                return task
            # Unanswered, it can wait for another process. Answered, it would count as interrupted.
            self._refuseIfClosing()
            return self._unconfirmed(attrs.evolve(task, status="working", owner=token_hex(8)))

        stored = await self._records.change(found.id, answered)
        if stored is not None and stored.task.status == "working":
            self._running.start(await self._confirm(stored, found.interruptions), request.share)
        elif stored is not None and not stored.task.questions:
            self._running.answered(found.id)
            # Only to be quick: its owner also finds out when it renews the lease.
            if found.id not in self._running:
                self._host.bus.mention("task.answered", id=found.id)
        return {}

    async def _cancel(self, request: ClientRequest) -> JSON:
        def cancelled(stored: Stored) -> Task | None:
            return None if stored.task.isOver else stored.task.ended("cancelled")

        id = (await self._find(request, self._records.get)).task.id
        if await self._records.change(id, cancelled):
            self._running.stop(id)
            # Only to be quick: the process that runs it also finds out when it renews the lease.
            self._host.bus.mention("task.cancelled", id=id)
        self._unreported.pop(id, None)
        return {}

    def _unconfirmed(self, task: Task) -> Task:
        """A write that fails may be made all the same, and recovery would then run a refused call.

        So a task that recovery would run is first stored as one that it must not.
        """
        isRunAgain = self._durable and self._running.isRepeatable(task)
        return attrs.evolve(task, interruptions=UNCONFIRMED) if isRunAgain else task

    async def _confirm(self, stored: Stored, interruptions: int) -> Stored:
        """The call is accepted whatever comes of this, so no refused one is ever confirmed."""

        def confirmed(now: Stored) -> Task | None:
            isOurs = now.task.owner == stored.task.owner
            return attrs.evolve(now.task, interruptions=interruptions) if isOurs else None

        if stored.task.interruptions != interruptions:
            with suppress(ProtocolError):
                return await self._records.change(stored.task.id, confirmed) or stored
        return stored

    def _forgetExpired(self) -> None:
        now = self._host.reactor.seconds()
        while self._unreported and next(iter(self._unreported.values())) <= now:
            self._unreported.popitem(last=False)

    def _refuseIfClosing(self) -> None:
        if self._running.closing:
            raise shuttingDown()

    async def _find(
        self, request: ClientRequest, read: Callable[[str], Awaitable[Stored | None]]
    ) -> Stored:
        demandTasks(request, request.method)
        id = required(request.params, "taskId", str)
        stored = await read(id) if id.isascii() and len(id) <= _LONGEST_ID else None
        if (
            stored is None
            or not stored.task.belongsTo(request)
            or stored.task.expires <= self._host.reactor.seconds()
        ):
            raise ProtocolError(INVALID_PARAMS, "there is no such task, or it has expired")
        if (other := stored.task.otherServer(self._portrait)) is not None:
            reason = f"that task is not this server's: {other} made it, in the same store"
            raise ProtocolError(INVALID_PARAMS, reason)
        # Those that it was made under too, since its tool may have been renamed or opened since.
        tool = self._host.entry("tools", stored.task.tool)
        scopes = stored.task.scopes.union(tool.scopes if tool else ())
        demandScopes(request, scopes, f'tool "{stored.task.tool}"')
        return stored


def _storeFor(settings: TaskSettings, reactor: Any, redis: Any) -> TaskStoreLike:
    """The store that the settings name, or else the server's Redis if it has one, or memory."""
    if redis is not None:
        from .redis import RedisStore, checkFormat

        redis.onConnect(checkFormat)
    if isinstance(settings.tasks, str | os.PathLike):
        from .sqlite import SQLiteStore

        return SQLiteStore(settings.tasks, reactor)
    if settings.tasks is not None:
        return settings.tasks
    return MemoryStore() if redis is None else RedisStore(redis)


def _checkAnswer(question: JSON, answer: JSON) -> None:
    """Raise `ProtocolError` if the question alone shows that its handler would refuse `answer`."""
    method, schema = question["method"], question["params"].get("requestedSchema", {})
    try:
        with suppress(Unanswered, Unsupported):
            if NO_ANSWER in answer:
                return
            if method == "elicitation/create":
                checkFilledIn(schema, accepted(answer))
            else:
                (rootsOf if method == "roots/list" else sampled)(answer)
    except Mismatch as mismatch:
        raise badAnswer(method, mismatch) from None
