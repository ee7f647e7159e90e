"""What every type compiles to, and how a value can fail to fit one."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

import attrs

from .._wire.codec import JSON, parse, quoted

Path = tuple[str | int, ...]
Problem = tuple[Path, str]

# A million bad items would otherwise make a million complaints.
MAX_PROBLEMS = 20


class Unsupported(TypeError):
    """An annotation has no JSON form."""


class Mismatch(ValueError):
    """A value does not fit its shape, in one place or several."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        super().__init__()
        self.problems = list(problems)

    @classmethod
    def of(cls, complaint: str) -> Mismatch:
        return cls([((), complaint)])

    def under(self, step: str | int) -> list[Problem]:
        return [((step, *path), complaint) for path, complaint in self.problems]

    def explain(self, part: str, whole: str) -> str:
        """Every problem in a sentence, calling a member `part` and the value itself `whole`."""
        sentences = [
            f"{part} {quoted(_spell(path), 200)} {complaint}" if path else f"{whole} {complaint}"
            for path, complaint in self.problems[:MAX_PROBLEMS]
        ]
        if len(self.problems) > MAX_PROBLEMS:
            sentences.append("and there is more")
        return "; ".join(sentences)

    def __str__(self) -> str:
        return self.explain("field", "the value")


def _spell(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


@attrs.define
class Document:
    """One JSON Schema being written, and the definitions that its recursive types need."""

    output: bool
    definitions: dict[str, JSON] = attrs.Factory(dict)
    _names: dict[object, str] = attrs.Factory(dict)

    def define(self, identity: object, title: str) -> tuple[str, bool]:
        """The name that `identity` goes by in `$defs`, and whether it is new there."""
        if identity in self._names:
            return self._names[identity], False
        name = title if title not in self.definitions else f"{title}{len(self.definitions)}"
        self._names[identity] = name
        self.definitions[name] = {}
        return name, True

    def finish(self, root: JSON) -> JSON:
        return root | {"$defs": self.definitions} if self.definitions else root


class Shape:
    """A type's schema, with its conversions from JSON (`load`) and to JSON (`dump`)."""

    # How an error words what was wanted.
    expected = "a value"
    # The decoded JSON types that it takes without coercion.
    kinds: frozenset[type] = frozenset()
    # Values of exactly this class pass unchanged, so containers can skip the call.
    exact: type | None = None

    def schema(self, document: Document) -> JSON:
        raise NotImplementedError

    def load(self, value: Any) -> Any:
        raise NotImplementedError

    def dump(self, value: Any) -> Any:
        raise NotImplementedError

    def mayLoad(self, value: Any) -> bool:
        """A cheap first look, by which a union picks its member without converting twice."""
        return type(value) in self.kinds

    def suggestions(self) -> list[str]:
        """The values to offer as completions."""
        return []

    def withoutNull(self) -> Shape:
        return self

    def refuse(self, value: Any) -> Mismatch:
        return Mismatch.of(f"must be {self.expected}, not {quoted(value)}")

    def coerce(self, value: Any, *kinds: type) -> Any:
        """`value` as one of `kinds`, reading it once as JSON text if a model sent it quoted."""
        if type(value) in kinds:
            return value
        if type(value) is str:
            try:
                parsed = parse(value.strip())
            except ValueError:
                raise self.refuse(value) from None
            if type(parsed) in kinds:
                return parsed
        raise self.refuse(value)


def publish(shape: Shape, output: bool) -> JSON:
    """The whole JSON Schema of a shape."""
    document = Document(output)
    return document.finish(shape.schema(document))
