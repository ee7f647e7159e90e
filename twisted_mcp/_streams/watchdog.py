"""Ending a process that cannot end itself: a reactor waits for its threads, stuck or not."""

import os
import signal
import threading
from contextlib import suppress
from typing import Any

# Enough for a flush or a shut-down hook to use up its two seconds twice, and for the rest to run.
EXIT_SECONDS = 4.5


class Watchdog:
    """A deadline for the whole process, on a thread of its own."""

    def __init__(self) -> None:
        self._timer: threading.Timer | None = None

    def arm(self, status: int = 0) -> None:
        """Exit with `status` soon, unless disarmed. The first deadline stands."""
        if self._timer is None:
            self._timer = threading.Timer(EXIT_SECONDS, os._exit, [status])
            self._timer.daemon = True
            self._timer.start()

    def disarm(self) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def armOnSignal(self, number: int) -> None:
        """In the signal's handler itself, since the reactor may be stuck in a tool."""
        previous: Any = signal.getsignal(number)

        def handle(*arguments: Any) -> None:
            self.arm(128 + number)
            previous(*arguments)

        if callable(previous):
            # Only the main thread has signals.
            with suppress(ValueError):
                signal.signal(number, handle)
