"""Who wants to hear of which change."""

from collections import Counter
from collections.abc import Hashable

import attrs

from .._toolset.caller import Caller, permits
from .._toolset.notices import Notice
from .._wire.codec import JSON
from .._wire.errors import INVALID_PARAMS, ProtocolError, busy
from .._wire.messages import (
    LIST_FILTERS,
    notification,
    present,
)
from .catalog import MAX_URI_LENGTH, Catalog
from .limiter import Share
from .throttle import Throttle

# A notification's method, and the URI that it is about, if any.
Topic = tuple[str, str | None]

MAX_URIS = 1000
_URIS_PER_SUBSCRIPTION = 10


@attrs.define(eq=False)
class Subscriber:
    """One stream that notices go to, with the `_meta` that each is to carry."""

    caller: Caller | None
    throttle: Throttle[JSON]
    share: Share
    meta: JSON | None = None

    def renew(self, caller: Caller | None) -> None:
        """Its client has come again, perhaps with other scopes."""
        self.caller = caller


@attrs.define
class Allowance:
    """A bounded count, of which one client among several leaves a quarter to the others."""

    _limit: int
    _what: str
    total: int = 0
    _byClient: Counter[Hashable] = attrs.Factory(Counter)

    def take(self, share: Share) -> None:
        own = self._byClient[share.client]
        if self.total >= self._limit:
            raise busy(f"{self.total} {self._what} (maxSubscriptions)")
        if share.hasRivals and own >= self._limit - self._limit // 4:
            raise busy(f"{own} {self._what} for this client alone (maxSubscriptions)")
        self.total += 1
        self._byClient[share.client] += 1

    def giveBack(self, share: Share) -> None:
        self.total -= 1
        self._byClient[share.client] -= 1
        if not self._byClient[share.client]:
            del self._byClient[share.client]


class Subscriptions:
    """Delivers each notice to those who asked for it, at a cost that ignores all the others."""

    def __init__(self, catalog: Catalog, limit: int) -> None:
        self._catalog = catalog
        self._subscribers = Allowance(limit, "subscriptions are open")
        self._uris = Allowance(limit * _URIS_PER_SUBSCRIPTION, "resources are watched")
        self._byTopic: dict[Topic, dict[Subscriber, None]] = {}
        self._topics: dict[Subscriber, set[Topic]] = {}

    def isEmpty(self) -> bool:
        return not self._subscribers.total

    def join(self, subscriber: Subscriber) -> None:
        self._subscribers.take(subscriber.share)
        self._topics[subscriber] = set()

    def leave(self, subscriber: Subscriber) -> None:
        for topic in list(self._topics[subscriber]):
            self.unsubscribe(subscriber, topic)
        del self._topics[subscriber]
        self._subscribers.giveBack(subscriber.share)

    def subscribe(self, subscriber: Subscriber, topic: Topic) -> None:
        uri = topic[1]
        if topic in self._topics[subscriber]:
            return
        if uri is not None:
            if len(uri) > MAX_URI_LENGTH or len(self._topics[subscriber]) >= MAX_URIS + len(
                LIST_FILTERS
            ):
                raise tooManyURIs()
            self._uris.take(subscriber.share)
        self._topics[subscriber].add(topic)
        self._byTopic.setdefault(topic, {})[subscriber] = None

    def unsubscribe(self, subscriber: Subscriber, topic: Topic) -> None:
        if topic in self._topics[subscriber]:
            self._topics[subscriber].remove(topic)
            if topic[1] is not None:
                self._uris.giveBack(subscriber.share)
            del self._byTopic[topic][subscriber]
            if not self._byTopic[topic]:
                del self._byTopic[topic]

    def topics(self, subscriber: Subscriber | None = None) -> list[Topic]:
        """What one subscriber listens to, or anyone."""
        return list(self._byTopic if subscriber is None else self._topics[subscriber])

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
                subscriber.throttle.post(notification(notice.method, params), topic)


def tooManyURIs() -> ProtocolError:
    return ProtocolError(
        INVALID_PARAMS,
        f"a subscription takes at most {MAX_URIS} URIs, "
        f"each a string of at most {MAX_URI_LENGTH} characters",
    )
