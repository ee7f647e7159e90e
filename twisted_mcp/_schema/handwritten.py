"""JSON Schemas that someone wrote by hand."""

from copy import deepcopy
from itertools import islice
from typing import Any

from .._wire.codec import JSON, decode, encode
from .compiler import ANYTHING
from .shape import MAX_PROBLEMS, Document, Mismatch, Shape, Unsupported, invalid


class Handwritten(Shape):
    """Published unchanged and enforced. Values pass through as plain JSON."""

    kinds = frozenset({dict})

    def __init__(self, schema: JSON) -> None:
        # Imported late: a large library, which schemas made from annotations never need.
        import jsonschema_rs

        self._schema = deepcopy(schema)
        try:
            # Left to itself it follows `$ref` to files and to the network.
            self._validator = jsonschema_rs.validator_for(self._schema, offline=True)
        except Exception as error:
            reason = getattr(error, "message", error)
            raise Unsupported(f"it is not a usable JSON Schema: {reason}") from None

    def schema(self, document: Document) -> JSON:
        return deepcopy(self._schema)

    def load(self, value: Any) -> Any:
        try:
            self._check(value)
        except UnicodeError:
            # The validator cannot read half a surrogate pair. It is one character all the same.
            self._check(decode(encode(value)))
        return value

    def dump(self, value: Any) -> Any:
        return self.load(ANYTHING.dump(value))

    def _check(self, value: Any) -> None:
        try:
            if self._validator.is_valid(value):
                return
            errors = list(islice(self._validator.iter_errors(value), MAX_PROBLEMS + 1))
        except UnicodeError:
            raise
        except ValueError as error:
            raise Mismatch.of(f"cannot be checked: {error}") from None
        raise Mismatch((tuple(error.instance_path), invalid(error.message)) for error in errors)
