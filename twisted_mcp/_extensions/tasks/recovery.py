"""Removing tasks that have expired, and ending or rerunning those whose process has died."""

from contextlib import suppress
from secrets import token_hex
from typing import Any

import attrs
from twisted.internet.defer import Deferred

from ..._wire.errors import ProtocolError
from .records import LEASE_SECONDS, Damaged, Stored, TaskRecords
from .running import RunningTasks
from .task import Task

SWEEP_SECONDS = 30.0
# A task is lost only if nobody vouches for it between two looks this far apart. So neither
# clocks that differ nor a store that was away make a live task look dead: it is longer than a
# process takes to give up a connection, make another and vouch again.
CONFIRM_SECONDS = 5.0
MAX_INTERRUPTIONS = 3
_BATCH = 1000


class TaskRecovery:
    def __init__(self, reactor: Any, ledger: TaskRecords, keeper: RunningTasks) -> None:
        self._reactor = reactor
        self._ledger = ledger
        self._keeper = keeper
        self._timer: Any = None
        self._suspects: dict[str, Any] = {}

    def start(self) -> None:
        if self._timer is None and not self._keeper.closing:
            # By then, whatever the last process left behind is due.
            self._timer = self._reactor.callLater(LEASE_SECONDS, self._tick)

    def stop(self) -> None:
        for timer in filter(None, [self._timer, *self._suspects.values()]):
            timer.cancel()
        self._timer, self._suspects = None, {}

    def notice(self, stored: Stored) -> None:
        """Begin to doubt a working task that is due."""
        id = stored.task.id
        if (
            stored.task.status == "working"
            and stored.due <= self._reactor.seconds()
            and id not in self._suspects
            and id not in self._keeper.runs
            and not self._keeper.closing
        ):
            self._suspects[id] = self._reactor.callLater(
                CONFIRM_SECONDS, lambda: Deferred.fromCoroutine(self._confirm(stored))
            )

    def _tick(self) -> None:
        self._timer = self._reactor.callLater(SWEEP_SECONDS, self._tick)
        Deferred.fromCoroutine(self._sweep())

    async def _sweep(self) -> None:
        due: list[str] = []
        with suppress(ProtocolError):
            due = await self._ledger.overdue(_BATCH)
        for id in due:
            with suppress(ProtocolError):
                await self._inspect(id)
        if len(due) == _BATCH and self._timer is not None:
            self._timer.reset(CONFIRM_SECONDS)

    async def _inspect(self, id: str) -> None:
        try:
            stored = await self._ledger.get(id)
        except Damaged as damaged:
            # It is due, so it has expired or has no process, and nobody can ever read it.
            await self._ledger.remove(id, damaged.version)
            return
        if stored is not None and stored.task.expires <= self._reactor.seconds():
            await self._ledger.remove(id, stored.version)
        elif stored is not None:
            self.notice(stored)

    async def _confirm(self, suspect: Stored) -> None:
        def recovered(stored: Stored) -> Task | None:
            task = stored.task
            unchanged = (stored.version, stored.due) == (suspect.version, suspect.due)
            if not unchanged or task.expires <= self._reactor.seconds():
                return None
            if not self._keeper.isIdempotent(task):
                return task.failed("the task was interrupted: the process that ran it stopped")
            if task.interruptions >= MAX_INTERRUPTIONS:
                return task.failed(f"the task was interrupted {task.interruptions + 1} times")
            return attrs.evolve(
                task,
                owner=token_hex(8),
                message="running again after an interruption",
                interruptions=task.interruptions + 1,
            )

        del self._suspects[suspect.task.id]
        with suppress(ProtocolError):
            stored = await self._ledger.change(suspect.task.id, recovered)
            if stored is not None and not stored.task.isOver:
                self._keeper.start(stored)
