"""Redis or Valkey, as the bus and as a place where other features can keep things."""

from collections.abc import Awaitable, Callable
from functools import cached_property
from importlib import import_module
from typing import Any

from zope.interface import implementer

from .._async.threads import Threads
from ..interfaces import IBus
from .redisaddress import Address

Command = Callable[..., Awaitable[Any]]


@implementer(IBus)
class Redis:
    """A server's one Redis. It can be handed to others at once, and used after `start`."""

    def __init__(self, url: str, reactor: Any, threads: Threads) -> None:
        self._url = url
        self._reactor = reactor
        self._threads = threads
        self._checks: list[Callable[[Command, Address], Awaitable[None]]] = []
        self._receive: Callable[[bytes], object] = lambda event: None
        self._missed: Callable[[], object] = lambda: None
        self._connection: Any = None

    @cached_property
    def address(self) -> Address:
        return Address.parse(self._url)

    def onConnect(self, check: Callable[[Command, Address], Awaitable[None]]) -> None:
        """Run `check` on each new connection, which is used only if that succeeds."""
        self._checks.append(check)

    async def start(self) -> None:
        """Raises for what waiting cannot cure. Redis being away does not stop a server."""
        # Late, since txredisapi installs the default reactor; in a thread, since it is slow.
        await self._threads.run(lambda: import_module(".redisconnection", __package__))
        from .redisconnection import RedisConnection

        self._connection = RedisConnection(
            self.address,
            self._reactor,
            self._checks,
            lambda event: self._receive(event),
            lambda: self._missed(),
        )
        await self._connection.start()

    def stop(self) -> None:
        if self._connection is not None:
            self._connection.stop()

    async def command(self, *words: Any) -> Any:
        """Raises `ProtocolError`, at once while Redis is away."""
        return await self._connection.command(*words)

    def connect(self, receive: Callable[[bytes], object], missed: Callable[[], object]) -> None:
        self._receive, self._missed = receive, missed

    async def publish(self, event: bytes) -> None:
        await self.command("PUBLISH", self.address.channel, event)

    def disconnect(self) -> None:
        """The connection stays until `stop`."""
