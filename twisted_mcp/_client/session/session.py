"""One conversation with a server: what is sent, and where each incoming message goes."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Literal, Protocol

from twisted.internet.defer import Deferred, fail, succeed
from twisted.internet.task import deferLater
from twisted.logger import Logger

from ..._async.once import Once
from ..._wire.codec import JSON
from ..._wire.errors import ProtocolError
from ..._wire.messages import (
    CANCELLED,
    CAPABILITIES,
    CLIENT_INFO,
    LOG_LEVEL,
    REQUEST,
    RESPONSE,
    SUBSCRIPTION_ID,
    VERSION,
    classify,
    idOf,
    isId,
    request,
    resultReply,
)
from ..._wire.revisions import STATELESS, Revision
from ..departures import Departure
from ..errors import BadReply, Disconnected
from ..members import lenient
from ..settings import Settings
from ..values import Log, Progress
from ..waiting import Deadlines, Operation, Stopwatch, Transit, ignore
from .answers import capabilitiesOf
from .callbacks import Callbacks
from .envelopes import isPlainResult, mended, ourId, shown, unbatched
from .questions import ServerQuestions
from .requests import Listener, OpenRequest, Reporter, Requests, Transport
from .tasks import TASKS

_log = Logger("twisted_mcp")

# After so many, what is skipped is logged only when its count has doubled.
_REPORTED_SKIPS = 100


class SubscriptionKeeper(Protocol):
    """Keeps a session's subscriptions, which in the handshake era the server can lose."""

    def resubscribe(self) -> Deferred[Any]:
        """Ask again for everything that is subscribed to."""

    def cutOff(self, error: Disconnected) -> None:
        """End the subscriptions, since notices can no longer arrive."""


