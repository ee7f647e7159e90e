"""The requests of a session that have no reply yet."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Protocol

import msgspec
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from ..._wire.codec import JSON, quoted
from ..._wire.errors import METHOD_NOT_FOUND, ProtocolError
from ..._wire.messages import CANCELLED, idOf, notification
from ..._wire.suspects import Suspects
from ..departures import Departure, DepartureObserver
from ..errors import BadReply, errorFrom
from ..turns import Turns
from ..values import Progress
from ..waiting import Transit, ignore
from .envelopes import shown
from .tasks import taskCreatedBy

# Takes a notification's method and its parameters.
Listener = Callable[[str, JSON], object]
Reporter = Callable[[Progress], object]

# MCP forbids cancelling the first. The second is the probe, and a server that has ignored it
# is old, and expects `initialize` before any notification.
_UNCANCELLABLE = ("initialize", "server/discover")
_REMEMBERED_CANCELLATIONS = 1024
# The result of these holds nothing, so null in its place is as good as an empty object.
_WITHOUT_RESULT = ("ping", "logging/setLevel", "resources/subscribe", "resources/unsubscribe")


class _NullResult(BadReply):
    """A reply's result is null."""


class Transport(Protocol):
    """The way to a server. It calls the session's `receive`, `fail` and `lost`."""

    # Whether each request is an HTTP exchange, with headers into which some arguments are copied.
    hasHeaders: bool

    def request(self, message: JSON, headers: Mapping[str, str] | None) -> None:
        """Send a request. Raises `ValueError` if it cannot be encoded."""

    def post(self, message: JSON, caller: Hashable = None) -> Deferred[None]:
        """Send what needs no reply. Fires once nothing sent later can overtake it."""

    def abandon(self, id: int) -> bool:
        """Stop waiting for a reply. True if the server needs no telling, or never had it."""

    def suspects(self, error: Exception) -> list[int]:
        """The requests that a reply with no id may be for. It is to end with `error`."""

    def listen(self) -> Deferred[None]:
        """Be able to hear what a server of the handshake era sends between requests."""

    def close(self) -> Deferred[None]:
        """Release everything. It may be called again."""


class Sender(Protocol):
    """The session, as its requests need it."""

    transport: Transport
    isDescribed: bool
    # The id that the next request will have.
    nextId: int

    def tell(self, method: str, params: JSON) -> None: ...

    def skipped(self, what: str) -> None: ...


class OpenRequest(msgspec.Struct, eq=False):
    """One request, with whoever is to hear of it."""

    id: int
    method: str
    reply: Deferred[JSON]
    caller: Hashable
    progress: Reporter | None
    listener: Listener | None
    transit: Transit


