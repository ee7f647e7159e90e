"""The spelling by which URIs are compared."""

import re
from urllib.parse import unquote

_ENCODED_TEXT = re.compile(r"(?:%(?:20|[89A-F][0-9A-F]))+", re.IGNORECASE)


def readable(uri: str) -> str:
    """`uri` with its spaces and other scripts' letters as an author writes them, unescaped."""
    return _ENCODED_TEXT.sub(lambda run: unquote(run[0], errors="surrogateescape"), uri)
