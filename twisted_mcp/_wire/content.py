"""What any content has, and a result that carries it. The kinds are in `blocks`."""

from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import attrs

from .codec import JSON, quoted
from .messages import present

T_co = TypeVar("T_co", covariant=True)


def must(expected: str, kinds: Any) -> Callable[[object, Any, Any], None]:
    """A host would reject a whole result for one member of the wrong type."""

    def check(content: object, member: Any, value: object) -> None:
        if not isinstance(value, kinds):
            name = f"{type(content).__name__}'s {member.name}"
            raise TypeError(f"{name} must be {expected}, not {quoted(value)}")

    return check


_OBJECT = must("a dict", dict | None)


@attrs.frozen(kw_only=True)
class Content:
    """The base of the kinds of content, for annotations. Make one of its subclasses."""

    annotations: JSON | None = attrs.field(default=None, validator=_OBJECT)
    meta: JSON | None = attrs.field(default=None, validator=_OBJECT)

    def _members(self) -> JSON:
        raise NotImplementedError


def block(content: str | Content) -> JSON:
    """The wire form of one piece of content."""
    if isinstance(content, str):
        return {"type": "text", "text": str.__str__(content)}
    if isinstance(content, Content):
        return content._members() | present(annotations=content.annotations, _meta=content.meta)
    raise TypeError(f"content must be a string or a content object, not {type(content).__name__}")


@attrs.frozen
class Result(Generic[T_co]):
    """A tool's result in full: content for the model, beside a structured payload.

    Annotating a tool `-> Result[T]` publishes the schema of `T` for the payload.
    """

    content: str | Content | Sequence[str | Content]
    structured: T_co | None = None
    isError: bool = attrs.field(default=False, kw_only=True)
    meta: JSON | None = attrs.field(default=None, validator=_OBJECT, kw_only=True)
