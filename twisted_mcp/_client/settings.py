"""What can be set on a client, however it connects."""

import os
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypedDict

import attrs
from attrs.validators import gt
from twisted.internet.defer import Deferred

from .._lines.protocol import Observer
from .._wire.codec import JSON
from .._wire.messages import LOG_LEVELS
from .._wire.revisions import LIBRARY_VERSION, NO_VERSION, REVISIONS
from .departures import DepartureObserver, unobserved
from .values import Log, Question
from .waiting import Stopwatch

Roots = Sequence[str | os.PathLike[str] | JSON]


class Options(TypedDict, total=False):
    """The keywords that `spawn` and `connect` share, for type checkers."""

    reactor: Any
    name: str
    version: str
    revision: str | None
    timeout: float
    probeTimeout: float
    elicit: Callable[[Question], object] | None
    sample: Callable[[JSON], object] | None
    roots: Roots | Callable[[], object] | None
    log: Callable[[Log], object] | None
    logLevel: str
    tasks: bool
    declaredExtensions: JSON
    trace: Observer | None
    maxMessageBytes: int


def orGlobal(reactor: Any) -> Any:
    if reactor is not None:
        return reactor
    from twisted.internet import reactor as installed

    return installed


def _oneOf(name: str, given: str, known: Sequence[str]) -> str:
    text = str(given).strip().lower()
    if text not in known:
        raise ValueError(f"{name} {given!r} is unknown; expected one of: {', '.join(known)}")
    return text


def _revision(given: str | None) -> str | None:
    return None if given is None else _oneOf("revision", given, list(REVISIONS))


def _level(given: str) -> str:
    return _oneOf("logLevel", given, LOG_LEVELS)


class Relay(Protocol):
    """Takes a server's questions and notifications as JSON, in place of the user's callbacks.

    `during` is the id of the request on whose HTTP response the message came, if it did.
    """

    @property
    def capabilities(self) -> JSON:
        """What to declare to the server."""

    def asked(self, question: JSON, during: int | None) -> Deferred[JSON]: ...

    def notified(self, method: str, params: JSON, during: int | None) -> None: ...

    def beganAgain(self) -> None:
        """The server has opened a new session, and nothing more comes unbidden from the old one."""

    def whenIdle(self) -> Deferred[None]:
        """A child is not ended with the reactor until this fires, so that its calls can drain."""


@attrs.frozen(kw_only=True)
class Settings:
    """The `Options` that were given, checked, and the defaults of the rest."""

    reactor: Any = attrs.field(default=None, converter=orGlobal)
    name: str = "twisted_mcp"
    version: str | None = None
    revision: str | None = attrs.field(default=None, converter=_revision)
    timeout: float = attrs.field(default=60.0, validator=gt(0))
    probeTimeout: float = attrs.field(default=5.0, validator=gt(0))
    elicit: Callable[[Question], object] | None = None
    sample: Callable[[JSON], object] | None = None
    roots: Roots | Callable[[], object] | None = None
    log: Callable[[Log], object] | None = None
    logLevel: str = attrs.field(default="info", converter=_level)
    tasks: bool = True
    declaredExtensions: JSON = attrs.field(factory=dict, converter=dict)
    trace: Observer | None = None
    # A host must take a skill's file of 16 MiB, which JSON's escapes can make six times as long.
    maxMessageBytes: int = attrs.field(default=2**27, validator=gt(0))
    # Not an option. With `oauth`, it times the waits for a person, which count against no deadline.
    loggingIn: Stopwatch | None = None
    # Not options either. They are for a gateway. `conceal` takes a caller's credentials out of
    # a message or a text, and what cannot be put through it whole is not shown at all.
    relay: Relay | None = None
    conceal: Callable[[Any], Any] | None = None
    # Nor is this, with which `twisted-mcp check` hears what the client forgives.
    departed: DepartureObserver = unobserved

    @property
    def identity(self) -> JSON:
        isOurs = self.name in ("twisted_mcp", "twisted-mcp")
        version = self.version or (LIBRARY_VERSION if isOurs else NO_VERSION)
        return {"name": self.name, "version": version}
