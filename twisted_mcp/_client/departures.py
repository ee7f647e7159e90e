"""The ways in which real servers depart from the specification.

Where a departure has one clear meaning, the client takes that meaning and calls the session's
`departed`. Other clients are stricter, so `twisted-mcp check` listens, and reports each one.
"""

from collections.abc import Callable
from enum import Enum


class Departure(Enum):
    """A fault that the client gets past: what it is, and how the server's author can mend it."""

    NOISE = "it sends what is not protocol", "send only messages there"
    ENVELOPE = "a message is not proper JSON-RPC", "send it as JSON-RPC 2.0 says"
    STRAY_REPLY = "it replies to no request", "answer no notification, and echo each request's id"
    NULL = "it sends null where that is not allowed", "leave the member out, or make it empty"
    MISSING = "it leaves out a member that is required", "send it, even if it is empty"
    EMPTY_CURSOR = "its last page has an empty nextCursor", "leave nextCursor out"
    BAD_ITEM = "an item of a list is unusable", "make each item an object, with its name or URI"
    CONTENT_TYPE = "a reply has the wrong Content-Type", "send application/json"
    COMPRESSED = "it compresses though asked not to", "honour Accept-Encoding"
    STALE_SESSION = (
        "it does not answer 404 to a session that it does not know",
        "answer 404, or hosts will not connect again after a restart",
    )
    OLD_TRANSPORT = (
        "it speaks only the deprecated HTTP+SSE transport",
        "serve Streamable HTTP as well",
    )

    def __init__(self, problem: str, remedy: str) -> None:
        self.problem = problem
        self.remedy = remedy


# Takes a departure, and the particulars of this instance of it.
DepartureObserver = Callable[[Departure, str], object]


def unobserved(departure: Departure, detail: str) -> None:
    pass
