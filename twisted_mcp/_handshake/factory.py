"""Making sessions, for transports."""

from collections.abc import Callable
from typing import Any

import msgspec

from .._server.catalog import Catalog
from .._server.dispatch.dispatcher import Dispatcher
from .._server.dispatch.session import ServerSession
from .._server.limits.shares import Share
from .._server.methods.identity import Identity
from .._server.notices.subscriptions import Subscriptions
from .._server.party import Party
from .._server.requests.exchange import Channel
from .._server.requests.openrequests import OpenRequests
from .._server.requests.request import CheckHeaders
from .._server.settings import CoreSettings
from .._toolset.caller import Peer
from .session import HandshakeSession, Replicate


class SessionFactory(msgspec.Struct, frozen=True, eq=False):
    """Holds what every session needs, so that a transport need give only what is its own."""

    _requestsFor: Callable[[Share], OpenRequests]
    _dispatcher: Dispatcher
    _identity: Identity
    _catalog: Catalog
    _subscriptions: Subscriptions
    _reactor: Any
    _settings: CoreSettings

    def stateless(
        self, share: Share, origin: Party | None, checkHeaders: CheckHeaders | None
    ) -> ServerSession:
        return ServerSession(self._requestsFor(share), self._dispatcher, origin, checkHeaders)

    def ofBothEras(
        self,
        share: Share,
        origin: Party,
        evict: Callable[[], object],
        home: Channel | None = None,
        peer: Peer | None = None,
        replicate: Replicate | None = None,
    ) -> HandshakeSession:
        """`evict` is called to close it, if it is idle and the room that it takes is needed."""
        return HandshakeSession(
            self._requestsFor(share),
            self._dispatcher,
            origin,
            self._identity,
            self._catalog,
            self._subscriptions,
            self._reactor,
            self._settings,
            evict,
            home,
            peer,
            replicate,
        )
