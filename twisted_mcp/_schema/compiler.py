"""The one walk from an annotation to its shape."""

import collections
import dataclasses
import sys
import types
import typing
from collections import abc
from contextlib import suppress
from enum import Enum
from functools import lru_cache, partial
from pathlib import PurePath
from typing import Any, TypeVar, get_args, get_origin

from .._wire.codec import JSON
from .._wire.numbers import LongNumber
from .classes import Declared, basesOf, declaredFields, hasFields, isTypedDict
from .containers import Array, Dictionary, Tuple
from .docstrings import attributeDescriptions
from .fieldinfo import isModel, isPydanticType, needsPydantic, readsItself, shapesFields
from .hints import aliased, isAlias, resolve
from .memo import isRemembering, once
from .numpyvalues import isNumpy, plain
from .records import Field, Record
from .recursion import Recursion
from .scalars import NULL, SCALARS, Choice, FilePath, checkRange
from .shape import JSON_KINDS, Convert, Document, Mismatch, Shape, Unsupported, unchanged
from .unions import union

Bindings = dict[Any, Shape]

_ARRAYS: dict[Any, abc.Callable[[Any], Any]] = {
    **{kind: kind for kind in (list, set, frozenset, collections.deque)},
    **dict.fromkeys((abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((abc.Set, abc.MutableSet), set),
    abc.Iterator: iter,
}
_MAPPINGS: dict[Any, abc.Callable[[Any], Any]] = {
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), dict),
    collections.OrderedDict: collections.OrderedDict,
    collections.defaultdict: partial(collections.defaultdict, None),
}
_TRANSPARENT = ("Required", "NotRequired", "ReadOnly", "Final")
# By identity, since an annotation need not be hashable.
_BUFFERS = {id(bytearray), id(memoryview)}
_DEEPEST = 50


class Anything(Shape):
    """`Any`, or no annotation: each value is written according to its own class."""

    kinds = JSON_KINDS

    @property
    def direct(self) -> abc.Mapping[type, Convert]:
        return dict.fromkeys(JSON_KINDS, unchanged) | dict.fromkeys((dict, list), self.load)

    def schema(self, document: Document) -> JSON:
        return {}

    def load(self, value: Any) -> Any:
        if type(value) in (dict, list, LongNumber):
            checkRange(value)
        return value

    def dump(self, value: Any) -> Any:
        kind: type = type(value)
        if kind is str or kind is int:
            return value
        dump = _shapeOfClass(kind).dump
        # In a recursive union, a member with an `Any` field is offered every level of a value.
        return once(dump, value) if isRemembering() else dump(value)


ANYTHING = Anything()


class _Numpy(Anything):
    """A numpy scalar or array."""

    def dump(self, value: Any) -> Any:
        if isNumpy(type(converted := plain(value))):
            raise Mismatch.of(f"is a {type(value).__name__}, which has no JSON form")
        return ANYTHING.dump(converted)


@lru_cache(maxsize=1024)
def _shapeOfClass(kind: type) -> Shape:
    """The shape by which to dump an instance of `kind` where no annotation says how."""
    if issubclass(kind, Enum):
        return shapeOf(kind, output=True)
    if isModel(kind):
        return _pydantic(kind, output=True, isPublished=False)
    if isNumpy(kind):
        return _Numpy()
    if hasFields(kind):
        # No schema was published for this class, so its annotations are ignored: they may name
        # types that we do not support.
        fields = declaredFields(kind, output=True)
        return Record([Field(field.name, ANYTHING, field.attribute) for field in fields], kind)
    if issubclass(kind, bytearray | memoryview):
        return SCALARS[bytes]
    for base in kind.__mro__:
        if base in SCALARS or base is PurePath:
            return shapeOf(base, output=True)
    if issubclass(kind, abc.Mapping):
        return Dictionary(ANYTHING, ANYTHING)
    if issubclass(kind, abc.Sequence | abc.Set | abc.Iterator | abc.MappingView):
        return Array(ANYTHING, list)
    if isPydanticType(kind):
        return _pydantic(kind, output=True, isPublished=False)
    raise Mismatch.of(f"is a {kind.__name__}, which has no JSON form")


