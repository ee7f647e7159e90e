"""The parts that an application may supply itself."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from zope.interface import Interface

if TYPE_CHECKING:
    from twisted.internet.defer import Deferred

    from ._server.middleware import Request
    from ._toolset.call import Call
    from ._toolset.notices import Notifier

__all__ = ["IMiddleware", "IToolset"]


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
