"""Questions sent to a handshake-era client as requests, and the wait for its answers."""

from __future__ import annotations

from secrets import token_hex
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, gatherResults

from .._server.exchange import Exchange
from .._toolset.questions import NO_ANSWER
from .._wire.codec import JSON
from .._wire.messages import CANCELLED, RequestId, idOf, notification, request
from .lowering import lowerQuestion

if TYPE_CHECKING:
    from .._server.dispatcher import Core


class PendingQuestions:
    def __init__(self, core: Core) -> None:
        self._core = core
        self._waiting: dict[RequestId, Deferred[JSON]] = {}
        self._hopeless = False

    async def ask(self, exchange: Exchange, questions: JSON) -> JSON:
        """The answers to one round, by key."""
        # Random, since processes that share a session must not choose the same id.
        ids = {key: token_hex(12) for key in questions}
        waiting: dict[RequestId, Deferred[JSON]] = {id: Deferred() for id in ids.values()}
        self._waiting |= waiting
        everything = gatherResults(list(waiting.values()), consumeErrors=True)
        timer = self._core.reactor.callLater(
            self._core.settings.questionTimeout, self._giveUp, waiting, "in time"
        )
        try:
            if self._hopeless:
                self._giveUp(waiting, "before the end")
            else:
                for key, question in questions.items():
                    params = lowerQuestion(question["params"], exchange.peer.revision)
                    exchange.channel.send(request(ids[key], question["method"], params))
            replies = await everything
        finally:
            if timer.active():
                timer.cancel()
            for id in waiting:
                if self._waiting.pop(id, None) is not None and exchange.session.home is not None:
                    exchange.session.home.send(notification(CANCELLED, {"requestId": id}))
        return dict(zip(ids, map(_answer, replies), strict=True))

    def awaits(self, id: RequestId | None) -> bool:
        return id in self._waiting

    def receive(self, response: JSON) -> None:
        waiting = self._waiting.pop(idOf(response), None)  # type: ignore[arg-type]
        if waiting is not None and not waiting.called:
            waiting.callback(response)

    def abandon(self) -> None:
        """No answer can come any more."""
        self._hopeless = True
        self._giveUp(self._waiting, "before the end")

    def _giveUp(self, waiting: dict[RequestId, Deferred[JSON]], when: str) -> None:
        for deferred in list(waiting.values()):
            if not deferred.called:
                deferred.callback({"error": {"message": f"no answer came {when}"}})


def _answer(reply: JSON) -> Any:
    if "error" not in reply:
        return reply["result"]
    # However it went wrong, the handler is told, and can deal with it.
    error = reply["error"]
    return {NO_ANSWER: error.get("message") if isinstance(error, dict) else error}
