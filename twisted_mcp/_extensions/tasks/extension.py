"""Making a call into a task, and the methods `tasks/get`, `tasks/update` and `tasks/cancel`."""

from __future__ import annotations

from collections.abc import Coroutine
from secrets import token_hex, token_urlsafe
from typing import TYPE_CHECKING, Any

import attrs
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.python.failure import Failure

from ..._schema.compiler import ANYTHING
from ..._server.exchange import Exchange
from ..._server.invocation import authorize, demandTasks
from ..._server.session import shuttingDown
from ..._wire.codec import JSON
from ..._wire.errors import INVALID_PARAMS, ProtocolError
from ..._wire.messages import required
from ...interfaces import ITaskStore
from .memory import MemoryStore
from .records import Stored, TaskRecords
from .recovery import TaskRecovery
from .running import RunningTasks
from .task import Task

if TYPE_CHECKING:
    from ..._server.dispatcher import Core

_LONGEST_ID = 64


class Tasks:
    """One life of the extension, from a server's start to its close."""

    def __init__(self, core: Core, store: ITaskStore) -> None:
        self._core = core
        self._ledger = TaskRecords(store, core.settings, core.reactor)
        self._durable = not isinstance(store, MemoryStore)
        self.keeper = RunningTasks(core, self._ledger)
        self._sweeper = TaskRecovery(core.reactor, self._ledger, self.keeper)

    async def start(self) -> None:
        await maybeDeferred(self._ledger.store.open)
        if self._durable:
            self._sweeper.start()

    def close(self, drain: float) -> Deferred[None]:
        # Nobody could ever fetch the result of a task that is only in memory.
        closing = Deferred.fromCoroutine(self.keeper.close(drain if self._durable else 0))
        self._sweeper.stop()
        return closing

    async def stop(self) -> None:
        await self._ledger.close()

    def create(
        self, exchange: Exchange, tool: str, arguments: JSON, answers: JSON
    ) -> Deferred[JSON]:
        now, caller = self._core.reactor.seconds(), exchange.caller
        task = Task(
            id=token_urlsafe(24),
            tool=tool,
            arguments=arguments,
            meta=exchange.meta,
            capabilities=exchange.peer.capabilities,
            caller=None
            if caller is None
            else [caller.name, sorted(caller.scopes), ANYTHING.dump(caller.claims)],
            created=now,
            updated=now,
            expires=now + self._core.settings.taskLifetime,
            owner=token_hex(8),
            answers=answers,
        )
        return _toTheEnd(self._create(exchange, task))

    def get(self, exchange: Exchange) -> Deferred[JSON]:
        return _toTheEnd(self._get(exchange))

    def update(self, exchange: Exchange) -> Deferred[JSON]:
        return _toTheEnd(self._update(exchange))

    def cancel(self, exchange: Exchange) -> Deferred[JSON]:
        return _toTheEnd(self._cancel(exchange))

    async def _create(self, exchange: Exchange, task: Task) -> JSON:
        self._refuseIfClosing()
        stored = await self._ledger.add(task)
        self._sweeper.start()
        if exchange.settled or self.keeper.closing:
            # Nobody will ever know the id.
            await self._ledger.remove(task.id, stored.version)
            raise shuttingDown()
        self.keeper.start(stored)
        return {"resultType": "task", **task.view()}

    async def _get(self, exchange: Exchange) -> JSON:
        stored = await self._find(exchange)
        run = self.keeper.runs.get(stored.task.id)
        if run is not None and run.outcome is not None and run.fault is not None:
            reason = (
                f"the task has ended, and storing that is being tried again: {run.fault.message}"
            )
            raise ProtocolError(run.fault.code, reason)
        self._sweeper.notice(stored)
        if run is not None and run.message is not None and stored.task.status == "working":
            return attrs.evolve(stored.task, message=run.message).view()
        return stored.task.view()

    async def _update(self, exchange: Exchange) -> JSON:
        id = (await self._find(exchange)).task.id
        given = required(exchange.params, "inputResponses", dict)

        def answered(stored: Stored) -> Task | None:
            task = stored.task
            answers = {key: required(given, key, dict) for key in task.questions if key in given}
            if not answers:
                return None
            # Unanswered, it can wait for another process; answered, it would count as interrupted.
            self._refuseIfClosing()
            left = {key: each for key, each in task.questions.items() if key not in answers}
            task = attrs.evolve(task, answers=task.answers | answers, questions=left)
            return task if left else attrs.evolve(task, status="working", owner=token_hex(8))

        stored = await self._ledger.change(id, answered)
        if stored is not None and stored.task.status == "working":
            self.keeper.start(stored)
        return {}

    async def _cancel(self, exchange: Exchange) -> JSON:
        def cancelled(stored: Stored) -> Task | None:
            return None if stored.task.isOver else stored.task.ended("cancelled")

        id = (await self._find(exchange)).task.id
        if await self._ledger.change(id, cancelled):
            self.keeper.stop(id)
            # Only to be quick: the process that runs it also finds out when it next vouches for it.
            self._core.cluster.mention("task.cancelled", id=id)
        return {}

    def _refuseIfClosing(self) -> None:
        if self.keeper.closing:
            raise shuttingDown()

    async def _find(self, exchange: Exchange) -> Stored:
        demandTasks(exchange, exchange.method)
        id = required(exchange.params, "taskId", str)
        stored = await self._ledger.get(id) if id.isascii() and len(id) <= _LONGEST_ID else None
        if (
            stored is None
            or not stored.task.belongsTo(exchange.caller)
            or stored.task.expires <= self._core.reactor.seconds()
        ):
            raise ProtocolError(INVALID_PARAMS, "there is no such task, or it has expired")
        if tool := self._core.catalog.entries["tools"].get(stored.task.tool):
            authorize(exchange, tool)
        return stored


def _toTheEnd(work: Coroutine[Any, Any, JSON]) -> Deferred[JSON]:
    """Cancelling the request leaves `work` to finish, so that no change is left half made."""
    result: Deferred[JSON] = Deferred()

    def finished(outcome: JSON | Failure) -> None:
        if not result.called:
            result.callback(outcome)

    Deferred.fromCoroutine(work).addBoth(finished)
    return result
