"""Change notices for a client that has no `subscriptions/listen`."""

from typing import Any

from .._server.limits.budget import Holding, noRoom
from .._server.limits.shares import Share
from .._server.notices.subscriptions import Subscriber, Subscriptions
from .._server.notices.throttle import Throttle
from .._server.party import Party
from .._server.requests.exchange import Channel
from .._toolset.caller import Caller, Peer
from .._wire.messages import LIST_FILTERS, RESOURCE_UPDATED
from .._wire.revisions import NEWEST_HANDSHAKE


class Watch:
    """A session's one subscription. Once begun, it has every list change without asking.

    Its URIs are added to the session's `holding`.
    """

    _subscriber: Subscriber | None = None

    def __init__(
        self,
        subscriptions: Subscriptions,
        reactor: Any,
        share: Share,
        origin: Party,
        holding: Holding,
    ) -> None:
        self._subscriptions = subscriptions
        self._reactor = reactor
        self._share = share
        self._origin = origin
        self._uris: set[str] = set()
        self._holding = holding

    @property
    def caller(self) -> Caller | None:
        """Whose scopes decide what it hears."""
        return self._subscriber.caller if self._subscriber else None

    def begin(self, channel: Channel, caller: Caller | None, peer: Peer | None) -> Subscriber:
        """Send notices to `channel`, unless they go somewhere already. Raises `ProtocolError`.

        They include those of each extension that `peer` has declared.
        """
        peer = peer or Peer(NEWEST_HANDSHAKE, {})
        if self._subscriber is None:
            throttle = Throttle(self._reactor, channel)
            subscriber = Subscriber(caller, self._origin, peer, throttle, self._share)
            self._subscriptions.join(subscriber)
            self._subscriber = subscriber
            for method in LIST_FILTERS.values():
                self._subscriptions.subscribe(subscriber, (method, None))
        for topic in self._subscriptions.offered:
            if peer.declares("extensions", topic):
                self._subscriptions.subscribe(self._subscriber, (topic, None))
        self._subscriber.renew(caller)
        return self._subscriber

    def add(self, uri: str, channel: Channel, caller: Caller | None, peer: Peer | None) -> None:
        subscriber = self.begin(channel, caller, peer)
        if uri not in self._uris:
            if not self._share.hasRoom(len(uri)):
                raise noRoom("another URI to watch")
            self._subscriptions.subscribe(subscriber, (RESOURCE_UPDATED, uri))
            self._uris.add(uri)
            self._holding.resize(self._holding.size + len(uri))

    def remove(self, uri: str) -> None:
        if self._subscriber is not None and uri in self._uris:
            self._subscriptions.unsubscribe(self._subscriber, (RESOURCE_UPDATED, uri))
            self._uris.remove(uri)
            self._holding.resize(self._holding.size - len(uri))

    def uris(self) -> list[str]:
        return list(self._uris)

    def end(self) -> None:
        subscriber, self._subscriber = self._subscriber, None
        self._holding.resize(self._holding.size - sum(map(len, self._uris)))
        self._uris.clear()
        if subscriber is not None:
            self._subscriptions.leave(subscriber)
            subscriber.throttle.close(flush=False)
