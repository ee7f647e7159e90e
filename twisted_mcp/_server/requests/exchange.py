"""One request, from its arrival to its one answer."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol, TypeVar, cast

import msgspec
from twisted.internet.defer import Deferred, maybeDeferred
from twisted.python.failure import Failure

from ..._toolset.caller import Caller
from ..._toolset.entry import Entry
from ..._wire.codec import JSON, Unencodable
from ..._wire.errors import BUSY, RATE_LIMITED, ProtocolError, mayHaveRun
from ..._wire.messages import RequestId, errorReply
from ..limits.budget import Holding, noRoom, weightOf
from ..limits.intake import SHORT_BYTES
from ..limits.shares import Share
from ..notices.updates import Updates
from .endings import CallRecord, Cause
from .turns import kindOf

T = TypeVar("T")

# A result that is there at once needs no Deferred, and most are.
Outcome = JSON | Deferred[JSON]


class Channel(Protocol):
    """Where the messages about a request go. Transports provide it."""

    @property
    def peerAddress(self) -> str | None:
        """The IP address that the request came from, if it has one. It is for the record."""

    def send(self, message: JSON) -> None:
        """Send a notification or a question."""

    def reply(self, message: JSON | list[JSON] | None) -> None:
        """Send the answer, or with `None` none."""

    def congested(self) -> bool:
        """Whether the peer is behind in reading."""

    def reconnect(self, delay: float) -> None:
        """Have the peer drop its connection and resume later, if it can."""


class Owner(Protocol):
    """Who keeps an exchange while it is open."""

    share: Share

    def hold(self, exchange: Exchange) -> None:
        """It has to wait for its result."""

    def release(self, exchange: Exchange) -> None:
        """It was held, and is about to send its answer."""

    def finished(self) -> None:
        """One that was held has sent its answer, and cancelled its work."""

    def explain(self, failure: Failure, method: str) -> ProtocolError:
        """What the client may be told of a failure."""


class Exchange(msgspec.Struct, eq=False):
    """Keeps the promise that a request gets exactly one answer, unless it was cancelled.

    A result, a failure, a cancellation and a shutdown may all come, in any order. The first
    settles the exchange, and nothing is sent after it. Work that is still going on is cancelled
    only then, since it could otherwise catch the cancellation and answer in its place.

    It also keeps the promise that a refusal such as "busy" means that nothing was done. Once work
    has begun, any such error becomes one which says that the call may have run.

    `params` and `caller` are for the record, and are as they came or as middleware left them.
    `size` is the bytes of the message, and once it is open, all that it keeps.
    """

    _owner: Owner
    channel: Channel
    id: RequestId
    method: str
    params: Any
    caller: Caller | None
    size: int
    settled: bool = False
    # That of its call, if the call can outlast it or has failed.
    record: CallRecord | None = None
    # The entry of such a call, if this is the exchange that began it.
    invoked: Entry | None = None
    # Whether its call is another process's to run, and so to count.
    isElsewhere: bool = False
    _begun: int = 0
    # While it is open.
    _holding: Holding | None = None
    _work: Deferred[JSON] | None = None
    _stamp: tuple[Callable[[Any, JSON], JSON], Any] | None = None
    _updates: Updates | None = None
    _observers: tuple[Callable[[JSON | None], object], ...] = ()
    _concluding: bool = False
    _conclude: Callable[[], object] | None = None
    _withdraw: Callable[[], object] | None = None

    @property
    def isOpen(self) -> bool:
        """Whether it is waiting for its result, and so counts against the limits."""
        return self._work is not None

    @property
    def isBrief(self) -> bool:
        """Whether it need not wait for room for its answer, since its kind has never taken any."""
        budget = self._owner.share.budget
        return budget.unread.waiting > 0 and kindOf(self.method, self.params) not in budget.bulky

    @property
    def hasBegunWork(self) -> bool:
        return self._begun > 0

    def beginWork(self) -> None:
        """Something that could have an effect, such as a handler, is about to run for it."""
        self._begun += 1

    def retractWork(self) -> None:
        """What began last is known to have done nothing, as when an upstream has refused it."""
        self._begun -= 1

    @property
    def isSubscription(self) -> bool:
        return self._conclude is not None

    def stampWith(self, stamp: Callable[[T, JSON], JSON], request: T) -> None:
        """Have its result go through `stamp`, which is quicker than one more callback."""
        self._stamp = stamp, request

    def answer(self, result: JSON) -> None:
        if self.settled:
            return
        try:
            if self._stamp is not None:
                stamp, request = self._stamp
                result = stamp(request, result)
        except Exception:
            self.fail(Failure())
        else:
            self._settle({"jsonrpc": "2.0", "id": self.id, "result": result})

    def fail(self, failure: Failure) -> None:
        if not self.settled:
            self._settle(self._errorReply(self._explain(failure)))

    def cancel(self, error: ProtocolError | None = None) -> None:
        """Stop the work, having answered with `error`, or not at all."""
        if not self.settled:
            self._settle(None if error is None else self._errorReply(error), self._work)

    def wait(self, work: Deferred[JSON]) -> None:
        """Stay open until `work` gives the answer."""
        self._work = work
        self._owner.hold(self)
        self._holding = holding = Holding(self._owner.share, self._wayToEnd())
        self.size = size = weightOf(self.params, self.size)
        holding.resize(size)
        holding.pool.overdraw(holding.account.clientKey, size)
        work.addBoth(self._workEnded)

    def adopt(self, work: Deferred[T]) -> Deferred[T]:
        """For work that a handler has just begun, and whose first step may have ended the request.

        That cancellation was lost if it met a layer that was running, rather than waiting.
        """
        if self.settled:
            work.cancel()
        return work

    def grow(self, size: int) -> None:
        """Charge an open request for more that it keeps."""
        if self._holding is not None:
            self.size += size
            self._holding.resize(self.size)

    def updates(self, reactor: Any) -> Updates:
        """The way to send progress and logs. Ask for it on the reactor's thread."""
        if self._updates is None:
            self._updates = Updates(reactor, self, self._owner.share)
        return self._updates

    def send(self, message: JSON) -> None:
        if not self.settled:
            self.channel.send(message)

    def congested(self) -> bool:
        return self.channel.congested()

    def rewritten(self, params: JSON, caller: Caller | None) -> None:
        """Record what middleware has made of the request."""
        self.params, self.caller = params, caller

    def beginCall(self, entry: Entry) -> CallRecord:
        """It has begun a call that may go on in other exchanges."""
        self.invoked, self.record = entry, CallRecord()
        return self.record

    def carryOn(self, record: CallRecord) -> None:
        """It takes up a call that another exchange began."""
        self.record = record

    def setElsewhere(self, isElsewhere: bool) -> None:
        self.isElsewhere = isElsewhere

    def blame(self, cause: Cause) -> None:
        """Say why it fails, where its reply will not show that."""
        self.record = self.record or CallRecord()
        self.record.blame(cause)

    def observe(self, observer: Callable[[JSON | None], object]) -> None:
        """Call `observer` with the reply once it is sent, or with `None` if there is none."""
        self._observers += (observer,)

    def onConclude(self, conclude: Callable[[], object]) -> None:
        """For a request with no end of its own: how to bring it to its result."""
        self._conclude = conclude
        if self._holding is not None:
            self._holding.awaitClient(self._wayToEnd())
        if self._concluding:
            self.conclude()

    def conclude(self) -> None:
        """Have a subscription give its result, now or once it has begun. Other requests go on."""
        self._concluding = True
        conclude, self._conclude = self._conclude, None
        if conclude is not None and not self.settled:
            conclude()

    def onWithdrawal(self, withdraw: Callable[[], object] | None) -> None:
        """For whoever puts its questions to the client: how to come back without the answers."""
        self._withdraw = withdraw
        if self._holding is not None:
            self._holding.awaitClient(self._wayToEnd())

    def withdrawQuestions(self) -> None:
        withdraw, self._withdraw = self._withdraw, None
        if withdraw is not None:
            withdraw()

    def _workEnded(self, outcome: JSON | Failure) -> None:
        if isinstance(outcome, Failure):
            self.fail(outcome)
        else:
            self.answer(outcome)

    def _explain(self, failure: Failure) -> ProtocolError:
        if not failure.check(ProtocolError):
            self.blame(Cause.CRASH)
        return self._owner.explain(failure, self.method)

    def _wayToEnd(self) -> Callable[[], object] | None:
        """If it is not at work, but waits for an answer or only listens."""
        return self._takeBack if self._withdraw or self._conclude else None

    def _takeBack(self) -> None:
        self.cancel(noRoom("this request to go on waiting"))

    def _errorReply(self, error: ProtocolError) -> JSON:
        isUntrue = self.hasBegunWork and error.code in (BUSY, RATE_LIMITED)
        return errorReply(self.id, mayHaveRun(error) if isUntrue else error)

    def _settle(self, reply: JSON | None, unfinished: Deferred[JSON] | None = None) -> None:
        if self._updates is not None:
            self._updates.close(flush=reply is not None)
        # The stamp and the holding may refer back to us, and a cycle would keep the arguments.
        self.settled, self._stamp = True, None
        holding, self._holding, self._work = self._holding, None, None
        if holding is not None:
            holding.resize(0)
            self._owner.release(self)
        budget = self._owner.share.budget
        unread = budget.unread.bytes
        try:
            self.channel.reply(reply)
        except Unencodable:
            reply = self._errorReply(self._explain(Failure()))
            self.channel.reply(reply)
        if budget.unread.bytes - unread > SHORT_BYTES:
            budget.bulky.note(kindOf(self.method, self.params), None)
        for observer in self._observers:
            observer(reply)
        if unfinished is not None:
            unfinished.cancel()
        if holding is not None:
            self._owner.finished()


def eventually(function: Callable[..., Outcome], *arguments: Any) -> Deferred[JSON]:
    """`maybeDeferred`, whose annotations do not admit a function that gives either."""
    return maybeDeferred(cast("Callable[..., Deferred[JSON]]", function), *arguments)
