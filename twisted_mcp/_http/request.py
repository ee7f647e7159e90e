"""One HTTP request and its response, as the protocol's rules see them."""

from collections.abc import Callable, Mapping
from time import monotonic
from typing import Any, Protocol

from twisted.internet.defer import Deferred

from .._lines.protocol import Observer
from .._server.limits.outbox import Outbox
from .._server.limits.shares import Share
from .._server.requests.recording import Refusal, Watcher
from .._toolset.caller import Caller
from .._wire.codec import JSON, encode
from .._wire.errors import INVALID_REQUEST, ProtocolError
from .._wire.messages import RequestId, errorReply
from .._wire.remains import Remains

Headers = Mapping[bytes, bytes]
# A body that is over the limit is read for its id, unless it is over this too.
MAX_SKIPPED_BYTES = 2**28
LINE_SETTING = "maxLineBytes, --max-line-bytes"


class HTTPRequest(Protocol):
    """What a front provides. Once the peer has gone, the methods that respond do nothing."""

    method: str
    path: str
    # Whether the path is not the endpoint's own.
    below: bool
    # In a Site that is not ours, the only paths that we have are below the endpoint's.
    ownsSite: bool
    # Whose limits it counts against, and who sent it, from `chargeTo` on.
    share: Share
    caller: Caller | None
    # When it was first seen, by `time.monotonic`.
    began: float
    # The peer's address, without its port, and the same only if it is another machine's.
    client: str
    remotePeer: str | None
    isHTTP10: bool

    @property
    def watcher(self) -> Watcher | None:
        """Who keeps the server's record, if anyone does."""

    @property
    def outbox(self) -> Outbox:
        """What the peer has yet to read, from `chargeTo` on."""

    @property
    def over(self) -> bool:
        """Whether the response has ended, or the peer has gone."""

    @property
    def hasBody(self) -> bool:
        """Whether all of the body has arrived."""

    @property
    def webRequest(self) -> Any:
        """A twisted.web request, for a function that authenticates. It needs the body."""

    def header(self, name: str, /) -> str | None:
        """A request header, by its name in lower case. Repeats are joined by commas."""

    def chargeTo(self, share: Share, caller: Caller | None) -> None:
        """Its caller is known, so charge what is kept of it, and of its response, to `share`.

        Raises `HTTPError` if that caller may have no more connections.
        """

    def receiveBody(self) -> Deferred[None]:
        """Have the rest of the body read and kept."""

    def body(self, limit: int) -> bytes | Remains:
        """Only its remains if it is longer than `limit`."""

    def makeWay(self, turn: Deferred[None]) -> None:
        """While it waits for `turn`, keep a long body from holding up answers, or refuse it."""

    def releaseBody(self) -> None:
        """A long message has been let in, and is charged as a request from here on."""

    def onlyListens(self, end: Callable[[], object]) -> None:
        """It waits only for notices, so `end` may be called if its connection is needed."""

    def headerNames(self) -> tuple[str, ...]:
        """In lower case."""

    def isRevoked(self) -> bool:
        """Whether its token is known to have lost what it had when the request was let in."""

    def isSecure(self) -> bool: ...

    def scopeChallenge(self, error: JSON) -> Headers:
        """The headers that go with a refusal for want of scopes, as this way in has them."""

    def setHeaders(self, headers: Headers) -> None: ...

    def refuse(self, refusal: "HTTPError") -> None:
        """Send it for a message that will not be parsed, with any id that its start has."""

    def respond(self, status: int, body: bytes = b"") -> None:
        """Send a whole response, of JSON if it has a body."""

    def write(self, data: bytes) -> None:
        """Send part of a response that has no known end."""

    def finish(self) -> None: ...

    def abort(self) -> None: ...

    def onDisconnect(self, callback: Callable[[], object]) -> None: ...


class RouteRequest(HTTPRequest, Protocol):
    """One that its front can also have answered by the user's twisted.web resource."""

    def expectRoute(self) -> None:
        """Hold it to a stranger's limits, whoever used the connection last. Raises `HTTPError`."""

    def serveRoute(self) -> Deferred[None]:
        """It needs the body. Fires when the response is over. Cancelling drops the connection."""


class HTTPError(Exception):
    """Ends a request with an HTTP status, and a JSON-RPC error that says why.

    `caller` is for the record, if it is known and has not been let in.
    """

    def __init__(
        self,
        status: int,
        reason: str | ProtocolError,
        headers: Headers | None = None,
        caller: Caller | None = None,
    ) -> None:
        super().__init__(status, reason)
        self.status = status
        self.error = ProtocolError(INVALID_REQUEST, reason) if isinstance(reason, str) else reason
        self.headers = headers or {}
        self.caller = caller

    def body(self, id: RequestId | None = None) -> bytes:
        return encode(errorReply(id, self.error))

    def send(self, request: HTTPRequest, id: RequestId | None = None) -> None:
        if not request.over and (watcher := request.watcher) is not None:
            caller, address = self.caller or request.caller, request.client or None
            claims = request.header("mcp-method"), request.header("mcp-name")
            seconds = monotonic() - request.began
            watcher.refused(Refusal(self.error, caller, address, seconds, self.status, *claims))
        request.setHeaders(self.headers)
        request.respond(self.status, self.body(id))


def traceEvents(trace: Observer, data: bytes) -> None:
    """Show `trace` the messages in a part of an event stream."""
    for line in data.split(b"\n"):
        if message := line.partition(b"data: ")[2]:
            trace("out", message)


def tooLarge(limit: int, setting: str = LINE_SETTING) -> HTTPError:
    return HTTPError(413, f"the body is over the limit of {limit} bytes ({setting})")


def unavailable(error: ProtocolError) -> HTTPError:
    return HTTPError(503, error, {b"Retry-After": b"1"})
