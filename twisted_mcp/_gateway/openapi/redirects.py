"""Following an API's redirects, as far as the entry's credentials may go."""

import re
from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from ..._client.http.fetching import Fetcher
from ..._fetch.origin import checkedURL, header

SAFE_METHODS = ("get", "head", "options")

_MAX_REDIRECTS = 5
# Only these say that the request has not been done, and is to be made again as it was.
_UNDONE = (307, 308)
_MOVED = (301, 302, 303, *_UNDONE)
# The escapes of "?", "#" and "%".
_DELIMITER = re.compile("(?i)%(3F|23|25)")


async def followed(
    fetcher: Fetcher,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    mayAsk: bool = False,
    onward: Callable[[str], str | None] = str,
) -> tuple[str, Any]:
    """The last address and response, after any redirects within the origin.

    `onward` is shown where each points, and gives the address to ask, or `None` to stop there.
    """
    verb, isSafe, asked = method.upper().encode(), method in SAFE_METHODS, set()
    response = await fetcher.fetch(verb, headers, body, mayAsk, url)
    for _ in range(_MAX_REDIRECTS):
        asked.add(_pathOf(url))
        moved = (
            _movedTo(response, url) if response.code in (_MOVED if isSafe else _UNDONE) else None
        )
        # A handler that redirects to itself once it has saved would save each time.
        if not moved or not (moved := onward(moved)) or (not isSafe and _pathOf(moved) in asked):
            break
        fetcher.discard(response)
        body = body if response.code in _UNDONE else None
        url, response = moved, await fetcher.fetch(verb, headers, body, mayAsk, moved)
    return url, response


def isSameOrigin(one: str, other: str) -> bool:
    return urlsplit(checkedURL(one))[:2] == urlsplit(checkedURL(other))[:2]


def _movedTo(response: Any, url: str) -> str | None:
    if not (location := header(response, "location")):
        return None
    try:
        target = checkedURL(urljoin(url, location))
    except ValueError:
        return None
    return target if isSameOrigin(target, url) and not _undoesEscapes(url, target) else None


def _undoesEscapes(url: str, target: str) -> bool:
    """In taking off a slash, some frameworks decode the path, so that a value becomes a query."""
    before, after = (len(_DELIMITER.findall(urlsplit(each).path)) for each in (url, target))
    return after < before and unquote(_pathOf(url)).startswith(_pathOf(target).rstrip("/"))


def _pathOf(url: str) -> str:
    return unquote(urlsplit(url).path)
