"""What a server stands on besides its toolsets: the store of tasks, and the bus."""

from __future__ import annotations

import os
from contextlib import AsyncExitStack
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, succeed

from .._extensions.tasks.extension import Tasks
from .._extensions.tasks.memory import MemoryStore
from .._extensions.tasks.task import NewerFormat
from .._server.sealing import SECRET_VARIABLE
from .._toolset.errors import ToolError
from .._toolset.notices import Notice
from .._wire.codec import JSON
from ..interfaces import ITaskStore
from .settings import Settings

if TYPE_CHECKING:
    from .._server.dispatcher import Core


def checkSharing(settings: Settings) -> None:
    """Refuse settings under which processes could not work together."""
    if (settings.redis is not None or settings.bus is not None) and not settings.secrets:
        raise ValueError(
            f"processes that share a bus must share a secret; set {SECRET_VARIABLE} in each to the "
            "same long random text, such as the output of `openssl rand -hex 32`"
        )
    if settings.redis is not None:
        from .._cluster.redisaddress import Address

        Address.parse(settings.redis)
        if find_spec("txredisapi") is None:
            raise ValueError("Redis needs txredisapi; install twisted-mcp with its extra `redis`")


class Backing:
    """Opens after the toolsets have started, since it may at once run tasks again."""

    def __init__(self, core: Core) -> None:
        self._core = core
        self._link: Any = None
        self._tasks: Tasks | None = None

    @property
    def tasks(self) -> Tasks:
        assert self._tasks is not None
        return self._tasks

    async def open(self) -> None:
        core, settings = self._core, self._core.settings
        checkSharing(settings)
        bus, store = settings.bus, self._configuredStore()
        if settings.redis is not None:
            # Late, since txredisapi installs the default reactor; in a thread, since TLS is slow
            # to import.
            await core.runner.threads.run(
                lambda: import_module("twisted_mcp._cluster.redisconnection")
            )
            from .._cluster.redis import RedisBus, RedisStore
            from .._cluster.redisaddress import Address
            from .._cluster.redisconnection import RedisConnection

            self._link = RedisConnection(Address.parse(settings.redis), core.reactor)
            bus = RedisBus(self._link) if bus is None else bus
            store = RedisStore(self._link) if store is None else store
        tasks = Tasks(core, MemoryStore() if store is None else store)
        try:
            await core.cluster.start(bus, core.hub.deliverEverything)
            if self._link is not None:
                await self._link.start()
            await tasks.start()
        except BaseException as error:
            await self.shut()
            if isinstance(error, ValueError | NewerFormat):
                # These say all that there is to say, and a traceback would bury it.
                raise ToolError(str(error)) from error
            raise
        self._tasks = tasks
        core.cluster.mention("joined")

    def close(self, drain: float) -> Deferred[None]:
        return self._tasks.close(drain) if self._tasks else succeed(None)

    async def shut(self) -> None:
        tasks, self._tasks = self._tasks, None
        # Each is released, last first, whichever fails.
        async with AsyncExitStack() as releasing:
            if self._link is not None:
                releasing.callback(self._link.stop)
            releasing.push_async_callback(self._core.cluster.stop)
            if tasks is not None:
                releasing.push_async_callback(tasks.stop)

    def heardNotice(self, event: JSON) -> None:
        self._core.hub.deliver(Notice(event["method"], event["uri"], frozenset(event["scopes"])))

    def heardCancellation(self, event: JSON) -> None:
        if self._tasks is not None:
            self._tasks.keeper.stop(event["id"])

    def _configuredStore(self) -> ITaskStore | None:
        given = self._core.settings.tasks
        if isinstance(given, str | os.PathLike):
            from .._extensions.tasks.sqlite import SQLiteStore

            return SQLiteStore(given, self._core.reactor)
        return given
