"""What one process keeps for the sessions of the handshake era. All of it may be forgotten."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from .._server.dispatcher import Core
from .._server.session import Session
from .._toolset.caller import Caller, Peer
from .._wire.codec import JSON, encode
from .resumable import EventBuffer
from .sessionids import unknownSession

HOME = "home."
IDLE_SECONDS = 3600.0
SWEEP_SECONDS = 60.0
MAX_ENDED = 100_000


class WebSession:
    """A session, and the channel of its GET stream."""

    def __init__(
        self, core: Core, archive: EventBuffer, name: str, peer: Peer, origin: object
    ) -> None:
        self.name = name
        self.revision = peer.revision
        self.stream = archive.open(name, HOME)
        self.session = Session(core, origin, core.shareOf(origin), self)
        self.session.handshake.peer = peer
        self.lastUsed = 0.0
        # Another process has the GET stream, and what it sends must not be kept here too.
        self.elsewhere = False

    def isBusy(self) -> bool:
        return bool(self.session.pending) or self.stream.isAttached()

    def send(self, message: JSON) -> None:
        if not self.elsewhere:
            self.stream.send(encode(message))

    def reply(self, message: JSON | list[JSON] | None) -> None:
        raise TypeError("a GET stream carries no replies")

    def congested(self) -> bool:
        return self.stream.congested()

    def reconnect(self, delay: float) -> None:
        self.stream.detach(delay)

    def close(self) -> None:
        self.session.close()
        self.stream.finish()


class Sessions:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.archive = EventBuffer(core.reactor)
        self.known: dict[str, WebSession] = {}
        # Least recently used first. A busy one only leaves this queue, until its work ends.
        self._evictable: OrderedDict[str, None] = OrderedDict()
        self._ended: OrderedDict[str, None] = OrderedDict()
        self._sweep: Any = None

    def get(self, name: str, peer: Peer, caller: Caller | None, address: str = "") -> WebSession:
        if name in self._ended:
            raise unknownSession("it was ended")
        if name not in self.known:
            # Limits go by address, as for a stateless client: a new session costs nothing.
            origin = ("caller", caller.name) if caller else address or ("session", name)
            self.known[name] = WebSession(self._core, self.archive, name, peer, origin)
        self.touch(self.known[name])
        return self.known[name]

    def touch(self, web: WebSession) -> None:
        if self.known.get(web.name) is not web:
            return
        web.lastUsed = self._core.reactor.seconds()
        self._evictable[web.name] = None
        self._evictable.move_to_end(web.name)
        settings = self._core.settings
        # An idle session counts as a subscription, and must leave room for those that are read.
        most = min(settings.maxSessions, max(settings.maxSubscriptions // 2, 1))
        while len(self._evictable) > most:
            oldest = self._evictable.popitem(last=False)[0]
            if not self.known[oldest].isBusy():
                self._forget(oldest)
        if self._sweep is None:
            self._sweep = self._core.reactor.callLater(SWEEP_SECONDS, self._expire)

    def end(self, name: str) -> None:
        self._ended[name] = None
        if len(self._ended) > MAX_ENDED:
            self._ended.popitem(last=False)
        self._forget(name)

    def clear(self) -> None:
        for name in list(self.known):
            self._forget(name)
        self.archive.prune(everything=True)
        if self._sweep is not None:
            self._sweep.cancel()
            self._sweep = None

    def _forget(self, name: str) -> None:
        self._evictable.pop(name, None)
        if (web := self.known.pop(name, None)) is not None:
            web.close()

    def _expire(self) -> None:
        now = self._core.reactor.seconds()
        for web in list(self.known.values()):
            if web.isBusy():
                web.lastUsed = now
            elif web.name not in self._evictable:
                # We ended its stream, so no disconnect put it back in the queue.
                self.touch(web)
            elif now - web.lastUsed >= IDLE_SECONDS:
                self._forget(web.name)
        self.archive.prune()
        self._sweep = None
        if self.known or self.archive.streams:
            self._sweep = self._core.reactor.callLater(SWEEP_SECONDS, self._expire)
