"""Each client's share of a server's limits."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from ..._toolset.caller import Caller
from ..._wire.errors import busy
from ..settings import CoreSettings
from .budget import Account, Budget
from .limiter import ClientKey, Limiter, crowdedAt, fits
from .suspended import SuspendedCalls

# A limiter, and who a share counts as there.
Place = tuple[Limiter, ClientKey]


class Commons:
    """What all the clients of a server share."""

    def __init__(self, settings: CoreSettings, reactor: Any) -> None:
        self.settings = settings
        running, queued = settings.maxConcurrent, settings.maxQueued
        self.budget = Budget(settings.maxPendingBytes, reactor)
        self.suspended = SuspendedCalls()
        self.slots = Limiter(running, queued)
        self.threads = _threadLimiter(settings)
        self.maxOpen = running + queued + settings.maxSubscriptions
        self.freeBelow = crowdedAt(self.maxOpen)
        self.open = 0

    def countOpen(self, change: int) -> None:
        self.open += change


class Share(Account):
    """All that one client's work counts against: bytes, open requests, slots and threads.

    `client` is who it is, as far as the transport can tell: a caller, an address or a connection.
    """

    def __init__(self, client: Hashable, isOneOfMany: bool, commons: Commons) -> None:
        super().__init__(commons.budget, client if isOneOfMany else None)
        self.client = client
        self._commons = commons
        # Those of all clients.
        self.suspended = commons.suspended
        self._open = 0
        self._maxRunning = self._maxOpen = commons.maxOpen
        self._maxQueued = commons.settings.maxQueued
        if isOneOfMany:
            self._maxRunning, self._maxQueued = commons.settings.maxPerClient, self._maxQueued // 2
            self._maxOpen = self._maxRunning + self._maxQueued + 1

    @cached_property
    def places(self) -> tuple[Place, ...]:
        """What a handler takes a slot in, in order. A client that only listens has no need."""
        own = Limiter(self._maxRunning, self._maxQueued)
        return (own, None), (self._commons.slots, self.clientKey)

    @cached_property
    def placesWithThread(self) -> tuple[Place, ...]:
        # Few of its calls wait for the server's threads, where a stall could not hold them back.
        own = _threadLimiter(self._commons.settings)
        return *self.places, (own, None), (self._commons.threads, self.clientKey)

    @property
    def hasAsked(self) -> bool:
        return self.suspended.has(self.clientKey)

    def checkOpen(self) -> None:
        """Raises `ProtocolError` if it may have no other request open."""
        everyone = self._commons
        if self._open >= self._maxOpen or (
            everyone.open >= everyone.freeBelow
            and not fits(everyone.maxOpen, everyone.open + 1, self.clientKey, self._open)
        ):
            raise busy(f"{self._open} of this client's requests are open (maxQueued)")

    def countOpen(self, change: int) -> None:
        self._open += change
        self._commons.countOpen(change)

    def _setBehind(self, isBehind: bool) -> None:
        """None of its queued calls starts while there is no room for their answers."""
        super()._setBehind(isBehind)
        (own, _), _, (ownThreads, _), _ = self.placesWithThread
        for limiter in (ownThreads, own):
            if self._isBehind:
                limiter.pause()
            else:
                limiter.resume()


def clientOf(caller: Caller) -> Hashable:
    """The client that a caller counts as, from whatever connection or address."""
    return "caller", caller.id


class Shares:
    """Divides a server's limits among its clients. A share lasts while something holds it."""

    def __init__(self, settings: CoreSettings, reactor: Any) -> None:
        self._commons = commons = Commons(settings, reactor)
        self.budget, self.suspended = commons.budget, commons.suspended
        # Apart, so that peers who have not said who they are can take nothing from callers.
        self.strangers = Budget(settings.maxPendingBytes // 4, reactor)
        self._byClient: WeakValueDictionary[Hashable, Share] = WeakValueDictionary()

    def alone(self, client: Hashable, isOneOfMany: bool = True) -> Share:
        """For a client that has just one way in. The host on stdio may take everything."""
        return Share(client, isOneOfMany, self._commons)

    def of(self, client: Hashable) -> Share:
        """For one client among several."""
        share = self._byClient.get(client)
        if share is None:
            share = self._byClient[client] = Share(client, True, self._commons)
        return share

    def stranger(self) -> Account:
        """For a connection whose caller is not known yet."""
        return Account(self.strangers, object())

    def stop(self) -> None:
        self.budget.stop()
        self.strangers.stop()

    def openRequests(self) -> int:
        """How many requests are open, of all clients."""
        return self._commons.open

    def runningHandlers(self) -> int:
        return self._commons.slots.running


def _threadLimiter(settings: CoreSettings) -> Limiter:
    # Whoever waits for a thread has a slot, so that bounds this queue.
    return Limiter(settings.maxThreads, 2 * settings.maxConcurrent)
