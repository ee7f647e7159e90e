"""Which of an upstream's resources are offered.

The upstream, and not the gateway, decides what a URI means. It may take `Private`, `%70rivate` and
`public/../private` for `private`. So a URI is allowed only if it fits a pattern both as it is
written and in its plainest form, and is excluded if its plainest form fits.
"""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Any
from urllib.parse import unquote

import attrs

from ..._server.catalog import MAX_URI_LENGTH
from ..._wire.codec import quoted
from ..._wire.uris import readable
from .byname import patternsIn
from .names import alternatives

_START = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*[:*]|\*")
_VARIABLE = re.compile(r"\{([+#./;?&]?)([^{}]*)\}")
_CHOICE = re.compile(r"\{[^+#./;?&{}][^{}]*,[^{}]*\}")
_UPWARDS = re.compile(r"(?:^|[/:?#&=;])\s*\.\.[.\s]*(?:$|[/?#&;])")
# After the scheme: a user, and the aliases of gateways further up. Then a port that goes unsaid.
_NO_PART_OF_PLACE = re.compile(r"^/*(?:[^/]*@)?(?:[a-z0-9-]+\.upstream/+)*")
_USUAL_PORT = re.compile(r"^([^/]*):0*(?:80|443)?(?=/|$)")
_MAX_ENCODINGS = 4


@attrs.frozen
class URIFilter:
    """Offers a resource if every allow-list has its URI, and no exclusion does.

    In a pattern `*` matches anything, and a template's `{name}` anything but a slash. An exclusion
    also covers all that lies below what it names.
    """

    allowLists: tuple[tuple[str, ...], ...] = ()
    exclusions: tuple[str, ...] = ()

    @classmethod
    def of(cls, resources: Iterable[str] | URIFilter | None, server: str) -> URIFilter:
        if resources is None or isinstance(resources, URIFilter):
            return resources or cls()
        return cls.fromLists([patternsIn(resources, server, "resources")], [])

    @classmethod
    def fromLists(cls, allowLists: list[list[str]], exclusions: list[str]) -> URIFilter:
        """In an allow-list, `!` marks an exclusion."""
        wantedLists, unwanted = [], list(exclusions)
        for given in allowLists:
            wanted = [each for each in given if not each.startswith("!")]
            unwanted += [each[1:] for each in given if each.startswith("!")]
            # Exclusions alone mean everything else.
            if wanted or not given:
                wantedLists.append(_checked(wanted))
        parted = [part for each in unwanted for part in re.split(r",\s*!?(?=[\w+.-]+://)", each)]
        return cls(tuple(wantedLists), _checked(parted))

    @cached_property
    def isOpen(self) -> bool:
        return not self.exclusions and all("*" in each for each in self.allowLists)

    def permits(self, uri: str) -> bool:
        if self.isOpen:
            return True
        return not self._excludes(uri) and all(
            any(_fits(uri, pattern) for pattern in each) for each in self.allowLists
        )

    def permitsLink(self, uri: str) -> bool:
        """A page on the web is for the host to open, unless the allow-lists speak of such pages."""
        patterns = [pattern for each in self.allowLists for pattern in each]
        if _isOnWeb(uri) and not any(map(_isOnWeb, patterns)):
            return not self._excludes(uri)
        return self.permits(uri)

    def mayPermit(self, template: str, values: Mapping[str, Any] = {}) -> bool:
        """Whether some URI that is made from a template, with these values, may be offered."""
        if self.isOpen:
            return True
        template = _filled(template, values)
        if not _VARIABLE.search(template):
            return self.permits(template)
        pattern = _VARIABLE.sub("*", template)
        return not self._excludes(_VARIABLE.sub(_anyValue, template)) and all(
            any(_overlap(pattern, _starred(allowed)) for allowed in each)
            for each in self.allowLists
        )

    def _excludes(self, uri: str) -> bool:
        # No honest URI needs these, and there is no telling where they lead.
        if len(uri) > MAX_URI_LENGTH or _UPWARDS.search(text := _decoded(uri)):
            return True
        if unquote(text) != text or "\0" in text:
            return True
        return any(_covers(each, it) for each in self.exclusions for it in _readings(uri))


