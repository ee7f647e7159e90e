"""The shape of a value that may be of several types."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from typing import Any

from .._wire.codec import JSON
from .scalars import NULL
from .shape import Document, Mismatch, Shape, WrongType, coercing


class Union(Shape):
    """`A | B`: a value is converted by the first member that takes it.

    What it knows of its members is worked out on first use, since in a recursive type a member is
    still being compiled when the union is made.
    """

    def __init__(self, members: Sequence[Shape]) -> None:
        self.members = members

    @property
    def kinds(self) -> frozenset[type]:  # type: ignore[override]
        return frozenset().union(*(member.kinds for member in self.members))

    @property
    def expected(self) -> str:  # type: ignore[override]
        return " or ".join(dict.fromkeys(member.expected for member in self.members))

    @cached_property
    def _unchanged(self) -> set[type]:
        """The classes whose values are loaded as they are. In `date | str`, str is not one."""
        first = {kind: member for member in reversed(self.members) for kind in member.kinds}
        return {kind for kind, member in first.items() if member.exact is kind}

    @cached_property
    def _dumpers(self) -> dict[type | None, list[Callable[[Any], Any]]]:
        """The order of trying for each class: its own member first, before that of a base."""
        return {
            kind: [each.dump for each in sorted(self.members, key=lambda m: m.native is not kind)]
            for kind in (None, *(member.native for member in self.members))
        }

    def schema(self, document: Document) -> JSON:
        return {"anyOf": [member.schema(document) for member in self.members]}

    def withoutNull(self) -> Shape:
        others = [member.withoutNull() for member in self.members if member is not NULL]
        return self if others == self.members else union(others)

    def mayLoad(self, value: Any) -> bool:
        return any(member.mayLoad(value) for member in self.members)

    def load(self, value: Any) -> Any:
        if type(value) in self._unchanged:
            return value
        likely = [member.load for member in self.members if member.mayLoad(value)]
        if len(likely) > 1 and coercing.get():
            # So that ["1"] is text for `list[int] | list[str]`.
            token = coercing.set(False)
            try:
                return self._first(likely, value)
            except Mismatch:
                pass
            finally:
                coercing.reset(token)
        if likely and type(value) is dict:
            return self._first(likely, value)
        others = (member.load for member in self.members if not member.mayLoad(value))
        return self._first([*likely, *others], value)

    def dump(self, value: Any) -> Any:
        dumpers = self._dumpers.get(type(value))
        if dumpers is None:
            dumpers = self._dumpers[None]
            if isinstance(value, Iterator):
                # The first member to try would use it up.
                value = list(value)
        return self._first(dumpers, value)

    def suggestions(self) -> list[str]:
        return [text for member in self.members for text in member.suggestions()]

    def _first(self, converters: Iterable[Callable[[Any], Any]], value: Any) -> Any:
        near = []
        for convert in converters:
            try:
                return convert(value)
            except WrongType:
                pass
            except Mismatch as mismatch:
                near.append(mismatch.problems)
        # The member with the least to complain of is the one that was meant.
        near.sort(key=len)
        raise Mismatch(near[0]) if near else self.refuse(value)


def union(members: Iterable[Shape]) -> Shape:
    """The union of `members`, flat, and with null last."""
    flat = dict.fromkeys(
        each
        for member in members
        for each in (member.members if isinstance(member, Union) else [member])
    )
    ordered = sorted(flat, key=lambda member: member is NULL)
    return ordered[0] if len(ordered) == 1 else Union(ordered)
