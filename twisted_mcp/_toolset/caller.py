"""Who is on the other end."""

from collections.abc import Iterable, Mapping
from contextvars import ContextVar
from typing import Any

import attrs
import msgspec
from zope.interface import Interface

from .._wire.codec import JSON
from .._wire.messages import LOG_LEVELS, memberAt
from .._wire.revisions import Revision

# The address that a token came from, while it is being verified. Verifiers share out turns by it.
presenter: ContextVar[str | None] = ContextVar("presenter", default=None)


def scopeSet(scopes: Iterable[str]) -> frozenset[str]:
    """Scopes from a collection, or from one string with spaces between them, as OAuth has it."""
    return frozenset(scopes.split() if isinstance(scopes, str) else scopes)


@attrs.frozen
class Caller:
    """An authenticated party. Sessions, sealed answers and tasks belong to its `id`.

    `expires` is the POSIX time at which its credentials lapse, and its open streams end. `account`
    is for one whose name can change or pass to another, as an email address can.
    """

    name: str = attrs.field(validator=attrs.validators.instance_of(str))
    scopes: frozenset[str] = attrs.field(default=frozenset(), converter=scopeSet)
    claims: Mapping[str, Any] = attrs.field(factory=dict, repr=False, eq=False)
    expires: float | None = None
    account: str | None = None

    @property
    def id(self) -> str:
        """What tells it from every other caller: its `account`, or else its name."""
        return self.name if self.account is None else self.account


class IVerifiesCheaply(Interface):
    """Marks a verifier of ours that costs so little that it can be asked while a stream is open."""


def listed(items: Iterable[str]) -> tuple[str, ...]:
    """One string is one item, not its letters."""
    return (items,) if isinstance(items, str) else tuple(items)


class Peer(msgspec.Struct, frozen=True):
    """What a client says of itself."""

    revision: Revision
    capabilities: JSON
    client: Any = None
    logLevel: str | None = None

    def wantsLog(self, level: object) -> bool:
        return bool(self.logLevel) and level in LOG_LEVELS[LOG_LEVELS.index(self.logLevel) :]

    def declares(self, *path: str) -> bool:
        """Whether the client has the capability at `path`, such as `"elicitation", "url"`."""
        found = memberAt(self.capabilities, *path)
        return isinstance(found, dict) and self.revision.unknownCapabilities.isdisjoint(path)
