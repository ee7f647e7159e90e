"""Telling whether the values in a path would take a request to another operation.

Escaping is not enough. `/users/{name}` with "export" is `/users/export`, and servers such as
FastAPI and Flask decode a path before they route it, so with "ann/keys" it is `/users/{name}/keys`.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import unquote

VARIABLE = re.compile(r"\{([^{}]+)\}")

# A path's segments, with `*` for each variable.
_Pattern = tuple[str, ...]


class Paths:
    """The method and path of every operation in a document, whether it is offered or not."""

    def __init__(self, operations: Iterable[tuple[str, str]]) -> None:
        self._known: dict[tuple[str, int], dict[_Pattern, str]] = {}
        for method, path in operations:
            pattern = _patternOf(path)
            # A server answers HEAD by its handler of GET.
            for each in (method, "head") if method == "get" else (method,):
                self._known.setdefault((each, len(pattern)), {})[pattern] = path

    def rival(self, method: str, path: str, filled: str, base: str = "") -> str | None:
        """The other path that a server may take `filled` for, in a request that is for `path`.

        The document's paths follow `base`.
        """
        own, start, filled = _patternOf(path), _segments(base), filled.partition("?")[0]
        for whole in (_segments(filled), _segments(re.sub("(?i)%2F|%5C", "/", filled))):
            if whole[: len(start)] != start:
                continue
            segments = whole[len(start) :]
            least = _rank(own) if _matches(own, segments) else None
            for pattern, other in self._known.get((method, len(segments)), {}).items():
                if _matches(pattern, segments) and (least is None or _rank(pattern) > least):
                    return other
        return None


def _segments(path: str) -> list[str]:
    """Many servers ignore case, and a slash too many."""
    return [unquote(each).lower() for each in path.split("/") if each]


def _patternOf(path: str) -> _Pattern:
    segments = _segments(VARIABLE.sub("*", re.split("[?#]", path)[0]))
    # `fnmatchcase` must take these two as text.
    return tuple(re.sub(r"[\[?]", r"[\g<0>]", each) for each in segments)


def _matches(pattern: _Pattern, segments: list[str]) -> bool:
    return len(pattern) == len(segments) and all(map(fnmatchcase, segments, pattern))


def _rank(pattern: _Pattern) -> list[int]:
    """Of two paths that match, a server takes the one with more fixed text, from the left."""
    return [len(each.replace("*", "")) for each in pattern]
