"""The settings that HTTP reads. `Server` has their meanings and defaults."""

from typing import Protocol

from .._lines.protocol import Observer


class HTTPSettings(Protocol):
    """A view of a `Server`."""

    trace: Observer | None
    maxLineBytes: int
    maxConnections: int
    maxSubscriptions: int
    maxSessions: int
    requestTimeout: float
