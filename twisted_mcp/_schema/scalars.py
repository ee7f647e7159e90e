"""Shapes of single values."""

import datetime
import re
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from enum import Enum
from math import isfinite
from pathlib import PurePath
from typing import Any
from uuid import UUID

import attrs
import msgspec

from .._wire.codec import JSON, quoted
from .coercion import coerce
from .numpyvalues import plain
from .shape import Convert, Document, Shape, Unsupported, coercing

_JSON_TYPES = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_CLOCKS = (datetime.datetime, datetime.time)
_NO_SECONDS = re.compile(r"\A(\d{4}-\d\d-\d\d[Tt ])?\d\d:\d\d(?![:\d])")


class Null(Shape):
    """`None`."""

    expected = "null"
    kinds = frozenset({type(None)})
    exact = native = type(None)

    def schema(self, document: Document) -> JSON:
        return {"type": "null"}

    def load(self, value: Any) -> Any:
        return coerce(self, value, type(None))

    def dump(self, value: Any) -> None:
        if value is not None:
            raise self.refuse(value)


class Boolean(Shape):
    """`bool`. It takes "true" and "false" in any case, but not 0 or 1."""

    expected = "true or false"
    kinds = frozenset({bool})
    exact = native = bool

    def schema(self, document: Document) -> JSON:
        return {"type": "boolean"}

    def load(self, value: Any) -> Any:
        return coerce(self, value.lower() if type(value) is str else value, bool)

    def dump(self, value: Any) -> bool:
        if isinstance(value, bool) or isinstance(value := plain(value), bool):
            return value
        raise self.refuse(value)

    def suggestions(self) -> list[str]:
        return ["true", "false"]


class Integer(Shape):
    """`int`. It takes 5.0 and "5", but not a boolean."""

    expected = "an integer"
    kinds = frozenset({int})
    exact = native = int

    def schema(self, document: Document) -> JSON:
        return {"type": "integer"}

    def load(self, value: Any) -> int:
        number = coerce(self, value, int, float)
        if type(number) is float and not number.is_integer():
            raise self.refuse(value)
        return int(number)

    def dump(self, value: Any) -> int:
        if type(value) is int:
            return value
        if isinstance(value := plain(value), bool) or not hasattr(type(value), "__index__"):
            raise self.refuse(value)
        return int(value)


class Number(Shape):
    """`float`. It takes an integer, but not NaN or infinity, which JSON cannot write."""

    expected = "a finite number"
    kinds = frozenset({float})
    native = float

    def schema(self, document: Document) -> JSON:
        return {"type": "number"}

    @property
    def direct(self) -> Mapping[type, Convert]:
        return {int: float, float: self.load}

    def load(self, value: Any) -> float:
        if type(value) is float and isfinite(value):
            return value
        try:
            return self.dump(float(coerce(self, value, int, float)))
        except OverflowError:
            raise self.refuse(value) from None

    def dump(self, value: Any) -> float:
        if type(value) is float and isfinite(value):
            return value
        if isinstance(value := plain(value), float) and isfinite(value):
            return float(value)
        if isinstance(value, int) and not isinstance(value, bool):
            return int(value)
        raise self.refuse(value)


class String(Shape):
    """`str`. Nothing else is coerced to text."""

    expected = "a string"
    kinds = frozenset({str})
    exact = native = str

    def schema(self, document: Document) -> JSON:
        return {"type": "string"}

    def load(self, value: Any) -> str:
        if isinstance(value, str):
            # msgspec refuses subclasses, and `str()` of a mixed-in Enum is not its value.
            return str.__str__(value)
        raise self.refuse(value)

    dump = load


def _asBase(value: Any) -> Any:
    """A stand-in that msgspec can write, for a subclass such as another library's datetime."""
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return bytes(value) if isinstance(value, bytes) else str(value)


@attrs.define(eq=False)
class Formatted(Shape):
    """A value that travels as a string in a standard format: a date, a UUID, bytes and so on."""

    native: type
    expected: str
    # The schema keywords for arguments (`_asked`) and for results (`_promised`). They differ since
    # JSON Schema's time formats need a UTC offset, and a host that enforces them would throw away
    # a result that holds a naive time.
    _asked: JSON
    _promised: JSON
    _isValid: Callable[[Any], bool] = lambda value: True
    kinds = frozenset({str})

    def schema(self, document: Document) -> JSON:
        return {"type": "string", **(self._promised if document.output else self._asked)}

    @property
    def direct(self) -> Mapping[type, Convert]:
        return {str: lambda text: self.load(text, repair=False)}

    def load(self, value: Any, repair: bool = True) -> Any:
        try:
            text = value.strip() if type(value) is str else value
            if repair and type(text) is str and self.native in _CLOCKS and coercing.get():
                text = _NO_SECONDS.sub(r"\g<0>:00", text)
            result: Any = msgspec.convert(text, self.native)
        except (ValueError, ArithmeticError):
            raise self.refuse(value) from None
        if not self._isValid(result):
            raise self.refuse(value)
        return result

    def dump(self, value: Any) -> Any:
        if isinstance(value, bytearray | memoryview):
            value = bytes(value)
        elif type(value) is not self.native:
            value = plain(value)
        if isinstance(value, self.native) and self._isValid(value):
            return msgspec.to_builtins(value, enc_hook=_asBase)
        raise self.refuse(value)


