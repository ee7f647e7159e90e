"""Choosing where tasks are kept."""

import os
from typing import Any

from ...interfaces import ITaskStore
from .memory import MemoryStore
from .settings import TaskSettings


def storeFor(settings: TaskSettings, reactor: Any, redis: Any) -> ITaskStore:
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
