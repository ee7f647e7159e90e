"""What the specification asks of a request's headers, and the status of each error."""

from functools import lru_cache
from math import ceil
from typing import Any

from .._server.requests.methodtable import MethodTable
from .._server.requests.request import CheckHeaders
from .._toolset.tools import Tool
from .._wire import errors
from .._wire.codec import JSON, quoted
from .._wire.errors import ProtocolError
from .._wire.headers import asText, decodeValue
from .._wire.messages import VERSION, memberAt
from .._wire.revisions import REVISIONS, STATELESS
from .request import Headers, HTTPError, HTTPRequest

VERSION_HEADER = "mcp-protocol-version"
SESSION_HEADER = "mcp-session-id"
_SNAPSHOT_DEPTH = 16

# Clients of the handshake era read an error only from a 200, and take 404 for a lost session.
HANDSHAKE_STATUSES = {errors.PARSE_ERROR: 400, errors.INVALID_REQUEST: 400, errors.FORBIDDEN: 403}
STATELESS_STATUSES = HANDSHAKE_STATUSES | {
    errors.INVALID_PARAMS: 400,
    errors.HEADER_MISMATCH: 400,
    errors.MISSING_CAPABILITY: 400,
    errors.UNSUPPORTED_VERSION: 400,
    errors.METHOD_NOT_FOUND: 404,
    errors.RATE_LIMITED: 429,
    errors.BUSY: 503,
}


def retryHeaders(error: JSON) -> Headers:
    if error["code"] not in (errors.BUSY, errors.RATE_LIMITED):
        return {}
    # An application can raise these codes too, with any data.
    wait = ProtocolError(error["code"], "", error.get("data")).retryAfter
    return {b"Retry-After": b"%d" % (1 if wait is None else ceil(wait))}


@lru_cache(maxsize=64)
def acceptable(accept: str | None) -> tuple[bool, bool]:
    """Whether the client takes JSON, and whether it takes an event stream."""
    kinds = set()
    for item in "".join((accept or "*/*").lower().split()).split(","):
        kind, *parameters = item.split(";")
        if not any(each.startswith("q=") and not each[2:].strip("0.") for each in parameters):
            kinds.add(kind)
    return (
        not kinds.isdisjoint(("application/json", "application/*", "*/*")),
        not kinds.isdisjoint(("text/event-stream", "text/*", "*/*")),
    )


@lru_cache(maxsize=8)
def checkContentType(contentType: str | None) -> None:
    # This also makes a browser ask first, which it does not for a form or plain text.
    if (contentType or "").partition(";")[0].strip().lower() != "application/json":
        raise HTTPError(415, "send the header Content-Type: application/json")


def _claimedVersion(message: Any) -> Any:
    try:
        return message["params"]["_meta"][VERSION]
    except (KeyError, TypeError):
        return None


def isInitialize(message: Any) -> bool:
    return type(message) is dict and message.get("method") == "initialize"


def isStateless(http: HTTPRequest, message: Any) -> bool:
    if http.header(VERSION_HEADER) == STATELESS.name:
        return True
    if (claimed := _claimedVersion(message)) == STATELESS.name:
        return True
    if isInitialize(message):
        return False
    # A version that we do not know is refused as the stateless revision says.
    return claimed is not None and http.header(SESSION_HEADER) is None


def checkHandshakeVersion(header: str | None) -> None:
    if header is not None and header not in REVISIONS:
        data = {"supported": list(REVISIONS), "requested": header[:100]}
        reason = f"protocol version {quoted(header)} is not supported"
        raise HTTPError(400, ProtocolError(errors.UNSUPPORTED_VERSION, reason, data))


def checkMirrors(http: HTTPRequest, request: JSON, methods: MethodTable) -> None:
    """Refuse a request whose headers, by which it may have been routed, differ from its body."""
    if (claimed := _claimedVersion(request)) is None:
        reason = f'params._meta must have "{VERSION}", as the header MCP-Protocol-Version has'
        raise HTTPError(400, ProtocolError(errors.INVALID_PARAMS, reason))
    if (header := http.header(VERSION_HEADER)) != claimed:
        raise _mismatch("MCP-Protocol-Version", header, claimed)
    method, params = request["method"], request["params"]
    if claimed != STATELESS.name:
        return
    if (sent := http.header("mcp-method")) != method:
        raise _mismatch("Mcp-Method", sent, method)
    member = methods.targetOf(method)
    target = None if member is None else params.get(member)
    if type(target) is str:
        _checkEncoded(http, "Mcp-Name", target)


def parameterCheck(http: HTTPRequest, arguments: Any, mayChange: bool) -> CheckHeaders:
    """The same for `Mcp-Param-*`, to be done once the tool is known, which may be much later.

    It goes by the arguments as they were sent, though middleware `mayChange` them meanwhile.
    """
    sent = _snapshot(arguments, _SNAPSHOT_DEPTH) if mayChange else arguments

    def check(tool: Tool) -> None:
        try:
            for name, path in tool.mirrors.items():
                _checkEncoded(http, name, memberAt(sent, *path))
        except HTTPError as refusal:
            raise refusal.error from None

    return check


def _snapshot(value: Any, depth: int) -> Any:
    """Lists are not copied, since no header mirrors what is in one."""
    if type(value) is not dict or not depth:
        return value
    return {name: _snapshot(member, depth - 1) for name, member in value.items()}


def _checkEncoded(http: HTTPRequest, name: str, value: Any) -> None:
    sent = http.header(name.lower())
    if sent is not None and sent == value and sent.isascii() and not sent.startswith("=?"):
        return
    if isinstance(value, dict | list) and sent is None:
        # No header can spell it, and the tool says better what is wrong.
        return
    if sent is None or value is None:
        if sent is not value:
            raise _mismatch(name, sent, value)
        return
    try:
        text = decodeValue(sent)
    except ValueError as error:
        reason = f"the header {name} is malformed: {error}"
        raise HTTPError(400, ProtocolError(errors.HEADER_MISMATCH, reason)) from None
    if type(value) in (int, float) and "." in text:
        text = text.rstrip("0").removesuffix(".")
    if isinstance(value, dict | list) or text != asText(value):
        raise _mismatch(name, text, value)


def _mismatch(name: str, sent: str | None, value: Any) -> HTTPError:
    found = "is missing" if sent is None else f"is {quoted(sent)}"
    reason = f"the header {name} {found}, and the body has {quoted(value)}"
    return HTTPError(400, ProtocolError(errors.HEADER_MISMATCH, reason))
