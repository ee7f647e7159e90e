"""The store of tasks that needs no set-up, and ends with its process."""

from collections.abc import Mapping
from itertools import islice

from zope.interface import implementer

from ...interfaces import ITaskStore
from .records import MEMORY_IS_FULL, ROOM_TO_END
from .task import Unstorable

MAX_BYTES = 256 * 2**20


@implementer(ITaskStore)
class MemoryStore:
    """Tasks in a dict, up to `MAX_BYTES`."""

    def __init__(self) -> None:
        self._tasks: dict[str, tuple[int, bytes, float]] = {}
        self._bytes = 0

    def open(self) -> None:
        pass

    def close(self) -> None:
        self._tasks.clear()
        self._bytes = 0

    def add(self, id: str, data: bytes, due: float, limit: int) -> bool:
        if len(self._tasks) >= limit or self._bytes + len(data) > MAX_BYTES:
            return False
        self._tasks[id] = 1, data, due
        self._bytes += len(data)
        return True

    def get(self, id: str) -> tuple[int, bytes, float] | None:
        return self._tasks.get(id)

    def replace(self, id: str, version: int, data: bytes | None, due: float) -> bool:
        if not self._isAt(id, version):
            return False
        growth = len(data or b"") - len(self._tasks[id][1])
        if growth > ROOM_TO_END and self._bytes + growth > MAX_BYTES:
            raise Unstorable(MEMORY_IS_FULL)
        self._bytes += growth
        del self._tasks[id]
        if data is not None:
            self._tasks[id] = version + 1, data, due
        return True

    def renew(self, versions: Mapping[str, int], due: float) -> list[str]:
        stale = []
        for id, version in versions.items():
            if self._isAt(id, version):
                self._tasks[id] = version, self._tasks[id][1], due
            else:
                stale.append(id)
        return stale

    def overdue(self, now: float, limit: int) -> list[str]:
        return list(islice((id for id, task in self._tasks.items() if task[2] <= now), limit))

    def _isAt(self, id: str, version: int) -> bool:
        return id in self._tasks and self._tasks[id][0] == version
