"""Who wants to hear of which change."""

from collections.abc import Callable

import msgspec

from ..._toolset.caller import Caller, Peer
from ..._toolset.notices import ServerNotice
from ..._wire.codec import JSON, decode
from ..._wire.errors import INVALID_PARAMS, ProtocolError, busy
from ..._wire.messages import LIST_FILTERS, notification, present
from ..catalog import MAX_URI_LENGTH, Catalog
from ..limits.limiter import Allowance, ClientKey
from ..limits.shares import Share
from ..party import Party, partyOf, reveals
from .throttle import Throttle

# A notification's method or an extension's topic, and the URI that it is about, if any.
Topic = tuple[str, str | None]

MAX_URIS = 1000
_URIS_PER_SUBSCRIPTION = 10


class Subscriber(msgspec.Struct, eq=False):
    """One stream that notices go to, with the `_meta` that each is to carry."""

    caller: Caller | None
    # Whose it is if it has no caller.
    origin: Party | None
    peer: Peer
    throttle: Throttle[JSON]
    share: Share
    meta: JSON | None = None

    @property
    def party(self) -> Party | None:
        return partyOf(self.caller, self.origin)

    def renew(self, caller: Caller | None) -> None:
        """Its client has come again, perhaps with other scopes.

        With none, the caller is one that middleware has named, which does not see every message.
        """
        self.caller = caller or self.caller


class Subscriptions:
    """Delivers each notice to those who asked for it, at a cost that ignores all the others."""

    def __init__(self, catalog: Catalog, limit: int, listsAll: bool = False) -> None:
        """With `listsAll`, every caller hears that a list has changed, whatever its scopes."""
        self._listsAll = listsAll
        self._catalog = catalog
        self._subscribers = Allowance(limit)
        self._uris = Allowance(limit * _URIS_PER_SUBSCRIPTION)
        self._byTopic: dict[Topic, dict[Subscriber, None]] = {}
        self._topics: dict[Subscriber, dict[Topic, None]] = {}
        self._observers: list[Callable[[Subscriber, str, bool], object]] = []
        self._makeRoom: Callable[[Allowance, ClientKey], bool] = lambda allowance, asker: False
        # The topics of extensions, which a client asks for by their names.
        self.offered: tuple[str, ...] = ()

    def observe(self, observer: Callable[[Subscriber, str, bool], object]) -> None:
        """Tell `observer` as a subscriber begins to watch a URI, which it may refuse, or ceases."""
        self._observers.append(observer)

    def makeRoomBy(self, makeRoom: Callable[[Allowance, ClientKey], bool]) -> None:
        """Before anyone is refused, call that for as long as it finds something idle to end."""
        self._makeRoom = makeRoom

    def offer(self, topic: str) -> None:
        self.offered += (topic,)

    def isEmpty(self) -> bool:
        return not self._subscribers.total

    def join(self, subscriber: Subscriber) -> None:
        self._take(self._subscribers, subscriber, "subscriptions are open")
        self._topics[subscriber] = {}

    def leave(self, subscriber: Subscriber) -> None:
        for topic in list(self._topics[subscriber]):
            self.unsubscribe(subscriber, topic)
        del self._topics[subscriber]
        self._subscribers.add(subscriber.share.clientKey, -1)

    def subscribe(self, subscriber: Subscriber, topic: Topic) -> None:
        uri = topic[1]
        if topic in self._topics[subscriber]:
            return
        if uri is not None:
            mostTopics = MAX_URIS + len(LIST_FILTERS) + len(self.offered)
            if len(uri) > MAX_URI_LENGTH or len(self._topics[subscriber]) >= mostTopics:
                raise tooManyURIs()
            self._take(self._uris, subscriber, "resources are watched")
        self._topics[subscriber][topic] = None
        self._byTopic.setdefault(topic, {})[subscriber] = None
        if uri is not None:
            try:
                for observer in self._observers:
                    observer(subscriber, uri, True)
            except ProtocolError:
                self.unsubscribe(subscriber, topic)
                raise

    def unsubscribe(self, subscriber: Subscriber, topic: Topic) -> None:
        if topic in self._topics[subscriber]:
            del self._topics[subscriber][topic]
            del self._byTopic[topic][subscriber]
            if not self._byTopic[topic]:
                del self._byTopic[topic]
            if topic[1] is not None:
                self._uris.add(subscriber.share.clientKey, -1)
                for observer in self._observers:
                    observer(subscriber, topic[1], False)

    def topics(self, subscriber: Subscriber | None = None) -> list[Topic]:
        """What one subscriber listens to, or anyone."""
        return list(self._byTopic if subscriber is None else self._topics[subscriber])

    def scopesOf(self, uri: str) -> frozenset[str]:
        found = self._catalog.resourceAt(uri)
        return found[0].scopes if found else frozenset()

    def deliver(self, notice: ServerNotice) -> None:
        topic = (notice.topic or notice.method, notice.uri)
        if topic not in self._byTopic:
            return
        found = None if notice.uri is None else self._catalog.resourceAt(notice.uri)
        scopes = found[0].scopes if found else notice.scopes
        isForAllCallers = self._listsAll and notice.uri is None and not notice.topic
        given = decode(notice.params.encode()) if notice.topic else {}
        for subscriber in list(self._byTopic[topic]):
            if notice.audience is not None and notice.audience != subscriber.party:
                continue
            if reveals(subscriber, scopes, isForAllCallers):
                params = given | present(_meta=subscriber.meta, uri=notice.uri)
                message = notification(notice.method, params)
                subscriber.throttle.post(message, (notice.method, notice.uri))

    def _take(self, allowance: Allowance, subscriber: Subscriber, what: str) -> None:
        clientKey = subscriber.share.clientKey
        while not allowance.hasRoom(clientKey):
            if not self._makeRoom(allowance, clientKey):
                own = f"{allowance.of(clientKey)} for this client alone"
                raise busy(f"{allowance.total} {what}, {own} (maxSubscriptions)")
        allowance.add(clientKey)


def tooManyURIs() -> ProtocolError:
    return ProtocolError(
        INVALID_PARAMS,
        f"a subscription takes at most {MAX_URIS} URIs, "
        f"each a string of at most {MAX_URI_LENGTH} characters",
    )
