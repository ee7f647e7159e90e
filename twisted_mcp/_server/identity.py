"""What a server says of itself."""

from functools import cached_property

from .._toolset.registry import Registry
from .._wire.codec import JSON
from .._wire.messages import SERVER_INFO, present
from .._wire.revisions import LIBRARY_VERSION, REVISIONS
from .catalog import Catalog
from .extensions import Extensions
from .methods import Era, Method
from .request import ClientRequest
from .settings import CoreSettings


class Identity:
    """A server's name, instructions and capabilities, and the method `server/discover`."""

    def __init__(self, catalog: Catalog, extensions: Extensions, settings: CoreSettings) -> None:
        self._catalog = catalog
        self._extensions = extensions
        self._settings = settings

    def methods(self) -> list[Method]:
        return [Method("server/discover", self._discover, Era.STATELESS)]

    @cached_property
    def meta(self) -> JSON:
        """The `_meta` of every stateless result."""
        names = [toolset.name for toolset in self._catalog.mounts if toolset.name]
        name = self._settings.name or "+".join(names) or "twisted_mcp"
        return {SERVER_INFO: {"name": name, "version": self._settings.version or LIBRARY_VERSION}}

    def introduction(self) -> JSON:
        """The name and version, with the title and icons that would be a burden on every result."""
        return {**self._settings.about, **self.meta[SERVER_INFO]}

    def instructions(self) -> str | None:
        """The server's own, or else those of its toolsets, outermost first."""
        return (
            self._settings.instructions
            or "\n\n".join(dict.fromkeys(_instructions(self._catalog)))
            or None
        )

    def capabilities(self, era: Era) -> JSON:
        # All of the core's, always: a toolset can gain any kind of thing while it runs.
        return present(
            tools={"listChanged": True},
            prompts={"listChanged": True},
            resources={"listChanged": True, "subscribe": True},
            completions={},
            logging={},
            extensions=self._extensions.capabilities(era) or None,
        )

    def _discover(self, request: ClientRequest) -> JSON:
        return present(
            supportedVersions=list(REVISIONS),
            capabilities=self.capabilities(Era.STATELESS),
            instructions=self.instructions(),
            _meta={SERVER_INFO: self.introduction()},
            **self._catalog.hints(request.caller),
        )


def _instructions(registry: Registry) -> list[str]:
    below = [text for child in list(registry.mounts) for text in _instructions(child)]
    return [registry.instructions, *below] if registry.instructions else below
