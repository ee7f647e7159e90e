"""An upstream's connections: one that is shared, and perhaps one for each caller."""

from collections.abc import Callable, Hashable
from typing import Any

from twisted.internet.defer import Deferred, DeferredList

from .._async.timers import Ticker
from .._server.request import ClientRequest
from .._server.shares import clientOf
from .._wire.errors import busy
from .link import Link

MAX_CALLERS = 64
IDLE_SECONDS = 600.0
# A connection that has been idle this long gives way to a new caller's.
_SPARE_SECONDS = 30.0


class CallersLinks:
    """A link for each client, made by `makeLink` at its first call and closed when idle."""

    def __init__(self, makeLink: Callable[[], Link], reactor: Any) -> None:
        self._makeLink = makeLink
        self._now = reactor.seconds
        # With when each was last used, longest ago first.
        self._links: dict[Hashable, tuple[Link, float]] = {}
        self._stopping: set[Deferred[None]] = set()
        self._sweeper = Ticker(reactor, _SPARE_SECONDS, self._sweep)

    def linkFor(self, request: ClientRequest) -> Link:
        """Raises `ProtocolError` if there is no room for another."""
        client = clientOf(request.caller) if request.caller else request.share.client
        if client not in self._links and len(self._links) >= MAX_CALLERS:
            if not (spare := self._idleFor(_SPARE_SECONDS)):
                raise busy(f"{MAX_CALLERS} callers each have a connection to this upstream")
            self._close(spare[0])
        link = self._links.pop(client)[0] if client in self._links else self._makeLink()
        self._links[client] = link, self._now()
        self._sweeper.start()
        return link

    def stop(self) -> Deferred[Any]:
        for client in list(self._links):
            self._close(client)
        return DeferredList(list(self._stopping))

    def _sweep(self) -> None:
        for client in self._idleFor(IDLE_SECONDS):
            self._close(client)

    def _idleFor(self, seconds: float) -> list[Hashable]:
        def isPast(moment: float) -> bool:
            return bool(abs(self._now() - moment) >= seconds)

        return [
            client
            for client, (link, used) in self._links.items()
            if isPast(used)
            and not link.isChanging
            and ((it := link.connection) is None or (it.isIdle and isPast(it.lastUsed)))
        ]

    def _close(self, client: Hashable) -> None:
        stopping = Deferred.fromCoroutine(self._links.pop(client)[0].stop())
        self._stopping.add(stopping)
        stopping.addCallback(lambda _: self._stopping.remove(stopping))
        if not self._links:
            self._sweeper.stop()
