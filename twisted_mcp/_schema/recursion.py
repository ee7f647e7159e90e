"""The shape of a type that holds itself."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from .._wire.codec import JSON
from .shape import Document, Mismatch, Shape, coercing

# What each part of the value in hand has been converted to. Without it, a union that tries two
# members at every level of a recursive type takes time that doubles with each level.
_outcomes: ContextVar[dict[object, tuple[Any, Any]]] = ContextVar("outcomes")


class Recursion(Shape):
    """A use of a type inside itself, which passes everything on to that type's shape, `target`.

    It is the one case that is published as a `$ref`.
    """

    def __init__(self, title: str, standIn: Shape) -> None:
        self._title = title
        # The compiler replaces it when it has finished the type.
        self.target = standIn
        self.used = False

    @property
    def kinds(self) -> frozenset[type]:  # type: ignore[override]
        return self.target.kinds

    @property
    def expected(self) -> str:  # type: ignore[override]
        return self.target.expected

    @property
    def native(self) -> type | None:  # type: ignore[override]
        return self.target.native

    def schema(self, document: Document) -> JSON:
        return document.refer(self, self._title, lambda: self.target.schema(document))

    def mayLoad(self, value: Any) -> bool:
        return self.target.mayLoad(value)

    def load(self, value: Any) -> Any:
        return _once(self.target.load, value)

    def dump(self, value: Any) -> Any:
        return _once(self.target.dump, value)


def _once(convert: Callable[[Any], Any], value: Any) -> Any:
    outcomes = _outcomes.get(None)
    if outcomes is None:
        token = _outcomes.set({})
        try:
            return convert(value)
        finally:
            _outcomes.reset(token)
    key = (convert, coercing.get(), id(value))
    if key not in outcomes:
        # The value is kept so that its id is not used again.
        try:
            outcomes[key] = (convert(value), value)
        except Mismatch as mismatch:
            outcomes[key] = (type(mismatch)(mismatch.problems), value)
    outcome = outcomes[key][0]
    if isinstance(outcome, Mismatch):
        raise type(outcome)(outcome.problems)
    return outcome
