"""A line that has come whole, and waits for room."""

from collections.abc import Callable
from typing import Any

from twisted.internet.defer import CancelledError, Deferred

from .._async.timers import Timer
from .._server.limits.aside import whenInTheWay
from .._server.limits.budget import noRoom
from .._server.limits.shares import Share
from .._server.requests.turns import goesOnWithWork
from .._wire.errors import ProtocolError
from .._wire.messages import RequestId, idOf, wantsReply
from .asidelines import AsideLines

# Once one line is refused, so are those that follow it this closely and have no room either.
_FOLLOWING_SECONDS = 1.0


class HeldLine:
    """Keeps the line until its turn, and then gives it to `take`. Nothing is read meanwhile.

    What would free the room, such as a cancellation or an answer, may be further down the same
    stream. So a request that is in the way of answers is put `aside`, and one that its
    client's own calls keep out for `patience` seconds is refused.
    """

    _turn: Deferred[None] | None = None
    _line = b""
    _id: RequestId | None = None
    _impatientUntil = 0.0

    def __init__(
        self,
        share: Share,
        aside: AsideLines,
        reactor: Any,
        patience: float,
        take: Callable[[bytes], object],
        refuse: Callable[[RequestId | None, ProtocolError], object],
    ) -> None:
        self._share = share
        self._aside = aside
        self._reactor = reactor
        self._patience = patience
        self._take = take
        self._refuse = refuse
        self._deadline = Timer(reactor, self._isLate)

    @property
    def isWaiting(self) -> bool:
        return self._turn is not None

    def wait(self, turn: Deferred[None], line: bytes, message: Any) -> None:
        self._turn, self._line, self._id = turn, line, idOf(message)
        turn.addCallbacks(lambda _: self._take(self._release()), lambda it: it.trap(CancelledError))
        if type(message) is list or wantsReply(message):
            self._deadline.set(
                0 if self._reactor.seconds() < self._impatientUntil else self._patience
            )
        if not goesOnWithWork(message):
            whenInTheWay(self._share, turn, self._reactor, self._makeWay, isOnStream=True)

    def giveUp(self, error: ProtocolError | None = None) -> None:
        """Let go of the line, and answer it with `error` if it is a request."""
        turn, isRequest = self._turn, self._deadline.isSet
        self._release()
        if turn is not None:
            turn.cancel()
        if isRequest and error is not None:
            self._refuse(self._id, error)

    def _release(self) -> bytes:
        line, self._line, self._turn = self._line, b"", None
        self._deadline.cancel()
        return line

    def _makeWay(self) -> None:
        isKept = self._aside.add(self._line, self._id)
        self.giveUp(None if isKept else noRoom("this request until questions are answered"))
        self._take(b"")

    def _isLate(self) -> None:
        self._deadline.set(self._patience)
        if self._reactor.seconds() < self._aside.movedAt + self._patience:
            return
        pool, clientKey = self._share.budget.open, self._share.clientKey
        if not (pool.holdsLittle(clientKey) or pool.hasRoom(clientKey, len(self._line))):
            self._impatientUntil = self._reactor.seconds() + _FOLLOWING_SECONDS
            self.giveUp(noRoom("this request beside the others that this client has open"))
            self._take(b"")
