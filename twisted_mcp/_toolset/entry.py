"""What tools, prompts and resources have in common."""

import re
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any, ClassVar, Literal, Self, TypedDict, get_args

import attrs
import msgspec
from twisted.internet.defer import Deferred

from .._schema.compiler import ANYTHING, shapeOf
from .._schema.docstrings import docstringOf
from .._schema.records import Record
from .._schema.shape import Mismatch
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import present
from .call import Call
from .caller import scopeSet
from .handler import Function, Handler
from .invoker import Invoker
from .providers import handlerOf
from .signature import Signature

_NAME = re.compile(r"[A-Za-z0-9_.-]{1,128}")
_HOW_IT_RUNS = ("blocking", "asyncio", "timeout")
_CHECKED_WHERE_USED = {
    *("scopes", "complete", "listing", "timeout", "ttl", "cacheScope", "task", "view"),
    *("inputSchema", "outputSchema"),
}

CacheScope = Literal["private", "public"]
# Stands around a call, given its `Call`, its arguments as they were sent, and the way on.
Around = Callable[[Call, JSON, Callable[[], Deferred[JSON]]], Any]


class CommonOptions(TypedDict, total=False):
    """The options of a tool, a prompt and a resource alike."""

    name: str
    title: str
    description: str
    icons: Sequence[JSON]
    meta: JSON
    scopes: Sequence[str]
    blocking: bool
    asyncio: bool
    timeout: float


class PromptOptions(CommonOptions, total=False):
    """The keywords of `Toolset.prompt`."""

    complete: Mapping[str, Function]


class ResourceOptions(CommonOptions, total=False):
    """The keywords of `Toolset.resource`."""

    mimeType: str
    size: int
    annotations: JSON
    ttl: float
    cacheScope: CacheScope
    complete: Mapping[str, Function]
    listing: Function
    unchecked: Sequence[str]


def cacheHints(ttl: float, cacheScope: CacheScope) -> JSON:
    isSeconds = isinstance(ttl, int | float) and 0 <= ttl < float("inf")
    if not isSeconds or cacheScope not in get_args(CacheScope):
        raise ValueError('ttl must be 0 seconds or more, and cacheScope "private" or "public"')
    return {"ttlMs": round(ttl * 1000), "cacheScope": cacheScope}


class Completer(msgspec.Struct, frozen=True):
    """A function that suggests values. It takes the text so far, and other arguments by name."""

    handler: Handler
    parameters: Sequence[str]


@attrs.frozen(kw_only=True, eq=False)
class Entry:
    """One thing that a server offers. It never changes: a mount or a binding makes a copy."""

    # The member of a list result that holds entries of this kind.
    kind: ClassVar[str]
    changeNotice: ClassVar[str | None] = None

    # Its name, or its URI.
    key: str
    definition: JSON
    handler: Handler
    invoker: Invoker
    scopes: frozenset[str] = frozenset()
    completers: Mapping[str, Completer] = {}
    # The options that only an extension understands, by name.
    extensionOptions: Mapping[str, Any] = {}
    # The registry that it was declared in, whose hooks must have run before it is used.
    toolset: Hashable = None
    # What mounts have put before the name that it was declared with, such as "shop_".
    prefix: str = ""
    # Entries that a server has for as long as it has this one. Several may share a companion.
    companions: tuple["Entry", ...] = ()

    # Outermost first.
    around: tuple[Around, ...] = ()
    # One that is not can still be used by whoever knows its name.
    listed: bool = True
    # Whether it says that it may run again from its start, should its process be lost.
    replay: bool = False

    def mayReplay(self, method: str) -> bool:
        """Getting a prompt and reading a resource change nothing, so are always safe."""
        return self.replay or method in ("prompts/get", "resources/read")

    def renamed(self, name: str) -> Self:
        """The same tool or prompt under another name."""
        if self.kind not in ("tools", "prompts"):
            raise TypeError(f"{self.handler.label} goes by its URI, and cannot be renamed")
        return self._named(checkedName(name, self.handler.label))

    def wrapped(self, around: Around) -> Self:
        """The same, with `around(call, arguments, proceed)` around each of its calls."""
        # `replay` vouches for the code before the handler's last question, and this may ask later.
        return attrs.evolve(self, around=(around, *self.around), replay=False)

    def unlisted(self) -> Self:
        """The same, left out of lists."""
        return attrs.evolve(self, listed=False)

    def behindTransform(self) -> Self:
        """For an entry of an extension's own kind, which no transform is shown."""
        return self

    def refuse(self, code: int, message: str) -> JSON:
        """Tell the client of a failure, as a result or by raising."""
        raise ProtocolError(code, message)

    def handlers(self) -> list[Handler]:
        return [self.handler, *(completer.handler for completer in self.completers.values())]

    def boundTo(self, instance: object) -> Self:
        completers = {
            name: Completer(completer.handler.boundTo(instance), completer.parameters)
            for name, completer in self.completers.items()
        }
        handler, definition = self.handler.boundTo(instance), self.definition
        if self.handler.unbound and "description" not in definition:
            # Only now is it known which class the method is in, and so which it overrides.
            definition = definition | present(description=docstringOf(handler.function))
        return attrs.evolve(self, handler=handler, definition=definition, completers=completers)

    def guarded(self, scopes: frozenset[str]) -> Self:
        """This entry, for callers who have `scopes` too."""
        return self if scopes <= self.scopes else attrs.evolve(self, scopes=self.scopes | scopes)

    def prefixed(self, prefix: str) -> Self:
        checkedName(f"{prefix}_{self.key}", self.handler.label)
        return self.under(prefix)

    def under(self, prefix: str) -> Self:
        """The same, whether or not hosts are likely to take that name."""
        return self._named(f"{prefix}_{self.key}", prefix=f"{prefix}_{self.prefix}")

    def _named(self, name: str, **others: Any) -> Self:
        label = self.handler.label.replace(f'"{self.key}"', f'"{name}"')
        handler = attrs.evolve(self.handler, label=label)
        definition = self.definition | {"name": name}
        return attrs.evolve(self, key=name, definition=definition, handler=handler, **others)