class Session:
    """Sends requests, and hands each reply, question and notice to whoever waits for it.

    It owns the transport that `makeTransport` gives it. When either ends, so does all that waits.
    """

    def __init__(self, settings: Settings, makeTransport: Callable[["Session"], Transport]) -> None:
        self.settings = settings
        self.reactor = settings.reactor
        self.revision: Revision = STATELESS
        # The server's own account of itself.
        self.info: JSON = {}
        self.capabilities: JSON = {}
        self.instructions: str | None = None
        self.isDescribed = False
        self._watchers: list[Listener] = []
        self._breakWatchers: list[Callable[[], object]] = []
        self._subscriber: SubscriptionKeeper | None = None
        self.ended: Disconnected | None = None
        self.closedByUser = False
        self._ending: Once[Disconnected] = Once()
        self.closed: Once[None] = Once()
        self.callbacks = Callbacks()
        self.closed.wait().addBoth(lambda _: self.callbacks.cancel())
        self.departed = settings.departed
        self._skipped = 0
        self.requests = Requests(self, self.departed)
        self.pending, self.fail = self.requests.open, self.requests.fail
        # The id that the next request will have.
        self.nextId = 1
        # That of the connection which all requests share, and of those that have no operation.
        self.transit = Transit(self.reactor.seconds)
        self._deadlines = Deadlines(self.reactor, settings.timeout)
        self._operations: dict[Operation, None] = {}
        # In the handshake era a question does not say which call it is for, so the time taken to
        # answer it extends the deadline of every call.
        self._answering = Stopwatch(self.reactor.seconds, settings.loggingIn)
        self.questions = ServerQuestions(
            settings, self._answering, self._postAnswer, self._giveUp, self.skipped
        )
        withTasks: JSON = {TASKS: {}} | settings.declaredExtensions
        extensions: JSON = {"extensions": withTasks} if settings.tasks else {}
        self._meta: JSON = {
            VERSION: STATELESS.name,
            CAPABILITIES: capabilitiesOf(settings) | extensions,
            CLIENT_INFO: settings.identity,
        }
        if settings.log is not None:
            self._meta[LOG_LEVEL] = settings.logLevel
        self.transport = makeTransport(self)

    def moveTo(self, transport: Transport) -> None:
        """Use `transport` from now on. The one before must have released what it does not share."""
        self.transport = transport

    def speak(self, revision: Revision) -> None:
        """Use `revision` from the next message on."""
        self.revision = revision

    def describeServer(self, info: JSON, capabilities: JSON, instructions: str | None) -> None:
        self.info, self.capabilities, self.instructions = info, capabilities, instructions
        self.isDescribed = True

    def watch(self, watcher: Listener) -> None:
        """Pass `watcher` the notifications that belong to no request."""
        self._watchers.append(watcher)

    def unwatch(self, watcher: Listener) -> None:
        self._watchers.remove(watcher)

    def watchBreaks(self, watcher: Callable[[], object]) -> None:
        """Call `watcher` when the server can be heard again, after notices may have been lost."""
        self._breakWatchers.append(watcher)

    def setSubscriber(self, subscriber: SubscriptionKeeper) -> None:
        """Name who is to hear the transport's calls of `resubscribe` and `cutOff`."""
        self._subscriber = subscriber

    def resubscribe(self) -> Deferred[Any]:
        for watcher in self._breakWatchers:
            watcher()
        return succeed(None) if self._subscriber is None else self._subscriber.resubscribe()

    def cutOff(self, error: Disconnected) -> None:
        if self._subscriber is not None:
            self._subscriber.cutOff(error)

    def run(
        self, label: str, timeout: float | None, work: Callable[..., Deferred[Any]], *arguments: Any
    ) -> Deferred[Any]:
        """`work(operation, *arguments)`, ended by its deadline or by the end of the session."""
        if self.ended is not None:
            return fail(self.ended)
        if timeout is None:
            timeout = self.settings.timeout
        elif not timeout > 0:
            return fail(ValueError(f"timeout must be above 0, not {timeout}; math.inf is no limit"))
        answering = None if self.revision.stateless else self._answering
        if answering is None and self.settings.loggingIn is not None:
            answering = Stopwatch(self.reactor.seconds, self.settings.loggingIn)
        operation = Operation(self.reactor, self._operations, label, answering, self.transit)
        try:
            started = work(operation, *arguments)
        except Exception:
            started = fail()
        operation.follow(started, timeout, self._deadlines)
        return operation.result

    def request(
        self,
        method: str,
        params: JSON,
        progress: Reporter | None = None,
        headers: Mapping[str, str] | None = None,
        listener: Listener | None = None,
        caller: Hashable = None,
        operation: Operation | None = None,
    ) -> Deferred[JSON]:
        """One request and its reply, with no deadline. `listener` hears a subscription.

        Where several callers share the session, its limits are shared out by `caller`.
        """
        if self.ended is not None:
            return fail(self.ended)
        id = self.nextId
        self.nextId += 1
        if progress is not None:
            params = params | {"_meta": params.get("_meta", {}) | {"progressToken": id}}
        transit, requests = self.transit, self.requests
        if operation is not None and self.transport.hasHeaders:
            transit = operation.ownTransit()
        reply: Deferred[JSON] = Deferred(requests.abandon)
        requests.add(OpenRequest(id, method, reply, caller, progress, listener, transit))
        try:
            self.transport.request(request(id, method, self._withMeta(params)), headers)
        except ValueError as error:
            requests.fail(id, error)
        return reply

    def callerOf(self, id: int | None) -> Hashable:
        return self.pending[id].caller if id in self.pending else None

    def transitOf(self, id: int | None) -> Transit:
        return self.pending[id].transit if id in self.pending else self.transit

    def tell(self, method: str, params: JSON) -> None:
        """Send a request whose reply does not matter, even while closing."""
        message = request(self.nextId, method, self._withMeta(params))
        self.nextId += 1
        self.transport.post(message).addErrback(ignore)

    def pause(self, seconds: float, expectingNews: bool) -> Deferred[None]:
        """The wait before a task is polled. `expectingNews` is true if it may have just changed."""
        return deferLater(self.reactor, seconds)

    def receive(self, message: Any, size: int, during: int | None = None) -> None:
        """`during` is the request on whose HTTP response the `size` bytes came, if they did."""
        if self.ended is not None:
            return
        if self.settings.conceal is not None:
            message = self.settings.conceal(message)
        if isPlainResult(message) and self.requests.succeed(message["id"], message["result"]):
            return
        if type(message) is list:
            for each in unbatched(message, self.revision.batches, self.departed):
                self._receiveOne(each, size, during)
        else:
            self._receiveOne(message, size, during)

    def trace(self, direction: Literal["in", "out"], data: bytes) -> None:
        if self.settings.trace is not None:
            with _log.failuresHandled("A client's trace failed"):
                self.settings.trace(direction, data)

    def skipped(self, what: str) -> None:
        """After a comma, `what` may quote the start of it."""
        what = what.partition(",")[0] if self.settings.conceal else what
        self._skipped = count = self._skipped + 1
        if count <= _REPORTED_SKIPS:
            _log.warn("Skipped {what} from the server", what=what)
        elif count.bit_count() == 1:
            _log.warn("Skipped {what} from the server ({count} so far)", what=what, count=count)

    def beginAgain(self) -> None:
        """The server has opened a new session, where an old answer might meet a new question."""
        self.questions.withdrawAll()
        if self.settings.relay is not None:
            self.settings.relay.beganAgain()

    def awaited(self) -> list[int]:
        """The requests that expect a reply soon, which subscriptions do not."""
        return [id for id, each in self.pending.items() if each.listener is None]

    def whenEnded(self) -> Deferred[Disconnected]:
        """Fires with the cause at once, whereas `closed` waits until a child has exited."""
        return self._ending.wait()

    def lost(self, error: Disconnected) -> None:
        """End the session, and everything that waits on it."""
        if self.ended is not None:
            return
        self.ended = error
        self._ending.fire(error)
        # Newest first: stopping an old call frees a connection, on which a queued one would start.
        for operation in reversed(list(self._operations)):
            operation.stop(error)
        for id in reversed(list(self.pending)):
            self.requests.withdraw(id, error)
        self.questions.withdrawAll()
        self.transport.close().addBoth(self.closed.fire)

    def close(self) -> Deferred[None]:
        if self.ended is None:
            self.closedByUser = True
            self.lost(Disconnected("the client has been closed"))
        return self.closed.wait()

    def _withMeta(self, params: JSON) -> JSON:
        if not self.revision.stateless:
            return params
        return params | {"_meta": self._meta | params["_meta"] if "_meta" in params else self._meta}

    def _postAnswer(self, answer: JSON) -> Deferred[None]:
        return self.transport.post(answer) if self.ended is None else succeed(None)

    def _giveUp(self, id: int, error: Exception) -> None:
        """Fail a request whose question cannot be answered, and let go of its response."""
        self.fail(id, error)
        self.transport.abandon(id)

    def _receiveOne(self, message: Any, size: int, during: int | None) -> None:
        message = mended(message, self.departed)
        try:
            kind = classify(message)
        except ProtocolError as error:
            return self._invalid(message, error, during)
        if kind is RESPONSE:
            return self.requests.replied(message, during)
        if kind is REQUEST:
            return self.questions.asked(message, size, during)
        return self._notified(message["method"], lenient(message, "params", dict), size, during)

    def _invalid(self, message: Any, error: ProtocolError, during: int | None) -> None:
        self.skipped(f"a message that is not valid ({error.message})")
        if type(message) is not dict or "jsonrpc" not in message:
            self.departed(Departure.NOISE, shown(message))
            return
        self.departed(Departure.ENVELOPE, error.message)
        if (id := idOf(message)) is None:
            return
        if "method" in message:
            self.questions.refuse(id, error, during)
        else:
            self.fail(id, BadReply("the server replied with no result or error"))

    def _notified(self, method: str, params: JSON, size: int, during: int | None) -> None:
        if self.settings.relay is not None:
            self.settings.relay.notified(method, params, during)
        stream = lenient(params, "_meta", dict).get(SUBSCRIPTION_ID)
        if method == "notifications/progress":
            self._progressed(params, size)
        elif method == "notifications/message":
            logger = lenient(params, "logger", str) or None
            entry = Log(lenient(params, "level", str), params.get("data"), logger)
            self.callbacks.inform(self.settings.log, entry, size)
        elif method == CANCELLED:
            self._cancelled(params.get("requestId"))
        else:
            for watcher in list(self._watchers):
                watcher(method, params)
            if type(stream) is int and (listener := self._listenerOf(stream)) is not None:
                listener(method, params)

    def _listenerOf(self, id: Any) -> Listener | None:
        return self.pending[id].listener if id in self.pending else None

    def _progressed(self, params: JSON, size: int) -> None:
        token, done, total = (params.get(name) for name in ("progressToken", "progress", "total"))
        if (token := ourId(token)) in self.pending and isinstance(done, int | float):
            total = total if isinstance(total, int | float) else None
            report = Progress(done, total, lenient(params, "message", str) or None)
            self.callbacks.inform(self.pending[token].progress, report, size)

    def _cancelled(self, id: Any) -> None:
        if isId(id) and not self.questions.cancel(id) and self._listenerOf(id) is not None:
            self.transport.abandon(id)
            self.requests.replied(resultReply(id, {}))
