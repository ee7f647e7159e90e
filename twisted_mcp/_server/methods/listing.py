"""The methods that list what a server offers, in pages."""

from collections.abc import Iterable
from functools import partial
from itertools import chain, islice
from typing import Any

from twisted.internet.defer import Deferred

from ..._wire.codec import JSON
from ..._wire.errors import INVALID_PARAMS, ProtocolError
from ..._wire.messages import optional
from ..catalog import Catalog, Numbered
from ..lifecycle.toolsets import Toolsets
from ..party import permits, reveals
from ..requests.methodtable import Method
from ..requests.request import ClientRequest
from ..running.invocation import Invocations
from ..settings import CoreSettings

# The number of the first resource that a template lists, which is past all that are declared.
_COMPUTED = 2**48


class Listing:
    """Lists what the caller may see. A cursor holds a position, so changes skip nothing."""

    def __init__(
        self, catalog: Catalog, toolsets: Toolsets, invocations: Invocations, settings: CoreSettings
    ) -> None:
        self._catalog = catalog
        self._toolsets = toolsets
        self._invocations = invocations
        self._settings = settings

    def methods(self) -> list[Method]:
        return [
            Method("tools/list", partial(self.page, "tools")),
            Method("prompts/list", partial(self.page, "prompts")),
            Method("resources/list", lambda it: Deferred.fromCoroutine(self._listResources(it))),
            Method("resources/templates/list", partial(self.page, "resourceTemplates")),
        ]

    def page(self, kind: str, request: ClientRequest, computed: Iterable[JSON] = ()) -> JSON:
        """The page that the request asks for, of the entries of a kind and then `computed`."""
        position = _positionOf(request, kind)
        isShown = partial(reveals, request, stepUp=self._settings.stepUp)
        items = chain(
            self._catalog.after(kind, position, isShown),
            (pair for pair in enumerate(computed, _COMPUTED) if pair[0] > position),
        )
        return self._page(kind, request, items)

    def pageOf(self, member: str, request: ClientRequest, items: Iterable[JSON]) -> JSON:
        """Like `page`, for `items` alone."""
        position = _positionOf(request, member)
        later = (pair for pair in enumerate(items) if pair[0] > position)
        return self._page(member, request, later)

    def _page(self, kind: str, request: ClientRequest, items: Iterable[Numbered]) -> JSON:
        size = self._settings.pageSize
        taken = list(islice(items, size + 1))
        result: JSON = {kind: [definition for _, definition in taken[:size]]}
        if len(taken) > size:
            result["nextCursor"] = f"{kind}:{taken[size - 1][0]}".encode().hex()
        return result | self._catalog.hints(request.caller)

    async def _listResources(self, request: ClientRequest) -> JSON:
        position = _positionOf(request, "resources")
        # Those of earlier pages, those of this one, and one to show that there is another.
        needed = max(position + 1 - _COMPUTED, 0) + self._settings.pageSize + 1
        found: list[Any] = []
        for entry in self._catalog.templates():
            if len(found) >= needed:
                break
            isOffered = permits(request, entry.scopes) and self._toolsets.isUsable(entry)
            if entry.listing is not None and isOffered:
                found += await self._invocations.consult(request, entry, entry.listing, {}, list)
        result = self.page("resources", request, found)
        if found:
            from ..._toolset.resources import listed

            result["resources"] = [listed(item) for item in result["resources"]]
        return result


def _positionOf(request: ClientRequest, kind: str) -> int:
    if not (cursor := optional(request.params, "cursor", str)):
        return -1
    try:
        named, position = bytes.fromhex(cursor).decode().split(":")
        if named == kind:
            return int(position)
    except ValueError:
        pass
    raise ProtocolError(
        INVALID_PARAMS, "the cursor is not one of this list's; start again without it"
    )
