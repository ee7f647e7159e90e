"""What a server sets for tasks, and what a client must declare to have them."""

import os
from typing import Protocol

from ..._server.requests.request import ClientRequest
from ..._wire.errors import missingCapability
from ...interfaces import TaskStoreLike

TASKS = "io.modelcontextprotocol/tasks"


class TaskSettings(Protocol):
    """The settings of a `Server` that this reads."""

    tasks: str | os.PathLike[str] | TaskStoreLike | None
    maxTasks: int
    maxTaskBytes: int
    taskLifetime: float


def followsTasks(request: ClientRequest) -> bool:
    return request.peer.revision.stateless and request.peer.declares("extensions", TASKS)


def demandTasks(request: ClientRequest, what: str) -> None:
    if not followsTasks(request):
        reason = f"{what} needs a client with the extension {TASKS}"
        raise missingCapability({"extensions": {TASKS: {}}}, reason)
