"""What a toolset of a user's own class provides."""

from typing import Any, Protocol, TypeAlias

from zope.interface import Interface

from .call import Call
from .notices import Notifier


class IToolset(Interface):
    """A toolset whose contents come from elsewhere than decorated functions, as a gateway's do.

    The server pages, validates and routes for it. Each method may return a value, a Deferred
    or a coroutine.
    """

    def start(notifier: Notifier) -> Any:
        """Get ready. Keep `notifier`: it has the four `notify...` methods of a `Toolset`.

        A list-changed notice has `definitions` called again.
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


class _Toolset(Protocol):
    """What has the methods of `IToolset`."""

    def start(self, notifier: Notifier, /) -> Any: ...
    def definitions(self) -> Any: ...
    def handle(self, method: str, name: str, arguments: dict[str, Any], call: Call, /) -> Any: ...
    def stop(self) -> Any: ...


# For annotations, since a type checker without mypy-zope does not see `@implementer`.
ToolsetLike: TypeAlias = IToolset | _Toolset