class FilePath(Shape):
    """A `pathlib` path, which travels as a string. The file system is never consulted."""

    expected = "a path"
    kinds = frozenset({str})

    def __init__(self, kind: type[PurePath]) -> None:
        self._kind = kind

    def schema(self, document: Document) -> JSON:
        return {"type": "string"}

    def load(self, value: Any) -> PurePath:
        if type(value) is not str or "\0" in value:
            raise self.refuse(value)
        return self._kind(value)

    def dump(self, value: Any) -> str:
        if not isinstance(value, PurePath):
            raise self.refuse(value)
        return str(value)


def _isModest(number: Decimal) -> bool:
    # 1e999999999 is short to send, and takes a gigabyte to print or to round.
    return number.is_finite() and abs(number.adjusted()) < 10_000


_BASE64 = {"contentEncoding": "base64"}
_DECIMAL = r"^[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,%d})?$"
_FORMATTED = [
    Formatted(bytes, "base64 text", _BASE64, _BASE64),
    Formatted(UUID, "a UUID", {"format": "uuid"}, {"format": "uuid"}),
    Formatted(
        Decimal,
        "a finite decimal number",
        {"pattern": _DECIMAL % 3},
        {"pattern": _DECIMAL % 4},
        _isModest,
    ),
    Formatted(
        datetime.date,
        "a date such as 2030-01-31",
        {"format": "date"},
        {"format": "date"},
        lambda value: not isinstance(value, datetime.datetime),
    ),
    Formatted(
        datetime.datetime,
        "a date and time such as 2030-01-31T09:30:00Z",
        {"format": "date-time"},
        {},
    ),
    Formatted(datetime.time, "a time such as 09:30:00", {"format": "time"}, {}),
    Formatted(datetime.timedelta, "a duration such as PT90S", {"format": "duration"}, {}),
]

NULL = Null()
SCALARS: dict[Any, Shape] = {
    None: NULL,
    **{
        shape.native: shape
        for shape in (NULL, Boolean(), Integer(), Number(), String(), *_FORMATTED)
    },
}


class Choice(Shape):
    """A `Literal` or an `Enum`: one of a fixed set of values, forgiving of case and spaces."""

    def __init__(self, options: Iterable[Any]) -> None:
        # Keyed with the type, since True == 1.
        self._options: dict[tuple[type, Any], Any] = {}
        self._spellings: dict[str, list[Any]] = {}
        for option in options:
            value = _valueOf(option)
            if type(value) not in _JSON_TYPES or (type(value) is float and not isfinite(value)):
                raise Unsupported(f"{option!r} is not a string, a number, a boolean or None")
            self._options[type(value), value] = option
            self._spellings.setdefault(_spelling(value).strip().casefold(), []).append(option)
        if not self._options:
            raise Unsupported("it has no members to choose from")
        self.values = [value for _, value in self._options]
        self.kinds = frozenset(map(type, self.values))
        self.expected = "one of " + ", ".join(map(quoted, self.values))

    def schema(self, document: Document) -> JSON:
        kinds = {_JSON_TYPES[kind] for kind in self.kinds}
        return ({"type": kinds.pop()} if len(kinds) == 1 else {}) | {"enum": list(self.values)}

    @property
    def direct(self) -> Mapping[type, Convert]:
        tables: dict[type, dict[Any, Any]] = {kind: {} for kind in self.kinds}
        for (kind, value), option in self._options.items():
            tables[kind][value] = option
        return {kind: table.__getitem__ for kind, table in tables.items()}

    def resembles(self, value: Any) -> bool:
        """Whether `value` is an option, or is spelled so like one that it might be taken for it."""
        return _spelling(value).strip().casefold() in self._spellings

    def load(self, value: Any) -> Any:
        if type(value) in _JSON_TYPES:
            if (type(value), value) in self._options:
                return self._options[type(value), value]
            near = self._spellings.get(_spelling(value).strip().casefold(), [])
            if type(value) is not str:
                # The number 2.0 may stand for the option 2, but not for the option "2".
                near = [option for option in near if type(_valueOf(option)) is not str]
            if len(near) == 1 and (type(value) is not str or coercing.get()):
                return near[0]
        raise self.refuse(value)

    def dump(self, value: Any) -> Any:
        if type(bare := _valueOf(value)) not in _JSON_TYPES:
            bare = plain(bare)
        if type(bare) in _JSON_TYPES and (type(bare), bare) in self._options:
            return bare
        raise self.refuse(bare)

    def suggestions(self) -> list[str]:
        return [_spelling(value) for value in self.values if value is not None]


def _valueOf(option: Any) -> Any:
    return option.value if isinstance(option, Enum) else option


def _spelling(value: Any) -> str:
    if type(value) is str:
        return value
    return quoted(int(value) if type(value) is float and value.is_integer() else value)
