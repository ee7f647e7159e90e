"""JSON Schemas that someone wrote by hand."""

from copy import deepcopy
from typing import Any

from .._wire.codec import JSON
from .compiler import ANYTHING
from .mending import mended
from .portable import portable
from .scalars import checkRange
from .shape import Document, Mismatch, Shape, Unsupported
from .validator import Validator


class Handwritten(Shape):
    """A JSON Schema that is published unchanged and enforced. Values stay plain JSON."""

    kinds = frozenset({dict})

    def __init__(self, schema: JSON, isFromPeer: bool = False) -> None:
        self._schema = deepcopy(schema)
        self._validator = Validator(self._schema, isFromPeer)

    def schema(self, document: Document) -> JSON:
        return deepcopy(self._schema)

    def load(self, value: Any, explain: bool = True) -> Any:
        checkRange(value)
        self._validator.check(value, explain)
        return value

    def dump(self, value: Any) -> Any:
        return self.load(ANYTHING.dump(value))


class HandwrittenInput(Handwritten):
    """That of a tool's arguments, which is published as hosts take it and read as models write.

    One that names its `$schema` is published unchanged.
    """

    def schema(self, document: Document) -> JSON:
        schema: JSON = ANYTHING.dump(self._schema)
        return schema if "$schema" in schema else portable(schema)

    def load(self, value: Any, explain: bool = True) -> Any:
        try:
            return super().load(value, explain=False)
        except Mismatch:
            return super().load(mended(value, [self._schema], self._schema), explain)


def handwrittenObject(schema: JSON, kind: type[Handwritten] = Handwritten) -> Shape:
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise Unsupported('it must have "type": "object" at the top')
    return kind(schema)
