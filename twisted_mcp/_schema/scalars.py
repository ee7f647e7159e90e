"""Shapes of single values."""

import datetime
from collections.abc import Callable, Iterable
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePath
from typing import Any
from uuid import UUID

import attrs
import msgspec

from .._wire.codec import JSON, quoted
from .shape import Document, Shape, Unsupported

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}


class Null(Shape):
    expected = "null"
    kinds = frozenset({type(None)})
    exact = type(None)

    def schema(self, document: Document) -> JSON:
        return {"type": "null"}

    def load(self, value: Any) -> Any:
        return self.coerce(value, type(None))

    def dump(self, value: Any) -> None:
        if value is not None:
            raise self.refuse(value)


class Boolean(Shape):
    expected = "true or false"
    kinds = frozenset({bool})
    exact = bool

    def schema(self, document: Document) -> JSON:
        return {"type": "boolean"}

    def load(self, value: Any) -> Any:
        return self.coerce(value.lower() if type(value) is str else value, bool)

    def dump(self, value: Any) -> bool:
        if isinstance(value, bool):
            return value
        raise self.refuse(value)

    def suggestions(self) -> list[str]:
        return ["true", "false"]


class Integer(Shape):
    expected = "an integer"
    kinds = frozenset({int})
    exact = int

    def schema(self, document: Document) -> JSON:
        return {"type": "integer"}

    def load(self, value: Any) -> int:
        number = self.coerce(value, int, float)
        if type(number) is float and not number.is_integer():
            raise self.refuse(value)
        return int(number)

    def dump(self, value: Any) -> int:
        if isinstance(value, bool) or not hasattr(type(value), "__index__"):
            raise self.refuse(value)
        return int(value)


class Number(Shape):
    expected = "a finite number"
    kinds = frozenset({float})

    def schema(self, document: Document) -> JSON:
        return {"type": "number"}

    def load(self, value: Any) -> float:
        try:
            return self.dump(float(self.coerce(value, int, float)))
        except OverflowError:
            raise self.refuse(value) from None

    def dump(self, value: Any) -> float:
        if isinstance(value, float) and isfinite(value):
            return float(value)
        if type(value) is int:
            return value
        raise self.refuse(value)


class String(Shape):
    expected = "a string"
    kinds = frozenset({str})
    exact = str

    def schema(self, document: Document) -> JSON:
        return {"type": "string"}

    def load(self, value: Any) -> str:
        if isinstance(value, str):
            # msgspec refuses subclasses, and `str()` of a mixed-in Enum is not its value.
            return str.__str__(value)
        raise self.refuse(value)

    dump = load


@attrs.define(eq=False)
class Formatted(Shape):
    """A value that travels as a string."""

    expected: str
    _keywords: JSON
    _read: Callable[[Any], Any]
    _isValid: Callable[[Any], bool]
    _write: Callable[[Any], str] = msgspec.to_builtins
    kinds = frozenset({str})

    def schema(self, document: Document) -> JSON:
        return {"type": "string", **self._keywords}

    def load(self, value: Any) -> Any:
        try:
            result = self._read(value)
        except (ValueError, TypeError, ArithmeticError):
            raise self.refuse(value) from None
        if not self._isValid(result):
            raise self.refuse(value)
        return result

    def dump(self, value: Any) -> str:
        if self._isValid(value):
            return self._write(value)
        raise self.refuse(value)


class Moment(Formatted):
    """A time or a span of time, whose valid values do not all fit its schema format."""

    def schema(self, document: Document) -> JSON:
        # Hosts that enforce formats would throw away a result that holds a naive time.
        return {"type": "string"} if document.output else super().schema(document)


def _standard(
    kind: type,
    expected: str,
    keywords: JSON,
    check: Callable[[Any], bool] = lambda value: True,
    shape: type[Formatted] = Formatted,
) -> Shape:
    def read(value: Any) -> Any:
        return msgspec.convert(value.strip() if type(value) is str else value, kind)

    return shape(expected, keywords, read, lambda value: isinstance(value, kind) and check(value))


def _moment(kind: type, expected: str, format: str) -> Shape:
    return _standard(kind, expected, {"format": format}, shape=Moment)


def path(kind: type[PurePath]) -> Shape:
    def isValid(value: Any) -> bool:
        return isinstance(value, PurePath) and "\0" not in str(value)

    return Formatted("a path", {}, kind, isValid, str)


SCALARS: dict[Any, Shape] = {
    None: Null(),
    type(None): Null(),
    bool: Boolean(),
    int: Integer(),
    float: Number(),
    str: String(),
    bytes: _standard(bytes, "base64 text", {"contentEncoding": "base64"}),
    UUID: _standard(UUID, "a UUID", {"format": "uuid"}),
    Decimal: _standard(
        Decimal,
        "a finite decimal number",
        {"pattern": r"^[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,9})?$"},
        Decimal.is_finite,
    ),
    datetime.date: _standard(
        datetime.date,
        "a date such as 2030-01-31",
        {"format": "date"},
        lambda value: not isinstance(value, datetime.datetime),
    ),
    datetime.datetime: _moment(
        datetime.datetime, "a date and time such as 2030-01-31T09:30:00Z", "date-time"
    ),
    datetime.time: _moment(datetime.time, "a time such as 09:30:00", "time"),
    datetime.timedelta: _moment(datetime.timedelta, "a duration such as PT90S", "duration"),
}


class Choice(Shape):
    """A `Literal` or an `Enum`."""

    def __init__(self, options: Iterable[Any]) -> None:
        # Keyed with the type, since True == 1.
        self._options: dict[tuple[type, Any], Any] = {}
        self._spellings: dict[str, list[Any]] = {}
        for option in options:
            value = _valueOf(option)
            if type(value) not in _JSON_TYPES:
                raise Unsupported(f"{option!r} is not a string, a number, a boolean or None")
            self._options[type(value), value] = option
            self._spellings.setdefault(_spelling(value).strip().casefold(), []).append(option)
        self._values = [value for _, value in self._options]
        self.kinds = frozenset(map(type, self._values))
        self.expected = "one of " + ", ".join(map(quoted, self._values))

    def schema(self, document: Document) -> JSON:
        kinds = {_JSON_TYPES[kind] for kind in self.kinds}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": list(self._values)}

    def load(self, value: Any) -> Any:
        if type(value) in _JSON_TYPES:
            if (type(value), value) in self._options:
                return self._options[type(value), value]
            near = self._spellings.get(_spelling(value).strip().casefold(), [])
            if len(near) == 1 and (type(value) is str or type(_valueOf(near[0])) is not str):
                return near[0]
        raise self.refuse(value)

    def dump(self, value: Any) -> Any:
        plain = _valueOf(value)
        if type(plain) in _JSON_TYPES and (type(plain), plain) in self._options:
            return plain
        raise self.refuse(plain)

    def suggestions(self) -> list[str]:
        return [_spelling(value) for value in self._values if value is not None]


def _valueOf(option: Any) -> Any:
    return option.value if isinstance(option, Enum) else option


def _spelling(value: Any) -> str:
    if type(value) is str:
        return value
    return quoted(int(value) if type(value) is float and value.is_integer() else value)
