"""An author's function, and how it wants to be run."""

import inspect
import math
import types
from collections.abc import Callable
from typing import Any, Self

import attrs

from .._schema.fieldinfo import FieldReading

Function = Callable[..., Any]

# The keyword for the `Call` of a handler that does not take one, though its providers may.
HIDDEN_CALL = "\0providers"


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
    # For a provider: whether it runs in the thread of a handler that has one.
    blocking: bool = False
    asyncio: bool = False
    timeout: float | None = None
    # A hook of the library's own, which is given the server's reactor as `reactor`.
    takesReactor: bool = False
    dependencies: tuple["Dependency", ...] = ()
    # The parameters whose name or default is in a pydantic `Field`.
    fields: tuple[FieldReading, ...] = ()

    def __attrs_post_init__(self) -> None:
        if self.blocking and self.asyncio:
            raise ValueError(f"{self.label}: choose one of blocking=True and asyncio=True")
        checkTimeout(self.timeout, self.label)

    @property
    def needsInstance(self) -> bool:
        return self.unbound or any(each.provider.needsInstance for each in self.dependencies)

    def boundTo(self, instance: object) -> Self:
        if not self.needsInstance:
            return self
        function = types.MethodType(self.function, instance) if self.unbound else self.function
        dependencies = tuple(
            attrs.evolve(each, provider=each.provider.boundTo(instance))
            for each in self.dependencies
        )
        return attrs.evolve(self, function=function, unbound=False, dependencies=dependencies)

    def __call__(self, keywords: dict[str, Any]) -> Any:
        if self.fields:
            keywords = self._underOwnNames(keywords)
        if not self.positional:
            return self.function(**keywords)
        leading = [keywords.pop(each.name, each.default) for each in self.positional]
        return self.function(*leading, **keywords)

    def _underOwnNames(self, keywords: dict[str, Any]) -> dict[str, Any]:
        parameters = {field.name: field.parameter for field in self.fields}
        keywords = {parameters.get(name, name): value for name, value in keywords.items()}
        for field in self.fields:
            if field.hasDefault and field.parameter not in keywords:
                keywords[field.parameter] = field.default(keywords)
        return keywords


@attrs.frozen
class Dependency:
    """A parameter that is annotated with `Depends`."""

    parameter: str
    # What `Depends` was given. A run calls each once, however many parameters name it.
    key: Any
    provider: Handler
    # The parameter's class, if what the provider returns may be the value itself. A connection or
    # a lock is a context manager too, and one that is merely handed out must not be entered.
    wanted: type | None


def checkTimeout(timeout: object, label: str) -> None:
    if timeout is not None and not (isinstance(timeout, int | float) and 0 < timeout < math.inf):
        raise ValueError(f"{label}: timeout must be a positive number of seconds")
