"""Waiting for the slots that a handler needs."""

from collections.abc import Callable, Sequence

import msgspec
from twisted.python.failure import Failure

from ..._wire.errors import ProtocolError
from ..limits.shares import Place
from ..requests.exchange import Exchange


class Queueing(msgspec.Struct, eq=False):
    """Takes a slot in each of `places` in turn, for the sake of `exchange`.

    It ends with all of them, by `onHeld`, or with none, by `onRefused` or `cancel`.
    """

    _places: Sequence[Place]
    _exchange: Exchange
    _mayRefuse: bool
    _onHeld: Callable[[Sequence[Place]], object]
    _onRefused: Callable[[Failure], object]
    _held: int = 0

    def advance(self) -> None:
        if self._held == len(self._places):
            self._onHeld(self._places)
            return
        limiter, clientKey = self._places[self._held]
        if self._exchange.isBrief and limiter.passPause(clientKey):
            self._entered()
            return
        try:
            limiter.enter(clientKey, self._entered, self._mayRefuse)
        except ProtocolError:
            self._onRefused(Failure())
            leave(self._places[: self._held])

    def cancel(self) -> None:
        limiter, clientKey = self._places[self._held]
        limiter.withdraw(clientKey, self._entered)
        leave(self._places[: self._held])

    def _entered(self) -> None:
        self._held += 1
        self.advance()


def leave(places: Sequence[Place]) -> None:
    for limiter, clientKey in reversed(places):
        limiter.leave(clientKey)
