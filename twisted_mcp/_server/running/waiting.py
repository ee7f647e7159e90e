"""What a call needs only once it has asked a question."""

from secrets import token_urlsafe
from typing import Any

import attrs
import msgspec
from twisted.internet.defer import Deferred

from ..._async.timers import Timer
from ..._wire.codec import JSON
from ..._wire.errors import INTERNAL_ERROR, ProtocolError
from ..limits.budget import Holding, weightOf
from ..limits.suspended import Suspendable, SuspendedCalls
from ..parts import Part
from ..requests.endings import CallRecord
from ..requests.request import ClientRequest
from ..settings import CoreSettings
from .requeststate import RequestState, RequestStates, bindingOf

# For a waiting handler's frames and the objects around them.
_FRAME_BYTES = 2**12


@attrs.frozen(eq=False)
class Suspensions(Part):
    """What all of a server's suspended calls share. It sees to it that none outlives the server."""

    label = "the calls that wait for answers"

    calls: SuspendedCalls
    states: RequestStates
    reactor: Any
    settings: CoreSettings
    # Whether an answer can come by way of another process, once our own connections have closed.
    _isShared: bool

    def isBusy(self) -> bool:
        return len(self.calls) > 0

    def drain(self, seconds: float) -> Deferred[Any]:
        return self.calls.whenAnswered(
            lambda _: True, self.reactor, seconds if self._isShared else 0
        )

    async def stop(self) -> None:
        self.calls.abort(lambda _: True)


class Waiting(msgspec.Struct, eq=False):
    """One call's place among those that are suspended, from its first question until `close`.

    It numbers the rounds, of which `round` are past, and seals the name for each. While the call
    waits it charges the client, and has `_expiry` ring if no retry comes in time.
    """

    _suspensions: Suspensions
    _first: ClientRequest
    _asked: tuple[str, JSON]
    round: int
    _record: CallRecord
    _expiry: Timer
    _key: str = msgspec.field(default_factory=lambda: token_urlsafe(12))
    _holding: Holding | None = None
    _since: float = 0.0

    def nextRound(self, call: Suspendable, request: ClientRequest, hasThread: bool) -> None:
        """Raises `ProtocolError` if the call has asked too often, or there is no room for it."""
        if self.round >= self._suspensions.settings.maxRounds:
            reason = f"there are still questions after {self.round} rounds (maxRounds)"
            raise ProtocolError(INTERNAL_ERROR, f"{reason}; the call has partly run")
        self._suspensions.calls.add(self._key, call, request.share.clientKey, hasThread)
        self.round += 1

    def sealed(self, answers: JSON | None, awaitsRetry: bool) -> str:
        states = self._suspensions.states
        state = RequestState(states.process, self._key, self.round, answers)
        # For an earlier revision we hold the state ourselves, and it must outlive our own wait.
        seconds = self._suspensions.settings.questionTimeout * (1 if awaitsRetry else 2)
        return states.seal(state, bindingOf(self._first, *self._asked), seconds)

    def answeredBy(self, request: ClientRequest) -> None:
        self._suspensions.states.spend(request, self._key, self.round)
        self.stop()

    def start(self, call: Suspendable, request: ClientRequest, answers: JSON) -> None:
        if call.awaitsRetry:
            self._expiry.set(self._suspensions.settings.questionTimeout)
        self._since = self._suspensions.reactor.seconds()
        self._holding = Holding(request.share, call.takeBack)
        # In the other era the request stays open, and is charged for itself and the answers.
        if request.peer.revision.stateless:
            asked = weightOf(self._first.params, self._first.exchange.size)
            self._holding.resize(_FRAME_BYTES + asked + weightOf(answers))

    def keep(self, outcome: object) -> bool:
        """Charge for an outcome that has come before the answers. False if it is not waiting."""
        if self._holding is not None:
            self._holding.resize(self._holding.size + weightOf(outcome))
        return self._holding is not None

    def stop(self) -> None:
        self._expiry.cancel()
        if self._holding is not None:
            self._holding.resize(0)
            self._holding = None
            self._record.addWait(self._suspensions.reactor.seconds() - self._since)

    def close(self) -> None:
        self.stop()
        self._suspensions.calls.remove(self._key)
