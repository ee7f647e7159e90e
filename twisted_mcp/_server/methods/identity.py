"""What a server says of itself."""

from functools import cached_property

from ..._toolset.packages import packageOf
from ..._toolset.registry import Registry
from ..._wire.codec import JSON
from ..._wire.messages import SERVER_INFO, present
from ..._wire.revisions import LIBRARY_VERSION, NO_VERSION, REVISIONS
from ..catalog import Catalog
from ..extensions import Extensions
from ..party import Asker, permits
from ..requests.methodtable import Era, Method
from ..requests.request import ClientRequest
from ..settings import CoreSettings


def nameAndVersion(
    settings: CoreSettings, catalog: Catalog, toolsets: list[Registry]
) -> tuple[str, str]:
    """What the settings do not give comes from `toolsets`, and from the package that has them."""
    named = [each for each in toolsets if each.name]
    # The version must be that of whoever chose the name.
    makers = [catalog] if settings.name else named or toolsets
    packages = {packageOf(each.home) if each.home else None for each in makers}
    package = packages.pop() if len(packages) == 1 else None
    name = settings.name or "+".join(str(each.name) for each in named)
    if package is not None and not package.isLibrary:
        return name or package.name, settings.version or package.version
    return name or "twisted_mcp", settings.version or (NO_VERSION if name else LIBRARY_VERSION)


class Identity:
    """A server's name, instructions and capabilities, and the method `server/discover`."""

    def __init__(self, catalog: Catalog, extensions: Extensions, settings: CoreSettings) -> None:
        self._catalog = catalog
        self._extensions = extensions
        self._settings = settings

    def methods(self) -> list[Method]:
        return [Method("server/discover", self._discover, Era.STATELESS)]

    def meta(self, asker: Asker | None) -> JSON:
        """The `_meta` of a stateless result for `asker`, or of one that anybody may be given."""
        # A bridge is known by what its server said last, which a restart can change.
        if self._namer is not None and (info := self._namer.info):
            return {SERVER_INFO: {"name": info["name"], "version": info["version"]}}
        if asker is None or not self._hasGuardedName:
            return self._openMeta
        return self._metaOf([each for each in self._toolsets if permits(asker, each.scopes)])

    def introduction(self, asker: Asker) -> JSON:
        """The name and version, with the title and icons that would be a burden on every result."""
        relayed = None if self._namer is None else self._namer.info
        return {**(relayed or {}), **self._settings.about, **self.meta(asker)[SERVER_INFO]}

    def instructions(self, asker: Asker) -> str | None:
        """The server's own, or else those of the toolsets that `asker` may use, outermost first."""
        texts = [
            toolset.instructions
            for toolset, scopes in self._catalog.toolsets()
            if toolset.instructions and permits(asker, scopes)
        ]
        return self._settings.instructions or "\n\n".join(dict.fromkeys(texts)) or None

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
            instructions=self.instructions(request),
            _meta={SERVER_INFO: self.introduction(request)},
            **self._catalog.hints(request.caller),
        )

    @cached_property
    def _toolsets(self) -> list[Registry]:
        return list(self._catalog.mounts)

    @cached_property
    def _namer(self) -> Registry | None:
        """The one toolset that gives the server its name, if that is how it gets one."""
        named = [each for each in self._toolsets if each.name]
        isChosen = self._settings.name or self._settings.version
        return named[0] if len(named) == 1 and not isChosen else None

    @cached_property
    def _hasGuardedName(self) -> bool:
        return any(each.scopes for each in self._toolsets if each.name)

    @cached_property
    def _openMeta(self) -> JSON:
        return self._metaOf([each for each in self._toolsets if not (each.name and each.scopes)])

    def _metaOf(self, toolsets: list[Registry]) -> JSON:
        name, version = nameAndVersion(self._settings, self._catalog, toolsets)
        return {SERVER_INFO: {"name": name, "version": version}}
