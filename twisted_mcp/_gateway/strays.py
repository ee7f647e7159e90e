"""Calls that are over for us, and of which an upstream may yet speak."""

from collections.abc import Callable, Container, Hashable

import attrs

# How long a call counts: any, one that is known to ask, and one whose question has been refused,
# which either ends or soon asks again.
SECONDS = 60.0
ASKER_SECONDS = 600.0
REFUSED_SECONDS = 5.0
# How far a result on one HTTP stream may run ahead of a log message on another.
OVERTAKING_SECONDS = 2.0
MAX_STRAYS = 1024


@attrs.frozen
class _Stray:
    """All that is kept of a call, since nobody is charged for it."""

    client: Hashable
    name: str
    expiry: float


class _Deadlines:
    """Until when clients count, in constant room: only the latest is told from the others."""

    def __init__(self) -> None:
        self._latest: Hashable = None
        self._latestUntil = self._othersUntil = 0.0

    def add(self, client: Hashable, until: float) -> None:
        if client != self._latest:
            self._othersUntil = self.lastBesides(client)
            self._latest, self._latestUntil = client, until
        self._latestUntil = max(self._latestUntil, until)

    def lastBesides(self, client: Hashable) -> float:
        if client == self._latest:
            return self._othersUntil
        return max(self._othersUntil, self._latestUntil)


class Strays:
    """Knows who else a message that names no call could be for.

    A server may neither heed a cancellation nor answer the call, as with the official SDKs' tools
    that do not look out for it. So a call counts until it is answered, or for a time. `askers` has
    the names of those that are known to ask.
    """

    def __init__(self, now: Callable[[], float], askers: Container[str]) -> None:
        self._now = now
        self._askers = askers
        self._strays: dict[int, _Stray] = {}
        self._unkept, self._answered = _Deadlines(), _Deadlines()

    def __len__(self) -> int:
        return len(self._current())

    def add(self, id: int, client: Hashable, name: str, wasRefused: bool) -> None:
        seconds = ASKER_SECONDS if name in self._askers else SECONDS
        expiry = self._now() + (REFUSED_SECONDS if wasRefused else seconds)
        if len(self._strays) < MAX_STRAYS or len(self) < MAX_STRAYS:
            self._strays[id] = _Stray(client, name, expiry)
        else:
            self._unkept.add(client, expiry)

    def discard(self, id: int) -> None:
        self._strays.pop(id, None)

    def noteQuestion(self) -> None:
        """One has come that names no call. If it was a stray's, another may follow."""
        soon = self._now() + REFUSED_SECONDS
        for id, stray in self._current().items():
            if stray.name in self._askers and stray.expiry < soon:
                self._strays[id] = attrs.evolve(stray, expiry=soon)

    def noteAnswered(self, client: Hashable) -> None:
        """A call has had its result, by a way that may be quicker than that of its logs."""
        self._answered.add(client, self._now() + OVERTAKING_SECONDS)

    def hasOvertakenBesides(self, client: Hashable) -> bool:
        return self._now() < self._answered.lastBesides(client)

    def areAllOf(self, client: Hashable) -> bool:
        isSure = self._now() >= self._unkept.lastBesides(client)
        return isSure and all(each.client == client for each in self._current().values())

    def hasAskerBesides(self, client: Hashable) -> bool:
        return any(
            each.name in self._askers and each.client != client for each in self._current().values()
        )

    def _current(self) -> dict[int, _Stray]:
        now = self._now()
        self._strays = {id: each for id, each in self._strays.items() if each.expiry > now}
        return self._strays
