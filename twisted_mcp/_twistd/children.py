"""What a tool needs of the process in order to start other processes."""

import sys
from collections.abc import Sequence
from typing import Any

from twisted.application.service import Service
from twisted.logger import LoggingFile

from .._app.listeners import Listener
from .._streams.descriptors import disownSockets
from .._streams.forks import ForkGuard


class ChildrenOfListeners(Service):
    """Must start before the listeners, since a start-up hook may start a process.

    Nothing is done any earlier, since twistd itself forks in order to become a daemon.
    """

    def __init__(self, reactor: Any, listeners: Sequence[Listener]) -> None:
        self._reactor = reactor
        self._listeners = listeners

    def startService(self) -> None:
        super().startService()
        ForkGuard(lambda: disownSockets([each.address for each in self._listeners]))
        # twistd has replaced the streams by now, and twist does so just before the reactor runs.
        _giveDescriptors()
        self._reactor.callWhenRunning(_giveDescriptors)


class _LoggedStream(LoggingFile):
    """Text goes to the log, as with Twisted's own. A child process gets the real stream."""

    def __init__(self, logged: LoggingFile, real: Any) -> None:
        super().__init__(logged.log, logged.level, logged.encoding)
        self.buffer = real.buffer

    def fileno(self) -> int:  # type: ignore[override]
        return int(self.buffer.fileno())


def _giveDescriptors() -> None:
    for name, real in (("stdout", sys.__stdout__), ("stderr", sys.__stderr__)):
        if real is not None and type(stream := getattr(sys, name)) is LoggingFile:
            setattr(sys, name, _LoggedStream(stream, real))
