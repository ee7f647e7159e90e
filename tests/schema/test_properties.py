"""Schemas and converters agree, over generated types."""

import dataclasses
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, TypedDict, Union
from uuid import UUID

import attrs
from annotated_types import Interval, Len, MultipleOf
from hypothesis import given
from hypothesis import strategies as st

from ..support.properties import reproducible
from ..support.wire import textOf
from .case import Case, definition, dumped, fits, loaded, taking

Colour = Enum("Colour", {"RED": "red", "ONE": 1})
FLOATS = st.floats(allow_nan=False, allow_infinity=False)
TEXT = st.text(st.characters(min_codepoint=1, exclude_categories=["Cs"]), max_size=4)
ANY_JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | FLOATS | TEXT | st.sampled_from(["1", "[]", "red"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from("ab1"), inner),
    max_leaves=4,
)

# A generated type is an annotation, with a strategy for its Python values.
LEAVES = [
    (int, st.integers()),
    (float, FLOATS),
    (bool, st.booleans()),
    (str, TEXT),
    (type(None), st.none()),
    (bytes, st.binary(max_size=4)),
    (date, st.dates()),
    (datetime, st.datetimes(timezones=st.sampled_from([None, UTC]))),
    (time, st.times()),
    (timedelta, st.timedeltas()),
    (UUID, st.uuids()),
    (Decimal, st.decimals(allow_nan=False, allow_infinity=False)),
    (Path, TEXT.map(Path)),
    (Colour, st.sampled_from(Colour)),
    (Literal["1", 2, None], st.sampled_from(["1", 2, None])),
    (Annotated[int, Interval(ge=0, le=9), MultipleOf(3)], st.sampled_from([0, 3, 9])),
    (Annotated[str, Len(0, 4)], TEXT),
    (Any, ANY_JSON),
]
RECORDS = [
    lambda a, b: dataclasses.make_dataclass("Data", [("a", a), ("b", b)]),
    lambda a, b: attrs.make_class("Attrs", {"_a": attrs.field(type=a), "b": attrs.field(type=b)}),
    lambda a, b: NamedTuple("Named", [("a", a), ("b", b)]),
    lambda a, b: TypedDict("Typed", {"a": a, "b": b}),
]


@st.composite
def composed(draw, inner):
    (a, first), (b, second) = draw(inner), draw(inner)
    record = draw(st.sampled_from(RECORDS))(a, b)
    options = [
        (list[a], st.lists(first, max_size=2)),
        (tuple[a, b], st.tuples(first, second)),
        (dict[str, a], st.dictionaries(TEXT, first, max_size=2)),
        (dict[int, a], st.dictionaries(st.integers(), first, max_size=2)),
        (Union[a, b], first | second),  # noqa: UP007
        (Union[list[a], list[b]], st.lists(second, max_size=2)),  # noqa: UP007
        (record, st.builds(lambda a, b: record(a=a, b=b), first, second)),
    ]
    return draw(st.sampled_from(options))


TYPES = st.recursive(st.sampled_from(LEAVES), composed, max_leaves=6)
FORMATS = {
    "date": st.dates().map(str),
    "date-time": st.datetimes(timezones=st.just(UTC)).map(datetime.isoformat),
    "time": st.times().map(lambda value: f"{value}Z"),
    "duration": st.integers(0, 10**6).map("PT{}S".format),
    "uuid": st.uuids().map(str),
}


def fitting(schema):
    """Values made from a published schema alone."""
    kind = schema.get("type") if schema is not True else None
    if schema is True or not schema:
        return ANY_JSON
    if "anyOf" in schema:
        return st.one_of(*map(fitting, schema["anyOf"]))
    if "enum" in schema:
        return st.sampled_from(schema["enum"])
    if "format" in schema:
        return FORMATS[schema["format"]]
    if "pattern" in schema:
        return st.from_regex(schema["pattern"], fullmatch=True)
    if "contentEncoding" in schema:
        return st.sampled_from(["", "/w==", "YWJj"])
    if "multipleOf" in schema:
        return st.sampled_from(range(schema["minimum"], schema["maximum"], schema["multipleOf"]))
    if kind == "array" and "maxItems" in schema:
        items = schema.get("prefixItems", [schema["items"]] * schema["maxItems"])
        return st.tuples(*map(fitting, items)).map(list)
    if kind == "array":
        return st.lists(fitting(schema["items"]), max_size=2)
    if "properties" in schema:
        members = {name: fitting(each) for name, each in schema["properties"].items()}
        required = {name: members.pop(name) for name in schema.get("required", ())}
        return st.fixed_dictionaries(required, optional=members)
    if kind == "object":
        names = fitting(schema.get("propertyNames", {"type": "string"}))
        return st.dictionaries(names, fitting(schema["additionalProperties"]), max_size=2)
    integers = st.integers() | st.integers(-9, 9).map(float)
    plain = {"integer": integers, "number": FLOATS | integers, "boolean": st.booleans()}
    # The schema of a path does not say that it cannot be empty.
    return (plain | {"string": TEXT.filter(bool), "null": st.none()})[kind]


class AgreementTests(Case):
    @reproducible(150)
    @given(TYPES, st.data())
    def test_a_value_that_fits_the_schema_converts(self, generated, data):
        wire, taken = taking(generated[0])
        schema = definition(wire)["inputSchema"]
        arguments = data.draw(fitting(schema))
        self.assertTrue(fits(schema, arguments))
        self.assertEqual(textOf(wire.call("take", **arguments)), "")
        self.assertEqual(len(taken), 1)

    @reproducible(150)
    @given(TYPES, st.data())
    def test_a_result_fits_its_schema_and_can_be_sent_back(self, generated, data):
        annotation, values = generated
        sent = dumped(list[annotation], [data.draw(values)])
        self.assertEqual(len(loaded(list[annotation], sent)), 1)

    @reproducible(150)
    @given(TYPES, ANY_JSON)
    def test_any_argument_is_refused_or_becomes_a_value_of_the_type(self, generated, sent):
        wire, taken = taking(generated[0])
        result = wire.call("take", x=sent)
        if taken:
            self.assertEqual(len(dumped(list[generated[0]], taken)), 1)
        else:
            self.assertIn('argument "x', textOf(result))