def _checked(patterns: list[str]) -> tuple[str, ...]:
    checked = []
    for pattern in filter(None, map(str.strip, patterns)):
        if not _START.match(pattern):
            raise ValueError(
                f"{quoted(pattern)} can match no resource; "
                'give a URI with its scheme, as in "notes://public/*"'
            )
        checked += alternatives(pattern) if _CHOICE.search(pattern) else [pattern]
    return tuple(checked)


def _fits(uri: str, pattern: str) -> bool:
    starred = _starred(pattern)
    if not _matches(readable(uri), readable(starred)):
        return False
    wanted = _placeOf(_decoded(starred))
    isSpanning = "*" in pattern or re.search(r"\{[+/]", pattern)
    return all(
        (_matches(place, wanted) or _matches(f"{place}/", wanted))
        and (isSpanning or place.count("/") == wanted.count("/"))
        for place in map(_placeOf, _readings(uri))
    )


def _covers(exclusion: str, uri: str) -> bool:
    pattern = _decoded(_starred(exclusion))
    place, unwanted = _placeOf(uri), _placeOf(pattern)
    if "?" in pattern or "#" in pattern:
        given = _parametersOf(uri)
        if not all(any(_matches(it, each) for it in given) for each in _parametersOf(pattern)):
            return False
    # The last is for a star that stands for a part of the query.
    return any(
        _matches(text, each)
        for text in (place, f"{place}/", "?".join([place, *_parametersOf(uri)]))
        for each in (unwanted, f"{unwanted}/*")
    )


def _readings(uri: str) -> set[str]:
    """An encoded `?` or `#` may be taken for the start of a query, or for a part of a name."""
    path, *rest = re.split(r"(?=[?#])", uri, maxsplit=1)
    inName = re.sub("[?#]", "_", _decoded(path))
    return {_decoded(uri), inName + _decoded("".join(rest))}


def _decoded(uri: str) -> str:
    for _ in range(_MAX_ENCODINGS):
        uri = unicodedata.normalize("NFKC", unquote(uri))
    # Parsers of URLs drop tabs and line ends.
    shown = "".join(each for each in uri if each.isprintable() or each == "\0")
    return shown.strip().casefold().replace("\\", "/")


def _placeOf(decoded: str) -> str:
    """Without its query, and without whatever a server or a file system may pass over."""
    whole = re.split("[?#]", decoded)[0]
    scheme, rest = found.groups() if (found := re.match(r"([^:/]*:)(.*)", whole)) else ("", whole)
    rest = _USUAL_PORT.sub(r"\1", _NO_PART_OF_PLACE.sub("", rest))
    if scheme == "file:":
        rest = rest.removeprefix("localhost/")
    steps = [each.partition(";")[0].rstrip(". ") for each in rest.split("/")]
    return "/".join(filter(None, [scheme, *steps]))


def _parametersOf(decoded: str) -> list[str]:
    return re.split("[?#&]", decoded)[1:]


def _starred(pattern: str) -> str:
    return _VARIABLE.sub("*", pattern)


def _matches(text: str, pattern: str) -> bool:
    """`?` and `[` are ordinary in a URI."""
    return fnmatchcase(text, re.sub(r"[?\[]", r"[\g<0>]", pattern))


def _overlap(one: str, other: str) -> bool:
    """Whether some text matches both patterns, of which the first has a star."""
    if "*" not in other:
        return _matches(other, one)
    (start, *_, end), (otherStart, *_, otherEnd) = one.split("*"), other.split("*")
    startsAlike = start.startswith(otherStart) or otherStart.startswith(start)
    return startsAlike and (end.endswith(otherEnd) or otherEnd.endswith(end))


def _filled(template: str, values: Mapping[str, Any]) -> str:
    def expansion(found: re.Match[str]) -> str:
        operator, names = found[1], [each.rstrip("*") for each in found[2].split(",")]
        given = [name for name in names if name in values]
        if operator in ("?", "&") and given:
            return operator + "&".join(f"{name}={values[name]}" for name in given)
        if given != names:
            return found[0]
        return operator.strip("+") + ",".join(str(values[name]) for name in names)

    return _VARIABLE.sub(expansion, template)


def _anyValue(found: re.Match[str]) -> str:
    """One that only a star matches. A query may be left out."""
    return "" if found[1] in ("?", "&", "#") else found[1].strip("+") + "\N{BULLET}"


def _isOnWeb(uri: str) -> bool:
    return re.match(r"https?[:*]", uri, re.IGNORECASE) is not None
