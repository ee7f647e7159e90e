"""Taking the members out of a JSON object that a server sent, which may be malformed."""

from typing import TypeVar

from .._wire.codec import JSON, quoted

T = TypeVar("T")

_KINDS: dict[type, str] = {str: "a string", dict: "an object", list: "an array"}


class BadReply(Exception):
    """What the server sent breaks the protocol, a limit, its own schema or the wanted type."""

    # The server's own words, if it meant this as an error.
    _said = ""


def member(source: JSON, name: str, kind: type[T]) -> T:
    """A member that the server had to send."""
    value = source.get(name)
    if type(value) is kind:
        return value
    raise BadReply(f'the server sent {quoted(value)} for "{name}", which must be {_KINDS[kind]}')


def lenient(source: JSON, name: str, kind: type[T]) -> T:
    """A member that can be done without: empty if it is missing or malformed."""
    value = source.get(name)
    return value if type(value) is kind else kind()


def objects(source: JSON, name: str) -> list[JSON]:
    """A member that has to be an array of objects. Go writes an empty array as null."""
    if name in source and source[name] is None:
        return []
    items = member(source, name, list)
    for item in items:
        if type(item) is not dict:
            raise BadReply(f'the server sent {quoted(item)} in "{name}", which must hold objects')
    return items


def completed(result: JSON, method: str) -> JSON:
    """The result of a method that can neither ask questions nor become a task."""
    if (kind := result.get("resultType")) not in (None, "complete"):
        raise BadReply(f"{method} gave a result of the unknown type {quoted(kind)}")
    return result


def ifAny(source: JSON, name: str, kind: type[T]) -> T | None:
    """Like `lenient`, but `None` in place of an empty value."""
    value = source.get(name)
    return value if type(value) is kind else None
