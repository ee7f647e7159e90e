"""How long a connection's peer has for its next move."""

from collections.abc import Callable
from math import inf

# How long a peer may read nothing of what is written to it.
READER_SECONDS = 75.0
# Sending a request may take a second longer for each of these.
BYTES_A_SECOND = 2**15
# A connection that has no place has this long to bring a caller's request.
_SURPLUS_SECONDS = 1.0


class Deadline:
    """The time `at` which a connection expires. It stands still while the wait is our doing."""

    def __init__(self, now: Callable[[], float], seconds: float) -> None:
        self._now = now
        self.at = now() + seconds
        self._left = 0.0
        # Whether the connection has no place, and so gets no more time to send.
        self.isSurplus = False
        # Whether this deadline is the last, however well the peer reads.
        self._isFinal = False

    def allow(self, seconds: float) -> None:
        if not self.isSurplus:
            self.at = self._now() + seconds

    def pause(self, left: float | None = None) -> None:
        """At `resume` it has the seconds that are `left`, by default those that it has now."""
        self._left = self.at - self._now() if left is None else left
        if not self.isSurplus:
            self.at = inf

    def resume(self) -> None:
        self.allow(self._left)

    def received(self, size: int) -> None:
        self.at += size / BYTES_A_SECOND
        self._left += size / BYTES_A_SECOND

    def wasRead(self) -> None:
        if not (self._isFinal or self.isSurplus):
            self.at = max(self.at, self._now() + READER_SECONDS)

    def awaitReader(self, seconds: float, isFinal: bool = False) -> None:
        """For what has been written, which even a connection with no place may read."""
        if isFinal or not self._isFinal:
            self.at, self._isFinal = self._now() + seconds, isFinal

    def displace(self) -> None:
        self.isSurplus = True
        self.at = min(self.at, self._now() + _SURPLUS_SECONDS)

    def place(self, secondsToSend: float) -> None:
        self.isSurplus, self.at, self._left = False, inf, secondsToSend
