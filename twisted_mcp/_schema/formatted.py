"""Shapes of values that travel as text in a standard format: dates, UUIDs, Decimals, bytes."""

import datetime
import re
from collections.abc import Callable, Mapping
from decimal import Decimal
from typing import Any
from uuid import UUID

import attrs
import msgspec

from .._wire.codec import JSON, quoted
from .._wire.numbers import LongNumber, decimalOf
from .numpyvalues import plain
from .shape import AS_SENT, COERCED, Convert, Document, Mismatch, Shape, leniency

_NO_SECONDS = re.compile(r"\A(\d{4}-\d\d-\d\d[Tt ])?\d\d:\d\d(?![:\d])")
_NANOSECONDS = re.compile(r"(?<=\.\d{6})\d+")
_LAST_FRACTION = re.compile(r"(\.\d+)([DHMS])\Z", re.IGNORECASE)
_SECONDS_IN = {"D": 86400, "H": 3600, "M": 60, "S": 1}
_MINUTE = datetime.timedelta(minutes=1)


def _asBase(value: Any) -> Any:
    """A stand-in that msgspec can write, for a subclass such as another library's datetime."""
    if isinstance(value, datetime.timedelta):
        return datetime.timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, datetime.date | datetime.time):
        return value.isoformat()
    return bytes(value) if isinstance(value, bytes) else str(value)


@attrs.define(eq=False)
class Formatted(Shape):
    """A value that msgspec reads from a string, and writes as one."""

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
            result = self._read(value.strip() if type(value) is str else value, repair)
        except Mismatch:
            raise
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

    def _read(self, value: Any, repair: bool) -> Any:
        return msgspec.convert(value, self.native)


class _Binary(Formatted):
    """`bytes`. Many words happen to be base64, so in a union any member that takes text wins."""

    @property
    def direct(self) -> Mapping[type, Convert]:
        return {}

    def _read(self, value: Any, repair: bool) -> Any:
        if leniency.get() < AS_SENT:
            raise self.refuse(value)
        return msgspec.convert(value, bytes)


class _Decimal(Formatted):
    """`Decimal`, from a string or from every digit of a number."""

    def _read(self, value: Any, repair: bool) -> Any:
        return decimalOf(value) if type(value) is LongNumber else msgspec.convert(value, Decimal)


class _Clock(Formatted):
    """`datetime` or `time`."""

    def _read(self, value: Any, repair: bool) -> Any:
        if type(value) is str:
            if repair and leniency.get() == COERCED:
                value = _NO_SECONDS.sub(r"\g<0>:00", value)
            if "." in value:
                # Other languages' clocks give nanoseconds. Rounding them could change the day.
                value = _NANOSECONDS.sub("", value)
        return msgspec.convert(value, self.native)

    def dump(self, value: Any) -> Any:
        if getattr(value, "tzinfo", None) not in (None, datetime.UTC):
            value = self._withWritableOffset(value)
        return super().dump(value)

    def _withWritableOffset(self, value: Any) -> Any:
        """The format has offsets in whole minutes. Zones had others, some as late as 1972."""
        offset = value.utcoffset()
        if offset is not None and not offset % _MINUTE:
            return value
        if offset is not None and isinstance(value, datetime.datetime):
            return value.astimezone(datetime.UTC)
        raise Mismatch.of(f"must have a UTC offset in whole minutes, which {value.tzinfo} has not")


class _Duration(Formatted):
    """`timedelta`."""

    def _read(self, value: Any, repair: bool) -> Any:
        if type(value) is not str or not (last := _LAST_FRACTION.search(value)):
            return msgspec.convert(value, datetime.timedelta)
        whole = msgspec.convert(value[: last.start()] + last[2], datetime.timedelta)
        digits, unit = last[1][1:], _SECONDS_IN[last[2].upper()] * 1_000_000
        microseconds, finer = divmod(int(digits) * unit, 10 ** len(digits))
        if finer:
            raise Mismatch.of(f"must be no finer than a microsecond, and is {quoted(value)}")
        rest = datetime.timedelta(microseconds=microseconds)
        return whole - rest if value.startswith("-") else whole + rest


def _isModest(number: Decimal) -> bool:
    # 1e999999999 is short to send, and takes a gigabyte to print or to round.
    return number.is_finite() and abs(number.adjusted()) < 10_000


_BASE64 = {"contentEncoding": "base64"}
_DECIMAL = r"^[+-]?[0-9]+(\.[0-9]+)?([eE][+-]?[0-9]{1,%d})?$"
FORMATTED = [
    _Binary(bytes, "base64 text", _BASE64, _BASE64),
    Formatted(UUID, "a UUID", {"format": "uuid"}, {"format": "uuid"}),
    _Decimal(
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
    _Clock(
        datetime.datetime,
        "a date and time such as 2030-01-31T09:30:00Z",
        {"format": "date-time"},
        {},
    ),
    _Clock(datetime.time, "a time such as 09:30:00", {"format": "time"}, {}),
    _Duration(datetime.timedelta, "a duration such as PT90S", {"format": "duration"}, {}),
]
