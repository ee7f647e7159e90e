"""Which of a module's toolsets and servers are meant, when `--toolset` names only the module."""

import inspect
import sys
from collections.abc import Collection
from types import ModuleType
from typing import Any

from twisted.logger import Logger

from .._app.server import Server, assemblerOf
from .._toolset.registry import Registry
from .._toolset.toolset import Toolset, registryOf
from ..interfaces import IToolset

_log = Logger("twisted_mcp")


class Unclear(Exception):
    """The author has to name what is meant. Its text says why."""


def discover(module: ModuleType) -> list[Any]:
    """Its own public `Server`, or else its own public toolsets."""
    every = {name: each for name, each in vars(module).items() if isServable(each)}
    public = {name: each for name, each in every.items() if not name.startswith("_")}
    makers = _otherMakers(module, public.values())
    meant = [each for each in public.values() if id(each) not in makers]
    if not meant:
        meant = [each for each in public.values() if _passesOn(module, each, makers[id(each)])]
    chosen = outermost([each for each in meant if isinstance(each, Server)] or meant)
    if every and not chosen:
        raise Unclear(f"has only toolsets that are imported or private ({', '.join(every)})")
    for name, each in every.items():
        if any(_isWithin(each, it) for it in chosen):
            continue
        if any(_isWithin(it, each) for it in chosen if not isinstance(it, Server)):
            # Served alone, it would lack the scopes and the middleware that it has there.
            raise Unclear(f"has a toolset that is part of {name}, which is imported or private")
        _log.info("{name} in {module} is not served", name=name, module=module.__file__)
    return chosen


def outermost(items: list[Any]) -> list[Any]:
    """Each once, and without those that another has mounted, perhaps under scopes or a prefix."""
    distinct = list({id(each): each for each in items}.values())
    return [
        each
        for each in distinct
        if not any(other is not each and _isWithin(each, other) for other in distinct)
    ]


def isServable(value: object) -> bool:
    return isinstance(value, Toolset | Server) or bool(IToolset.providedBy(value))


def _registryOf(item: Any) -> Registry:
    return assemblerOf(item).catalog if isinstance(item, Server) else registryOf(item)


def _isWithin(inner: Any, outer: Any) -> bool:
    return inner is outer or _registryOf(inner).isWithin(_registryOf(outer))


def _otherMakers(module: ModuleType, values: Collection[object]) -> dict[int, str]:
    """By the id of a value, another module that has it by assignment, and not by import."""
    wanted, makers = set(map(id, values)), {}
    for key, other in list(sys.modules.items()):
        if other is module or not issubclass(type(other), ModuleType):
            continue
        # Not `vars`, which would load a lazy module.
        for name, value in list(object.__getattribute__(other, "__dict__").items()):
            if id(value) in wanted and _assigns(other, name):
                makers[id(value)] = key
    return makers


def _assigns(module: ModuleType, name: str) -> bool:
    import symtable

    try:
        symbol = symtable.symtable(inspect.getsource(module), "", "exec").lookup(name)
    except KeyError:
        # It came with `import *`.
        return False
    except (OSError, TypeError):
        return True
    return symbol.is_assigned() or symbol.is_declared_global()


def _passesOn(module: ModuleType, item: Any, maker: str) -> bool:
    """Whether a module that has no toolset of its own plainly stands for one that it imports."""
    name = module.__name__
    if maker.startswith(f"{name}."):
        return True
    handlers = [each for member in _registryOf(item).family() for each in member.handlers()]
    functions = [each.declaration.function for each in handlers if each.declaration]
    if any(getattr(each, "__module__", None) == name for each in functions):
        return True
    # One that has a class or a factory may have meant that.
    return not any(
        (inspect.isfunction(each) or inspect.isclass(each)) and each.__module__ == name
        for each in vars(module).values()
    )
