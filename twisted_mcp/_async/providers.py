"""Twisted's interfaces, for a type checker without mypy-zope, which does not see `@implementer`.

An annotation that takes a provider names the interface, or else anything with the right methods.
"""

from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from twisted.internet.interfaces import IStreamClientEndpoint, IStreamServerEndpoint

# A base for a class that users hand to Twisted. A checker then lets it pass for any interface.
if TYPE_CHECKING:
    Provider: TypeAlias = Any
else:
    Provider = object


class _ServerEndpoint(Protocol):
    """What has the methods of `IStreamServerEndpoint`."""

    def listen(self, factory: Any, /) -> Any: ...


class _ClientEndpoint(Protocol):
    """What has the methods of `IStreamClientEndpoint`."""

    def connect(self, factory: Any, /) -> Any: ...


class Renders(Protocol):
    """A web resource. `IResource` is not imported here, as that would load twisted.web."""

    def render(self, request: Any, /) -> Any: ...


ServerEndpointLike: TypeAlias = IStreamServerEndpoint | _ServerEndpoint
ClientEndpointLike: TypeAlias = IStreamClientEndpoint | _ClientEndpoint
