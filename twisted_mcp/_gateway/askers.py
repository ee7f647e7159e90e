"""Learning which of an upstream's tools ask questions that name no call."""

from collections.abc import Callable
from math import inf

# Long enough for a call whose question was refused to be tried again, and then wait its turn.
SUSPECT_SECONDS = 60.0
_MAX_ASKERS = 10_000


class Askers:
    """The names of the tools and the like that are known to ask, or for a while are thought to."""

    def __init__(self, now: Callable[[], float]) -> None:
        self._now = now
        self._until: dict[str, float] = {}

    def __contains__(self, name: object) -> bool:
        return name in self._until and self._until[name] > self._now()

    def isKnown(self, name: str) -> bool:
        return self._until.get(name) == inf

    def note(self, names: set[str]) -> None:
        """A question has come from a call to one of these."""
        if len(self._until) >= _MAX_ASKERS:
            return
        if len(names) == 1:
            self._until |= dict.fromkeys(names, inf)
        elif not any(name in self for name in names):
            self._until |= dict.fromkeys(names, self._now() + SUSPECT_SECONDS)