def checkedName(name: str, label: str, option: str = "name") -> str:
    if not _NAME.fullmatch(name):
        raise ValueError(
            f"{label}: the {option} {name!r} must be 1 to 128 of A-Z, a-z, 0-9, '_', '-' and '.'; "
            f"give another with {option}="
        )
    return name


def checkOptions(options: Mapping[str, Any], known: Any, label: str) -> None:
    for name in options.keys() - known.__optional_keys__:
        expected = ", ".join(sorted(known.__optional_keys__))
        raise TypeError(f'{label}: option "{name}" is unknown; expected one of: {expected}')
    # One definition that is malformed makes some hosts drop the whole list.
    for name in options.keys() - _CHECKED_WHERE_USED:
        try:
            shapeOf(known.__annotations__[name] | None, output=True).dump(options[name])
        except Mismatch as mismatch:
            raise TypeError(f'{label}: option "{name}": {mismatch}') from None


def commonFields(
    signature: Signature, name: str, options: CommonOptions, **members: Any
) -> dict[str, Any]:
    """The constructor arguments that every kind of entry makes alike."""
    definition = present(
        name=name,
        title=options.get("title"),
        description=options.get("description", signature.description),
        **members,
        icons=ANYTHING.dump(options.get("icons")),
        _meta=ANYTHING.dump(options.get("meta")),
    )
    running = {name: value for name, value in options.items() if name in _HOW_IT_RUNS}
    handler = handlerOf(signature, **running)
    scopes = scopeSet(options.get("scopes", ()))
    return {"definition": definition, "handler": handler, "scopes": scopes}


def companion(function: Function, label: str, main: Handler) -> tuple[Handler, list[str]]:
    """A completer's or a listing's handler, which runs as `main` does, and its parameters."""
    signature = Signature(function, label)
    running = {name: getattr(main, name) for name in _HOW_IT_RUNS}
    return handlerOf(signature, **running), signature.names


def completersOf(
    functions: Mapping[str, Function], parameters: Record, main: Handler
) -> dict[str, Completer]:
    completers = {}
    for name, function in functions.items():
        label = f'completion of "{name}" for {main.label}'
        if name not in parameters.fields:
            raise ValueError(f"{label}: there is no such parameter")
        completers[name] = completer = Completer(*companion(function, label, main))
        if not completer.parameters or not set(completer.parameters[1:]) <= set(parameters.fields):
            raise TypeError(f"{label}: it must take the text so far, then other arguments by name")
    return completers
