"""Redis or Valkey, as the bus and as a place where other features can keep things."""

from collections.abc import Awaitable, Callable, Coroutine
from functools import cached_property, partial
from importlib import import_module
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, TimeoutError, maybeDeferred, succeed
from twisted.internet.error import ConnectingCancelledError
from twisted.internet.protocol import Factory
from twisted.logger import Logger
from twisted.python.failure import Failure
from zope.interface import implementer

from .._async.cancellation import abandonable, inTime
from .._async.threads import Threads
from .._async.timers import Timer
from .._fetch.tls import isUntrusted
from .._server.parts import CannotStart
from .._wire.errors import BUSY, ProtocolError
from ..interfaces import IBus
from .redisaddress import Address
from .silence import Silence

Command = Callable[..., Awaitable[Any]]

_log = Logger("twisted_mcp")

TIMEOUT_SECONDS = 3.0
RETRY_SECONDS = 0.5
# A connection that is idle would never find out that its peer has vanished.
PING_SECONDS = 15.0
# The name that we connected to may lead to the new primary by now.
_DEMOTED = ("READONLY", "MASTERDOWN", "UNBLOCKED")
_PASSING_FAULTS = (*_DEMOTED, "LOADING", "BUSY", "OOM", "MISCONF", "NOREPLICAS", "ERR max number")


def _unavailable() -> ProtocolError:
    # Where it is and why it is away are for the log, not for clients.
    return ProtocolError(BUSY, "Redis is unavailable; try again later")


class _Refused(Exception):
    """Redis has answered with an error."""


