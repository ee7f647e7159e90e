"""Closing a connection whose peer may have stopped reading."""

from collections.abc import Callable
from typing import Any

from .timers import Timer


class TimedClose:
    """Lets a transport flush and close, and calls `abort` if that takes too long.

    `loseConnection` alone would wait for ever on a peer that does not read.
    """

    def __init__(self, reactor: Any, abort: Callable[[], object]) -> None:
        self._deadline = Timer(reactor, abort)
        self.begun = False

    def begin(self, transport: Any, patience: float) -> None:
        """Give it `patience` seconds. A later call can only shorten the time."""
        if self.begun:
            if self._deadline.isSet:
                self._deadline.within(patience)
            return
        self.begun = True
        self._deadline.set(patience)
        # A transport does not close while it has a producer.
        transport.unregisterProducer()
        transport.loseConnection()

    def closed(self) -> None:
        """The connection has ended, so there is nothing left to close or to abort."""
        self.begun = True
        self._deadline.cancel()
