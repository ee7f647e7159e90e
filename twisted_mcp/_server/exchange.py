"""One request, from its arrival to its one answer."""

from __future__ import annotations

from collections.abc import Callable
from secrets import token_hex
from threading import RLock
from typing import TYPE_CHECKING, Any, Protocol, cast

from twisted.internet.defer import Deferred, maybeDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.threads import onReactorThread
from .._toolset.caller import Caller, Peer
from .._visibility.requestlog import logRequest
from .._wire.codec import JSON, Unencodable
from .._wire.errors import INTERNAL_ERROR, ProtocolError
from .._wire.messages import TASKS, RequestId, errorReply, isId, notification
from .throttle import Throttle

if TYPE_CHECKING:
    from .session import Session

_log = Logger("twisted_mcp")

Outcome = JSON | Deferred[JSON]


class Channel(Protocol):
    """Where the messages about a request go. Transports provide it."""

    def send(self, message: JSON) -> None:
        """Send a notification or a question."""

    def reply(self, message: JSON | list[JSON] | None) -> None:
        """Send the answer. `None` means that there will be none."""

    def congested(self) -> bool:
        """Whether the peer is behind in reading."""

    def reconnect(self, delay: float) -> None:
        """Have the peer drop its connection and resume later, if it can."""


class Exchange:
    peer: Peer
    params: JSON
    meta: JSON
    # Class defaults, since most requests never change them.
    settled = False
    began = 0.0
    detaching = False
    # Set by a request that lasts until it is ended, to answer it gracefully.
    conclude: Callable[[], object] | None = None
    _waitingFor: Deferred[JSON] | None = None
    _outbox: Throttle[JSON] | None = None
    _progress = float("-inf")

    def __init__(
        self,
        session: Session,
        channel: Channel,
        id: RequestId,
        method: str,
        size: int,
        caller: Caller | None,
    ) -> None:
        self.session = session
        self.core = session.core
        self.channel = channel
        self.id = id
        self.method = method
        self.size = size
        self.caller = caller

    def wait(self, outcome: Deferred[JSON]) -> None:
        self._waitingFor = outcome
        self.session.opened(self)
        outcome.addCallbacks(self.answer, self.fail)

    def answer(self, result: JSON) -> None:
        if not self.settled:
            self._settle({"jsonrpc": "2.0", "id": self.id, "result": result})

    def fail(self, failure: Failure) -> None:
        if not self.settled:
            self._settle(errorReply(self.id, self._explain(failure)))

    def cancel(self, error: ProtocolError | None = None) -> None:
        """Stop the work, having answered with `error`, or not at all."""
        if not self.settled:
            self._settle(None if error is None else errorReply(self.id, error))

    def outbox(self) -> Throttle[JSON]:
        if self._outbox is None:
            self._outbox = Throttle(self.core.reactor, self._deliver, self.channel.congested)
            self._reporting = RLock()
        return self._outbox

    def progress(self, report: JSON) -> None:
        token = self.meta.get("progressToken")
        outbox = self.outbox()
        # Progress must only rise, even from several threads.
        with self._reporting:
            if isId(token) and report["progress"] > self._progress and not self.settled:
                self._progress = report["progress"]
                params = {"progressToken": token, **report}
                outbox.post(notification("notifications/progress", params), "progress")

    def log(self, entry: JSON) -> None:
        if not self.settled:
            self.outbox().post(notification("notifications/message", entry))

    def reconnect(self, delay: float) -> None:
        if not onReactorThread(self.core.reactor):
            self.core.reactor.callFromThread(self.reconnect, delay)
        elif not self.settled:
            self.channel.reconnect(delay)

    def detach(self) -> bool:
        """Have the call become a task, if it can."""
        self.detaching = self.method == "tools/call" and self.followsTasks()
        return self.detaching

    def followsTasks(self) -> bool:
        return self.peer.revision.stateless and self.peer.declares("extensions", TASKS)

    def logUnexpected(self, failure: Failure, doing: str) -> str:
        """Log a traceback, and give the words by which the client can refer to it."""
        reference = token_hex(4)
        if self.core.onUnexpected is not None:
            self.core.onUnexpected(failure, reference)
        else:
            _log.failure(
                "{doing!r} failed [{reference}]", failure, doing=doing, reference=reference
            )
        return f"see {reference} in the server's log"

    def _explain(self, failure: Failure) -> ProtocolError:
        """What the client may be told of a failure."""
        if isinstance(failure.value, ProtocolError):
            return failure.value
        reference = self.logUnexpected(failure, self.method)
        return ProtocolError(INTERNAL_ERROR, f"internal error; {reference}")

    def _deliver(self, message: JSON) -> None:
        if not self.settled:
            self.channel.send(message)

    def _settle(self, message: JSON | None) -> None:
        if self._outbox is not None:
            self._outbox.close(flush=message is not None)
            if self._outbox.dropped and message is not None:
                data = f"{self._outbox.dropped} log messages were dropped: they came too fast"
                self._deliver(
                    notification("notifications/message", {"level": "warning", "data": data})
                )
        self.settled = True
        waitingFor, self._waitingFor = self._waitingFor, None
        if waitingFor is not None:
            self.session.forget(self)
        try:
            self.channel.reply(message)
        except Unencodable:
            message = errorReply(self.id, self._explain(Failure()))
            self.channel.reply(message)
        if self.core.settings.logRequests:
            logRequest(self, message)
        if waitingFor is not None:
            waitingFor.cancel()
            self.session.checkDrained()


def eventually(function: Callable[..., Outcome], *arguments: Any) -> Deferred[JSON]:
    """`maybeDeferred`, whose annotations do not admit a function that gives either."""
    return maybeDeferred(cast(Callable[..., Deferred[JSON]], function), *arguments)
