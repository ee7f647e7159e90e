"""The settings that HTTP reads. `Server` has their meanings and defaults."""

from collections.abc import Sequence
from typing import Any, Protocol

from .._lines.protocol import Observer


class HTTPSettings(Protocol):
    """A view of a `Server`."""

    trace: Observer | None
    middleware: Sequence[Any]
    maxLineBytes: int
    maxConnections: int
    maxSubscriptions: int
    maxSessions: int
    requestTimeout: float
    keepAlive: float
