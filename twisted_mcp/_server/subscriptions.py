"""Who wants to hear of which change."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import TYPE_CHECKING

import attrs
from twisted.internet.defer import Deferred

from .._toolset.caller import Caller, permits
from .._toolset.notices import Notice
from .._wire.codec import JSON
from .._wire.errors import INVALID_PARAMS, ProtocolError
from .._wire.messages import (
    LIST_FILTERS,
    RESOURCE_UPDATED,
    SUBSCRIPTION_ID,
    notification,
    optional,
    present,
    required,
)
from .catalog import MAX_URI_LENGTH, Catalog
from .limiter import busy
from .throttle import Throttle

if TYPE_CHECKING:
    from .exchange import Exchange

# A notification's method, and the URI that it is about, if any.
Topic = tuple[str, str | None]

MAX_URIS = 1000
_URIS_PER_SUBSCRIPTION = 10


@attrs.define(eq=False)
class Subscriber:
    caller: Caller | None
    outbox: Throttle[JSON]
    # `None` for one that has the server to itself.
    client: Hashable
    meta: JSON | None = None
    topics: set[Topic] = attrs.Factory(set)


@attrs.define
class Allowance:
    """A bounded count, of which one client among several leaves a quarter to the others."""

    _limit: int
    _what: str
    total: int = 0
    _byClient: Counter[Hashable] = attrs.Factory(Counter)

    def take(self, client: Hashable) -> None:
        own = self._byClient[client]
        if self.total >= self._limit:
            raise busy(f"{self.total} {self._what} (maxSubscriptions)")
        if client is not None and own >= self._limit - self._limit // 4:
            raise busy(f"{own} {self._what} for this client alone (maxSubscriptions)")
        self.total += 1
        self._byClient[client] += 1

    def giveBack(self, client: Hashable) -> None:
        self.total -= 1
        self._byClient[client] -= 1
        if not self._byClient[client]:
            del self._byClient[client]


class Subscriptions:
    """Delivers each notice to those who asked for it, at a cost that ignores all the others."""

    def __init__(self, catalog: Catalog, limit: int) -> None:
        self._catalog = catalog
        self._subscribers = Allowance(limit, "subscriptions are open")
        self._uris = Allowance(limit * _URIS_PER_SUBSCRIPTION, "resources are watched")
        self._byTopic: dict[Topic, dict[Subscriber, None]] = {}

    def isEmpty(self) -> bool:
        return not self._subscribers.total

    def join(self, subscriber: Subscriber) -> None:
        self._subscribers.take(subscriber.client)

    def leave(self, subscriber: Subscriber) -> None:
        for topic in list(subscriber.topics):
            self.unsubscribe(subscriber, topic)
        self._subscribers.giveBack(subscriber.client)

    def subscribe(self, subscriber: Subscriber, topic: Topic) -> None:
        uri = topic[1]
        if topic in subscriber.topics:
            return
        if uri is not None:
            if len(uri) > MAX_URI_LENGTH or len(subscriber.topics) >= MAX_URIS + len(LIST_FILTERS):
                raise _tooMany()
            self._uris.take(subscriber.client)
        subscriber.topics.add(topic)
        self._byTopic.setdefault(topic, {})[subscriber] = None

    def unsubscribe(self, subscriber: Subscriber, topic: Topic) -> None:
        if topic in subscriber.topics:
            subscriber.topics.remove(topic)
            if topic[1] is not None:
                self._uris.giveBack(subscriber.client)
            del self._byTopic[topic][subscriber]
            if not self._byTopic[topic]:
                del self._byTopic[topic]

    def deliverEverything(self) -> None:
        """For when notices may have been lost, and there is no telling what has changed."""
        for method, uri in list(self._byTopic):
            self.deliver(Notice(method, uri))

    def scopesOf(self, uri: str) -> frozenset[str]:
        found = self._catalog.resourceAt(uri)
        return found[0].scopes if found else frozenset()

    def deliver(self, notice: Notice) -> None:
        topic = (notice.method, notice.uri)
        if topic not in self._byTopic:
            return
        scopes = notice.scopes if notice.uri is None else self.scopesOf(notice.uri)
        for subscriber in list(self._byTopic[topic]):
            if permits(subscriber.caller, scopes):
                params = present(_meta=subscriber.meta, uri=notice.uri)
                subscriber.outbox.post(notification(notice.method, params), topic)


def _tooMany() -> ProtocolError:
    return ProtocolError(
        INVALID_PARAMS,
        f"a subscription takes at most {MAX_URIS} URIs, "
        f"each a string of at most {MAX_URI_LENGTH} characters",
    )


def listen(exchange: Exchange) -> Deferred[JSON]:
    """`subscriptions/listen`, whose answer comes only when the subscription is ended."""
    hub = exchange.core.hub
    wanted = required(exchange.params, "notifications", dict)
    granted: JSON = {flag: True for flag in LIST_FILTERS if optional(wanted, flag, bool)}
    topics: list[Topic] = [(LIST_FILTERS[flag], None) for flag in granted]
    uris = optional(wanted, "resourceSubscriptions", list)
    if len(uris) > MAX_URIS or not all(type(uri) is str for uri in uris):
        raise _tooMany()
    if uris:
        allowed = [uri for uri in uris if permits(exchange.caller, hub.scopesOf(uri))]
        granted["resourceSubscriptions"] = allowed
        topics += [(RESOURCE_UPDATED, uri) for uri in allowed]

    meta = {SUBSCRIPTION_ID: exchange.id}
    subscriber = Subscriber(exchange.caller, exchange.outbox(), exchange.session.rival, meta)
    hub.join(subscriber)
    try:
        for topic in topics:
            hub.subscribe(subscriber, topic)
    except ProtocolError:
        hub.leave(subscriber)
        raise
    acknowledgement = {"_meta": meta, "notifications": granted}
    exchange.channel.send(notification("notifications/subscriptions/acknowledged", acknowledgement))

    def conclude() -> None:
        exchange.conclude = None
        hub.leave(subscriber)
        ended.callback({"_meta": meta})

    ended: Deferred[JSON] = Deferred(lambda _: conclude())
    exchange.conclude = conclude
    if exchange.session.draining:
        conclude()
    return ended
