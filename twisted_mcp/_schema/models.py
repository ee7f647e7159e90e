"""Pydantic models, which convert themselves."""

import sys
from typing import Any

from .._wire.codec import JSON, encode
from .shape import Document, Mismatch, Shape, Unsupported

_DEFINITION = "#/$defs/"
_LITERAL_KEYWORDS = frozenset({"const", "default", "enum", "examples"})


def isModel(kind: Any) -> bool:
    pydantic = sys.modules.get("pydantic")
    return pydantic is not None and isinstance(kind, type) and issubclass(kind, pydantic.BaseModel)


class Model(Shape):
    def __init__(self, kind: Any, output: bool, anything: Shape) -> None:
        self._kind = kind
        self._anything = anything
        try:
            self._schema = kind.model_json_schema(mode="serialization" if output else "validation")
        except Exception as error:
            raise Unsupported(f"pydantic has no schema for {kind.__name__}: {error}") from None
        isRoot = kind.__pydantic_root_model__
        self.kinds = anything.kinds if isRoot else frozenset({dict})
        self.expected = f"a {kind.__name__}" if isRoot else "an object"

    def schema(self, document: Document) -> JSON:
        schema: JSON = self._rewrite(self._schema, document, ())
        return schema

    def load(self, value: Any) -> Any:
        if type(value) not in self.kinds:
            value = self.coerce(value, dict)
        try:
            # As JSON, since a strict model takes a date from a string only there.
            return self._kind.model_validate_json(encode(value))
        except sys.modules["pydantic"].ValidationError as error:
            raise Mismatch(
                (problem["loc"], f"is not valid: {problem['msg']}") for problem in error.errors()
            ) from None

    def dump(self, value: Any) -> Any:
        if not isinstance(value, self._kind):
            raise Mismatch.of(f"must be a {self._kind.__name__}, not a {type(value).__name__}")
        # In JSON mode pydantic writes some NaNs as null, so look for them first.
        _refuseNaN(value.model_dump(by_alias=True, warnings="error"), self._anything)
        return value.model_dump(mode="json", by_alias=True)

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
                schema[keyword] = value
            elif keyword not in ("$ref", "$defs", "discriminator"):
                schema[keyword] = self._rewrite(value, document, within)
        if document.output and schema.get("format") in ("date-time", "time", "duration"):
            del schema["format"]
        if schema.get("type") == "array" and "items" not in schema:
            schema["items"] = {"anyOf": schema["prefixItems"]} if "prefixItems" in schema else {}
        return schema

    def _resolve(self, reference: str, document: Document, within: tuple[str, ...]) -> JSON:
        title = reference.removeprefix(_DEFINITION)
        definition = self._schema["$defs"][title]
        if title not in within:
            return dict(self._rewrite(definition, document, (*within, title)))
        name, isNew = document.define((self._kind, title), title)
        if isNew:
            document.definitions[name] = self._rewrite(definition, document, (title,))
        return {"$ref": _DEFINITION + name}


def _plain(member: JSON) -> JSON:
    """A property's schema without "or null"."""
    options = [option for option in member.get("anyOf", ()) if option != {"type": "null"}]
    if not options:
        return member
    rest = {key: value for key, value in member.items() if key != "anyOf" and value is not None}
    return (options[0] if len(options) == 1 else {"anyOf": options}) | rest


def _refuseNaN(value: Any, anything: Shape) -> None:
    if isinstance(value, float):
        anything.dump(value)
    elif isinstance(value, dict | list | tuple | set | frozenset):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            try:
                _refuseNaN(item, anything)
            except Mismatch as mismatch:
                raise Mismatch(mismatch.under(step)) from None
