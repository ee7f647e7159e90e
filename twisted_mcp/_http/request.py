"""One HTTP request and its response, as the protocol's rules see them."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from .._lines.backlog import Backlog
from .._wire.codec import JSON, decode, encode
from .._wire.errors import INVALID_REQUEST, ProtocolError
from .._wire.messages import RequestId, errorReply

Headers = Mapping[bytes, bytes]

HEAD_BYTES = 512
_LEADING_ID = re.compile(
    rb"""\s*\{ (?: \s*"\w+"\s*:\s*"[^"\\]*"\s*, )*
    \s*"id"\s*:\s* ( 0 | -?[1-9][0-9]* | "[\w.:-]*" ) \s*[,}]""",
    re.VERBOSE,
)


class HTTPRequest(Protocol):
    """What a front provides. Once the peer has gone, the methods that respond do nothing."""

    method: bytes
    path: bytes
    # Whether the path is not the endpoint's own.
    below: bool
    # In a Site that is not ours, the only paths that we have are below the endpoint's.
    ownsSite: bool
    # The web server's own request, for a function that authenticates.
    webRequest: Any
    # Bytes that the peer has yet to read, counted once the transport's buffer is full.
    backlog: Backlog

    @property
    def over(self) -> bool:
        """Whether the response has ended, or the peer has gone."""

    def header(self, name: bytes) -> str | None:
        """A request header. Repeats are joined by commas."""

    def body(self, limit: int) -> bytes | None:
        """`None` if it is longer than `limit`."""

    def head(self) -> bytes:
        """The first `HEAD_BYTES` of the body."""

    def client(self) -> str:
        """The peer's address, without its port."""

    def location(self) -> tuple[str, str]:
        """The scheme and host, and the path, that were asked for."""

    def scopeChallenge(self, error: JSON) -> Headers:
        """The headers that go with a refusal for want of scopes, as this way in has them."""

    def setHeaders(self, headers: Headers) -> None: ...

    def respond(self, status: int, body: bytes = b"") -> None:
        """Send a whole response, of JSON if it has a body."""

    def write(self, data: bytes) -> None:
        """Send part of a response that has no known end."""

    def finish(self) -> None: ...

    def abort(self) -> None: ...

    def onDisconnect(self, callback: Callable[[], object]) -> None: ...


class HTTPError(Exception):
    """Ends a request with an HTTP status, and a JSON-RPC error that says why."""

    def __init__(
        self, status: int, reason: str | ProtocolError, headers: Headers | None = None
    ) -> None:
        super().__init__(status, reason)
        self.status = status
        self.error = ProtocolError(INVALID_REQUEST, reason) if isinstance(reason, str) else reason
        self.headers = headers or {}

    def body(self, id: RequestId | None = None) -> bytes:
        return encode(errorReply(id, self.error))

    def send(self, request: HTTPRequest, id: RequestId | None = None) -> None:
        request.setHeaders(self.headers)
        request.respond(self.status, self.body(id))


def leadingId(head: bytes) -> RequestId | None:
    """The id of a message that will not be parsed, if it is at the start.

    The official Python client shows the reason for a refusal only if it has an id.
    """
    found = _LEADING_ID.match(head)
    return decode(found[1]) if found else None


def tooLarge(limit: int, setting: str = "maxLineBytes, --max-line-bytes") -> HTTPError:
    return HTTPError(413, f"the body is over the limit of {limit} bytes ({setting})")


def unavailable(error: ProtocolError) -> HTTPError:
    return HTTPError(503, error, {b"Retry-After": b"1"})
