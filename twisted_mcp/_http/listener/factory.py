"""The connections of one listener, and where their requests go."""

from collections.abc import Callable
from typing import Any
from urllib.parse import quote

from twisted.internet.defer import Deferred, succeed
from twisted.internet.protocol import ServerFactory
from twisted.web.http import datetimeToString

from ..._async.once import Once
from ..._async.timers import Ticker
from ..._server.limits.budget import Account
from ..._server.requests.recording import Watcher
from ..authentication import METADATA_PATH, Authenticator
from ..request import HTTPRequest, RouteRequest
from ..settings import HTTPSettings
from .connection import HEALTH_PATH, HTTPConnection
from .places import Places
from .request import ListenerRequest
from .rounds import Rounds
from .routes import RouteSite

# What a client leaves as it is in a path, besides ASCII letters and digits.
_PATH_MARKS = "/%!$&'()*+,;=:@"
_SWEEP_SECONDS = 1.0


class ListenerFactory(ServerFactory):
    """Hands each request to `admit`, but for those that ask after the server's `health`.

    The endpoint is at each of `paths`. If there are `routes`, a request for a path that is not ours
    goes to `admitToRoute`. `stranger` gives a new connection its account. There is no access log:
    it would be a large share of a request's cost, and a URL can hold a token.
    """

    noisy = False
    date = b""

    def __init__(
        self,
        admit: Callable[[HTTPRequest], object],
        admitToRoute: Callable[[RouteRequest], object],
        health: Callable[[], tuple[int, str]],
        stranger: Callable[[], Account],
        watcher: Callable[[], Watcher | None],
        paths: list[str],
        routes: Any,
        authenticator: Authenticator,
        reactor: Any,
        settings: HTTPSettings,
    ) -> None:
        self._admit = admit
        self._admitToRoute = admitToRoute
        self._hasRoutes = routes is not None
        self._health = health
        self.paths = frozenset(
            quote(path.rstrip("/"), _PATH_MARKS) + slash for path in paths for slash in ("", "/")
        )
        self.authenticator = authenticator
        self.watcher = watcher
        self.reactor = reactor
        self._settings = settings
        self._stranger = stranger
        self._rounds = Rounds(reactor)
        # A function that authenticates has it too, and so sees the sessions that routes make.
        self.site = RouteSite(routes, settings.maxSessions, reactor)
        self._connections: set[HTTPConnection] = set()
        self.places = Places(settings.maxConnections)
        # One timer for all, since setting one for each request would cost more than the request.
        self._sweeper = Ticker(reactor, _SWEEP_SECONDS, self._sweep)
        self._emptied: Once[None] = Once()

    def buildProtocol(self, address: Any) -> HTTPConnection:
        return HTTPConnection(self, self._stranger(), self._rounds, self.reactor, self._settings)

    def opened(self, connection: HTTPConnection) -> None:
        if not self._connections:
            self._sweep()
            self._sweeper.start()
        self._connections.add(connection)

    def closed(self, connection: HTTPConnection) -> None:
        self._connections.remove(connection)
        if not self._connections:
            self._sweeper.stop()
            self._rounds.cancel()
            emptied, self._emptied = self._emptied, Once()
            emptied.fire(None)

    def serve(self, request: ListenerRequest) -> None:
        if request.path == HEALTH_PATH and request.below and request.method in ("GET", "HEAD"):
            status, text = self._health()
            request.setHeaders({b"Cache-Control": b"no-store"})
            request.respondWith(status, b"text/plain", f"{text}\n".encode())
        elif request.below and self._isRouted(request.path):
            self._admitToRoute(request)
        else:
            self._admit(request)

    def hangUp(self, least: float, most: float) -> Deferred[None]:
        """Flush and close every connection, within a time that depends on what it has to send."""
        emptied = self._emptied.wait() if self._connections else succeed(None)
        for connection in list(self._connections):
            connection.hangUp(least, most)
        return emptied.addCallback(lambda _: self.site.expireSessions())

    def _isRouted(self, path: str) -> bool:
        isOurs = path == HEALTH_PATH or METADATA_PATH in path
        return self._hasRoutes and path.startswith("/") and not isOurs

    def _sweep(self) -> None:
        now = self.reactor.seconds()
        self.date = b"Date: %b\r\n" % datetimeToString(now)
        for connection in [each for each in self._connections if each.deadline.at < now]:
            connection.expire()
