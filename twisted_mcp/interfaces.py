"""The parts that an application may supply itself."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from zope.interface import Interface

if TYPE_CHECKING:
    from twisted.internet.defer import Deferred

    from ._server.middleware import Request
    from ._toolset.call import Call
    from ._toolset.notices import Notifier

__all__ = ["IBus", "IMiddleware", "ITaskStore", "ITokenVerifier", "IToolset"]


class IToolset(Interface):
    """A toolset whose contents come from elsewhere than decorated functions, as a gateway's do.

    The server pages, validates and routes for it. Each method may return a value, a Deferred
    or a coroutine.
    """

    def start(notifier: Notifier) -> Any:
        """Get ready. Keep `notifier`: it has the four `notify...` methods of a `Toolset`.

        A list-changed notice, sent on the reactor thread, has `definitions` called again.
        """

    def definitions() -> Any:
        """A dict with any of `tools`, `prompts`, `resources` and `resourceTemplates`.

        Each is a list of definitions in MCP's own form.
        """

    def handle(method: str, name: str, arguments: dict[str, Any], call: Call) -> Any:
        """Answer `tools/call`, `prompts/get` or `resources/read` as a decorated function would.

        `name` is the definition's name, URI or URI template.
        """

    def stop() -> Any:
        """Release what `start` took."""


class IMiddleware(Interface):
    """Wraps every request. A plain function of the same signature will do."""

    def __call__(request: Request, proceed: Callable[[Request], Deferred[dict[str, Any]]]) -> Any:
        """Give the request's result, usually that of `proceed(request)`.

        Change the request first, change the result after, or raise `ProtocolError` to refuse.
        """


class ITokenVerifier(Interface):
    """Says whose a bearer token is."""

    def verify(token: str) -> Any:
        """A `Caller`, or `None` for a token that is not valid here; or a Deferred or coroutine.

        Raise `ProtocolError` when there is no telling just now, and the client gets a 503.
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
