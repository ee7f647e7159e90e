"""All that an extension can ask of the core."""

from collections.abc import Callable, Iterable
from typing import Any, Protocol

import msgspec
from twisted.internet.defer import Deferred

from .._async.once import Once
from .._toolset.caller import Caller, Peer
from .._toolset.entry import Entry
from .._toolset.notices import ServerNotice
from .._toolset.registry import Registry
from .._wire.codec import JSON
from .._wire.messages import TARGETS, RequestId
from .bus import Bus
from .catalog import Catalog
from .dispatch.dispatcher import Dispatcher
from .lifecycle.lifecycle import Lifecycle
from .limits.shares import Share, Shares, clientOf
from .methods.entrymethods import EntryMethods
from .methods.listing import Listing
from .notices.subscriptions import Subscriber, Subscriptions
from .party import Party
from .requests.exchange import Channel, Exchange, Outcome
from .requests.methodtable import Method
from .requests.openrequests import OpenRequests
from .requests.request import ClientRequest
from .running.invocation import Invocations
from .sealing import Sealer
from .settings import CoreSettings


class HostStream(Protocol):
    """The stream of the host that started this process, for an extension that is about it."""

    # A request came from this stream if, and only if, it is charged to this share.
    share: Share

    @property
    def closed(self) -> Once[None]: ...

    @property
    def draining(self) -> bool:
        """Whether it refuses requests."""

    def send(self, message: JSON) -> None: ...

    def refuseMore(self) -> None: ...

    def drain(self, seconds: float) -> None:
        """Answer what is open within `seconds`, and close."""


class BackgroundRequest:
    """A request that no connection owns. It is charged, logged and drained like any other."""

    def __init__(
        self,
        requests: OpenRequests,
        dispatcher: Dispatcher,
        channel: Channel,
        caller: Caller | None,
        origin: Party | None,
    ) -> None:
        self._requests = requests
        self._dispatcher = dispatcher
        self._channel = channel
        self._caller = caller
        self._origin = origin

    @property
    def wasCutShort(self) -> bool:
        """Whether a drain has stopped it."""
        return self._requests.wasCutShort

    @property
    def share(self) -> Share:
        return self._requests.share

    def start(self, method: Method, id: RequestId, params: JSON, peer: Peer, size: int) -> None:
        """Serve `method`, without the user's middleware. The channel gets the answer."""
        requests, caller, meta = self._requests, self._caller, params.get("_meta", {})
        exchange = Exchange(requests, self._channel, id, method.name, params, caller, size)
        asked = method.name, params, meta, caller, peer, self._origin
        request = ClientRequest(exchange, self.share, *asked, isInBackground=True)
        requests.serve(
            exchange, lambda _: self._dispatcher.dispatchInBackground(request, method.handle)
        )

    def cancel(self) -> None:
        self._requests.cancel()

    def drain(self, seconds: float) -> Deferred[None]:
        """Fires once it is answered, which after `seconds` is with the error for a shutdown."""
        return self._requests.drain(seconds)


class ExtensionHost(msgspec.Struct, frozen=True, eq=False):
    """An extension's only way into the core."""

    reactor: Any
    bus: Bus
    _catalog: Catalog
    _entryMethods: EntryMethods
    _shares: Shares
    _lifecycle: Lifecycle
    _requestsFor: Callable[[Share, bool], OpenRequests]
    _dispatcher: Dispatcher
    _listing: Listing
    _invocations: Invocations
    _subscriptions: Subscriptions
    sealer: Sealer
    settings: CoreSettings
    # Whether the server is starting for a host on stdio, or a test's stand-in, who is yet to speak.
    awaitsHost: Callable[[], bool]
    # Where processes share a Redis: which of them has each thing that must exist only once.
    owners: Any
    # Where people sign in here: the store and the pages that go with that.
    signIn: Any

    def toolsetData(self, make: Callable[[Any], Any]) -> list[Any]:
        """What the toolsets that are now served keep for the extension that `make` makes."""
        kept = (each.extensions.get(make) for each in self._catalog.family())
        return [data for data in kept if data is not None]

    def declare(self, kind: str, entries: Iterable[Entry]) -> None:
        """Make these the server's own entries of a kind, in place of those of an earlier start."""
        self._catalog.change(entries, [place for place in self._catalog.own if place[0] == kind])

    def page(self, kind: str, request: ClientRequest) -> JSON:
        """A list result with cache hints: a page of the entries of a kind, as the caller may."""
        return self._listing.page(kind, request)

    def pageOf(self, member: str, request: ClientRequest, items: Iterable[JSON]) -> JSON:
        """A list result with cache hints, whose `member` has a page of `items`."""
        return self._listing.pageOf(member, request, items)

    def cacheHints(self, request: ClientRequest) -> JSON:
        """Those that a list would have."""
        return self._catalog.hints(request.caller)

    def invoke(self, request: ClientRequest, entry: Entry, arguments: JSON) -> Outcome:
        """Run an entry's handler for a request, with the checks and limits of any other."""
        target = request.params.get(TARGETS.get(request.method, ""))
        return self._invocations.run(request, entry, target or entry.key, arguments)

    def resourceAt(self, uri: str) -> Entry | None:
        found = self._catalog.resourceAt(uri)
        return found[0] if found else None

    def observeWatched(self, observer: Callable[[Subscriber, str, bool], object]) -> None:
        """Be told as a subscriber begins to watch a URI, which `observer` may refuse, or ceases."""
        self._subscriptions.observe(observer)

    def follow(self, follower: Callable[[Entry], None]) -> None:
        """Be shown each entry that there is and each that comes, before its toolset starts."""
        self._catalog.follow(follower)

    def unfollow(self, follower: Callable[[Entry], None]) -> None:
        self._catalog.unfollow(follower)

    def whenReady(self) -> Deferred[None]:
        """Fires once the toolsets have started. It starts them, if nothing has."""
        return self._lifecycle.start()

    def offerTopic(self, topic: str) -> None:
        """Let clients subscribe to the notices that have this `topic`."""
        self._subscriptions.offer(topic)

    def entry(self, kind: str, key: str) -> Entry | None:
        """An entry by the name that clients know, whatever mounts it came through."""
        return self._catalog.entries[kind].get(key)

    def seen(self, toolset: Registry, entry: Entry) -> list[Entry]:
        """What an entry would be in the server, through each mount, if that toolset had it."""
        return toolset.seenFrom(self._catalog, entry)

    def entries(self, kind: str) -> list[Entry]:
        """All that the server has of a kind just now."""
        return list(self._catalog.entries[kind].values())

    def callTool(self, request: ClientRequest) -> Outcome:
        """Do as `tools/call` does with the request's `name` and `arguments`."""
        return self._entryMethods.callTool(request)

    def backgroundRequest(
        self,
        channel: Channel,
        caller: Caller | None,
        origin: Party | None,
        share: Share | None,
        isLogged: bool = True,
    ) -> BackgroundRequest:
        """`share` is that of the client who asked for the work, if it did so at this process."""
        share = share or self._shares.of(clientOf(caller) if caller else ("background",))
        return BackgroundRequest(
            self._requestsFor(share, isLogged), self._dispatcher, channel, caller, origin
        )

    def notify(self, notice: ServerNotice) -> None:
        """Send a notice to those who subscribed, in every process."""
        self._catalog.notify(notice)

    def isIdle(self, *besides: Exchange) -> bool:
        """Whether closing now would lose nothing: no other request is open, and no part busy."""
        others = self._shares.openRequests() - sum(each.isOpen for each in besides)
        return not others and not self._lifecycle.isBusy()
