"""Telling whether a path's values, or a redirect, would take a request to another operation.

Escaping is not enough. `/users/{name}` with "export" is `/users/export`, and servers such as
FastAPI and Flask decode a path before they route it, so with "ann/keys" it is `/users/{name}/keys`.
"""

import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

VARIABLE = re.compile(r"\{([^{}]+)\}")

# A path's segments, with `*` for each variable.
_Pattern = tuple[str, ...]


class Paths:
    """The method, address and path of every operation in a document, whether offered or not."""

    def __init__(self, operations: Iterable[tuple[str, str, str]]) -> None:
        self._known: dict[str, dict[_Pattern, str]] = {}
        for method, address, path in operations:
            pattern = _patternOf(address, path)
            # A server answers HEAD by its handler of GET.
            for each in (method, "head") if method == "get" else (method,):
                self._known.setdefault(each, {})[pattern] = path

    def rival(self, method: str, address: str, path: str, url: str, isRedirect: bool) -> str | None:
        """The other path that a server may take `url` for, in a request that is for `path`."""
        own, filled = _patternOf(address, path), urlsplit(url).path
        for segments in map(_segments, dict.fromkeys([filled, re.sub("(?i)%2F|%5C", "/", filled)])):
            least = _rank(own) if _matches(own, segments) else None
            for pattern, other in self._known.get(method, {}).items():
                # Unless a value ends our path, the rest of that spoils what another would take.
                isTaken = _matches(pattern, segments) or (
                    _takesRest(pattern, segments, own)
                    and (isRedirect or _matches(own, pattern[: len(own)]))
                )
                if isTaken and (least is None or _rank(pattern) > least):
                    return other
        return None


def _segments(path: str) -> list[str]:
    """Many servers ignore case, and a slash too many."""
    return [unquote(each).lower() for each in path.split("/") if each]


def _patternOf(address: str, path: str) -> _Pattern:
    whole = f"{urlsplit(address).path}/{re.split('[?#]', path)[0]}"
    # `fnmatchcase` must take these two as text.
    return tuple(re.sub(r"[\[?]", r"[\g<0>]", each) for each in _segments(VARIABLE.sub("*", whole)))


def _matches(pattern: _Pattern, segments: Sequence[str]) -> bool:
    return len(pattern) == len(segments) and all(map(fnmatchcase, segments, pattern))


def _takesRest(pattern: _Pattern, segments: list[str], own: _Pattern) -> bool:
    """No document says whether a last variable takes slashes. One that `own` lies under cannot."""
    size = len(pattern)
    isOpen = size < len(segments) and pattern[-1:] == ("*",)
    return isOpen and _matches(pattern, segments[:size]) and not _matches(pattern, own[:size])


def _rank(pattern: _Pattern) -> list[int]:
    """Of two paths that match, a server takes the one with more fixed text, from the left."""
    return [len(each.replace("*", "")) for each in pattern]
