"""What `Annotated` adds to a type: limits, a description, a header."""

import operator
import re
from collections.abc import Callable, Iterable, Iterator
from fractions import Fraction
from typing import Any

import attrs

from .._wire.codec import JSON, quoted
from .._wire.headers import MARK
from .shape import Document, Mismatch, Shape


@attrs.frozen
class Header:
    """In `Annotated`: HTTP clients repeat this argument in the header `Mcp-Param-<name>`."""

    name: str


@attrs.frozen
class Rule:
    demand: str
    holds: Callable[[Any], object]
    # By the JSON type that each keyword applies to.
    keywords: dict[str, JSON] = attrs.Factory(dict)


def _isMultiple(value: Any, step: Any) -> bool:
    # By decimal spelling, so that 0.3 is a multiple of 0.1.
    return not Fraction(str(value)) % Fraction(str(step))


_BOUNDS = {
    "gt": ("be greater than", operator.gt, "exclusiveMinimum"),
    "ge": ("be at least", operator.ge, "minimum"),
    "lt": ("be less than", operator.lt, "exclusiveMaximum"),
    "le": ("be at most", operator.le, "maximum"),
    "multiple_of": ("be a multiple of", _isMultiple, "multipleOf"),
}
_LENGTHS = {"min_length": ("least", operator.ge, "min"), "max_length": ("most", operator.le, "max")}


def _bound(name: str, limit: Any) -> Rule:
    demand, compare, keyword = _BOUNDS[name]
    keywords = {keyword: limit} if type(limit) in (int, float) else {}
    return Rule(
        f"{demand} {limit}",
        lambda value: compare(value, limit),
        {"integer": keywords, "number": keywords},
    )


def _length(name: str, limit: int) -> Rule:
    word, compare, prefix = _LENGTHS[name]
    nouns = {"string": "Length", "array": "Items", "object": "Properties"}
    return Rule(
        f"have a length of at {word} {limit}",
        lambda value: compare(len(value), limit),
        {kind: {prefix + noun: limit} for kind, noun in nouns.items()},
    )


def _rules(mark: Any) -> Iterator[Rule]:
    """Read by attribute, so that annotated-types, pydantic and msgspec are all understood."""
    for name in _BOUNDS:
        if getattr(mark, name, None) is not None:
            yield _bound(name, getattr(mark, name))
    for name in _LENGTHS:
        if getattr(mark, name, None) is not None:
            yield _length(name, getattr(mark, name))
    if getattr(mark, "pattern", None) is not None:
        pattern = re.compile(mark if isinstance(mark, re.Pattern) else mark.pattern)
        yield Rule(
            f"match {pattern.pattern}", pattern.search, {"string": {"pattern": pattern.pattern}}
        )


def _libraryRules(mark: Any) -> Iterator[Rule]:
    # Imported late: it costs several milliseconds, and most toolsets never need it.
    import annotated_types

    if isinstance(mark, annotated_types.Predicate):
        yield Rule(f"satisfy {getattr(mark.func, '__name__', 'its condition')}", mark.func)
    elif isinstance(mark, annotated_types.Timezone):
        naive = mark.tz is None
        yield Rule(
            "have no UTC offset" if naive else "have a UTC offset",
            lambda value: (value.tzinfo is None) == naive,
        )
    elif isinstance(mark, annotated_types.GroupedMetadata):
        for member in mark:
            yield from _libraryRules(member)
    else:
        yield from _rules(mark)


@attrs.define(eq=False)
class Constrained(Shape):
    _inner: Shape
    _rules: list[Rule]
    _keywords: JSON

    @property
    def kinds(self) -> frozenset[type]:  # type: ignore[override]
        return self._inner.kinds

    @property
    def expected(self) -> str:  # type: ignore[override]
        return self._inner.expected

    def schema(self, document: Document) -> JSON:
        schema = self._inner.schema(document)
        for member in schema.get("anyOf", [schema]):
            # The length of bytes is not that of their base64.
            if "contentEncoding" not in member:
                for rule in self._rules:
                    member.update(rule.keywords.get(member.get("type"), {}))
        return schema | self._keywords

    def withoutNull(self) -> Shape:
        inner = self._inner.withoutNull()
        return self if inner is self._inner else Constrained(inner, self._rules, self._keywords)

    def mayLoad(self, value: Any) -> bool:
        return self._inner.mayLoad(value)

    def suggestions(self) -> list[str]:
        return self._inner.suggestions()

    def load(self, value: Any) -> Any:
        loaded = self._inner.load(value)
        self._check(loaded, value)
        return loaded

    def dump(self, value: Any) -> Any:
        dumped = self._inner.dump(value)
        self._check(dumped if isinstance(value, Iterator) else value, dumped)
        return dumped

    def _check(self, value: Any, shown: Any) -> None:
        for rule in self._rules if value is not None else ():
            try:
                holds = rule.holds(value)
            except (TypeError, ValueError, ArithmeticError):
                holds = False
            if not holds:
                raise Mismatch.of(f"must {rule.demand}, and is {quoted(shown)}")


def constrain(shape: Shape, marks: Iterable[Any]) -> Shape:
    """`shape` under the marks of an `Annotated`. Marks that mean nothing to us are ignored."""
    rules: list[Rule] = []
    keywords: JSON = {}
    for mark in marks:
        if isinstance(mark, Header):
            keywords[MARK] = mark.name
        elif isinstance(mark, str):
            keywords["description"] = mark
        else:
            # A pydantic Field keeps its limits in `metadata`.
            for member in (mark, *getattr(mark, "metadata", ())):
                rules += _libraryRules(member)
            for attribute, keyword in _TEXTS.items():
                if isinstance(getattr(mark, attribute, None), str):
                    keywords[keyword] = getattr(mark, attribute)
    return Constrained(shape, rules, keywords) if rules or keywords else shape


_TEXTS = {"documentation": "description", "description": "description", "title": "title"}
