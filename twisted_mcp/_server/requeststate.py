"""Carrying answers from one run of a handler to the next, sealed in `requestState`."""

from typing import Any

from .._toolset.questions import QuestionLog
from .._wire.codec import JSON
from .._wire.errors import INTERNAL_ERROR, INVALID_PARAMS, ProtocolError
from .._wire.messages import optional, required
from .exchange import Exchange
from .sealing import BadSeal


class RequestState:
    def __init__(self, exchange: Exchange, target: str, arguments: JSON) -> None:
        self._core = exchange.core
        caller = exchange.caller and exchange.caller.name
        self._binding: list[Any] = ["requestState", caller, exchange.method, target, arguments]
        self._rounds = 0
        self._heldByClient = exchange.peer.revision.stateless
        self.answers: JSON = optional(exchange.params, "inputResponses", dict)
        if exchange.params.get("requestState") is not None:
            sealed = required(exchange.params, "requestState", str)
            try:
                self._rounds, earlier = self._core.sealer.open(sealed, self._binding, self._now())
            except BadSeal as error:
                raise ProtocolError(INVALID_PARAMS, f"requestState is refused: {error}") from None
            self.answers = self.answers | earlier

    def inputRequired(self, interview: QuestionLog) -> JSON:
        if self._rounds >= self._core.settings.maxRounds:
            reason = f"there are still questions after {self._rounds} rounds (maxRounds)"
            raise ProtocolError(INTERNAL_ERROR, f"{reason}; one whose text varies needs a key=")
        state = [self._rounds + 1, interview.taken]
        # State that the adapter holds must outlive the adapter's own wait for the answers.
        expires = self._now() + self._core.settings.questionTimeout * (
            1 if self._heldByClient else 2
        )
        return {
            "resultType": "input_required",
            "inputRequests": dict(interview.open),
            "requestState": self._core.sealer.seal(state, self._binding, expires),
        }

    def _now(self) -> float:
        return float(self._core.reactor.seconds())
