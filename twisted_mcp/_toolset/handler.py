"""An author's function: what its signature says, and how it wants to be run."""

import functools
import inspect
import math
import types
import typing
from collections import abc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Self, get_args, get_origin

import attrs
from twisted.internet.defer import Deferred

from .._schema.compiler import shapeOf
from .._schema.docstrings import document
from .._schema.hints import aliased, isAlias, resolve, signatureOf
from .._schema.records import ABSENT, Field, Record
from .._schema.shape import Unsupported
from .call import Call

Function = Callable[..., Any]


@attrs.frozen
class Handler:
    """A function of an author's, with how it is to be called and where it is to run."""

    function: Function
    # How errors and logs name it, such as `tool "search"`.
    label: str
    callParameter: str | None = None
    # It takes `self`, and cannot run until its toolset is bound to an instance.
    unbound: bool = False
    positional: tuple[inspect.Parameter, ...] = ()
    blocking: bool = False
    asyncio: bool = False
    timeout: float | None = None
    # A hook of the library's own, which is given the server's reactor as `reactor`.
    takesReactor: bool = False

    def __attrs_post_init__(self) -> None:
        if self.blocking and self.asyncio:
            raise ValueError(f"{self.label}: choose one of blocking=True and asyncio=True")
        if self.timeout is not None and not (
            isinstance(self.timeout, int | float) and 0 < self.timeout < math.inf
        ):
            raise ValueError(f"{self.label}: timeout must be a positive number of seconds")

    def boundTo(self, instance: object) -> Self:
        if not self.unbound:
            return self
        return attrs.evolve(self, function=types.MethodType(self.function, instance), unbound=False)

    def __call__(self, keywords: dict[str, Any]) -> Any:
        if not self.positional:
            return self.function(**keywords)
        leading = [keywords.pop(each.name, each.default) for each in self.positional]
        return self.function(*leading, **keywords)


class Signature:
    """A function as registration reads it. Every complaint names the function and the place."""

    def __init__(self, function: Function, label: str) -> None:
        if not callable(function):
            raise TypeError(
                f"{label}: expected a function, not {function!r}; options go by keyword"
            )
        self._function = function
        self._label = label
        self._source = _source(function)
        if inspect.isasyncgenfunction(self._source):
            raise TypeError(
                f"{label}: MCP has no streamed results; return one, and use Call.progress"
            )
        self._documentation = document(self._source.__doc__)
        self.description = self._documentation.description
        self._signature = signatureOf(function)
        # What a partial has filled in is not for a client to see or to change.
        filled = function.keywords if isinstance(function, functools.partial) else {}
        parameters = [p for p in self._signature.parameters.values() if p.name not in filled]
        if parameters and str(parameters[0]) == "cls":
            raise TypeError(f"{label}: a class method cannot be bound; make it take self")
        self._unbound = bool(parameters) and parameters[0].name == "self"
        self._parameters = parameters[self._unbound :]
        self._hints = {parameter.name: self._hint(parameter) for parameter in self._parameters}
        calls = [name for name, hint in self._hints.items() if hint in (Call, Call | None)]
        self._callParameter = calls[0] if calls else None
        self.names = [name for name in self._hints if name != self._callParameter]

    def handler(self, **options: Any) -> Handler:
        positional = tuple(each for each in self._parameters if each.kind is each.POSITIONAL_ONLY)
        function = self._function
        if inspect.isgeneratorfunction(function):
            function = _collecting(function)
        return Handler(
            function, self._label, self._callParameter, self._unbound, positional, **options
        )

    def parameters(self) -> Record:
        return Record([self._field(self._signature.parameters[name]) for name in self.names])

    def result(self) -> Any:
        """The annotation of what it gives in the end, through any Deferred or coroutine."""
        if self._signature.return_annotation is inspect.Signature.empty:
            return Any
        with self.blame("its return type"):
            hint = _eventual(resolve(self._signature.return_annotation, self._source))
        # Under inlineCallbacks the generator's return value is the result.
        isInline = inspect.isgeneratorfunction(self._source) and not inspect.isgeneratorfunction(
            self._function
        )
        if (get_origin(hint) or hint) in (abc.Generator, abc.Iterator, abc.Iterable):
            arguments = get_args(hint)
            if isInline:
                return arguments[2] if len(arguments) == 3 else Any
            return types.GenericAlias(list, arguments[0] if arguments else Any)
        return hint

    @contextmanager
    def blame(self, place: str) -> Iterator[None]:
        try:
            yield
        except Unsupported as error:
            raise TypeError(f"{self._label}: {place}: {error}") from None

    def _hint(self, parameter: inspect.Parameter) -> Any:
        with self.blame(f'parameter "{parameter.name}"'):
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                raise Unsupported("* and ** have no schema; name each parameter, or take a dict")
            if parameter.annotation is parameter.empty:
                return Any
            return resolve(parameter.annotation, self._source)

    def _field(self, parameter: inspect.Parameter) -> Field:
        name, optional = parameter.name, parameter.default is not parameter.empty
        with self.blame(f'parameter "{name}"'):
            if type(parameter.default).__name__ == "FieldInfo":
                raise Unsupported("write its Field inside Annotated[...], not as the default")
            shape = shapeOf(self._hints[name], output=False)
        default = parameter.default if optional else ABSENT
        return Field(name, shape, name, optional, default, self._documentation.parameters.get(name))


def nameOf(function: Function) -> str:
    return str(getattr(function, "__name__", None) or getattr(_source(function), "__name__", ""))


def _source(function: Function) -> Any:
    """The plain function that holds the annotations and the docstring."""
    while isinstance(function, functools.partial):
        function = function.func
    if callable(function) and not inspect.isroutine(function) and not isinstance(function, type):
        function = getattr(function, "__wrapped__", None) or type(function).__call__
    return inspect.unwrap(function)


def _collecting(generate: Function) -> Function:
    """A generator's body is the work, so it must run where and when its handler does."""
    return lambda *arguments, **keywords: list(generate(*arguments, **keywords))


def _eventual(hint: Any) -> Any:
    origin, arguments = get_origin(hint) or hint, get_args(hint)
    if isAlias(hint):
        # What it stands for decides whether the result is text, content or structure.
        return _eventual(aliased(hint))
    if origin in (Deferred, abc.Awaitable, abc.Coroutine):
        return _eventual(arguments[-1]) if arguments else Any
    if origin in (typing.Union, types.UnionType):
        members = tuple(map(_eventual, arguments))
        return hint if members == arguments else typing.Union[members]  # noqa: UP007
    if hint in (typing.NoReturn, typing.Never):
        return None
    return hint
