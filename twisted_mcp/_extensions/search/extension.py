"""The short list, `search_tools` and `call_tool`."""

from collections.abc import Callable, Collection, Iterable
from fnmatch import fnmatchcase
from inspect import isawaitable
from itertools import islice
from typing import Annotated, Any, Protocol

import attrs
from annotated_types import Interval
from msgspec.structs import replace
from twisted.internet.defer import Deferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._schema.shape import Mismatch
from ..._server.catalog import unknownEntry
from ..._server.extensions import Extension, Wrapper
from ..._server.host import ExtensionHost
from ..._server.requests.endings import Cause
from ..._server.requests.exchange import Outcome, eventually
from ..._server.requests.methodtable import Method
from ..._server.requests.request import ClientRequest, Handle, Layer
from ..._server.running.suspension import callOf
from ..._toolset.call import Call
from ..._toolset.entry import Entry
from ..._toolset.tools import declareTool, toolError
from ..._wire.codec import JSON, encode
from ..._wire.errors import ProtocolError, ToolError
from ..._wire.messages import memberAt, optional, present
from .. import UNWRAPPED
from .index import MAX_FOUND, WordIndex

_log = Logger("twisted_mcp")

_SEARCH, _CALL = "search_tools", "call_tool"
_CANNOT_RUN = f"{_CALL} cannot run that tool; find another with {_SEARCH}"
_LONGEST_QUERY = 2000
# The room for definitions where there is no `maxResultChars`.
_USUAL_CHARACTERS = 30_000


class SearchSettings(Protocol):
    """The settings of a `Server` that this reads."""

    keepListed: Collection[str]
    ranker: Callable[[str, list[JSON]], Any] | None
    maxResultChars: int | None


class Search(Extension):
    """Stands outside the middleware. `dispatch` serves a request from the outermost layer on.

    `others` names the further tools of the server's own, which stay listed and so are never found.
    """

    label = "tool search"

    def __init__(
        self, host: ExtensionHost, settings: SearchSettings, dispatch: Handle, others: Iterable[str]
    ) -> None:
        self._host = host
        self._settings = settings
        self._dispatch = dispatch
        self._unchecked = list(settings.keepListed)
        self._ownNames = {_SEARCH, _CALL, *others}
        self._index = WordIndex(host.reactor)
        self._callTool = declareTool(self._call, {"name": _CALL})
        self.tools = [
            declareTool(self._search, {"name": _SEARCH, "readOnly": True}),
            self._callTool,
        ]

    def layers(self) -> list[Layer]:
        return [self._around]

    def aroundCall(self, entry: Entry) -> Wrapper | None:
        return _notForModel if entry.kind == "tools" and not _isForModel(entry.definition) else None

    async def stop(self) -> None:
        self._index.close()

    async def _search(
        self, query: str, call: Call, limit: Annotated[int, Interval(ge=1)] = 5
    ) -> Any:
        """Find tools of this server, most of which are not listed. Run one with call_tool.

        @param query: Words for what the tool should do, or its name. If none fits, try others.
        @param limit: The most tools to give.
        """
        listed = await self._wholeList(callOf(call).request)
        tools = {each["name"]: each for each in listed if "_meta" not in each or _isForModel(each)}
        for own in self._ownNames:
            tools.pop(own, None)
        query = query.strip()[:_LONGEST_QUERY]
        ranking = (self._settings.ranker or self._index.rank)(query, list(tools.values()))
        names = dict.fromkeys([query, *(await ranking if isawaitable(ranking) else ranking)])
        found = islice(filter(None, map(tools.get, names)), min(limit, MAX_FOUND))
        return _fitted(list(found), self._settings.maxResultChars or _USUAL_CHARACTERS)

    def _call(self, name: str, arguments: dict[str, Any] | None = None) -> None:
        """Run a tool that search_tools has found.

        @param name: The tool's name.
        @param arguments: Its arguments, as its inputSchema describes them.
        """
        # Any call that can be made has been unwrapped before it could come here.
        raise ToolError(_CANNOT_RUN)

    def _around(self, request: ClientRequest, proceed: Handle) -> Outcome:
        if request.isPassed:
            # The process that the client has reached does all this.
            return proceed(request)
        if request.method == "tools/list":
            return Deferred.fromCoroutine(self._list(request, proceed))
        if request.method == "tools/call" and (meant := self._meantBy(request.params)):
            # A host sends no headers for the arguments of a tool that it was not listed.
            meta = request.meta | {UNWRAPPED: True}
            params = request.params | meant | {"_meta": meta}
            request = replace(request, params=params, meta=meta, checkHeaders=None)
            request.exchange.rewritten(request.params, request.caller)
            return eventually(self._dispatch, request).addErrback(_adviseSearch, request)
        return proceed(request)

    def _meantBy(self, params: JSON) -> JSON | None:
        """The name and arguments in a sound `call_tool`. The tool itself refuses any other."""
        if params.get("name") != _CALL:
            return None
        given = optional(params, "arguments", dict)
        try:
            taken = self._callTool.invoker.prepare(given, params, self._host.settings.ignoreExtras)
        except (Mismatch, RecursionError):
            return None
        # Models often write an object as a string of JSON. Any other goes on just as it came.
        source = taken if isinstance(given.get("arguments"), str) else given
        name, arguments = given["name"], source.get("arguments") or {}
        return None if name == _CALL else {"name": name, "arguments": arguments}

    async def _list(self, request: ClientRequest, proceed: Handle) -> JSON:
        """All pages as one, since those of a short list would mostly be empty."""
        pages = [await eventually(proceed, request)]
        while cursor := pages[-1].get("nextCursor"):
            following = replace(request, params=request.params | {"cursor": cursor})
            pages.append(await eventually(proceed, following))
        tools = [each for page in pages for each in page["tools"]]
        if not isinstance(request.exchange.channel, _Listener):
            tools = list(filter(self._staysListed, tools))
            self._checkPatterns()
        isPrivate = any(page.get("cacheScope") == "private" for page in pages)
        return pages[-1] | present(tools=tools, cacheScope="private" if isPrivate else None)

    def _checkPatterns(self) -> None:
        """At the first list, since upstreams have no tools until then."""
        while self._unchecked:
            pattern = self._unchecked.pop()
            if not any(fnmatchcase(each.key, pattern) for each in self._host.entries("tools")):
                _log.warn("keepListed has {pattern!r}, which no tool matches", pattern=pattern)

    def _staysListed(self, tool: JSON) -> bool:
        isKept = any(fnmatchcase(tool["name"], each) for each in self._settings.keepListed)
        # A host lets a view call only what is listed.
        return tool["name"] in self._ownNames or isKept or not _isForModel(tool)

    def _wholeList(self, request: ClientRequest) -> Deferred[list[JSON]]:
        """By a request of its own, which middleware, the gateway and other processes all serve."""

        def serve(listing: ClientRequest) -> Outcome:
            return self._dispatch(replace(listing, isInBackground=False))

        listener = _Listener(
            Deferred(lambda _: asking.cancel()), request.exchange.channel.peerAddress
        )
        whose = request.caller, request.origin, request.share
        asking = self._host.backgroundRequest(listener, *whose, isLogged=False)
        params = {"_meta": request.meta}
        asking.start(Method("tools/list", serve), request.exchange.id, params, request.peer, 1)
        return listener.tools


