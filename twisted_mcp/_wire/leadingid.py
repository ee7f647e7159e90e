"""Finding the id of a message that is refused before it is whole."""

import re

from .codec import decode
from .messages import RequestId

HEAD_BYTES = 512
_LEADING_ID = re.compile(
    rb"""\s*\{ (?: \s*"\w+"\s*:\s*"[^"\\]*"\s*, )*
    \s*"id"\s*:\s* ( 0 | -?[1-9][0-9]* | "[\w.:-]*" ) \s*[,}]""",
    re.VERBOSE,
)


def leadingId(head: bytes) -> RequestId | None:
    """The id of a message that will not be parsed, if it is at the start.

    The official Python client shows the reason for a refusal only if it has an id.
    """
    found = _LEADING_ID.match(head)
    return decode(found[1]) if found else None
