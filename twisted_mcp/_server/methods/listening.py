"""The method `subscriptions/listen`."""

from typing import Any

from twisted.internet.defer import Deferred

from ..._wire.codec import JSON
from ..._wire.errors import ProtocolError
from ..._wire.messages import (
    LIST_FILTERS,
    RESOURCE_UPDATED,
    SUBSCRIPTION_ID,
    notification,
    optional,
    required,
)
from ..notices.subscriptions import MAX_URIS, Subscriber, Subscriptions, Topic, tooManyURIs
from ..party import permits
from ..requests.methodtable import Era, Method
from ..requests.request import ClientRequest


class _Ended(Deferred[JSON]):
    """The result of a subscription, which comes when it is concluded or cancelled."""

    def __init__(self, subscriptions: Subscriptions, subscriber: Subscriber) -> None:
        super().__init__(_Ended.conclude)  # type: ignore[arg-type]
        self._subscriptions, self._subscriber = subscriptions, subscriber

    def conclude(self) -> None:
        if not self.called:
            self._subscriptions.leave(self._subscriber)
            self.callback({"_meta": self._subscriber.meta})


class Listening:
    """Keeps a request open as a subscription. Its answer comes only when the server ends it."""

    def __init__(self, reactor: Any, subscriptions: Subscriptions) -> None:
        self._reactor = reactor
        self._subscriptions = subscriptions

    def methods(self) -> list[Method]:
        return [Method("subscriptions/listen", self._listen, Era.STATELESS)]

    def _listen(self, request: ClientRequest) -> Deferred[JSON]:
        exchange, subscriptions = request.exchange, self._subscriptions
        granted, topics = self._grant(request)
        meta = {SUBSCRIPTION_ID: exchange.id}
        throttle = exchange.updates(self._reactor)
        subscriber = Subscriber(
            request.caller, request.origin, request.peer, throttle, request.share, meta
        )
        subscriptions.join(subscriber)
        try:
            for topic in topics:
                subscriptions.subscribe(subscriber, topic)
        except ProtocolError:
            subscriptions.leave(subscriber)
            raise
        params = {"_meta": meta, "notifications": granted}
        exchange.channel.send(notification("notifications/subscriptions/acknowledged", params))
        ended = _Ended(subscriptions, subscriber)
        exchange.onConclude(ended.conclude)
        return ended

    def _grant(self, request: ClientRequest) -> tuple[JSON, list[Topic]]:
        """The part of the filter that the caller may have, and the topics in it."""
        wanted = required(request.params, "notifications", dict)
        filters = LIST_FILTERS | {topic: topic for topic in self._subscriptions.offered}
        granted: JSON = {flag: True for flag in filters if optional(wanted, flag, bool)}
        topics: list[Topic] = [(filters[flag], None) for flag in granted]
        uris = optional(wanted, "resourceSubscriptions", list)
        if len(uris) > MAX_URIS or not all(type(uri) is str for uri in uris):
            raise tooManyURIs()
        if uris:
            scopesOf = self._subscriptions.scopesOf
            allowed = [uri for uri in uris if permits(request, scopesOf(uri))]
            granted["resourceSubscriptions"] = allowed
            topics += [(RESOURCE_UPDATED, uri) for uri in allowed]
        return granted, topics
