"""JSON-RPC error codes, and the exceptions whose text crosses the wire."""

from math import inf
from typing import Any

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603

# Only in the handshake era.
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022

# Ours, outside the range that JSON-RPC and MCP reserve.
BUSY = -31001
RATE_LIMITED = -31002
FORBIDDEN = -31003

_TRY_AGAIN = "; try again later"


class ProtocolError(Exception):
    """A JSON-RPC error. Raise one to answer a request with it; the client raises those it gets.

    `retryAfter` is the seconds to wait, if `data` has that member or HTTP's `Retry-After` said.
    """

    def __init__(self, code: int, message: str, data: Any = None) -> None:
        super().__init__(code, message, data)
        self.code = code
        self.message = message
        self.data = data
        wait: Any = data.get("retryAfter") if isinstance(data, dict) else None
        isNumber = isinstance(wait, int | float) and not isinstance(wait, bool)
        self.retryAfter: float | None = wait if isNumber and 0 <= wait < inf else None

    def __str__(self) -> str:
        return f"{self.message} (error {self.code})"


class ToolError(Exception):
    """A failure whose text is meant for the model. The text of other exceptions is withheld."""


class ResourceNotFound(ProtocolError):
    """There is no resource at a URI. The two eras give this different codes."""

    def __init__(self, uri: str, reason: str = "there is no such resource") -> None:
        super().__init__(INVALID_PARAMS, reason, {"uri": uri})


def missingCapability(required: dict[str, Any], reason: str) -> ProtocolError:
    return ProtocolError(MISSING_CAPABILITY, reason, {"requiredCapabilities": required})


def busy(reason: str) -> ProtocolError:
    return ProtocolError(BUSY, f"the server is busy: {reason}{_TRY_AGAIN}")


def mayHaveRun(refusal: ProtocolError) -> ProtocolError:
    """What a refusal becomes once work has begun, since trying again could do that work twice."""
    cause = refusal.message.removesuffix(_TRY_AGAIN)
    return ProtocolError(INTERNAL_ERROR, f"{cause}; the call was stopped, and it may have run")


def shuttingDown() -> ProtocolError:
    return ProtocolError(BUSY, "the server is shutting down")
