"""The shape of a type that holds itself."""

from collections.abc import Iterable
from typing import Any

from .._wire.codec import JSON
from .memo import once
from .shape import Document, Shape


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

    def tags(self) -> Iterable[tuple[str, Any]]:
        return self.target.tags()

    def excludes(self, name: str, tag: Any) -> bool:
        return self.target.excludes(name, tag)

    def load(self, value: Any) -> Any:
        return once(self.target.load, value)

    def dump(self, value: Any) -> Any:
        return once(self.target.dump, value)
