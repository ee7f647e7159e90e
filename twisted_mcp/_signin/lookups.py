"""Looking up the names that strangers give us, as those of their documents.

A look-up holds one of the reactor's ten threads, cannot be cancelled, and takes as long as the
name's owner likes. With all of them held, we could find neither the provider nor an upstream.
"""

from collections.abc import Callable
from typing import Any

import attrs

from .._server.limits.fairtable import FairTable

# Half of the reactor's threads, which leaves the rest for our own look-ups.
MAX_RUNNING, MAX_WAITING = 5, 64
# Twisted's resolver never reports the end of one that fails for want of a descriptor.
_LOST_SECONDS = 120


def siteOf(host: str) -> str:
    """Roughly who owns a name, since subdomains cost nothing."""
    return ".".join(host.rstrip(".").split(".")[-2:])


class Lookups:
    """A resolver that runs a few at once, and one for each site."""

    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._began: dict[str, float] = {}
        # One that is dropped is never answered: no addresses would pass for no private ones.
        self._waiting: FairTable[Any, str] = FairTable(MAX_WAITING)

    def resolveHostName(self, receiver: Any, host: str) -> None:
        self._waiting.note(siteOf(host), receiver, host)
        self._advance()

    def _advance(self, ended: str | None = None) -> None:
        now = self._reactor.seconds()
        self._began = {
            site: began
            for site, began in self._began.items()
            if site != ended and abs(now - began) < _LOST_SECONDS
        }
        # The newest first, since whoever asked long ago has given up.
        for receiver, host in reversed(list(self._waiting.items())):
            hasRoom = siteOf(host) not in self._began and len(self._began) < MAX_RUNNING
            if hasRoom and receiver in self._waiting:
                self._waiting.discard(receiver)
                self._began[siteOf(host)] = now
                watched = _Watched(receiver, siteOf(host), self._advance)
                self._reactor.nameResolver.resolveHostName(watched, host)


@attrs.frozen
class _Watched:
    """A resolver's receiver, whose end frees its site's turn."""

    _receiver: Any
    _site: str
    _onEnd: Callable[[str], None]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._receiver, name)

    def resolutionComplete(self) -> None:
        self._receiver.resolutionComplete()
        self._onEnd(self._site)
