"""The settings that tasks read. `Server` has their meanings and defaults."""

import os
from typing import Protocol

from ...interfaces import ITaskStore


class TaskSettings(Protocol):
    """A view of a `Server`."""

    tasks: str | os.PathLike[str] | ITaskStore | None
    maxTasks: int
    maxTaskBytes: int
    maxRounds: int
    taskLifetime: float
