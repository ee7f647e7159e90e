"""What every type compiles to, and how a value can fail to fit one."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Mapping
from contextvars import ContextVar
from typing import Any

import msgspec

from .._wire.codec import JSON, quoted

Path = tuple[str | int, ...]
Problem = tuple[Path, str]
Convert = Callable[[Any], Any]

JSON_KINDS: frozenset[type] = frozenset({dict, list, str, int, float, bool, type(None)})
# What a shortcut returns for a value that must go the long way.
DECLINED: Any = object()
# The errors by which a constructor refuses its arguments.
REFUSALS = (ValueError, TypeError, ArithmeticError)

# A million bad items would otherwise make a million complaints.
MAX_PROBLEMS = 20
_LONGEST_COMPLAINT = 300

# How far `load` may go. A union offers a value to its members at each level in turn. At `LITERAL`
# no text is read as base64, and no number is rounded to a float. At `AS_SENT` they are. At
# `COERCED` a value may also be repaired, such as by reading "5" as 5.
LITERAL, AS_SENT, COERCED = range(3)
leniency = ContextVar("leniency", default=COERCED)
# Whose allowance the time for matching a pattern comes from, so that no client uses up another's.
payer: ContextVar[Hashable] = ContextVar("payer", default=None)


class Unsupported(TypeError):
    """An annotation has no JSON form."""


class Mismatch(ValueError):
    """A value does not fit its shape, in one place or several.

    Each of its `problems` is a path into the value and a complaint, such as "must be a string".
    """

    def __init__(self, problems: Iterable[Problem]) -> None:
        super().__init__()
        self.problems = list(problems)
        if len(self.problems) > MAX_PROBLEMS:
            self.problems = _inTurns(self.problems)[: MAX_PROBLEMS + 1]

    @classmethod
    def of(cls, complaint: str) -> Mismatch:
        return cls([((), complaint)])

    def under(self, step: str | int) -> list[Problem]:
        """The problems as the container sees them, which holds the value at `step`."""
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


class WrongType(Mismatch):
    """A value is not of the wanted type at all.

    When no member of a union fits, a member that raised this is not the one whose error is shown.
    """


def invalid(reason: object) -> str:
    """A complaint in another library's words, which may quote the whole of a huge value."""
    text, half = str(reason), _LONGEST_COMPLAINT // 2
    return "is not valid: " + (text if len(text) <= 2 * half else f"{text[:half]}...{text[-half:]}")


def refusedBy(error: Exception) -> Mismatch:
    """The mismatch for one of `REFUSALS`."""
    # The validators of attrs add the attribute and the value as further arguments.
    return Mismatch.of(invalid(error.args[0] if error.args else repr(error)))


def notInstance(kind: type, value: Any) -> Mismatch:
    return WrongType.of(f"must be a {kind.__name__}, not a {type(value).__name__}")


def unchanged(value: Any) -> Any:
    return value


def decline(value: Any) -> Any:
    return DECLINED


def _inTurns(problems: list[Problem]) -> list[Problem]:
    """The first problem of every member, then the second, so that one cannot hide the others."""
    seen: Counter[Path] = Counter()

    def turn(problem: Problem) -> int:
        seen[problem[0][:1]] += 1
        return seen[problem[0][:1]]

    return sorted(problems, key=turn)


def _spell(path: Path) -> str:
    steps = (f"[{step}]" if isinstance(step, int) else f".{step}" for step in path)
    return "".join(steps).removeprefix(".")


class Document(msgspec.Struct):
    """One JSON Schema being written, and the definitions that its recursive types need."""

    # Whether it describes results, rather than arguments.
    output: bool
    definitions: dict[str, JSON] = msgspec.field(default_factory=dict)
    _names: dict[object, str] = msgspec.field(default_factory=dict)

    def refer(self, identity: object, title: str, write: Callable[[], JSON]) -> JSON:
        """A `$ref` to the definition of `identity`, which `write` gives the first time."""
        if identity not in self._names:
            name = re.sub(r"[^A-Za-z0-9_-]", "_", title)
            while name in self.definitions:
                name += str(len(self.definitions))
            self._names[identity] = name
            self.definitions[name] = {}
            self.definitions[name] = write()
        return {"$ref": f"#/$defs/{self._names[identity]}"}

    def defines(self, identity: object) -> bool:
        return identity in self._names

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
    # The class that it stands for, by which a union picks the member to dump with.
    native: type | None = None
    # The description given in `Annotated`. It is published in preference to a docstring's.
    description: str | None = None

    def schema(self, document: Document) -> JSON:
        raise NotImplementedError

    def load(self, value: Any) -> Any:
        raise NotImplementedError

    def dump(self, value: Any) -> Any:
        raise NotImplementedError

    def mayLoad(self, value: Any) -> bool:
        """A cheap first look, by which a union picks its member without converting twice."""
        return type(value) in self.kinds

    @property
    def direct(self) -> Mapping[type, Convert]:
        """By JSON type, a quick `load` for values that need no coercion and hold no other shape.

        Each gives what `load` would, or raises `KeyError`, `OverflowError` or `Mismatch`.
        """
        return {self.exact: unchanged} if self.exact else {}

    def loadDirectly(self, given: JSON) -> Any:
        """What `load` gives for an object whose members are all `direct`, or else `DECLINED`."""
        return DECLINED

    def loadLeading(self, items: list[Any], loaded: list[Any]) -> None:
        """A shortcut for an array: add to `loaded` what `load` gives for its first items, if any.

        If it raises `Mismatch`, that is about the item after those that it has added.
        """

    def tags(self) -> Iterable[tuple[str, Any]]:
        """Each field name and value that could mark an object as this shape's in a union."""
        return ()

    def excludes(self, name: str, tag: Any) -> bool:
        """Whether it is certain to refuse an object whose member `name` is `tag`."""
        return False

    def suggestions(self) -> list[str]:
        """The values to offer as completions."""
        return []

    def withoutNull(self) -> Shape:
        """`T` for `T | None`, and otherwise this very shape."""
        return self

    def refuse(self, value: Any) -> Mismatch:
        """The error to raise for a value of the wrong type."""
        return WrongType.of(f"must be {self.expected}, not {quoted(value)}")


class Wrapper(Shape):
    """Stands for another shape, its `target`, and so takes the same values in a union."""

    target: Shape

    @property
    def kinds(self) -> frozenset[type]:  # type: ignore[override]
        return self.target.kinds

    @property
    def expected(self) -> str:  # type: ignore[override]
        return self.target.expected

    @property
    def native(self) -> type | None:  # type: ignore[override]
        return self.target.native

    def mayLoad(self, value: Any) -> bool:
        return self.target.mayLoad(value)

    def tags(self) -> Iterable[tuple[str, Any]]:
        return self.target.tags()

    def excludes(self, name: str, tag: Any) -> bool:
        return self.target.excludes(name, tag)


def publish(shape: Shape, output: bool) -> JSON:
    """The whole JSON Schema of a shape."""
    document = Document(output)
    return document.finish(shape.schema(document))