@implementer(IBus)
class Redis:
    """A server's one Redis. It can be handed to others at once, and used after `start`.

    It has one connection for commands and one for events, which come and go together. Commands fail
    at once while they are down, where a `ClientService` would make them wait.
    """

    def __init__(self, url: str, reactor: Any, threads: Threads) -> None:
        self._url = url
        self._reactor = reactor
        self._threads = threads
        self._checks: list[Callable[[Command, Address], Awaitable[None]]] = []
        self._receive: Callable[[bytes], object] = lambda event: None
        self._missed: Callable[[], object] = lambda: None
        self._connections: list[Any] = []
        self._fault: str | None = "not connected yet"
        self._retry = Timer(reactor, lambda: self._begin(self._reconnect()))
        self._idle = Timer(reactor, lambda: self._begin(self._ping()))
        self._step: Deferred[None] = succeed(None)
        self._stopped = False

    @cached_property
    def address(self) -> Address:
        return Address.parse(self._url)

    @property
    def isAway(self) -> bool:
        return self._fault is not None

    def onConnect(self, check: Callable[[Command, Address], Awaitable[None]]) -> None:
        """Run `check` on each new connection, which is used only if that succeeds."""
        self._checks.append(check)

    async def start(self, process: str = "") -> None:
        """Raises for what waiting cannot cure. Redis being away does not stop a server."""
        self._process = process
        # Late, since txredisapi installs the default reactor; in a thread, since it is slow.
        self._library = await self._threads.run(
            partial(import_module, ".redisprotocols", __package__)
        )
        self._endpoint = self.address.endpoint(self._reactor)
        try:
            await self._connect()
        except _Refused as error:
            if not str(error).startswith(_PASSING_FAULTS):
                reason = self.address.withoutPassword(str(error))
                raise ValueError(f"{self.address} refused us: {reason}; check the URL") from None
            self._lost(error)
        except ConnectingCancelledError:
            raise CancelledError from None
        except (CannotStart, CancelledError):
            raise
        except Exception as error:
            if isUntrusted(error):
                raise ValueError(
                    f"TLS with {self.address} failed: {error!r}; "
                    "check its host name, and name its authority with ?ca=FILE"
                ) from None
            self._lost(error)

    def stop(self) -> None:
        self._stopped = True
        self._retry.cancel()
        self._step.cancel()
        self._drop()

    def connect(self, receive: Callable[[bytes], object], missed: Callable[[], object]) -> None:
        self._receive, self._missed = receive, missed

    async def publish(self, event: bytes) -> None:
        await self.command("PUBLISH", self.address.channel, event)

    async def publishTo(self, process: str, event: bytes) -> bool:
        """Send it to the one that was started with that name. Gives whether that is connected."""
        return bool(await self.command("PUBLISH", f"{self.address.channel}:{process}", event))

    def disconnect(self) -> None:
        """The connections stay until `stop`."""

    async def command(self, *words: Any) -> Any:
        """Raises `ProtocolError`, at once while Redis is away."""
        if self._fault is not None:
            raise _unavailable()
        connection = self._connections[0]
        try:
            return await self._ask(connection, *words)
        except _Refused as error:
            if str(error).startswith(_DEMOTED) and connection in self._connections:
                self._lost(error)
            raise ProtocolError(BUSY, f"Redis refused: {error}") from None
        except (TimeoutError, ConnectionError) as error:
            if connection in self._connections:
                self._lost(error)
            raise _unavailable() from None

    async def _reconnect(self) -> None:
        try:
            await self._connect()
        except Exception as error:
            self._lost(error)
        else:
            _log.info("{redis} is back", redis=str(self.address))
            self._missed()

    async def _ping(self) -> None:
        connections = self._connections
        try:
            for connection in connections:
                await self._ask(connection, "PING")
            await self._demandPrimary(connections[0])
        except Exception as error:
            if connections is self._connections:
                self._lost(error)
        else:
            if connections is self._connections:
                self._idle.set(PING_SECONDS)

    def _begin(self, step: Coroutine[Any, Any, None]) -> None:
        self._step = Deferred.fromCoroutine(step)

    async def _connect(self) -> None:
        try:
            commands = await self._open(self._library.Commands)
            await self._ask(commands, "SELECT", self.address.database)
            await self._demandPrimary(commands)
            for check in self._checks:
                await check(partial(self._ask, commands), self.address)
            events = await self._open(self._library.Events)
            events.messageReceived = lambda pattern, channel, text: self._receive(text.encode())
            for channel in (self.address.channel, f"{self.address.channel}:{self._process}"):
                await self._ask(events, "SUBSCRIBE", channel)
        except ConnectionError as error:
            # txredisapi says only that it was lost, even when a certificate was refused.
            causes = [each.cause for each in self._connections if each.cause is not None]
            self._drop()
            raise (causes[0] if causes else error) from None
        except BaseException:
            self._drop()
            raise
        self._fault = None
        self._idle.set(PING_SECONDS)

    async def _demandPrimary(self, connection: Any) -> None:
        """A replica takes what we publish without a word, and passes it to no other node."""
        try:
            role = await self._ask(connection, "ROLE")
        except _Refused as error:
            if str(error).startswith(_PASSING_FAULTS):
                raise
            # We may not be allowed to ask.
            return
        if role[0] == "slave":
            raise _Refused("READONLY it is a replica, and we need the primary")

    async def _open(self, kind: Any) -> Any:
        connection = kind(convertNumbers=False)
        factory = Factory.forProtocol(lambda: connection)
        # Or every attempt of an outage would be logged.
        factory.noisy = False
        await inTime(
            self._reactor, TIMEOUT_SECONDS, self._endpoint.connect(factory), TimeoutError()
        )
        self._connections.append(connection)
        connection.whenDisconnected().addCallback(self._disconnected)
        if self.address.credentials:
            await self._ask(connection, "AUTH", *self.address.credentials)
        return connection

    def _ask(self, connection: Any, *words: Any) -> Deferred[Any]:
        """Times out only on silence. Replies come in order, so any of them brings ours nearer."""

        def ended(outcome: Any) -> Any:
            silence.stop()
            if isinstance(outcome, Failure) and outcome.check(connection.Refusal):
                raise _Refused(outcome.getErrorMessage())
            if isinstance(outcome, Failure) and outcome.check(connection.Loss):
                raise ConnectionError(outcome.getErrorMessage())
            return outcome

        reply = abandonable(maybeDeferred(connection.execute_command, *words))
        giveUp = partial(reply.errback, TimeoutError())
        silence = Silence(self._reactor, TIMEOUT_SECONDS, giveUp, lambda: connection.arrivals)
        return reply.addBoth(ended)

    def _disconnected(self, connection: Any) -> None:
        if connection in self._connections and self._fault is None:
            self._lost(ConnectionError("the connection was lost"))

    def _lost(self, error: Exception) -> None:
        if self._stopped:
            return
        said = "it does not answer" if isinstance(error, TimeoutError) else str(error)
        fault = self.address.withoutPassword(said or repr(error))
        if fault != self._fault:
            _log.error("{redis} is unavailable: {fault}", redis=str(self.address), fault=fault)
        self._fault = fault
        self._drop()
        self._retry.set(RETRY_SECONDS)

    def _drop(self) -> None:
        self._idle.cancel()
        connections, self._connections = self._connections, []
        self._fault = self._fault or "it was closed"
        for connection in connections:
            connection.transport.abortConnection()
