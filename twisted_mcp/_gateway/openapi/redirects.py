"""Following an API's redirects, as far as the entry's credentials may go."""

from collections.abc import Callable, Mapping
from typing import Any
from urllib.parse import urljoin, urlsplit

from ..._client.http.fetching import Fetcher
from ..._fetch.origin import checkedURL, header

SAFE_METHODS = ("get", "head", "options")

_MAX_REDIRECTS = 5
# Only these say that the request has not been done, and is to be made again as it was.
_UNDONE = (307, 308)
_MOVED = (301, 302, 303, *_UNDONE)


async def followed(
    fetcher: Fetcher,
    method: str,
    url: str,
    headers: Mapping[str, str],
    body: bytes | None = None,
    mayAsk: bool = False,
    allows: Callable[[str], bool] = lambda url: True,
) -> tuple[str, Any]:
    """The last address and response, after the redirects within the origin that it `allows`."""
    verb, codes = method.upper().encode(), _MOVED if method in SAFE_METHODS else _UNDONE
    response = await fetcher.fetch(verb, headers, body, mayAsk, url)
    for _ in range(_MAX_REDIRECTS):
        moved = _movedTo(response, url) if response.code in codes else None
        if moved is None or not allows(moved):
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
    return target if isSameOrigin(target, url) else None
