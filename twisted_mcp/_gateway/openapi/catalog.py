"""Choosing and naming a document's operations."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import suppress
from hashlib import sha256
from urllib.parse import urlsplit

import attrs

from ..._client.members import lenient
from ..._wire.codec import JSON, encode, quoted
from ..entries import shortened
from .document import Document, Unservable
from .operation import Operation, folded
from .paths import Paths
from .schemas import Schemas, TooMuchWork, clipped

_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace")
_MAX_OPERATIONS = 30_000
_MAX_LIST_BYTES = 2**27
_LONGEST_INTRODUCTION = 300
# The parts of one schema, and fewer where there are so many operations that no list could hold all.
_PARTS, _FEW_PARTS, _MANY_OPERATIONS = 2000, 100, 2000


@attrs.frozen
class Choice:
    """The operations that have one of `tags` and one of `methods`. `None` stands for any."""

    tags: frozenset[str] | None
    methods: frozenset[str] | None

    @classmethod
    def of(cls, tags: Iterable[str] | None, methods: Iterable[str] | None) -> "Choice":
        """Raises `ValueError`."""
        choice = cls(_folded(tags), _folded(methods))
        if unknown := sorted((choice.methods or frozenset()) - set(_METHODS)):
            raise ValueError(
                f"the method {quoted(unknown[0])} is unknown; expected: {', '.join(_METHODS)}"
            )
        return choice

    def takes(self, method: str, operation: JSON) -> bool:
        hasTag = self.tags is None or not self.tags.isdisjoint(_tagsOf(operation))
        return hasTag and (self.methods is None or method in self.methods)


class Catalog:
    """The tools of a document. Raises `ValueError` if it cannot be served at all.

    Each has an address: `url` or, with none, its server's as seen from the document's `source`.
    `fixed` is for `Operation`.
    """

    def __init__(
        self,
        document: Document,
        choice: Choice,
        url: str | None,
        source: str,
        fixed: frozenset[tuple[str, str]],
    ) -> None:
        self.url = url or serverOf(document, source)
        self.instructions = _introduction(lenient(document.root, "info", dict))
        self.keyNames = _keyNames(document.root)
        self.tools: list[JSON] = []
        self.operations: dict[str, Operation] = {}
        # Why each is.
        self.leftOut: dict[str, str] = {}
        found = list(self._found(document))
        tags = {tag for _, _, given in found for tag in _tagsOf(given)}
        if unknown := sorted((choice.tags or frozenset()) - tags):
            expected = ", ".join(sorted(tags))[:1000] or "none"
            raise ValueError(
                f"no operation has the tag {quoted(unknown[0])}; there are: {expected}"
            )
        # Named before they are chosen, so that a choice renames nothing.
        chosen = [
            (name, *each)
            for name, each in zip(_names(found), found, strict=True)
            if choice.takes(each[0], each[2])
        ]
        if len(chosen) > _MAX_OPERATIONS:
            raise ValueError(f"it has over {_MAX_OPERATIONS} operations; choose fewer by tags")
        schemas = Schemas(document, _PARTS if len(chosen) <= _MANY_OPERATIONS else _FEW_PARTS)
        paths, room = Paths(_routes(found, document, url, source)), _MAX_LIST_BYTES
        for name, method, path, given in chosen:
            try:
                if method == "trace":
                    raise Unservable("its answer would repeat the credentials")
                address = url or self._ownServer(document.server(source, given))
                operation = Operation(method, address, path, given, document, schemas, paths, fixed)
                room -= len(encode(definition := operation.definition(name)))
            except TooMuchWork as error:
                raise ValueError(str(error)) from None
            except (ValueError, RecursionError) as error:
                why = str(error) if isinstance(error, ValueError) else "it is nested too deeply"
                self.leftOut[f"{method.upper()} {quoted(path, 200)}"] = why
                continue
            if room < 0:
                raise ValueError(
                    f"its tools come to over {_MAX_LIST_BYTES // 2**20} MiB; choose fewer by tags"
                )
            self.tools.append(definition)
            self.operations[name] = operation

    def _found(self, document: Document) -> Iterator[tuple[str, str, JSON]]:
        """Each operation's method and path, and its object with what its path gives to all."""
        for path, written in document.resolved(lenient(document.root, "paths", dict)).items():
            try:
                item = {} if path.startswith("x-") else document.resolved(written or {})
            except Unservable as error:
                self.leftOut[quoted(path, 200)] = str(error)
                continue
            for method, given in item.items():
                if method.lower() in _METHODS and type(given) is dict:
                    both = {
                        "parameters": lenient(item, "parameters", list)
                        + lenient(given, "parameters", list),
                        "servers": lenient(given, "servers", list) + lenient(item, "servers", list),
                    }
                    yield method.lower(), path, given | both

    def _ownServer(self, address: str) -> str:
        if urlsplit(address)[:2] != urlsplit(self.url)[:2]:
            raise Unservable(
                f'it is served by {quoted(address, 200)}; give it an entry with that "url"'
            )
        return address


def serverOf(document: Document, source: str) -> str:
    """Raises `ValueError`."""
    url = document.server(source)
    if not url.lower().startswith(("http://", "https://")) or "{" in url:
        raise ValueError(f'its server is {quoted(url, 200)}, which is no whole address; give "url"')
    return url


def _routes(
    found: list[tuple[str, str, JSON]], document: Document, url: str | None, source: str
) -> Iterator[tuple[str, str, str]]:
    for method, path, given in found:
        # One whose server is no address is left out, with that reason.
        with suppress(ValueError):
            yield method, urlsplit(url or document.server(source, given)).geturl(), path


def _keyNames(root: JSON) -> set[str]:
    """The `folded` names of the headers and parameters in which the API takes a key."""
    schemes = lenient(lenient(root, "components", dict), "securitySchemes", dict)
    schemes = schemes | lenient(root, "securityDefinitions", dict)
    return {folded(lenient(each, "name", str)) for each in schemes.values() if type(each) is dict}


def _introduction(info: JSON) -> str | None:
    """Behind a search, this is all that tells a model that the API is there."""
    if not (title := lenient(info, "title", str).strip()):
        return None
    about = lenient(info, "summary", str) or lenient(info, "description", str)
    return clipped(f"Tools of the web API {quoted(title)}. {about.strip()}", _LONGEST_INTRODUCTION)


def _names(operations: list[tuple[str, str, JSON]]) -> list[str]:
    """All that want one name get a mark of their own route, so their order does not matter."""

    def legal(text: str) -> str:
        return re.sub(r"(?<!_)_*[^A-Za-z0-9_-][^A-Za-z0-9-]*", "_", text).strip("_")

    wanted = [
        legal(lenient(given, "operationId", str)) or legal(f"{method} {path}")
        for method, path, given in operations
    ]
    counts = Counter(wanted)
    marks = (sha256(ascii(each[:2]).encode()).hexdigest()[:8] for each in operations)
    return [
        shortened(name if counts[name] == 1 else f"{name}_{mark}")
        for name, mark in zip(wanted, marks, strict=True)
    ]


def _tagsOf(operation: JSON) -> list[str]:
    return [str(each).strip().lower() for each in lenient(operation, "tags", list)]


def _folded(names: Iterable[str] | None) -> frozenset[str] | None:
    if names is None:
        return None
    return frozenset(it.strip().lower() for it in ([names] if isinstance(names, str) else names))
