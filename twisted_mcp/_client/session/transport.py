"""What a session needs of whatever carries its messages."""

from collections.abc import Hashable, Mapping
from typing import Protocol

from twisted.internet.defer import Deferred

from ..._wire.codec import JSON


class Transport(Protocol):
    """The way to a server. It calls the session's `receive`, `fail` and `lost`."""

    # Whether each request is an HTTP exchange, with headers into which some arguments are copied.
    hasHeaders: bool

    def request(self, message: JSON, headers: Mapping[str, str] | None) -> None:
        """Send a request. Raises `ValueError` if it cannot be encoded."""

    def post(self, message: JSON, caller: Hashable = None) -> Deferred[None]:
        """Send what needs no reply. Fires once nothing sent later can overtake it."""

    def abandon(self, id: int) -> bool:
        """Stop waiting for a reply. True if the server needs no telling, or never had it."""

    def suspects(self, error: Exception) -> list[int]:
        """The requests that a reply with no id may be for. It is to end with `error`."""

    def listen(self) -> Deferred[None]:
        """Be able to hear what a server of the handshake era sends between requests."""

    def close(self) -> Deferred[None]:
        """Release everything. It may be called again."""