class Requests:
    """Matches replies to requests, and tells the server of those that are given up."""

    def __init__(self, sender: Sender, departed: DepartureObserver) -> None:
        self._sender = sender
        self._departed = departed
        self.open: dict[int, OpenRequest] = {}
        # A canceller is given only the Deferred.
        self._byReply: dict[Deferred[JSON], OpenRequest] = {}
        self._suspects: Suspects[int] = Suspects(self.fail)
        # Requests that we cancelled. If one is answered with a task, that is cancelled too.
        self._abandoned: Turns[int] = Turns()
        # Cancellations that the server may yet object to, until it replies to anything else.
        self._freshCancellations = 0

    def add(self, request: OpenRequest) -> None:
        self.open[request.id] = self._byReply[request.reply] = request
        if request.method in _WITHOUT_RESULT:
            request.reply.addErrback(self._forgiveNull, request.method)

    def succeed(self, id: int, result: JSON) -> bool:
        """For a reply with nothing to mend. False if no request waits for it."""
        if (request := self._take(id)) is None:
            return False
        self._freshCancellations = 0
        request.reply.callback(result)
        return True

    def fail(self, id: Any, error: BaseException | Failure) -> None:
        if (request := self._take(id)) is not None:
            request.reply.errback(error)

    def failUnnamed(self, error: Exception, during: int | None) -> None:
        """A reply has come with no id. Fail its request, as soon as it is known which that is."""
        if during is not None:
            self.fail(during, error)
        else:
            self._suspects.add(self._sender.transport.suspects(error), error)

    def withdraw(self, id: int, error: Exception) -> None:
        """Fail a request that the server may still be working on."""
        self._suspects.drop(id)
        if (request := self._take(id)) is not None:
            self._cancelOnServer(request)
            request.reply.errback(error)

    def abandon(self, reply: Deferred[JSON]) -> None:
        """The canceller of each reply."""
        if (request := self._byReply.get(reply)) is None:
            return
        self._suspects.drop(request.id)
        self._take(request.id)
        self._abandoned.add(request.caller, request.id)
        self._abandoned.trim(_REMEMBERED_CANCELLATIONS)
        if request.method in _UNCANCELLABLE:
            self._sender.transport.abandon(request.id)
        else:
            self._cancelOnServer(request)

    def replied(self, message: JSON, during: int | None = None) -> None:
        id, result = message.get("id"), message.get("result")
        if type(id) is not int or not 0 < id < self._sender.nextId:
            return self._strayReply(message, during)
        if message.get("jsonrpc") != "2.0":
            self._departed(Departure.ENVELOPE, 'a reply lacks "jsonrpc": "2.0"')
        if message.get("error") is not None:
            self.fail(id, errorFrom(message["error"]))
        elif type(result) is not dict:
            kind = _NullResult if result is None else BadReply
            self.fail(id, kind(f"the server's result is {quoted(result)}, not an object"))
        elif (request := self._take(id)) is not None:
            request.reply.callback(result)
        elif (taskId := taskCreatedBy(result)) and self._abandoned.discard(id):
            # The server had made a task of the request before our cancellation reached it.
            self._sender.tell("tasks/cancel", {"taskId": taskId})
        return None

    def _strayReply(self, message: JSON, during: int | None) -> None:
        """Take a reply that has no id, or one that we never used."""
        kind = Departure.STRAY_REPLY if "jsonrpc" in message else Departure.NOISE
        if idOf(message) is None and message.get("error") is not None:
            error = errorFrom(message["error"])
            if during is not None or self._refusesRequest(message, error):
                return self.failUnnamed(error, during)
        # An empty result is what some servers answer to a notification.
        elif "jsonrpc" in message and message.get("result") and (during or idOf(message) is None):
            self.failUnnamed(BadReply("the server's reply lacks its request's id"), during)
        self._departed(kind, shown(message))
        return self._sender.skipped(f"a reply to no request, {shown(message)},")

    def _refusesRequest(self, message: JSON, error: Exception) -> bool:
        """Whether an error with no id is about a request, and not a notification or a log's."""
        if not isinstance(error, ProtocolError):
            return "jsonrpc" in message
        # A server that knows the method has read the message, and would have echoed an id.
        # So this is its answer to a notification, which we send only once it is described.
        if error.code == METHOD_NOT_FOUND and self._sender.isDescribed:
            return False
        if self._freshCancellations:
            self._freshCancellations -= 1
            return False
        return bool(self._sender.transport.suspects(error))

    def _forgiveNull(self, failure: Failure, method: str) -> JSON:
        failure.trap(_NullResult)
        self._departed(Departure.NULL, f"the result of {method}")
        return {}

    def _take(self, id: Any) -> OpenRequest | None:
        if (request := self.open.pop(id, None)) is not None:
            del self._byReply[request.reply]
        if self._suspects.ids:
            self._suspects.clear(id)
        return request

    def _cancelOnServer(self, request: OpenRequest) -> None:
        if not self._sender.transport.abandon(request.id):
            self._freshCancellations += 1
            cancellation = notification(CANCELLED, {"requestId": request.id})
            self._sender.transport.post(cancellation, request.caller).addErrback(ignore)
