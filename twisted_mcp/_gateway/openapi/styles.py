"""Writing a value as a parameter's `style` and `explode` say. Nothing in it can pass for syntax."""

from collections.abc import Callable, Iterator
from typing import Any
from urllib.parse import quote

import attrs

from ..._client.members import lenient
from ..._wire.codec import JSON, encode, quoted
from .document import Unservable

_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|", "tabDelimited": "\t"}
_KNOWN = ("simple", "label", "matrix", "form", "deepObject", *_DELIMITERS)
# Those that `allowReserved` lets by. The others would end the value, or change it.
_RESERVED = ":/?@!$'()*,"

Escape = Callable[[str], str]


def textOf(value: Any) -> str:
    if type(value) is str:
        return value
    return "" if value is None else encode(plainNumber(value)).decode()


def plainNumber(value: Any) -> Any:
    """JSON Schema takes 5.0 for an integer, and few servers do."""
    isWhole = type(value) is float and value.is_integer() and abs(value) < 2**53
    return int(value) if isWhole else value


def escaped(text: str, safe: str = "") -> str:
    return quote(text, safe=safe, errors="replace")


@attrs.frozen
class Style:
    """How one parameter, or one field of a form, is written."""

    name: str
    explodes: bool
    allowsReserved: bool = False
    # Whether the value is first written as JSON, and then sent as a string is.
    isJSON: bool = False

    @classmethod
    def of(cls, given: JSON, default: str) -> "Style":
        """From a parameter, or from the encoding of a field. Raises `Unservable`."""
        name = lenient(given, "style", str) or default
        if name not in _KNOWN:
            raise Unservable(f"it has the unknown style {quoted(name)}")
        types = [*lenient(given, "content", dict), lenient(given, "contentType", str)]
        isJSON = "json" in types[0].lower() and "style" not in given
        explodes = given.get("explode", name == "form") is True
        return cls(name, explodes, given.get("allowReserved") is True, isJSON)

    def writes(self, value: Any) -> bool:
        """RFC 6570, on which the styles rest, takes an empty list or object for no value."""
        return self.isJSON or value not in ([], {})

    def inline(self, name: str, value: Any, escape: Escape) -> str:
        """For a path or a header."""
        if self.name == "matrix":
            pairs = self.pairs(name, value, escape)
            return "".join(f";{key}={text}" if text else f";{key}" for key, text in pairs)
        value = encode(value).decode() if self.isJSON else value
        if type(value) is dict and self.explodes:
            words = [f"{escape(key)}={escape(textOf(each))}" for key, each in value.items()]
        else:
            words = _words(value, escape)
        if self.name == "label":
            return "." + ("." if self.explodes else ",").join(words)
        return self._delimiter(escape).join(words)

    def pairs(self, name: str, value: Any, escape: Escape) -> list[tuple[str, str]]:
        """For a query, a cookie or a form."""
        value = encode(value).decode() if self.isJSON else value
        if value == {}:
            return []
        if self.name == "deepObject":
            found = list(_bracketed(name, value))
        elif not self.explodes:
            return [(escape(name), self._delimiter(escape).join(_words(value, escape)))]
        elif type(value) is dict:
            found = [pair for key, each in value.items() for pair in _repeated(key, each)]
        else:
            found = _repeated(name, value)
        return [(escape(key), escape(text)) for key, text in found]

    def inQuery(self, name: str, value: Any) -> list[tuple[str, str]]:
        safe = _RESERVED if self.allowsReserved else ""
        return self.pairs(name, value, lambda text: escaped(text, safe))

    def _delimiter(self, escape: Escape) -> str:
        return escape(_DELIMITERS[self.name]) if self.name in _DELIMITERS else ","


def _words(value: Any, escape: Escape) -> list[str]:
    if type(value) is dict:
        value = [each for pair in value.items() for each in pair]
    return [escape(textOf(each)) for each in (value if type(value) is list else [value])]


def _repeated(name: str, value: Any) -> list[tuple[str, str]]:
    """The specification has no form for what is nested further, so that gets the usual one."""
    items = value if type(value) is list else [value]
    if any(type(each) in (dict, list) for each in items):
        return list(_bracketed(name, value))
    return [(name, textOf(each)) for each in items]


def _bracketed(name: str, value: Any) -> Iterator[tuple[str, str]]:
    """As in `items[0][price]=5`, which Rails, PHP, Express and Stripe read."""
    if type(value) not in (dict, list):
        yield name, textOf(value)
    elif value == []:
        # That clears a list. An empty object asks for nothing, and must not clear anything.
        yield name, ""
    else:
        for key, each in value.items() if type(value) is dict else enumerate(value):
            yield from _bracketed(f"{name}[{key}]", each)
