"""The capability, the list for a host without views, and a view's calls under a prefix."""

from collections.abc import Callable
from functools import partial
from typing import cast

from msgspec.structs import replace

from ..._server.extensions import Extension, Wrapper
from ..._server.host import ExtensionHost
from ..._server.party import permits
from ..._server.requests.exchange import Outcome
from ..._server.requests.methodtable import Era
from ..._server.requests.request import ClientRequest, Handle, Layer
from ..._toolset.call import Call
from ..._toolset.entry import Entry
from ..._toolset.tools import Tool
from ..._wire.codec import JSON, quoted
from ..._wire.errors import INVALID_PARAMS, ProtocolError
from .protocol import EXTENSION, MIME_TYPE, declaresViews, hasView, isVisibleTo, memberAt

# The member of a result's `_meta` that tells a view what to put before the names of its tools.
PREFIX = "twisted-mcp/prefix"


class Apps(Extension):
    """Serves the tools that have `_meta.ui`, each host according to whether it shows views.

    A view knows its tools by the names that they were declared with, which a mount changes. So a
    result tells the view its prefix. For a view that does not read that, a name that is unknown
    is tried under the prefixes that have views.
    """

    label = "Apps"

    def __init__(self, host: ExtensionHost) -> None:
        self._host = host

    def capabilities(self, era: Era) -> JSON:
        if any(hasView(tool.definition) for tool in self._host.entries("tools")):
            return {EXTENSION: {"mimeTypes": [MIME_TYPE]}}
        return {}

    def layers(self) -> list[Layer]:
        return [self._around]

    def aroundCall(self, entry: Entry) -> Wrapper | None:
        needsPrefix = isinstance(entry, Tool) and entry.prefix and hasView(entry.definition)
        return partial(_tellPrefix, entry.prefix) if needsPrefix else None

    def _around(self, request: ClientRequest, proceed: Handle) -> Outcome:
        if request.method == "tools/list":
            return _amended(proceed(request), partial(self._listFor, request))
        if request.method == "tools/call" and declaresViews(request.peer.capabilities):
            return self._call(request, proceed)
        return proceed(request)

    def _listFor(self, request: ClientRequest, page: JSON) -> JSON:
        # A host without views does not know `visibility`, and would offer these to its model.
        forModel = [each for each in page.get("tools", ()) if isVisibleTo("model", each)]
        if len(forModel) == len(page.get("tools", ())):
            return page
        # The page depends on who asks, so a shared cache must not keep it.
        page = page | {"cacheScope": "private"}
        return page if declaresViews(request.peer.capabilities) else page | {"tools": forModel}

    def _call(self, request: ClientRequest, proceed: Handle) -> Outcome:
        name = request.params.get("name")
        if not isinstance(name, str):
            return proceed(request)
        tool = self._host.entry("tools", name)
        if tool is None and (tool := self._meantBy(name, request)) is not None:
            # Here, so that middleware and the logs have the name of the tool that runs.
            request = replace(request, params=request.params | {"name": tool.key})
            request.exchange.rewritten(request.params, request.caller)
        return proceed(request)

    def _meantBy(self, name: str, request: ClientRequest) -> Tool | None:
        """The one tool that some view knows by `name`."""
        tools = cast("list[Tool]", self._host.entries("tools"))
        prefixes = {tool.prefix for tool in tools if tool.prefix and hasView(tool.definition)}
        meant = [
            tool
            for tool in tools
            if tool.key.endswith(name)
            and (prefix := tool.key.removesuffix(name)) in prefixes
            and tool.prefix.startswith(prefix)
            and isVisibleTo("app", tool.definition)
        ]
        if len(meant) > 1:
            # One that is hidden from this caller must neither show nor stand in the way.
            meant = [tool for tool in meant if permits(request, tool.scopes)]
        if len(meant) > 1:
            raise ProtocolError(
                INVALID_PARAMS,
                f"{quoted(name)} is a tool of several mounts; a view must put before it the "
                f'prefix that its result has in _meta["{PREFIX}"]',
            )
        return meant[0] if meant else None


def _tellPrefix(
    prefix: str, call: Call, arguments: JSON, proceed: Callable[[], Outcome]
) -> Outcome:
    if not declaresViews(call.capabilities):
        return proceed()
    return _amended(proceed(), partial(_withPrefix, prefix))


def _withPrefix(prefix: str, result: JSON) -> JSON:
    # A result that is relayed from another server may have the prefix of a mount there.
    inner = memberAt(result, "_meta", PREFIX)
    whole = prefix + inner if isinstance(inner, str) else prefix
    return result | {"_meta": {**(result.get("_meta") or {}), PREFIX: whole}}


def _amended(outcome: Outcome, amend: Callable[[JSON], JSON]) -> Outcome:
    return amend(outcome) if isinstance(outcome, dict) else outcome.addCallback(amend)
