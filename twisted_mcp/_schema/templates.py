"""RFC 6570 URI templates, matched in linear time."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import unquote

import msgspec

from .._platform.filenames import namesDrive
from .._wire.codec import parse
from .._wire.uris import readable
from .shape import JSON_KINDS

_EXPRESSION = re.compile(r"\{([^{}]*)\}")
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SCHEME = re.compile(r"[A-Za-z][A-Za-z0-9+.-]*:")
_ESCAPES = re.compile(r"\0|^[/\\]|^[A-Za-z]:[/\\]|(?:^|[/\\])\.\.(?:[/\\]|$)")


def decoded(text: str) -> str:
    """Raises `UnicodeError`."""
    return unquote(text, errors="strict")


class Variable(msgspec.Struct, frozen=True):
    """One variable of a template. `kinds` are the JSON types that its parameter takes."""

    isExploded: bool
    kinds: frozenset[type]

    @property
    def container(self) -> type | None:
        """`list` or `dict`, if its expansion is to be read as one."""
        containers = self.kinds & {list, dict}
        if len(containers) != 1 or (str in self.kinds and not self.isExploded):
            return None
        return next(iter(containers))

    @property
    def isExplodedDict(self) -> bool:
        return self.isExploded and self.container is dict

    @property
    def separators(self) -> tuple[str, ...]:
        """What stands between its parts, outside a query."""
        return (",", "=") if self.isExplodedDict else (",",) if self.container else ()

    def read(self, text: str) -> Any:
        """The value that expands to `text`. What is not one stays text, for its type to refuse."""
        whole, container = decoded(text), self.container
        if container is None:
            return whole
        if not self.isExploded:
            # JSON is the only way to write a nested value, or a lone number for `int | list[int]`.
            with suppress(ValueError, RecursionError):
                if type(value := parse(whole.strip(), isTyped=True)) in self.kinds:
                    return value
        # Split before decoding, since an item's own commas are percent-encoded.
        items = text.split(",") if text else []
        if container is list:
            return [decoded(item) for item in items]
        if self.isExploded:
            items = [part for item in items for part in item.partition("=")[::2]]
        members = dict(zip(map(decoded, items[::2]), map(decoded, items[1::2]), strict=False))
        return members if 2 * len(members) == len(items) else whole


class Template:
    """A URI with `{name}`, at most one `{+path}`, and at the end `{?query,names}`.

    `kinds` has the JSON types that each variable takes, which tell a list or a dict from text.
    """

    def __init__(self, text: str, kinds: Mapping[str, frozenset[type]] = {}) -> None:
        pieces = _EXPRESSION.split(text)
        self._literals, expressions = pieces[::2], pieces[1::2]
        inQuery: list[str] = []
        if expressions and expressions[-1].startswith("?") and not self._literals[-1]:
            inQuery = expressions.pop()[1:].split(",")
            self._literals.pop()
        inPath = [expression.removeprefix("+") for expression in expressions]
        self.path = [each.removesuffix("*") for each in inPath]
        self.query = [each.removesuffix("*") for each in inQuery]
        self.variables = self.path + self.query
        self._readers = {
            name: Variable(name != written, kinds.get(name, JSON_KINDS))
            for name, written in zip(self.variables, inPath + inQuery, strict=True)
        }
        # An exploded dict in the query takes every parameter that no other variable names.
        self._rest = [name for name in self.query if self._readers[name].isExplodedDict]
        spanning = [index for index, name in enumerate(expressions) if name.startswith("+")]
        # The variable that takes what the others, matched from both ends, leave over.
        self._middle = spanning[0] if spanning else len(self.path) - 1
        self._spans = bool(spanning)

        if not _SCHEME.match(text):
            raise ValueError('it must begin with a scheme, such as "item://"')
        if not all(map(_NAME.fullmatch, self.variables)) or re.search(
            "[{}]", "".join(self._literals)
        ):
            raise ValueError("the supported forms are {name}, {+path} and, last, {?one,other}")
        if len(set(self.variables)) < len(self.variables):
            raise ValueError("it names a variable twice")
        if len(spanning) > 1 or not all(self._literals[1:-1]):
            raise ValueError("it is ambiguous; use one {+path} at most, and text between variables")
        self._checkComposites()

    def _checkComposites(self) -> None:
        for name, variable in self._readers.items():
            if variable.isExploded and variable.container is None:
                raise ValueError(
                    f'"{name}*" needs a parameter that is annotated as either a list or a dict; '
                    f"for text with slashes, write {{+{name}}}"
                )
        if len(self._rest) > 1:
            raise ValueError("it is ambiguous; only one dict in the query can have a *")
        for index, between in enumerate(self._literals[1:-1]):
            for name in self.path[index : index + 2]:
                if between in self._readers[name].separators:
                    raise ValueError(
                        f'it is ambiguous, since "{between}" also separates the parts of '
                        f'"{name}"; put other text, such as "/", between the variables'
                    )

    def match(self, uri: str) -> dict[str, Any] | None:
        """The decoded variables that expand to `uri`, or `None`."""
        path, _, query = uri.partition("?") if self.query else (uri, "", "")
        texts = self._matchPath(path)
        try:
            if texts is None and "%" in path:
                # Expanding a template also encodes its own text. Bad UTF-8 raises here.
                texts = self._matchPath(readable(path).encode().decode())
            if texts is None or (found := self._matchQuery(query)) is None:
                return None
            return {name: self._readers[name].read(text) for name, text in texts.items()} | found
        except UnicodeError:
            return None

    def _matchQuery(self, query: str) -> dict[str, Any] | None:
        found: dict[str, Any] = {}
        for pair in filter(None, query.split("&")):
            name, _, text = pair.partition("=")
            if name not in self.query or name in self._rest:
                if not self._rest or decoded(name) in found.setdefault(self._rest[0], {}):
                    return None
                found[self._rest[0]][decoded(name)] = decoded(text)
            elif self._readers[name].isExploded:
                found.setdefault(name, []).append(decoded(text))
            elif name in found:
                return None
            else:
                found[name] = self._readers[name].read(text)
        return found

    def _matchPath(self, path: str) -> dict[str, str] | None:
        first, last = self._literals[0], self._literals[-1]
        if not self.path:
            return {} if path == first else None
        if not (path.startswith(first) and path.endswith(last)):
            return None
        start, end = len(first), len(path) - len(last)
        found = {}
        for index in range(self._middle):
            stop = path.find(self._literals[index + 1], start + 1, end)
            if stop < 0:
                return None
            found[self.path[index]] = path[start:stop]
            start = stop + len(self._literals[index + 1])
        for index in range(len(self.path) - 1, self._middle, -1):
            stop = path.rfind(self._literals[index], start, end - 1)
            if stop < 0:
                return None
            found[self.path[index]] = path[stop + len(self._literals[index]) : end]
            end = stop
        middle = self.path[self._middle]
        found[middle] = path[start:end]
        for name, value in found.items():
            forbidden = "?#" if self._spans and name == middle else "/?#"
            if not value or any(character in value for character in forbidden):
                return None
        return found


def escapesFolder(value: Any) -> bool:
    """Whether `value` or any text in it, joined to a folder's path, could lead outside."""
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return any(map(escapesFolder, value))
    return isinstance(value, str) and (_ESCAPES.search(value) is not None or namesDrive(value))
