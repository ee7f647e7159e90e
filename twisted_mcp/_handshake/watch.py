"""Change notices for a client that has no `subscriptions/listen`."""

from typing import Any

from .._server.exchange import Channel
from .._server.limiter import Share
from .._server.subscriptions import Subscriber, Subscriptions
from .._server.throttle import Throttle
from .._toolset.caller import Caller
from .._wire.messages import LIST_FILTERS, RESOURCE_UPDATED


class Watch:
    """A session's one subscription. Once begun, it has every list change without asking."""

    _subscriber: Subscriber | None = None

    def __init__(self, subscriptions: Subscriptions, reactor: Any, share: Share) -> None:
        self._subscriptions = subscriptions
        self._reactor = reactor
        self._share = share

    @property
    def caller(self) -> Caller | None:
        """Whose scopes decide what it hears."""
        return self._subscriber.caller if self._subscriber else None

    def begin(self, channel: Channel, caller: Caller | None) -> Subscriber:
        """Send notices to `channel`, unless they go somewhere already. Raises `ProtocolError`."""
        if self._subscriber is None:
            throttle = Throttle(self._reactor, channel.send, channel.congested)
            subscriber = Subscriber(caller, throttle, self._share)
            self._subscriptions.join(subscriber)
            self._subscriber = subscriber
            for method in LIST_FILTERS.values():
                self._subscriptions.subscribe(subscriber, (method, None))
        self._subscriber.renew(caller)
        return self._subscriber

    def add(self, uri: str, channel: Channel, caller: Caller | None) -> None:
        self._subscriptions.subscribe(self.begin(channel, caller), (RESOURCE_UPDATED, uri))

    def remove(self, uri: str) -> None:
        if self._subscriber is not None:
            self._subscriptions.unsubscribe(self._subscriber, (RESOURCE_UPDATED, uri))

    def uris(self) -> list[str]:
        if self._subscriber is None:
            return []
        return [uri for _, uri in self._subscriptions.topics(self._subscriber) if uri]

    def end(self) -> None:
        subscriber, self._subscriber = self._subscriber, None
        if subscriber is not None:
            self._subscriptions.leave(subscriber)
            subscriber.throttle.close(flush=False)
