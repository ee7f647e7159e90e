"""The server's side of a `Call`."""

from typing import Any

from twisted.internet.defer import Deferred, succeed

from ..._async.threads import onReactorThread
from ..._toolset.questions import Questions
from ..._wire.codec import JSON
from ..._wire.messages import CALL_MARK, isId
from ..notices.updates import Updates
from ..requests.request import ClientRequest


class CallContext:
    """What a handler can learn of its request, and do to it, from any thread.

    This one is for a completer or a listing, which cannot ask questions.
    """

    def __init__(self, request: ClientRequest, reactor: Any) -> None:
        self._reactor = reactor
        self.cancelled = False
        self._serve(request)

    @property
    def questions(self) -> Questions:
        raise TypeError("only a tool, a prompt or the reading of a resource can ask questions")

    def supervise(self, execution: Any) -> None:
        """Its handler has to be waited for, by this `Execution`."""

    def stopped(self) -> None:
        """That has been cancelled, or has timed out."""
        self.cancelled = True

    def threadWaits(self) -> bool:
        """A blocking handler has come to an `await`. Gives whether that may be for us."""
        return False

    def progress(self, report: JSON) -> None:
        token, updates = self.meta.get("progressToken"), self._updates
        if updates is not None and isId(token):
            updates.progress(token, report)  # type: ignore[arg-type]

    def log(self, entry: JSON) -> None:
        if isId(mark := self.meta.get(CALL_MARK)):
            entry = entry | {"_meta": {CALL_MARK: mark}}
        if (updates := self._updates) is not None:
            updates.log(entry)

    def reconnect(self, delay: float) -> None:
        exchange = self.request.exchange
        if not onReactorThread(self._reactor):
            self._reactor.callFromThread(self.reconnect, delay)
        elif not exchange.settled:
            exchange.channel.reconnect(delay)

    def detach(self) -> Deferred[None]:
        return succeed(None)

    def _serve(self, request: ClientRequest) -> None:
        self.request = request
        self.caller, self.peer, self.meta = request.caller, request.peer, request.meta
        # Now, since threads that raced to ask for it could each get one.
        isWanted = self.peer.logLevel or "progressToken" in self.meta
        self._updates: Updates | None = (
            request.exchange.updates(self._reactor) if isWanted else None
        )
