"""Notifications on their way out: safe from threads, coalesced in a flood, and bounded."""

import threading
from collections.abc import Hashable
from typing import Any, Generic, Protocol, TypeVar

from twisted.logger import Logger

from ..._async.threads import onReactorThread
from ..._async.timers import Timer
from ..limits.budget import Account, Holding

_log = Logger("twisted_mcp")

T = TypeVar("T", contravariant=True)

# This many items a second go out one by one. Past that, the latest of each key goes each INTERVAL.
BURST = 32
INTERVAL = 0.05
MAX_HELD = 1000
# An answer has to wait behind what is held.
MAX_HELD_BYTES = 8 * 2**20
# The latest item of a key is kept whatever room there is, up to this size.
_ALWAYS_KEPT_BYTES = 2**12


class Sink(Protocol[T]):
    """Where a throttle's items go, such as a `Channel`."""

    def send(self, item: T, /) -> None: ...

    def congested(self) -> bool: ...


class Throttle(Generic[T]):
    """Passes items to `sink` on the reactor's thread, but not while it is congested.

    `account` is charged for the items that wait. They get only room that nothing else wants.
    """

    dropped = _bytes = _credit = 0
    _refill = 0.0
    _waking = _closed = False
    # Only while items wait.
    _timer: Timer | None = None
    _holding: Holding | None = None

    def __init__(self, reactor: Any, sink: Sink[T], account: Account | None = None) -> None:
        self._reactor = reactor
        self._sink = sink
        self._account = account
        self._lock = threading.RLock()
        self._held: dict[Hashable, tuple[T, int]] = {}

    def post(self, item: T, key: Hashable = None, size: int = 0) -> None:
        """Send `item`. One with a key may be replaced by the next; one without may be dropped."""
        with self._lock:
            if self._closed:
                return
            if (key is None or size > _ALWAYS_KEPT_BYTES) and not self._hasRoom(size):
                if key is None:
                    self.dropped += 1
                return
            prompt = key is None or (len(self._held) < BURST and self._spend())
            if key in self._held:
                self._bytes -= self._held.pop(key)[1]
            self._held[object() if prompt else key] = item, size
            self._bytes += size
            if not onReactorThread(self._reactor):
                if not self._waking:
                    self._waking = True
                    self._reactor.callFromThread(self._wake, prompt)
                return
        self._schedule(prompt)

    def close(self, flush: bool) -> None:
        with self._lock:
            self._closed = True
        if self._timer is not None:
            self._timer.cancel()
        held = self._takeAll()
        if flush:
            self._send(held)

    def _hasRoom(self, size: int) -> bool:
        if not self._held and not self._sink.congested():
            return True
        if len(self._held) >= MAX_HELD or self._bytes + size > MAX_HELD_BYTES:
            return False
        account = self._account
        return account is None or account.budget.unread.hasRoomToSpare(account.clientKey, size)

    def _takeAll(self) -> list[T]:
        with self._lock:
            held, self._held, self._bytes = self._held, {}, 0
        holding, self._holding = self._holding, None
        if holding is not None:
            holding.resize(0)
        return [item for item, _ in held.values()]

    def _send(self, held: list[T]) -> None:
        for item in held:
            try:
                self._sink.send(item)
            except Exception:
                # It must not take the other items with it, nor the answer that follows them.
                _log.failure("A notification could not be sent")

    def _spend(self) -> bool:
        now = self._reactor.seconds()
        # The clock may have been set back.
        if not 0 < self._refill - now <= 1:
            self._credit, self._refill = BURST, now + 1
        self._credit -= 1
        return self._credit >= 0

    def _wake(self, prompt: bool) -> None:
        with self._lock:
            self._waking = False
        self._schedule(prompt)

    def _schedule(self, prompt: bool) -> None:
        if prompt and not self._sink.congested():
            self._send(self._takeAll())
        elif self._held:
            if (account := self._account) is not None:
                self._holding = self._holding or Holding(account, pool=account.budget.unread)
                self._holding.resize(self._bytes)
            if self._timer is None:
                self._timer = Timer(self._reactor, self._expire)
                self._timer.set(INTERVAL)

    def _expire(self) -> None:
        self._timer = None
        self._schedule(True)
