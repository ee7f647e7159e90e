"""The parts that an application may supply itself."""

from collections.abc import Callable, Iterable, Mapping
from typing import Any, Protocol, TypeAlias

from zope.interface import Interface

from ._server.dispatch.middleware import IMiddleware
from ._toolset.interface import IToolset

__all__ = ["IBus", "IExtension", "IMiddleware", "ITaskStore", "ITokenVerifier", "IToolset"]


class IExtension(Interface):
    """An addition to the protocol, for `Server(extensions=[...])`."""

    def identifier() -> str:
        """Its name among the capability `extensions`, such as `com.example/locks`."""

    def capability() -> dict[str, Any]:
        """The settings that clients find under that name. It may be empty."""

    def methods() -> Iterable[Any]:
        """An `ExtensionMethod` for each kind of request that it answers."""

    def start(notify: Callable[..., None]) -> Any:
        """Get ready, after the toolsets have. It may return a Deferred or a coroutine.

        Keep `notify`. From any thread, `notify(method, params=None, *, scopes=())` sends a
        notification to the clients that follow this extension, and have `scopes`.
        """

    def stop() -> Any:
        """Release what `start` took, once requests have drained. It too may take its time."""


class ITokenVerifier(Interface):
    """Says whose a bearer token is."""

    def verify(token: str) -> Any:
        """A `Caller`, or `None` for a token that is not valid here; or a Deferred or coroutine.

        Raise `ProtocolError` when there is no telling just now, and the client gets a 503.
        It is called only while the server is started, so it can use what a start-up hook opens.
        """


class ITaskStore(Interface):
    """Keeps tasks. Each has an id, opaque ASCII data, a version, and a time at which it is due.

    Each method is atomic, and may return a value, a Deferred or a coroutine. A change is as
    durable as the store can make it before its method finishes, or else the method fails.
    Clients are told the message of a `ProtocolError`; any other error is only logged.
    """

    def open() -> Any:
        """Get ready. Fail if what is stored has a format that is too new."""

    def add(id: str, data: bytes, due: float, limit: int) -> Any:
        """Keep a new task at version 1 and give `True`; or `False` if `limit` are kept already."""

    def get(id: str) -> Any:
        """`(version, data, due)`, or `None`."""

    def replace(id: str, version: int, data: bytes | None, due: float) -> Any:
        """If the task is at `version`, move it to the next, or remove it if `data` is `None`.

        Gives whether it was.
        """

    def renew(versions: Mapping[str, int], due: float) -> Any:
        """Set the due time of each task that is at its version. Gives the ids of the others."""

    def overdue(now: float, limit: int) -> Any:
        """The ids of up to `limit` tasks that are due at `now` or earlier."""

    def close() -> Any:
        """Release what `open` took."""


class IBus(Interface):
    """Carries events, in order, between the processes that serve one endpoint.

    Each method may return a value, a Deferred or a coroutine. Clients are told the message of a
    `ProtocolError`; any other error is only logged.
    """

    def connect(receive: Callable[[bytes], object], missed: Callable[[], object]) -> Any:
        """From now on call `receive` with each event, and `missed` after any may have been lost."""

    def publish(event: bytes) -> Any:
        """Send UTF-8 text to every process, or fail quickly. It may come back to this one."""

    def disconnect() -> Any:
        """Release what `connect` took."""


# A type checker without mypy-zope does not see `@implementer`. So our annotations take, besides
# each interface, anything that has its methods.


class _Extension(Protocol):
    """What has the methods of `IExtension`."""

    def identifier(self) -> str: ...
    def capability(self) -> Mapping[str, Any]: ...
    def methods(self) -> Iterable[Any]: ...
    def start(self, notify: Callable[..., None], /) -> Any: ...
    def stop(self) -> Any: ...


class _TokenVerifier(Protocol):
    """What has the methods of `ITokenVerifier`."""

    def verify(self, token: str, /) -> Any: ...


class _TaskStore(Protocol):
    """What has the methods of `ITaskStore`."""

    def open(self) -> Any: ...
    def add(self, id: str, data: bytes, due: float, limit: int, /) -> Any: ...
    def get(self, id: str, /) -> Any: ...
    def replace(self, id: str, version: int, data: bytes | None, due: float, /) -> Any: ...
    def renew(self, versions: Mapping[str, int], due: float, /) -> Any: ...
    def overdue(self, now: float, limit: int, /) -> Any: ...
    def close(self) -> Any: ...


class _Bus(Protocol):
    """What has the methods of `IBus`."""

    def connect(self, receive: Callable[[bytes], Any], missed: Callable[[], Any], /) -> Any: ...
    def publish(self, event: bytes, /) -> Any: ...
    def disconnect(self) -> Any: ...


ExtensionLike: TypeAlias = IExtension | _Extension
TokenVerifierLike: TypeAlias = ITokenVerifier | _TokenVerifier
TaskStoreLike: TypeAlias = ITaskStore | _TaskStore
BusLike: TypeAlias = IBus | _Bus
