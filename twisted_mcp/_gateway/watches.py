"""Subscribing upstream to the resources that clients watch."""

from typing import Any

from twisted.internet.defer import CancelledError, Deferred

from .._async.complaints import Complaints
from .._async.timers import sleep
from .._client.errors import BadReply, Disconnected, TimedOut
from .._toolset.notices import Notice
from .._toolset.registry import Registry
from .._wire.errors import ProtocolError
from .._wire.messages import RESOURCE_UPDATED
from .connection import Connection
from .link import FIRST_PAUSE, LONGEST_PAUSE
from .settling import Settling

MAX_WATCHED = 1000


class Watches:
    """One subscription for each URI, however many clients watch it, on each new connection."""

    def __init__(self, name: str, registry: Registry, reactor: Any) -> None:
        self._name = name
        self._registry = registry
        self._reactor = reactor
        self._complaints = Complaints(reactor.seconds)
        self._connection: Connection | None = None
        self._watching: dict[str, Deferred[None] | None] = {}
        # A call that changes a resource must not overtake the subscription to it.
        self.settling = Settling(reactor)

    def __len__(self) -> int:
        return len(self._watching)

    def add(self, uri: str) -> None:
        if len(self._watching) >= MAX_WATCHED:
            self._complaints.warn("{name} has too many resources watched", name=self._name)
        elif uri not in self._watching:
            self._begin(uri, hasMissed=False)

    def remove(self, uri: str) -> None:
        if (watching := self._watching.pop(uri, None)) is not None:
            watching.cancel()

    def clear(self) -> None:
        for uri in list(self._watching):
            self.remove(uri)

    def follow(self, connection: Connection) -> None:
        self._connection = connection
        for uri in list(self._watching):
            self.remove(uri)
            self._begin(uri, hasMissed=True)

    def _begin(self, uri: str, hasMissed: bool) -> None:
        self._watching[uri] = None
        if (connection := self._connection) is not None:
            watching = Deferred.fromCoroutine(self._watch(connection, uri, hasMissed))
            self._watching[uri] = watching.addErrback(lambda it: it.trap(CancelledError) and None)

    async def _watch(self, connection: Connection, uri: str, hasMissed: bool) -> None:
        def updated(heard: object = None) -> None:
            self._registry.notify(Notice(RESOURCE_UPDATED, getattr(heard, "uri", uri)))

        pause = FIRST_PAUSE
        while connection.session.ended is None:
            try:
                subscribing = connection.client.subscribe(updated, uris=uri)
                self.settling.include(subscribing)
                subscription = await subscribing
                try:
                    if hasMissed:
                        updated()
                    await subscription.whenClosed()
                finally:
                    subscription.close()
            except ProtocolError:
                # It has no subscriptions, or no such resource.
                return
            except (BadReply, Disconnected, TimedOut):
                pass
            pause, hasMissed = min(2 * pause, LONGEST_PAUSE), True
            await sleep(self._reactor, pause)
