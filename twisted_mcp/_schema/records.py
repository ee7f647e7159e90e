"""Shapes of objects with named fields: classes, TypedDicts and a function's parameters."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import attrs

from .._wire.codec import JSON
from .scalars import Choice
from .shape import MAX_PROBLEMS, Document, Mismatch, Problem, Shape, Unsupported, WrongType, invalid

ABSENT: Any = object()


@attrs.frozen
class Field:
    """One named member of a `Record`. It is `optional` if it has a default or may be left out."""

    name: str
    shape: Shape
    # Where an instance keeps it, which for attrs can differ from the name.
    attribute: str
    optional: bool = False
    default: Any = ABSENT
    description: str | None = None

    @property
    def impliesNone(self) -> bool:
        """Whether leaving it out means `None`, since its published schema cannot say null."""
        return not self.optional and self.shape.withoutNull() is not self.shape

    @property
    def required(self) -> bool:
        return not self.optional and not self.impliesNone

    def schema(self, document: Document) -> JSON:
        # Some hosts reject an input schema that says "or null", whether by `anyOf` or by a list
        # of types. So `T | None` is published as an optional `T`.
        shape = self.shape if document.output else self.shape.withoutNull()
        schema = shape.schema(document)
        if self.description and not shape.description:
            schema["description"] = self.description
        if not document.output and self.default is not ABSENT and self.default is not None:
            # A sentinel default is not of the declared type, and is not published.
            with suppress(Mismatch, Unsupported):
                schema["default"] = self.shape.dump(self.default)
        return schema


class Record(Shape):
    """An object with named fields. It loads as an instance of `kind`, or as a dict if none."""

    expected = "an object"
    kinds = frozenset({dict})

    def __init__(self, fields: Sequence[Field], kind: type | None = None) -> None:
        self.fields = {field.name: field for field in fields}
        self.native = kind
        # Looked up ahead, since the loops that use these run for every call and every row.
        self._loaders = {field.name: (field.shape.exact, field.shape.load) for field in fields}
        self._dumpers = [
            (field.name, field.attribute, field.shape.exact, field.shape.dump) for field in fields
        ]

    def schema(self, document: Document) -> JSON:
        fields = self.fields.values()
        schema: JSON = {
            "type": "object",
            "properties": {field.name: field.schema(document) for field in fields},
        }
        if document.output:
            required = [field.name for field in fields if self.native or not field.optional]
        else:
            required = [field.name for field in fields if field.required]
            schema["additionalProperties"] = False
        return schema | {"required": required} if required else schema

    def mayLoad(self, value: Any) -> bool:
        if type(value) is not dict or not value.keys() <= self.fields.keys():
            return False
        for name, field in self.fields.items():
            if name not in value:
                if field.required:
                    return False
            elif isinstance(field.shape, Choice):
                try:
                    field.shape.load(value[name])
                except Mismatch:
                    return False
        return True

    def load(self, value: Any) -> Any:
        members = self.loadMembers(self.coerce(value, dict))
        if self.native is None:
            return members
        try:
            return self.native(**members)
        except (ValueError, TypeError, ArithmeticError) as error:
            # The validators of attrs add the attribute and the value as further arguments.
            raise Mismatch.of(invalid(error.args[0] if error.args else repr(error))) from None

    def loadMembers(self, given: JSON, ignoreExtras: bool = False) -> JSON:
        """The keyword arguments for the constructor, or for the function, that `given` means."""
        members = {}
        problems: list[Problem] = []
        for name, value in given.items():
            if name in self._loaders:
                exact, load = self._loaders[name]
                try:
                    members[name] = value if type(value) is exact else load(value)
                except Mismatch as mismatch:
                    # Null for a field that has a default asks for the default.
                    if value is not None or not self.fields[name].optional:
                        problems += mismatch.under(name)
            elif not ignoreExtras and len(problems) <= MAX_PROBLEMS:
                problems.append(((name,), f"is unknown; expected {self._names()}"))
        if len(members) < len(self.fields):
            for name, field in self.fields.items():
                if name not in given and field.impliesNone:
                    members[name] = None
                elif name not in given and not field.optional:
                    problems.append(((name,), f"is missing; expected {field.shape.expected}"))
        if problems:
            raise Mismatch(problems)
        return members

    def dump(self, value: Any) -> JSON:
        if self.native is None:
            return self._dumpMapping(value)
        if not isinstance(value, self.native):
            raise WrongType.of(f"must be a {self.native.__name__}, not a {type(value).__name__}")
        members = {}
        for name, attribute, exact, dump in self._dumpers:
            try:
                member = getattr(value, attribute)
                members[name] = member if type(member) is exact else dump(member)
            except AttributeError as error:
                raise Mismatch([((name,), "cannot be read")]) from error
            except Mismatch as mismatch:
                raise Mismatch(mismatch.under(name)) from None
        return members

    def _dumpMapping(self, value: Any) -> JSON:
        if not isinstance(value, Mapping):
            raise self.refuse(value)
        for name in value.keys() - self.fields.keys():
            raise Mismatch([((str(name),), f"is unknown; expected {self._names()}")])
        members = {}
        for name, field in self.fields.items():
            try:
                if name in value:
                    members[name] = field.shape.dump(value[name])
                elif not field.optional:
                    raise Mismatch.of("is missing")
            except Mismatch as mismatch:
                raise Mismatch(mismatch.under(name)) from None
        return members

    def _names(self) -> str:
        return "one of: " + ", ".join(self.fields) if self.fields else "none"