@attrs.frozen
class _Listener:
    """The channel on which a search gets the list."""

    tools: Deferred[list[JSON]]
    peerAddress: str | None

    def reply(self, message: Any) -> None:
        if message is not None and "error" in message:
            self.tools.errback(ProtocolError(**message["error"]))
        elif message is not None:
            self.tools.callback(message["result"]["tools"])

    def send(self, message: JSON) -> None:
        pass

    def congested(self) -> bool:
        return False

    def reconnect(self, delay: float) -> None:
        pass


def _isForModel(tool: JSON) -> bool:
    """Whether it is for more than a view, such as for the button by which a user confirms."""
    visibility = memberAt(tool, "_meta", "ui", "visibility")
    return not isinstance(visibility, list) or "model" in visibility


def _notForModel(call: Call, arguments: JSON, proceed: Callable[[], Outcome]) -> Outcome:
    """A host keeps its model from such a tool, but cannot see one behind `call_tool`."""
    return toolError(_CANNOT_RUN) if UNWRAPPED in call.meta else proceed()


def _fitted(found: list[JSON], room: int) -> JSON:
    """As many whole definitions as fit, but at least one, and the names of the rest."""

    def answer(whole: int) -> JSON:
        return present(tools=found[:whole], leftOut=[it["name"] for it in found[whole:]] or None)

    counts = range(min(len(found), 1), len(found))
    tooMany = (each for each in counts if len(encode(answer(each + 1)).decode()) > room)
    return answer(next(tooMany, len(found)))


def _adviseSearch(failure: Failure, request: ClientRequest) -> JSON:
    """A model has chosen the name, so it must be able to read that it was wrong."""
    error, usual = failure.value, unknownEntry("tools", request.params["name"]).message
    if not (isinstance(error, ProtocolError) and error.message.startswith(usual)):
        failure.raiseException()
    if request.exchange.record is None:
        request.exchange.blame(Cause.BAD_REQUEST)
    advice = f"{usual.rpartition(';')[0]}; find a tool with {_SEARCH}"
    return toolError(error.message.replace(usual, advice))
