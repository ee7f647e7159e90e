"""The streams that a server has open, and who is told of them."""

from collections import defaultdict
from collections.abc import Callable
from operator import attrgetter
from typing import Any, Protocol

from twisted.internet.defer import Deferred, DeferredList
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.once import Once
from .._server.parts import Part
from .._wire.errors import ProtocolError, busy, shuttingDown

_log = Logger("twisted_mcp")


class Stream(Protocol):
    """What a `Connection` is the public face of."""

    address: Any
    heardAt: float

    @property
    def closed(self) -> Once[None]: ...

    @property
    def isIdle(self) -> bool: ...

    def turnAway(self, error: ProtocolError) -> None: ...

    def drain(self, seconds: float) -> None: ...


class Connection:
    """One client on a stream."""

    def __init__(self, stream: Stream) -> None:
        self._stream = stream

    @property
    def address(self) -> Any:
        """The peer's address, as its transport gives it."""
        return self._stream.address

    def close(self, drain: float = 0) -> Deferred[None]:
        """Close it, giving open requests `drain` seconds to finish. Fires when it is closed."""
        closed = self.whenClosed()
        if not self._stream.closed.happened:
            self._stream.drain(drain)
        return closed

    def whenClosed(self) -> Deferred[None]:
        """Fires when it has closed, for whatever reason."""
        return self._stream.closed.wait()


class Observers:
    """The functions that were given to `Server.observe`, by event. One that fails harms nothing."""

    def __init__(self) -> None:
        self._observers: defaultdict[str, list[Callable[..., object]]] = defaultdict(list)

    def add(self, event: str, observer: Callable[..., object]) -> None:
        self._observers[event].append(observer)

    def tell(self, event: str, *arguments: Any) -> None:
        for observer in list(self._observers[event]):
            with _log.failuresHandled("An observer of {event} failed", event=event):
                observer(*arguments)


class Connections(Part):
    """Bounds the number of streams, and closes them with the server."""

    label = "the connections"

    def __init__(self, limit: int, observers: Observers) -> None:
        self._limit = limit
        self._observers = observers
        self._open: dict[Connection, Stream] = {}
        self._isClosing = False

    def makeRoom(self) -> None:
        """For one more, if need be in place of the longest idle. Raises `ProtocolError`."""
        if self._isClosing:
            raise shuttingDown()
        if len(self._open) >= self._limit:
            refusal = busy(f"{self._limit} connections are open (maxConnections)")
            idle = (each for each in self._open.values() if each.isIdle)
            if (longest := min(idle, key=attrgetter("heardAt"), default=None)) is None:
                raise refusal
            longest.turnAway(refusal)

    def add(self, connection: Connection, stream: Stream) -> None:
        self._open[connection] = stream
        self._observers.tell("connected", connection)

    def failed(self, connection: Connection, reason: Failure) -> None:
        if connection in self._open:
            self._observers.tell("failed", connection, reason)

    def remove(self, connection: Connection) -> None:
        if connection in self._open:
            del self._open[connection]
            self._observers.tell("disconnected", connection)

    def drain(self, seconds: float) -> Deferred[Any]:
        self._isClosing = True
        return DeferredList([each.close(seconds) for each in list(self._open)])
