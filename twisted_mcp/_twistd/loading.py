"""From what `--toolset` names to a server."""

import importlib
import importlib.util
import inspect
import sys
import traceback
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import Any

from .._app.server import Server, assemblerOf
from .._toolset.toolset import Toolset, registryOf
from ..interfaces import IToolset
from .files import moduleNameOf
from .names import isFile, splitName


class LoadError(Exception):
    """What `--toolset` names cannot be served. Its text gives the cause and the remedy."""


def loadServer(specifications: Sequence[str], folder: Path) -> Server:
    """One server for all that is named. `folder` is where relative names start."""
    # Last, so that a file there cannot stand in for a library.
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    found = _distinct([each for text in specifications for each in _load(text.strip(), folder)])
    servers = [each for each in found if isinstance(each, Server)]
    if len(servers) > 1:
        raise LoadError("more than one Server was found; name one, as in --toolset pkg.mod:server")
    server = servers[0] if servers else Server([])
    catalog = assemblerOf(server).catalog
    try:
        for toolset in found:
            if toolset is not server and not (registry := registryOf(toolset)).isWithin(catalog):
                catalog.mount(registry, None)
    except (TypeError, ValueError) as error:
        raise LoadError(str(error)) from None
    return server


def _load(specification: str, folder: Path) -> list[Any]:
    source, name = splitName(specification)
    try:
        module = (
            _importFile(folder / Path(source).expanduser())
            if isFile(source)
            else _importModule(source)
        )
        return _named(module, source, name) if name else _discovered(module, source)
    except LoadError:
        raise
    except (Exception, SystemExit) as error:
        remedy = "fix the error above"
        if isinstance(error, ModuleNotFoundError):
            remedy = f"install what provides {error.name!r} for {sys.executable}"
        elif isinstance(error, ImportError) and "relative import" in str(error) and isFile(source):
            remedy = "a file of a package goes by its module's name, as in --toolset pkg.mod"
        raise LoadError(
            f"{traceback.format_exc()}\nloading {specification!r} failed; {remedy}"
        ) from None


def _importModule(name: str) -> ModuleType:
    try:
        if all(name.split(".")):
            return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):
            raise
    raise LoadError(
        f"there is no module {name!r}; check its spelling, install it for {sys.executable}, "
        "or give the path of its .py file (a name inside a module follows a colon: pkg.mod:tools)"
    )


def _importFile(path: Path) -> ModuleType:
    if not path.is_file():
        raise LoadError(
            f"there is no file {str(path)!r}; hosts start us anywhere, so give an absolute path"
        )
    path = path.resolve()
    # As for a script, its neighbours can be imported.
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    name = path.stem
    other = "." not in name and name != "__main__" and importlib.util.find_spec(name)
    # Its own name may be taken, as that of a toolset called email.py is.
    isFree = other and other.origin == str(path)
    return importlib.import_module(name if isFree else moduleNameOf(path))


def _named(module: ModuleType, source: str, name: str) -> list[Any]:
    value: Any = module
    for part in name.split("."):
        if not hasattr(value, part):
            known = [key for key, each in vars(module).items() if _isServable(each)]
            hint = (
                f"it has: {', '.join(known)}" if known else "name a Toolset, a Server or a factory"
            )
            raise LoadError(f"{source} has no {name!r}; {hint}")
        value = getattr(value, part)
    if callable(value) and not _isServable(value):
        value = value()
    items = value if isinstance(value, list | tuple) else [value]
    found = [
        each for item in items for each in ([item] if _isServable(item) else _attributes(item))
    ]
    if not found:
        if inspect.iscoroutine(value):
            value.close()
        raise LoadError(
            f"{source}:{name} gives a {type(value).__name__}; it must be a Toolset or a Server, or "
            "a plain function that returns one (asynchronous set-up belongs in a start-up hook)"
        )
    return found


def _discovered(module: ModuleType, source: str) -> list[Any]:
    found = _distinct([each for each in vars(module).values() if _isServable(each)])
    if not found:
        raise LoadError(
            f"{source} has no toolset; add `tools = Toolset()` at its top level, or name a "
            f"factory, as in --toolset {source}:makeTools"
        )
    return [each for each in found if isinstance(each, Server)] or _outermost(found)


def _attributes(instance: object) -> list[Any]:
    """The toolsets that an instance has from its class."""
    kind = type(instance)
    names = [
        name for name in dir(kind) if isinstance(inspect.getattr_static(kind, name, None), Toolset)
    ]
    return _outermost([getattr(instance, name) for name in names])


def _outermost(toolsets: list[Any]) -> list[Any]:
    mounted = [
        member.owner
        for each in toolsets
        if isinstance(each, Toolset)
        for member in registryOf(each).family()[:-1]
    ]
    return [each for each in toolsets if not any(each is other for other in mounted)]


def _distinct(items: list[Any]) -> list[Any]:
    return list({id(each): each for each in items}.values())


def _isServable(value: object) -> bool:
    return isinstance(value, Toolset | Server) or bool(IToolset.providedBy(value))
