"""Where the gateway meets the core."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, cast

import attrs
from msgspec.structs import replace
from twisted.internet.defer import Deferred, DeferredList
from twisted.python.failure import Failure

from .._async.cancellation import abandonable
from .._client.members import lenient
from .._client.session.tasks import TASKS
from .._server.catalog import authorize, demandScopes
from .._server.extensions import Extension, Wrapper
from .._server.host import ExtensionHost
from .._server.party import permits
from .._server.requests.endings import Cause
from .._server.requests.exchange import Outcome, eventually
from .._server.requests.methodtable import Era, Method
from .._server.requests.request import ClientRequest, Handle, Layer
from .._server.running.suspension import callOf
from .._toolset.call import Call
from .._toolset.entry import Entry
from .._toolset.notices import ServerNotice
from .._toolset.registry import Registry
from .._wire.codec import JSON
from .._wire.errors import INTERNAL_ERROR, METHOD_NOT_FOUND, ProtocolError
from .._wire.messages import optional
from .._wire.multibroker import MULTIBROKER
from .connections.source import CONNECT_SECONDS
from .connections.translation import ANY_CLIENT
from .entries import BY_NAME, ORIGINAL, UpstreamEntry, shortened
from .lifecycle import UpstreamLifecycle
from .ownlists import amendedPage, ownEntry
from .relaying import RunningUpstream
from .subscribing import Subscribing
from .tickets import TASK_PREFIX, Tickets, noSuchTask
from .uris import Mounted, URIs
from .visitor import Visitor

if TYPE_CHECKING:
    from .credentials.asking import Credentials
    from .routing import Routing

_LISTS = {
    "tools/list": "tools",
    "prompts/list": "prompts",
    "resources/list": "resources",
    "resources/templates/list": "resourceTemplates",
}
_TASK_METHODS = ("tasks/get", "tasks/update", "tasks/cancel")
# How long after an upstream began to start, or to change, each method still waits for it. A client
# may take a server that is silent for five seconds at first for an older one.
_PATIENCE = {
    **dict.fromkeys(("initialize", "server/discover"), 3.0),
    **dict.fromkeys((*_LISTS, "resources/read", "completion/complete"), 5.0),
    **dict.fromkeys(("resources/subscribe", "subscriptions/listen", *_TASK_METHODS), 5.0),
}


class Gateway(Extension):
    """Hands each upstream the requests for its entries, and those that can only be meant for it.

    It is the `Front` of the upstreams in one server.
    """

    label = "the gateway"

    def __init__(self, host: ExtensionHost) -> None:
        self._host = host
        self.tickets = Tickets(host.sealer, host.reactor)
        state = host.settings.state
        self.state = None if state is None else Path(state).expanduser().absolute()
        self._uris = URIs(host, self._mounted)
        self._subscribing = Subscribing(self, self._uris, _upstreamOf)
        # Whom upstreams are started for: the host on stdio while it is alone, or else anyone.
        self._audience: Visitor | None = None
        self._anyone = Visitor(self, None, None, ANY_CLIENT)
        self.credentials: Credentials | None = None
        self._routing: Routing | None = None
        if host.owners is not None:
            from . import routing

            parts = self._uris, self._subscribing, self._mounted, _upstreamOf
            self._routing = routing.Routing(self, host, *parts)
        self._watches = self._routing.watches if self._routing else self._subscribing
        host.observeWatched(self._watches.changed)
        host.follow(self._expect)

    def methods(self) -> list[Method]:
        return self._routing.watches.methods() if self._routing else []

    def layers(self) -> list[Layer]:
        return [self._onceListed, *([self._routing.watches.subscribe] if self._routing else [])]

    def aroundMethods(self) -> dict[str | None, Layer]:
        layers: dict[str | None, Layer] = {
            **dict.fromkeys(BY_NAME, self._byName),
            **dict.fromkeys(_LISTS, self._list),
            "resources/read": partial(self._onceConnected, self._read),
            "completion/complete": partial(self._onceConnected, self._complete),
            **dict.fromkeys(_TASK_METHODS, self._task),
            None: self._other,
        }
        return self._routing.around(layers) if self._routing else layers

    def capabilities(self, era: Era) -> JSON:
        """Only an upstream that is the whole server can be passed its extensions' methods."""
        return {
            name: value
            for _, upstream in self._mounted()
            if upstream.terms.isSole
            for name, value in lenient(upstream.capabilities or {}, "extensions", dict).items()
            if name not in (TASKS, MULTIBROKER)
        }

    def aroundCall(self, entry: Entry) -> Wrapper | None:
        return self._introduce if ORIGINAL in entry.extensionOptions else None

    def trouble(self) -> str | None:
        upstreams = upstreamsOf(self._host)
        down = sum(not each.isUp for each in upstreams)
        return f"{down} of {len(upstreams)} upstreams are down" if down else None

    async def stop(self) -> None:
        self._host.unfollow(self._expect)
        self._watches.stop()
        # All at once, since their toolsets' hooks come in turn, and a child may be slow to end.
        for lifecycle in self._host.toolsetData(Gateway):
            lifecycle.closing()

    def notify(self, notice: ServerNotice) -> None:
        self._host.notify(notice)

    def published(self, toolset: Registry, kind: str, given: JSON, visitor: Visitor) -> JSON:
        return self._uris.inDefinition(toolset, kind, given, visitor)

    def mendLinks(self, result: JSON, entry: Entry, visitor: Visitor) -> None:
        if (upstream := _upstreamOf(entry)) is not None:
            self._uris.inResult(result, upstream, visitor)

    def resourcesChanged(self) -> None:
        self._watches.lookAgain()

    def _expect(self, entry: Entry) -> None:
        if isinstance(entry, UpstreamEntry):
            _lifecycleOf(entry).expect(self._begin, self.state, self._host.signIn is not None)

    def _begin(self, upstream: RunningUpstream) -> None:
        """An upstream of the host's waits for its first request, to be told what it can do."""
        if upstream.terms.hasCredentials and self._host.signIn is not None:
            from .credentials import asking

            self.credentials = self.credentials or asking.Credentials(
                self, self._host, self._mounted
            )
            self.credentials.expect(upstream)
        if self._audience is not None or not self._host.awaitsHost():
            upstream.begin(self._audience or self._anyone)

    def _meet(self, request: ClientRequest) -> None:
        visitor = self._visitor(request)
        if self._audience is None and visitor.isHost:
            self._audience = visitor
        elif self._audience is None or self._audience.party != visitor.party:
            self._audience = self._anyone
        for _, upstream in self._mounted():
            upstream.begin(self._audience)

    def _visitor(self, request: ClientRequest) -> Visitor:
        return Visitor(self, request.party, request.caller, request.peer, request.share)

    def _introduce(self, public: Call, arguments: JSON, proceed: Callable[[], Outcome]) -> Outcome:
        """An upstream may be in several servers, so its handler is told which has called."""
        call = callOf(public)
        call.note(Visitor, visitor := self._visitor(call.request))
        return self._routing.use(call.entry, visitor, proceed) if self._routing else proceed()

    def _invoke(self, request: ClientRequest, entry: Entry, **params: Any) -> Deferred[JSON]:
        """`params` take the place of the request's, and name things as the upstream does."""
        changed = replace(request, params=request.params | params)
        return eventually(self._host.invoke, changed, entry, {})

    def _mounted(self, request: ClientRequest | None = None) -> Mounted:
        """The upstreams that have started and that `request` may use, each as it is mounted."""
        return [
            (cast("UpstreamEntry", entry), upstream)
            for entry in self._host.entries(UpstreamEntry.kind)
            if (request is None or permits(request, entry.scopes))
            and (upstream := _upstreamOf(entry))
        ]

    def _onceListed(self, request: ClientRequest, proceed: Handle) -> Outcome:
        if (kind := BY_NAME.get(request.method)) is not None:
            name = request.params.get("name")
            if type(name) is not str or self._host.entry(kind, name) is not None:
                return proceed(request)
            work, seconds = partial(self._unknown, request, proceed, kind, name), CONNECT_SECONDS
        elif request.method in _PATIENCE:
            work, seconds = partial(self._listed, request, proceed), _PATIENCE[request.method]
            name = None
        else:
            return proceed(request)

        async def wait() -> JSON:
            await self._host.whenReady()
            self._meet(request)
            waits = [
                instance.lists.settling.wait(seconds)
                for entry, upstream in self._mounted(request)
                if name is None or name.startswith(entry.namePrefix)
                for instance in upstream.instancesSeenBy(self._visitor(request))
            ]
            await DeferredList(waits, fireOnOneErrback=True, consumeErrors=True)
            return await eventually(work)

        return Deferred.fromCoroutine(wait())

    def _listed(self, request: ClientRequest, proceed: Handle) -> Outcome:
        for _, upstream in self._mounted(request) if request.method in _LISTS else ():
            for instance in upstream.instancesSeenBy(self._visitor(request)):
                instance.lists.refreshIfStale()
            listing = upstream.listing
            if (
                upstream.terms.isSole
                and upstream.capabilities is None
                and listing
                and listing.problem
            ):
                # Empty lists would hide the cause.
                listing.start()
                raise ProtocolError(INTERNAL_ERROR, f"{upstream.name} is down: {listing.problem}")
        return proceed(request)

    def _unknown(self, request: ClientRequest, proceed: Handle, kind: str, name: str) -> Outcome:
        def explained(failure: Failure) -> Failure:
            error = failure.value
            if isinstance(error, ProtocolError) and down and self._host.entry(kind, name) is None:
                request.exchange.blame(Cause.UNAVAILABLE)
                raise ProtocolError(error.code, "; ".join([error.message, *down]), error.data)
            return failure

        if self._host.entry(kind, name) is None and self._host.entry(kind, shortened(name)):
            # A view knows its tools by their whole names. Middleware must see the one that runs.
            request = replace(request, params=request.params | {"name": shortened(name)})
            request.exchange.rewritten(request.params, request.caller)
        down = [
            f'the upstream "{upstream.name}" {upstream.absence}'
            for entry, upstream in self._mounted(request)
            if upstream.absence is not None and name.startswith(entry.namePrefix)
            if not request.isPassed
        ]
        return eventually(proceed, request).addErrback(explained)

    def _entry(self, request: ClientRequest, kind: str, key: str) -> Entry | None:
        """One that all have, or else one that only this caller's own instance offers."""
        return self._host.entry(kind, key) or ownEntry(
            self._host, self._mounted(request), kind, key, self._visitor(request)
        )

    def _byName(self, request: ClientRequest, proceed: Handle) -> Outcome:
        kind, name = BY_NAME[request.method], request.params.get("name")
        if type(name) is not str or self._host.entry(kind, name) is not None:
            return proceed(request)

        def byOwnName(_: object) -> Outcome:
            entry = self._entry(request, kind, name)
            if entry is None and kind == "tools" and self.credentials is not None:
                entry = self.credentials.standIn(self._visitor(request), name)
            if entry is None:
                return proceed(request)
            return self._host.invoke(request, entry, optional(request.params, "arguments", dict))

        return self._listOwn(request, name, CONNECT_SECONDS).addCallback(byOwnName)

    def _list(self, request: ClientRequest, proceed: Handle) -> Outcome:
        def amended(page: JSON) -> JSON:
            kind, visitor = _LISTS[request.method], self._visitor(request)
            page = amendedPage(page, self._host, self._mounted(request), kind, visitor)
            return self.credentials.amended(page, kind, visitor) if self.credentials else page

        listed = self._listOwn(request, None, _PATIENCE[request.method])
        return listed.addCallback(lambda _: proceed(request)).addCallback(amended)

    def _listOwn(self, request: ClientRequest, name: str | None, seconds: float) -> Deferred[Any]:
        """Wait for the caller's own lists, of the upstreams that have none for all."""
        waits = [
            upstream.listFor(self._visitor(request), seconds)
            for entry, upstream in self._mounted(request)
            if upstream.isUnlisted and (name is None or name.startswith(entry.namePrefix))
            if not upstream.terms.hasCredentials
        ]
        # So that a request which is cancelled meanwhile goes no further.
        listed = abandonable(DeferredList(waits, consumeErrors=True))
        if (credentials := self.credentials) is not None:
            listed.addCallback(lambda _: credentials.prepare(self._visitor(request), name, seconds))
        return listed

    def _onceConnected(self, layer: Layer, request: ClientRequest, proceed: Handle) -> Outcome:
        """A URI has no prefix, so any upstream that has the caller's credentials may offer it."""
        if self.credentials is None:
            return layer(request, proceed)
        listed = self.credentials.prepare(self._visitor(request), None, _PATIENCE[request.method])
        return listed.addCallback(lambda _: layer(request, proceed))

    def _read(self, request: ClientRequest, proceed: Handle) -> Outcome:
        def asAsked(result: JSON) -> JSON:
            for part in lenient(result, "contents", list):
                if type(part) is dict and part.get("uri") == spelling:
                    part["uri"] = uri
            return result

        uri, visitor = lenient(request.params, "uri", str), self._visitor(request)
        source, spelling = self._uris.sourceOf(uri, visitor)
        entry = source or self._uris.onlyCandidateFor(uri, visitor)
        if isinstance(entry, UpstreamEntry) and uri and permits(request, entry.scopes):
            upstream = _upstreamOf(entry)
            if resource := upstream and self._uris.resourceOf(upstream, uri, visitor):
                return self._invoke(request, resource, uri=spelling).addCallback(asAsked)
        return proceed(request)

    def _complete(self, request: ClientRequest, proceed: Handle) -> Outcome:
        def none(failure: Failure) -> Any:
            # We declare completions for all, though this upstream has none.
            lacks = (
                isinstance(failure.value, ProtocolError) and failure.value.code == METHOD_NOT_FOUND
            )
            return {"completion": {"values": []}} if lacks else failure

        reference = lenient(request.params, "ref", dict)
        isPrompt = reference.get("type") == "ref/prompt"
        member, kind = ("name", "prompts") if isPrompt else ("uri", "resourceTemplates")
        entry = self._entry(request, kind, lenient(reference, member, str))
        if entry is None or (own := entry.extensionOptions.get(ORIGINAL)) is None:
            return proceed(request)
        if not isPrompt:
            _, own = self._uris.sourceOf(own, self._visitor(request))
        authorize(request, entry)
        # Not by the entry itself, whose wrappers are for its own calls.
        upstream = attrs.evolve(_lifecycleOf(entry).entry, toolset=entry.toolset)
        return self._invoke(request, upstream, ref=reference | {member: own}).addErrback(none)

    def _task(self, request: ClientRequest, proceed: Handle) -> Outcome:
        id = request.params.get("taskId")
        if type(id) is not str or not id.startswith(TASK_PREFIX):
            return proceed(request)
        ticket = self.tickets.openTask(request)
        demandScopes(request, frozenset(ticket.scopes), "that task")
        makers = [
            (entry, upstream)
            for entry, upstream in self._mounted()
            if upstream.name == ticket.upstream and ticket.prefix in (None, entry.prefix)
        ]
        allowed = [entry for entry, _ in makers if permits(request, entry.scopes)]
        upstreams = {upstream for _, upstream in makers}
        if not allowed or len(upstreams) > 1 or upstreams.pop().isAnothers(ticket.id, request):
            raise noSuchTask()
        forwarded = self._invoke(request, allowed[0], taskId=ticket.id)
        return forwarded.addCallback(lambda it: it | {"taskId": id} if "taskId" in it else it)

    def _other(self, request: ClientRequest, proceed: Handle) -> Outcome:
        """For a method that is not ours in any era."""
        for entry, upstream in self._mounted(request):
            if upstream.terms.isSole and "/" in request.method and self.capabilities(Era.BOTH):
                return self._invoke(request, entry)
        return proceed(request)


def upstreamsOf(host: ExtensionHost) -> list[RunningUpstream]:
    """Those that run in a server, each with its `name`, `isUp`, `restarts` and `children`."""
    found = [each.running for each in host.toolsetData(Gateway) if each.running is not None]
    for upstream in found:
        if upstream.listing is not None and not upstream.source.isCommand:
            # Over HTTP a server can go without a sign. This shows it to whoever asks next.
            upstream.listing.lists.refreshIfStale()
    return found


def _lifecycleOf(entry: Entry) -> UpstreamLifecycle:
    toolset: Any = entry.toolset
    lifecycle: UpstreamLifecycle = toolset.extensions[Gateway]
    return lifecycle


def _upstreamOf(entry: Entry) -> RunningUpstream | None:
    return _lifecycleOf(entry).running if ORIGINAL in entry.extensionOptions else None
