"""Finding the id of a message that is refused before it is whole."""

import re

from .codec import decode
from .messages import RequestId

HEAD_BYTES = 512
_ID = rb""" \s*"id"\s*:\s* ( 0 | -?[1-9][0-9]* | "[\w.:-]*" ) \s*"""
_TEXT_MEMBER = rb""" \s*"\w+"\s*:\s*"[^"\\]*"\s*"""
_LEADING_ID = re.compile(rb"\s*\{ (?: %b , )* %b [,}]" % (_TEXT_MEMBER, _ID), re.VERBOSE)
_TRAILING_ID = re.compile(rb", %b (?: , %b )* \} \s*\Z" % (_ID, _TEXT_MEMBER), re.VERBOSE)


def leadingId(head: bytes) -> RequestId | None:
    """The id of a message that will not be parsed, if it is at the start.

    The official Python client shows the reason for a refusal only if it has an id.
    """
    found = _LEADING_ID.match(head)
    return decode(found[1]) if found else None


def trailingId(tail: bytes) -> RequestId | None:
    """The same if it is at the end, where the official TypeScript client puts it."""
    found = _TRAILING_ID.search(tail)
    return decode(found[1]) if found else None
