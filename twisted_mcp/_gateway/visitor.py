"""Who an upstream is used for."""

from pathlib import Path
from typing import Any, Protocol

import msgspec

from .._server.limits.shares import Share
from .._server.party import Party
from .._toolset.caller import Caller, Peer
from .._toolset.entry import Entry
from .._toolset.notices import ServerNotice
from .._toolset.registry import Registry
from .._wire.codec import JSON
from .tickets import Tickets


class Front(Protocol):
    """The server that an upstream is served by, as the upstream sees it."""

    tickets: Tickets
    # The folder of `--state`.
    state: Path | None
    # Its `Credentials`, once it has an upstream that needs each caller's own.
    credentials: Any

    def notify(self, notice: ServerNotice) -> None: ...

    def published(self, toolset: Registry, kind: str, given: JSON, visitor: "Visitor") -> JSON:
        """One of a toolset's definitions, with URIs that will lead back to that toolset."""

    def mendLinks(self, result: JSON, entry: Entry, visitor: "Visitor") -> None:
        """The same for the URIs in a result of that entry's."""

    def resourcesChanged(self) -> None: ...


class Visitor(msgspec.Struct, frozen=True, eq=False):
    """A client of one server, without the request that it came with."""

    front: Front
    party: Party | None
    caller: Caller | None
    peer: Peer
    # What is kept for it is charged here. One that stands for anyone has none.
    share: Share | None = None

    @property
    def isHost(self) -> bool:
        return self.party is not None and self.party.isHost

    @property
    def identity(self) -> tuple[Front, Party | None]:
        """Two servers may each have a caller of one name, who need not be one person."""
        return self.front, self.party
