"""Keeping a reactor from being given more sockets than it can watch, which on Windows is few."""

from typing import Any

from .._async.complaints import Complaints
from .._platform.sockets import MOST_WATCHED


class _Guarded:
    """A factory that has a new connection closed while the reactor is full.

    One socket too many would fail every `select`, and the server would spin and answer nobody.
    """

    def __init__(self, factory: Any, reactor: Any, most: int) -> None:
        self._factory, self._reactor, self._most = factory, reactor, most
        self._complaints = Complaints(reactor.seconds)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._factory, name)

    def buildProtocol(self, address: Any) -> Any:
        if len({*self._reactor.getReaders(), *self._reactor.getWriters()}) < self._most:
            return self._factory.buildProtocol(address)
        self._complaints.warn(
            "Refused a connection: on Windows a process serves {most} at most", most=self._most
        )
        return None


def withinReactorLimit(factory: Any, reactor: Any) -> Any:
    if MOST_WATCHED is None or not hasattr(reactor, "getReaders"):
        return factory
    return _Guarded(factory, reactor, MOST_WATCHED)
