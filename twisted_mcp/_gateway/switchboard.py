"""Finding the call that an upstream's message is about."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from twisted.internet.defer import Deferred, fail, succeed
from twisted.logger import Logger

from .._async.cancellation import atMost
from .._async.complaints import Complaints
from .._async.once import Once
from .._client.members import lenient
from .._server.limiter import Allowance
from .._wire.codec import JSON, encode
from .._wire.errors import INTERNAL_ERROR, ProtocolError, busy
from .._wire.messages import present
from .._wire.multibroker import IDLE_EXIT
from .askers import Askers
from .call import Finished, RelayedCall, callHasEnded
from .reaper import Reaper
from .roots import KeptRoots
from .strays import Strays
from .translation import canAnswer

_log = Logger("twisted_mcp")

SHARING_REMEDY = 'give it "shared": false, for a connection for each caller'
# Fewer than the requests that run at once over HTTP, where each question keeps one open.
MAX_QUESTIONS = 192
_DRAIN_SECONDS = 300.0
_RELATED_TASK = "io.modelcontextprotocol/related-task"


class Switchboard:
    """The `Relay` of one connection, which knows the calls that are open on it.

    Progress names its call, and so does whatever comes on a call's own HTTP response. On a stream a
    log or a question names none, and is passed on only if every call that it could be about is of
    one party, the `Strays` included.
    """

    def __init__(
        self, name: str, capabilities: JSON, reactor: Any, onIdleExit: Callable[[], object]
    ) -> None:
        self._name = name
        self.capabilities = capabilities
        self._reactor = reactor
        self._onIdleExit = onIdleExit
        self._complaints = Complaints()
        self._calls: dict[int, RelayedCall] = {}
        self._askers = Askers(reactor.seconds)
        self._strays = Strays(reactor.seconds, self._askers)
        self._questions = Allowance(MAX_QUESTIONS)
        self.roots = KeptRoots("roots" in capabilities, reactor)
        # Whether it has sent a log message that named no call.
        self.logsApart = False
        self._removed: Once[None] | None = None

    def __len__(self) -> int:
        return len(self._calls)

    def add(self, id: int, call: RelayedCall) -> None:
        self._calls[id] = call

    def remove(self, id: int) -> None:
        self._calls.pop(id, None)
        removed, self._removed = self._removed, None
        if removed is not None:
            removed.fire(None)

    def removeAheadOfLogs(self, id: int, call: RelayedCall) -> None:
        """For a call whose result came on a stream of its own."""
        self._strays.noteAnswered(call.client)
        self.remove(id)

    def giveUp(self, id: int) -> None:
        """Remove a call that the upstream has not answered, unless it has by now."""
        if (call := self._calls.get(id)) is not None:
            self._strays.add(id, call.client, call.name, call.endedAtOwnQuestion)
            self.remove(id)

    def repliedLate(self, id: int) -> None:
        self._strays.discard(id)
        self.remove(id)

    def beganAgain(self) -> None:
        self._strays = Strays(self._reactor.seconds, self._askers)
        self.roots.begin()

    def wouldCollide(self, call: RelayedCall) -> bool:
        """Whether it is thought to ask, while another party's call that is thought to may go on."""
        if call.name not in self._askers:
            return False
        if self.isKnownToAsk(call) and self._strays.hasAskerBesides(call.client):
            return True
        return any(
            each.name in self._askers and each.party != call.party for each in self._calls.values()
        )

    def isKnownToAsk(self, call: RelayedCall) -> bool:
        return self._askers.isKnown(call.name)

    def whenOneEnds(self) -> Deferred[None]:
        self._removed = self._removed or Once()
        return self._removed.wait()

    def whenIdle(self, seconds: float = _DRAIN_SECONDS) -> Deferred[None]:
        async def wait() -> None:
            while self._calls:
                await self.whenOneEnds()

        if not self._calls:
            return succeed(None)
        return atMost(self._reactor, seconds, Deferred.fromCoroutine(wait()))

    def guard(self, group: int) -> Callable[[], None]:
        return Reaper(group).dismiss

    def asked(self, question: JSON, during: int | None) -> Deferred[JSON]:
        def unlikeliness(call: RelayedCall) -> tuple[bool, ...]:
            isAble = call.isOpen and canAnswer(call.request.peer, question)
            return call.name not in self._askers, not isAble, bool(call.questions)

        during = self._about(lenient(question, "params", dict), during)
        calls = sorted(self._candidates(during), key=unlikeliness)
        if question["method"] == "roots/list" and (roots := self.roots.answer(bool(calls))):
            return succeed(roots)
        if during is None and self._strays:
            self._strays.noteQuestion()
        elif during is None:
            self._askers.note({call.name for call in calls})
        if self._isForOneParty(calls, during):
            question = present(method=question["method"], params=question.get("params"))
            isOwn = during is not None or (len(calls) == 1 and not self._strays)
            return self._ask(calls, question, isOwn)
        if not calls:
            return fail(ProtocolError(INTERNAL_ERROR, "no client has a call open, to be asked"))
        self._complaints.warn(
            "{upstream} asked a question while several clients had calls open or just cancelled, "
            "so none was asked; " + SHARING_REMEDY,
            upstream=self._name,
        )
        reason = "the gateway cannot tell which client this question is for; try again later"
        return fail(ProtocolError(INTERNAL_ERROR, reason))

    def notified(self, method: str, params: JSON, during: int | None) -> None:
        if method == "notifications/progress":
            if type(token := params.get("progressToken")) is int and token in self._calls:
                self._calls[token].progress(params)
        elif method == "notifications/message":
            self._logged(params, self._about(params, during))
        elif method == IDLE_EXIT:
            self._onIdleExit()

    def _ask(self, calls: list[RelayedCall], question: JSON, isOwn: bool) -> Deferred[JSON]:
        def ended(outcome: Any) -> Any:
            self._questions.add(rival, -1)
            return outcome

        rival = calls[0].request.share.rival
        if not self._questions.hasRoom(rival):
            return fail(busy("too many of this upstream's questions wait for answers"))
        self._questions.add(rival)
        return Deferred.fromCoroutine(_askThrough(calls, question, isOwn)).addBoth(ended)

    def _logged(self, entry: JSON, during: int | None) -> None:
        self.logsApart |= during is None
        calls = self._candidates(during)
        if self._isForOneParty(calls, during) and not (
            during is None and self._strays.hasOvertakenBesides(calls[0].client)
        ):
            next((call for call in calls if call.request.peer.logLevel), calls[0]).log(entry)
        elif entry.get("level") != "debug":
            text = encode(entry.get("data"))[:4000].decode(errors="replace")
            _log.info("{upstream} logged {text}", upstream=self._name, text=text)

    def _about(self, params: JSON, during: int | None) -> int | None:
        """The request that a message came with, or that waits for the task which it names."""
        task = lenient(lenient(params, "_meta", dict), _RELATED_TASK, dict).get("taskId")
        if during is not None or task is None:
            return during
        return next((id for id, call in self._calls.items() if call.taskId == task), None)

    def _candidates(self, during: int | None) -> list[RelayedCall]:
        """The latest first, since a question mostly comes as soon as its call has begun."""
        if during is None:
            return list(reversed(self._calls.values()))
        return [self._calls[during]] if during in self._calls else []

    def _isForOneParty(self, calls: list[RelayedCall], during: int | None) -> bool:
        if len({call.party for call in calls}) != 1:
            return False
        return during is not None or self._strays.areAllOf(calls[0].client)


async def _askThrough(calls: list[RelayedCall], question: JSON, isOwn: bool) -> JSON:
    """Any of one party's calls can carry a question. If the likeliest is cancelled, none does."""
    if calls[0].isOpen:
        for call in calls:
            if call.isOpen:
                with suppress(Finished):
                    return await call.ask(question, isOwn)
    raise callHasEnded()
