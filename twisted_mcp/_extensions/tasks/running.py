"""The tasks that run in this process: vouching for them, and storing how they end."""

from __future__ import annotations

from contextlib import suppress
from typing import TYPE_CHECKING, Any

import attrs
from twisted.internet.defer import Deferred, DeferredList, TimeoutError

from ..._server.lifecycle import GRACE_SECONDS
from ..._wire.errors import ProtocolError
from .records import Stored, TaskRecords
from .run import Change, Run
from .task import Task, Unstorable

if TYPE_CHECKING:
    from ..._server.dispatcher import Core

TICK_SECONDS = 1.0


class RunningTasks:
    def __init__(self, core: Core, ledger: TaskRecords) -> None:
        self._core = core
        self._ledger = ledger
        self.runs: dict[str, Run] = {}
        self.closing = False
        self._timer: Any = None
        self._renewing = False
        self._emptied: list[Deferred[None]] = []

    def start(self, stored: Stored) -> None:
        if self.closing:
            # It stays due, and whoever opens the store next deals with it.
            return
        self.stop(stored.task.id)
        run = self.runs[stored.task.id] = Run(self._core, stored, self._ended)
        if self._timer is None:
            self._timer = self._core.reactor.callLater(TICK_SECONDS, self._tick)
        run.start()

    def stop(self, id: str) -> None:
        """Cancel a task's run, if it is here, and store nothing of it."""
        if (run := self.runs.get(id)) is not None:
            self._forget(run)
            run.session.cancel()

    async def close(self, drain: float) -> None:
        self.closing = True
        await DeferredList([run.session.drain(drain) for run in list(self.runs.values())])
        if self.runs:
            emptied: Deferred[None] = Deferred()
            self._emptied.append(emptied)
            with suppress(TimeoutError):
                await emptied.addTimeout(GRACE_SECONDS, self._core.reactor)
        for id in list(self.runs):
            self.stop(id)

    def isIdempotent(self, task: Task) -> bool:
        tool = self._core.catalog.entries["tools"].get(task.tool)
        return tool is not None and bool(
            tool.definition.get("annotations", {}).get("idempotentHint")
        )

    def _ended(self, run: Run) -> None:
        if run.interrupted:
            reason = "the task was interrupted: the server shut down"
            run.outcome = None if self.isIdempotent(run.task) else lambda task: task.failed(reason)
        if run.outcome is None:
            self._forget(run)
        else:
            Deferred.fromCoroutine(self._save(run))

    def _tick(self) -> None:
        self._timer = self._core.reactor.callLater(TICK_SECONDS, self._tick)
        now = self._core.reactor.seconds()
        for run in list(self.runs.values()):
            if now >= run.task.expires:
                self.stop(run.task.id)
            elif run.outcome is not None or run.message != run.savedMessage:
                Deferred.fromCoroutine(self._save(run))
        if self.runs and not self._renewing:
            Deferred.fromCoroutine(self._renew())

    async def _renew(self) -> None:
        self._renewing = True
        runs = dict(self.runs)
        stale: list[str] = []
        with suppress(ProtocolError):
            stale = await self._ledger.renew({id: run.version for id, run in runs.items()})
        self._renewing = False
        for id in stale:
            with suppress(ProtocolError):
                stored = await self._ledger.get(id)
                if stored is not None and stored.task.owner == runs[id].task.owner:
                    runs[id].version = max(runs[id].version, stored.version)
                elif self.runs.get(id) is runs[id]:
                    # It was cancelled, or given up for lost, at another process.
                    self.stop(id)

    async def _save(self, run: Run) -> None:
        """Store a run's news. What cannot be stored now is kept, and tried again each tick."""
        if run.saving:
            return
        run.saving = True
        try:
            if run.outcome is None:
                message = run.message
                with suppress(ProtocolError):
                    await self._apply(run, lambda task: attrs.evolve(task, message=message))
                    run.savedMessage = message
            if run.outcome is not None:
                try:
                    await self._apply(run, run.outcome)
                except Unstorable as error:
                    reason = error.message
                    await self._apply(run, lambda task: task.failed(reason))
                self._forget(run)
        except ProtocolError as error:
            run.fault = error
        finally:
            run.saving = False

    async def _apply(self, run: Run, change: Change) -> None:
        def changed(stored: Stored) -> Task | None:
            return change(stored.task) if stored.task.owner == run.task.owner else None

        if stored := await self._ledger.change(run.task.id, changed):
            run.version = stored.version

    def _forget(self, run: Run) -> None:
        if self.runs.get(run.task.id) is run:
            del self.runs[run.task.id]
        if not self.runs:
            if self._timer is not None:
                self._timer.cancel()
                self._timer = None
            while self._emptied:
                if not (emptied := self._emptied.pop()).called:
                    emptied.callback(None)
