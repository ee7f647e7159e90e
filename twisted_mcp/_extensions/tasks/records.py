"""Tasks in a store: whole changes that cannot cross, and failures that a client can read."""

from collections.abc import Callable
from traceback import clear_frames
from typing import Any

import attrs
import msgspec
from twisted.internet.defer import maybeDeferred
from twisted.logger import Logger

from ..._server.limits.limiter import ClientKey
from ..._wire.errors import BUSY, INTERNAL_ERROR, ProtocolError, busy, shuttingDown
from ...interfaces import TaskStoreLike
from .quota import TaskQuota
from .task import NewerFormat, Task, Unstorable

_log = Logger("twisted_mcp")

# A task that has an owner is due this long after its process last renewed its lease.
LEASE_SECONDS = 4.0
_QUIET_SECONDS = 60.0


class Damaged(ProtocolError):
    """What is stored for a task cannot be read as one."""

    def __init__(self, version: int) -> None:
        super().__init__(INTERNAL_ERROR, "the stored task is damaged, and cannot be read")
        self.version = version


class Stored(msgspec.Struct, frozen=True):
    """A task, with the version that a change must name and the time at which it is due."""

    task: Task
    version: int
    due: float


class TaskRecords:
    """Reads and changes `Task`s in a store. Its methods raise `ProtocolError` if that fails."""

    def __init__(self, store: TaskStoreLike, quota: TaskQuota, maxBytes: int, reactor: Any) -> None:
        self._store = store
        self._quota = quota
        self._maxBytes = maxBytes
        self._now = reactor.seconds
        self._isOpen = False
        self._lastFault = ""
        self._quietUntil = 0.0

    async def open(self) -> None:
        await maybeDeferred(self._store.open)
        self._isOpen = True

    async def close(self) -> None:
        if self._isOpen:
            # Work that is still under way must not wake the store again.
            self._isOpen = False
            await maybeDeferred(self._store.close)

    async def add(self, task: Task, clientKey: ClientKey) -> Stored:
        data, due = self._dump(task), self._dueOf(task)
        limit = self._quota.take(task.id, clientKey, len(data), task.expires)
        try:
            if not await self._do(self._store.add, task.id, data, due, limit):
                raise busy("the store of tasks is full (maxTasks)")
        except ProtocolError:
            self._quota.giveBack(task.id)
            raise
        return Stored(task, 1, due)

    async def get(self, id: str) -> Stored | None:
        found = await self._do(self._store.get, id)
        if found is None:
            return None
        version, data, due = found
        try:
            return Stored(Task.load(data), version, due)
        except NewerFormat as error:
            raise ProtocolError(INTERNAL_ERROR, str(error)) from None
        except Exception:
            raise Damaged(version) from None

    async def change(self, id: str, changed: Callable[[Stored], Task | None]) -> Stored | None:
        """Store what `changed` makes of a task, unless that is `None`. Gives what was stored."""
        while (stored := await self.get(id)) and (task := changed(stored)):
            task = attrs.evolve(task, updated=self._now())
            data, due = self._dump(task), self._dueOf(task)
            if await self._do(self._store.replace, id, stored.version, data, due):
                self._quota.resize(id, len(data))
                return Stored(task, stored.version + 1, due)
        return None

    async def remove(self, id: str, version: int) -> None:
        if await self._do(self._store.replace, id, version, None, 0):
            self._quota.giveBack(id)

    async def renew(self, versions: dict[str, int]) -> list[str]:
        return list(await self._do(self._store.renew, versions, self._now() + LEASE_SECONDS))

    async def rewrite(self, stored: Stored) -> None:
        """Write a task's due time as it was, to learn that the store takes writes."""
        await self._do(self._store.renew, {stored.task.id: stored.version}, stored.due)

    async def overdue(self, limit: int) -> list[str]:
        return list(await self._do(self._store.overdue, self._now(), limit))

    def _dueOf(self, task: Task) -> float:
        return self._now() + LEASE_SECONDS if task.owner is not None else task.expires

    def _dump(self, task: Task) -> bytes:
        data = task.dump()
        # An outcome is stored whatever its size, since the work has been done.
        if len(data) > self._maxBytes and not task.isOver:
            raise Unstorable(f"it would take over {self._maxBytes} bytes (maxTaskBytes)")
        return data

    async def _do(self, operation: Callable[..., Any], *arguments: Any) -> Any:
        if not self._isOpen:
            raise shuttingDown()
        try:
            return await maybeDeferred(operation, *arguments)
        except Exception as error:
            if repr(error) != self._lastFault or self._now() >= self._quietUntil:
                self._lastFault, self._quietUntil = repr(error), self._now() + _QUIET_SECONDS
                _log.error("The store of tasks failed: {fault}", fault=self._lastFault)
            # The frames hold what was being stored, in a cycle that would be freed only late.
            clear_frames(error.__traceback__)
            if isinstance(error, ProtocolError):
                raise
            # The text of anything else may hold an address or a password.
            raise ProtocolError(BUSY, "the store of tasks failed; see the server's log") from None