def shapeOf(annotation: Any, output: bool) -> Shape:
    """The shape of an evaluated annotation, for results (`output`) or for arguments."""
    return Compiler(output).compile(annotation, {})


def _hasFieldInfo(kind: type) -> bool:
    """Whether a class that is not pydantic's has a `Field` give a field its name or its default."""
    if "pydantic" not in sys.modules:
        return False
    for field in declaredFields(kind, output=False):
        with suppress(Unsupported):
            if shapesFields(resolve(field.annotation, field.owner), field.default):
                return True
    return False


def _checkHashable(kind: Any) -> None:
    if isinstance(kind, type) and not issubclass(kind, abc.Hashable):
        raise Unsupported(f"a set cannot hold a {kind.__name__}; use a list, or a frozen class")


class Compiler:
    """Makes the shape of one annotation, remembering the classes and aliases that it meets.

    `bindings`, throughout, gives the shape that each type variable in scope stands for.
    """

    def __init__(self, output: bool) -> None:
        self._output = output
        # Each class or alias is compiled once. Otherwise ten that refer to each other would be
        # compiled again along every path between them.
        self._known: dict[object, Recursion] = {}
        self._unfinished: list[Recursion] = []

    def compile(self, annotation: Any, bindings: Bindings) -> Shape:
        origin, arguments = get_origin(annotation) or annotation, get_args(annotation)

        def inner(index: int) -> Shape:
            return self.compile(arguments[index], bindings) if index < len(arguments) else ANYTHING

        if annotation is Any or annotation is object:
            return ANYTHING
        if origin is typing.Annotated:
            from .constraints import constrain

            marks = arguments[1:]
            if any(map(needsPydantic, marks)) or isPydanticType(arguments[0]):
                ours = [mark for mark in marks if not readsItself(mark)]
                return constrain(_pydantic(annotation, self._output), ours)
            return constrain(inner(0), marks)
        if origin is typing.Literal:
            chosen = [option for option in arguments if option is not None]
            members: list[Shape] = [Choice(chosen)] if chosen else []
            return union(members + [NULL] * (None in arguments))
        if origin is typing.Union or origin is types.UnionType:
            if str in arguments and not self._output:
                # A word can look like base64, so all is text, and the schema should not offer more.
                arguments = tuple(it for it in arguments if id(it) not in (*_BUFFERS, id(bytes)))
            return union([inner(index) for index in range(len(arguments))])
        if self._output and id(annotation) in _BUFFERS:
            return SCALARS[bytes]
        if getattr(origin, "_name", None) in _TRANSPARENT:
            return inner(0)
        if isinstance(annotation, TypeVar):
            if annotation in bindings:
                return bindings[annotation]
            allowed = annotation.__constraints__ or [annotation.__bound__ or Any]
            return union(self.compile(resolve(each, annotation), {}) for each in allowed)
        if annotation is typing.Self and self._unfinished:
            self._unfinished[-1].used = True
            return self._unfinished[-1]
        if isinstance(annotation, typing.NewType):
            return self.compile(annotation.__supertype__, bindings)
        if isinstance(annotation, dataclasses.InitVar):
            return self.compile(annotation.type, bindings)
        if isModel(origin) or (hasFields(origin) and not self._output and _hasFieldInfo(origin)):
            return _pydantic(annotation, self._output)
        if hasFields(origin) or isAlias(origin):
            return self._named(annotation, bindings)
        if origin is tuple:
            if annotation in (tuple, typing.Tuple) or Ellipsis in arguments:  # noqa: UP006
                return Array(inner(0), tuple)
            return Tuple([inner(index) for index in range(len(arguments))])
        if origin is collections.Counter:
            return Dictionary(inner(0), SCALARS[int], origin)
        if isinstance(origin, abc.Hashable):
            if origin in SCALARS:
                return SCALARS[origin]
            if _ARRAYS.get(origin) in (set, frozenset) and arguments and not self._output:
                _checkHashable(get_origin(arguments[0]) or arguments[0])
            if origin in _ARRAYS:
                return Array(inner(0), _ARRAYS[origin])
            if origin in _MAPPINGS:
                return Dictionary(inner(0), inner(1), _MAPPINGS[origin])
        if isPydanticType(origin) and not issubclass(origin, Enum):
            return _pydantic(annotation, self._output)
        return self._class(origin if isinstance(origin, type) and isNumpy(origin) else annotation)

    def _class(self, kind: Any) -> Shape:
        if isinstance(kind, type) and issubclass(kind, Enum):
            return Choice(kind)
        if isinstance(kind, type) and issubclass(kind, PurePath):
            return FilePath(kind)
        if isinstance(kind, type) and self._output and isNumpy(kind):
            return ANYTHING
        raise Unsupported(
            f"{kind.__name__ if isinstance(kind, type) else repr(kind)} has no JSON form; use a "
            "plain type, a container, an Enum, a TypedDict, a dataclass or an attrs class"
        )

    def _named(self, annotation: Any, outer: Bindings) -> Shape:
        """A class with fields or a `type` alias. Either may be generic, and may hold itself."""
        origin = get_origin(annotation) or annotation
        arguments = [self.compile(argument, outer) for argument in get_args(annotation)]
        if known := self._known.get((origin, *arguments)):
            known.used |= known in self._unfinished
            return known if known.used else known.target
        if len(self._unfinished) > _DEEPEST:
            raise Unsupported(f"{origin.__name__} is nested without end")
        bindings = dict(zip(getattr(origin, "__parameters__", ()), arguments, strict=False))
        recursion = self._known[origin, *arguments] = Recursion(origin.__name__, ANYTHING)
        self._unfinished.append(recursion)
        try:
            if hasFields(origin):
                recursion.target = self._record(origin, bindings)
            else:
                recursion.target = self.compile(aliased(origin), bindings)
        except Unsupported:
            del self._known[origin, *arguments]
            raise
        finally:
            self._unfinished.pop()
        return recursion.target

    def _inherited(self, kind: type, bindings: Bindings) -> dict[type, Bindings]:
        """What the type variables mean in `kind` and in each base, where they may differ."""
        found = {kind: bindings}
        for base in basesOf(kind):
            origin = get_origin(base) or base
            if hasFields(origin):
                arguments = [self.compile(resolve(each, kind), bindings) for each in get_args(base)]
                variables = getattr(origin, "__parameters__", ())
                found |= self._inherited(origin, dict(zip(variables, arguments, strict=False)))
        return found

    def _record(self, kind: type, bindings: Bindings) -> Shape:
        scopes = self._inherited(kind, bindings)
        descriptions = attributeDescriptions(kind)
        fields = [
            Field(
                field.name,
                self._fieldShape(kind, field, scopes.get(field.owner, bindings)),
                field.attribute,
                field.optional,
                field.default,
                descriptions.get(field.name) or descriptions.get(field.attribute),
            )
            for field in declaredFields(kind, self._output)
        ]
        return Record(fields, None if isTypedDict(kind) else kind)

    def _fieldShape(self, kind: type, field: Declared, bindings: Bindings) -> Shape:
        try:
            return self.compile(resolve(field.annotation, field.owner), bindings)
        except Unsupported as error:
            if field.converts:
                return ANYTHING
            raise Unsupported(f'field "{field.name}" of {kind.__name__}: {error}') from None


def _pydantic(annotation: Any, output: bool, isPublished: bool = True) -> Shape:
    # Imported late, since most servers have no such type.
    from .models import Pydantic

    return Pydantic(annotation, output, isPublished)
