"""From what a tool returns to the content and structure of its result."""

import types
import typing
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, get_args, get_origin

from .._schema.compiler import ANYTHING, shapeOf
from .._schema.shape import Document, Mismatch, Shape, Unsupported
from .._wire.codec import JSON, Unencodable, encode, quoted
from .._wire.content import Content, Result, block
from .porting import mentionsResult

_UNIONS = (typing.Union, types.UnionType)
_LISTS = (list, tuple, Sequence, Collection, Iterable, Iterator)


class Output:
    """Turns what a tool returns into its result.

    This base is for a tool that promises no schema, so the value's own class decides.
    """

    schema: JSON | None = None

    def present(self, value: Any) -> JSON:
        if type(value) is Result:
            return self._presentInFull(value)
        if value is None:
            return {"content": []}
        if isinstance(value, Iterator):
            value = list(value)
        if isinstance(value, str | Content) or self._isContentList(value):
            return {"content": _blocks(value)}
        return self._presentStructured(value)

    def _isContentList(self, value: Any) -> bool:
        return isinstance(value, list | tuple) and any(isinstance(item, Content) for item in value)

    def _structure(self, value: Any) -> tuple[Any, JSON]:
        """The value as JSON, and as the object that `structuredContent` must be."""
        bare = ANYTHING.dump(value)
        return bare, bare if type(bare) is dict else {"result": bare}

    def _presentStructured(self, value: Any) -> JSON:
        bare, structured = self._structure(value)
        try:
            text = encode(bare).decode()
        except Unencodable as error:
            reason = "is too large to be written as JSON" if error.path else str(error)
            raise Mismatch([(error.path, reason)]) from error
        return {"content": [{"type": "text", "text": text}], "structuredContent": structured}

    def _presentInFull(self, result: Result[Any]) -> JSON:
        presented: JSON = {"content": _blocks(result.content)}
        if result.structured is not None or (self.schema is not None and not result.isError):
            presented["structuredContent"] = self._structure(result.structured)[1]
        if result.isError:
            presented["isError"] = True
        if result.meta is not None:
            presented["_meta"] = ANYTHING.dump(result.meta)
        return presented


class ContentOutput(Output):
    """For a tool annotated with text or media, which is checked and sent as content blocks."""

    def __init__(self, annotation: Any) -> None:
        self._check = _checker(annotation)
        self._listsContent = any(
            mentionsContent(member) and not _isContent(member) for member in _members(annotation)
        )

    def present(self, value: Any) -> JSON:
        if isinstance(value, Iterator):
            value = list(value)
        if type(value) is not Result:
            self._check(value)
        return super().present(value)

    def _isContentList(self, value: Any) -> bool:
        return self._listsContent and isinstance(value, list | tuple)


class StructuredOutput(Output):
    """For a tool with an output schema. The value is sent both as JSON text and as structure.

    The protocol wants an object, so any other value is wrapped as `{"result": value}`.
    """

    def __init__(self, shape: Shape) -> None:
        self._shape = shape
        document = Document(output=True)
        schema = shape.schema(document)
        self._wraps = schema.get("type") != "object"
        if self._wraps:
            schema = {"type": "object", "properties": {"result": schema}, "required": ["result"]}
        self.schema = document.finish(schema)

    def present(self, value: Any) -> JSON:
        if type(value) is Result:
            return self._presentInFull(value)
        return self._presentStructured(value)

    def _structure(self, value: Any) -> tuple[Any, JSON]:
        bare = self._shape.dump(value)
        return bare, {"result": bare} if self._wraps else bare


def outputOf(annotation: Any) -> Output:
    """The output for a tool with this return annotation."""
    members = [_payload(member) for member in _members(annotation)]
    if Any in members or object in members or any(map(mentionsResult, members)):
        return Output()
    if any(map(mentionsContent, members)) or all(map(_isTextOrNone, _members(annotation))):
        return ContentOutput(annotation)
    return StructuredOutput(shapeOf(typing.Union[tuple(members)], output=True))  # noqa: UP007


def _blocks(content: Any) -> list[JSON]:
    items = content if isinstance(content, list | tuple) else [content]
    for index, item in enumerate(items):
        if not isinstance(item, str | Content):
            raise Mismatch([((index,), f"must be text or other content, not {quoted(item)}")])
    return [block(item) if isinstance(item, str) else ANYTHING.dump(block(item)) for item in items]


def _members(annotation: Any) -> tuple[Any, ...]:
    return get_args(annotation) if get_origin(annotation) in _UNIONS else (annotation,)


def _payload(annotation: Any) -> Any:
    """`T` for `Result[T]`, and any other annotation as it is."""
    if get_origin(annotation) is typing.Annotated:
        inner, mark, *_ = get_args(annotation)
        if mentionsResult(inner) and isinstance(mark, type):
            # The SDK's way to write `Result[T]`.
            return mark
        return annotation if _payload(inner) is inner else _payload(inner)
    if annotation is Result:
        return Any
    return get_args(annotation)[0] if get_origin(annotation) is Result else annotation


def _isTextOrNone(annotation: Any) -> bool:
    if get_origin(annotation) is typing.Annotated:
        return all(map(_isTextOrNone, _members(get_args(annotation)[0])))
    if get_origin(annotation) is typing.Literal:
        return all(isinstance(option, str | None) for option in get_args(annotation))
    if isinstance(annotation, typing.NewType):
        return _isTextOrNone(annotation.__supertype__)
    return annotation in (str, None, type(None), Result[None])


def _isContent(annotation: Any) -> bool:
    return isinstance(annotation, type) and issubclass(annotation, Content)


def mentionsContent(annotation: Any) -> bool:
    return _isContent(annotation) or any(map(mentionsContent, get_args(annotation)))


def _checker(annotation: Any) -> Callable[[Any], object]:
    """A function that raises `Mismatch` for a value that contradicts `annotation`."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is typing.Annotated and mentionsContent(annotation):
        return _checker(arguments[0])
    if Result in (origin, annotation) or _isContent(annotation):
        return lambda value: _demand(isinstance(value, origin or annotation), value)
    if origin not in _UNIONS and not mentionsContent(annotation):
        return shapeOf(annotation, output=True).dump
    if origin not in _UNIONS + _LISTS:
        raise Unsupported("content must be returned alone or in a list")
    checks = [_checker(argument) for argument in arguments if argument is not Ellipsis]

    def checkOne(value: Any) -> None:
        _demand(any(_passes(check, value) for check in checks), value)

    def checkEach(values: Any) -> None:
        _demand(isinstance(values, list | tuple), values)
        for value in values:
            checkOne(value)

    return checkOne if origin in _UNIONS else checkEach


def _passes(check: Callable[[Any], object], value: Any) -> bool:
    try:
        check(value)
    except Mismatch:
        return False
    return True


def _demand(holds: bool, value: Any) -> None:
    if not holds:
        raise Mismatch.of(f"must be as annotated, not {quoted(value)}")
