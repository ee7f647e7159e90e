"""Tasks in a store: whole changes that cannot cross, and failures that a client can read."""

from collections.abc import Callable
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, maybeDeferred
from twisted.logger import Logger

from ..._wire.errors import BUSY, INTERNAL_ERROR, INVALID_PARAMS, ProtocolError
from ...interfaces import ITaskStore
from ..gate import busy
from ..settings import Settings
from .record import NewerFormat, Task

_log = Logger("twisted_mcp")

# A working task is due this long after its process last vouched for it.
LEASE_SECONDS = 4.0
MAX_OPERATIONS = 20_000


class TooLarge(ProtocolError):
    def __init__(self, limit: int) -> None:
        super().__init__(INVALID_PARAMS, f"the task would take over {limit} bytes (maxTaskBytes)")


@attrs.frozen
class Stored:
    task: Task
    version: int
    due: float


class Ledger:
    """Its methods raise `ProtocolError` when the store fails."""

    def __init__(self, store: ITaskStore, settings: Settings, reactor: Any) -> None:
        self.store = store
        self._settings = settings
        self._now = reactor.seconds
        self._operations = 0
        self._lastFault: str | None = None

    async def add(self, task: Task) -> Stored:
        limit, due = self._settings.maxTasks, self._dueOf(task)
        if not await self._do(self.store.add, task.id, self._dump(task), due, limit):
            raise busy("the store of tasks is full (maxTasks)")
        return Stored(task, 1, due)

    async def get(self, id: str) -> Stored | None:
        found = await self._do(self.store.get, id)
        try:
            return found and Stored(Task.load(found[1]), found[0], found[2])
        except NewerFormat as error:
            raise ProtocolError(INTERNAL_ERROR, str(error)) from None

    async def change(self, id: str, changed: Callable[[Stored], Task | None]) -> Stored | None:
        """Store what `changed` makes of a task, unless that is `None`. Gives what was stored."""
        while (stored := await self.get(id)) and (task := changed(stored)):
            task = attrs.evolve(task, updated=self._now())
            due = self._dueOf(task)
            if await self._do(self.store.replace, id, stored.version, self._dump(task), due):
                return Stored(task, stored.version + 1, due)
        return None

    async def remove(self, stored: Stored) -> None:
        await self._do(self.store.replace, stored.task.id, stored.version, None, 0)

    async def renew(self, versions: dict[str, int]) -> list[str]:
        return list(await self._do(self.store.renew, versions, self._now() + LEASE_SECONDS))

    async def overdue(self, limit: int) -> list[str]:
        return list(await self._do(self.store.overdue, self._now(), limit))

    def _dueOf(self, task: Task) -> float:
        return self._now() + LEASE_SECONDS if task.status == "working" else task.expires

    def _dump(self, task: Task) -> bytes:
        data = task.dump()
        # A task that has no result can always be ended, whatever the limit.
        if len(data) > self._settings.maxTaskBytes and (task.result or not task.isOver):
            raise TooLarge(self._settings.maxTaskBytes)
        return data

    async def _do(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        if self._operations >= MAX_OPERATIONS:
            raise busy("the store of tasks is behind")
        self._operations += 1
        try:
            return await maybeDeferred(operation, *arguments)
        except CancelledError:
            raise
        except Exception as error:
            if str(error) != self._lastFault:
                self._lastFault = str(error)
                _log.error("The store of tasks failed: {error!r}", error=error)
            raise ProtocolError(BUSY, f"the store of tasks failed: {error}") from None
        finally:
            self._operations -= 1
