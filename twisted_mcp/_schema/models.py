"""Pydantic models, which convert themselves."""

import sys
from collections import deque
from functools import partial
from math import isfinite
from typing import Any, get_origin

from .._wire.codec import JSON, encode, quoted
from .coercion import coerce
from .memo import isRemembering, once
from .shape import (
    MAX_PROBLEMS,
    Document,
    Mismatch,
    Shape,
    Unsupported,
    coercing,
    invalid,
    notInstance,
)

_LITERAL_KEYWORDS = frozenset({"const", "default", "enum", "examples"})
_KINDS = {"object": dict, "array": list}
# Pydantic cannot list only its first few errors, and listing a million takes seconds. Above this
# many, only the count is reported.
_MOST_ERRORS = 10_000


def isModel(kind: Any) -> bool:
    """True of pydantic's dataclasses too."""
    return isinstance(kind, type) and hasattr(kind, "__pydantic_validator__")


class Model(Shape):
    """A pydantic model or dataclass. Pydantic converts it, and we adapt its schema and errors."""

    native: type

    def __init__(self, annotation: Any, output: bool, anything: Shape) -> None:
        self.native = get_origin(annotation) or annotation
        self._pydantic = sys.modules["pydantic"]
        try:
            self._adapter = self._pydantic.TypeAdapter(annotation)
            mode = "serialization" if output else "validation"
            self._schema = self._adapter.json_schema(mode=mode)
        except Exception as error:
            name = self.native.__name__
            raise Unsupported(f"pydantic has no schema for {name}: {error}") from None
        top = self._definition(self._schema["$ref"]) if "$ref" in self._schema else self._schema
        self._names = top.get("properties", {}).keys()
        self._keysRead = _keysRead(self._adapter.core_schema)
        # A root model may be of any type.
        kind = _KINDS.get(str(top.get("type")))
        self.kinds = frozenset({kind}) if kind else anything.kinds
        self.expected = f"an {top['type']}" if kind else f"a {self.native.__name__}"

    def schema(self, document: Document) -> JSON:
        schema: JSON = self._rewrite(self._schema, document, ())
        return schema

    def mayLoad(self, value: Any) -> bool:
        # Pydantic ignores unknown keys, so without this check the first model in a union could
        # take an object that was meant for a later one.
        if type(value) is dict and self._names:
            return bool(value.keys() <= self._names)
        return type(value) in self.kinds

    def load(self, value: Any) -> Any:
        value = coerce(self, value, *self.kinds)
        # 1e999 is read as infinity, which would be encoded as null. In a recursive union a model
        # is offered every level of a value, so the parts that have been checked are remembered.
        _refuseNaN(value, isRemembering())
        if self._keysRead and type(value) is dict and not value.keys() <= self._keysRead:
            # Or in a recursive union it would parse, at each level, all the levels below.
            value = {key: value[key] if key in self._keysRead else None for key in value}
        try:
            # As JSON, since a strict model takes a date from a string only there.
            strict = None if coercing.get() else True
            loaded = self._adapter.validate_json(encode(value), strict=strict)
        except self._pydantic.ValidationError as error:
            if error.error_count() > _MOST_ERRORS:
                raise Mismatch.of(f"is not valid, in {error.error_count()} places") from None
            problems = error.errors(include_url=False, include_context=False, include_input=False)
            raise Mismatch(
                (problem["loc"], invalid(problem["msg"]))
                for problem in problems[: MAX_PROBLEMS + 1]
            ) from None
        # Pydantic reads "nan" as a float.
        _refuseNaN(self._adapter.dump_python(loaded, exclude_unset=True, warnings=False))
        return loaded

    def dump(self, value: Any) -> Any:
        if not isinstance(value, self.native):
            raise notInstance(self.native, value)
        try:
            plain = self._adapter.dump_python(value, by_alias=True, warnings="error")
            dumped = self._adapter.dump_python(value, by_alias=True, mode="json")
        except ValueError as error:
            raise Mismatch.of(f"is not a valid {self.native.__name__}") from error
        # In JSON mode pydantic writes some NaNs as null.
        _refuseNaN(plain)
        return dumped

    def _rewrite(self, node: Any, document: Document, within: tuple[str, ...]) -> Any:
        """Pydantic's schema in the forms that hosts accept."""
        if isinstance(node, list):
            return [self._rewrite(item, document, within) for item in node]
        if not isinstance(node, dict):
            return node
        schema = self._resolve(node["$ref"], document, within) if "$ref" in node else {}
        for keyword, value in node.items():
            if keyword == "properties":
                schema[keyword] = {
                    name: self._rewrite(
                        member if document.output else _plain(member), document, within
                    )
                    for name, member in value.items()
                }
            elif keyword in _LITERAL_KEYWORDS:
                if not isinstance(value, float) or isfinite(value):
                    schema[keyword] = value
            elif keyword not in ("$ref", "$defs", "discriminator"):
                schema[keyword] = self._rewrite(value, document, within)
        if document.output and schema.get("format") in ("date-time", "time", "duration"):
            del schema["format"]
        if schema.get("type") == "array" and "items" not in schema:
            schema["items"] = {"anyOf": schema["prefixItems"]} if "prefixItems" in schema else {}
        return schema

    def _resolve(self, reference: str, document: Document, within: tuple[str, ...]) -> JSON:
        definition, identity = self._definition(reference), (self, reference)
        if reference not in within and not (within and document.defines(identity)):
            return dict(self._rewrite(definition, document, (*within, reference)))
        title = reference.rpartition("/")[2]
        return document.refer(
            identity, title, lambda: self._rewrite(definition, document, (reference,))
        )

    def _definition(self, reference: str) -> Any:
        return self._schema["$defs"][reference.removeprefix("#/$defs/")]


def _keysRead(core: Any) -> set[str] | None:
    """The only keys whose values a model looks at, or `None` if it might look at any."""
    definitions = {each["ref"]: each for each in core.get("definitions", ())}
    while core["type"] in ("definitions", "definition-ref", "function-after"):
        core = core["schema"] if "schema" in core else definitions[core["schema_ref"]]
    if core["type"] != "model" or core.get("custom_init") or core.get("root_model"):
        return None
    # Anything else here is a validator that is given the whole object.
    if core["schema"]["type"] != "model-fields":
        return None
    fields = core["schema"]["fields"]
    aliases = [field.get("validation_alias", name) for name, field in fields.items()]
    keepsExtras = core.get("config", {}).get("extra_fields_behavior") == "allow"
    if keepsExtras or not all(isinstance(alias, str) for alias in aliases):
        return None
    return {*fields, *aliases}


def _plain(member: JSON) -> JSON:
    """A property's schema without "or null"."""
    options = [option for option in member.get("anyOf", ()) if option != {"type": "null"}]
    if not options:
        return member
    rest = {key: value for key, value in member.items() if key != "anyOf" and value is not None}
    return (options[0] if len(options) == 1 else {"anyOf": options}) | rest


def _refuseNaN(value: Any, remember: bool = False) -> None:
    if isinstance(value, float) and not isfinite(value):
        raise Mismatch.of(f"must be a finite number, not {quoted(value)}")
    if isinstance(value, dict | list | tuple | set | frozenset | deque):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                if remember and type(item) in (dict, list):
                    once(_refuseNaNRemembering, item)
                elif type(item) is not str and type(item) is not int:
                    _refuseNaN(item)
            except Mismatch as mismatch:
                raise Mismatch(mismatch.under(step)) from None


_refuseNaNRemembering = partial(_refuseNaN, remember=True)
