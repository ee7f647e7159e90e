"""Telling clients that something has changed."""

from collections.abc import Hashable

import msgspec
from msgspec.structs import replace

from .._wire.messages import PROMPTS_CHANGED, RESOURCE_UPDATED, RESOURCES_CHANGED, TOOLS_CHANGED


class ServerNotice(msgspec.Struct, frozen=True):
    """Word that a list has changed or, with `uri`, that a resource has."""

    method: str
    uri: str | None = None
    # What a caller needs in order to hear of it.
    scopes: frozenset[str] = frozenset()
    # For an extension's own notice: what clients subscribe to, and its parameters as JSON text.
    topic: str | None = None
    params: str = "{}"
    # The one party that may hear of it, if not all may.
    audience: Hashable = None

    def guarded(self, scopes: frozenset[str]) -> "ServerNotice":
        return self if scopes <= self.scopes else replace(self, scopes=self.scopes | scopes)


class Notifier:
    """The change notices. Each may be sent from any thread."""

    def notifyResourceUpdated(self, uri: str) -> None:
        """Tell those who subscribed to `uri` that it is worth reading again."""
        if not isinstance(uri, str):
            raise TypeError(f"notifyResourceUpdated takes the URI as a string, not {uri!r}")
        self._notify(ServerNotice(RESOURCE_UPDATED, uri))

    def notifyToolsChanged(self) -> None:
        """Tell clients to list the tools again. Adding or removing one does this by itself."""
        self._notify(ServerNotice(TOOLS_CHANGED))

    def notifyPromptsChanged(self) -> None:
        """Tell clients to list the prompts again. Adding or removing one does this by itself."""
        self._notify(ServerNotice(PROMPTS_CHANGED))

    def notifyResourcesChanged(self) -> None:
        """Tell clients to list the resources again, as when a computed listing has changed."""
        self._notify(ServerNotice(RESOURCES_CHANGED))

    def _notify(self, notice: ServerNotice) -> None:
        raise NotImplementedError
