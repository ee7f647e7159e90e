"""Checking what a person has filled in, when only the form's schema is at hand."""

from functools import partial
from typing import Any, Literal

from .._wire.codec import JSON
from .compiler import shapeOf
from .forms import Form
from .handwritten import Handwritten
from .records import Field, Record

_TYPES = {"string": str, "integer": int, "number": float, "boolean": bool}
_LIMITS = ("minimum", "maximum", "minLength", "maxLength", "minItems", "maxItems")


def checkFilledIn(schema: JSON, content: JSON) -> None:
    """Raises `Mismatch` for what no form with this schema would take, even by coercion."""
    Form(schema, partial(_check, schema)).load(content)


def _check(schema: JSON, content: JSON) -> None:
    described, required = schema.get("properties", {}), schema.get("required", ())
    fields = [
        Field(name, shapeOf(_typeOf(each), output=False), name, optional=name not in required)
        for name, each in described.items()
    ]
    loaded = Record(fields).loadMembers(content, ignoreExtras=True)
    limits = {
        name: {it: each[it] for it in _LIMITS if it in each} for name, each in described.items()
    }
    if any(limits.values()):
        Handwritten({"properties": limits}).load(loaded)


def _typeOf(field: JSON) -> Any:
    if field.get("type") == "array":
        return list[_typeOf(field.get("items", {}))]  # type: ignore[misc]
    titled = field.get("oneOf") or field.get("anyOf") or ()
    choices = field.get("enum") or [each.get("const") for each in titled]
    if choices and all(type(each) is str for each in choices):
        return Literal[tuple(choices)]
    return _TYPES.get(str(field.get("type")), Any)
