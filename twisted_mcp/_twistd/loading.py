"""From what `--toolset` names to a server."""

import importlib
import inspect
import sys
import traceback
from collections.abc import Sequence
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import Any

from .._app.server import Server, assemblerOf
from .._server.methods.identity import nameAndVersion
from .._toolset.toolset import Toolset, registryOf
from .._wire.errors import ToolError
from .discovery import Unclear, discover, isServable, outermost
from .names import isFile, splitName
from .neighbours import addFolders, importFile


class LoadError(Exception):
    """What `--toolset` names cannot be served. Its text gives the cause and the remedy."""


def loadServer(specifications: Sequence[str], folder: Path) -> Server:
    """One server for all that is named. `folder` is where relative names start."""
    texts = [each.strip() for each in specifications]
    sources = [splitName(each)[0] for each in texts]
    files = [_fileOf(each, folder) for each in sources if isFile(each)]
    # Hosts start us anywhere, so nothing is taken from there unless that is what was named.
    isLocal = any(_isOnlyIn(folder, each) for each in sources if not isFile(each))
    addFolders([each.parent for each in files] + ([folder.resolve()] if isLocal else []), files)
    found = outermost([each for text in texts for each in _load(text, folder)])
    servers = [each for each in found if isinstance(each, Server)]
    if len(servers) > 1:
        raise LoadError("more than one Server was found; name one, as in --toolset pkg.mod:server")
    server = servers[0] if servers else Server([])
    catalog = assemblerOf(server).catalog
    try:
        for toolset in found:
            if toolset is not server:
                catalog.mount(registryOf(toolset), None)
    except (TypeError, ValueError) as error:
        raise LoadError(str(error)) from None
    return server


def announced(server: Server) -> tuple[str, str]:
    """The name and version that it gives its host."""
    catalog = assemblerOf(server).catalog
    return nameAndVersion(server, catalog, list(catalog.mounts))


def _load(specification: str, folder: Path) -> list[Any]:
    source, name = splitName(specification)
    try:
        module = importFile(_fileOf(source, folder)) if isFile(source) else _importModule(source)
        return _named(module, source, name) if name else _discovered(module, source)
    except LoadError:
        raise
    except ToolError as error:
        # As for a setting that is missing, which is not a fault in the code.
        raise LoadError(f"loading {specification!r} failed: {error}") from None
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


def _fileOf(source: str, folder: Path) -> Path:
    path = folder / Path(source).expanduser()
    if not path.is_file():
        raise LoadError(
            f"there is no file {str(path)!r}; hosts start us anywhere, so give an absolute path"
        )
    # As for a script, its neighbours are those of the file that a link leads to.
    return path.resolve()


def _isOnlyIn(folder: Path, module: str) -> bool:
    """Whether a module is in `folder`, and is not installed."""
    top = module.partition(".")[0]
    if not top.isidentifier() or top == "__main__":
        return False
    installed, local = find_spec(top), PathFinder.find_spec(top, [str(folder)])
    # A namespace package may have parts in both.
    return local is not None and (installed is None or installed.origin is local.origin is None)


def _named(module: ModuleType, source: str, name: str) -> list[Any]:
    value: Any = module
    for part in name.split("."):
        if not hasattr(value, part):
            known = [key for key, each in vars(module).items() if isServable(each)]
            hint = (
                f"it has: {', '.join(known)}" if known else "name a Toolset, a Server or a factory"
            )
            raise LoadError(f"{source} has no {name!r}; {hint}")
        value = getattr(value, part)
    if callable(value) and not isServable(value):
        value = value()
    items = value if isinstance(value, list | tuple) else [value]
    found = [each for item in items for each in ([item] if isServable(item) else _attributes(item))]
    if not found:
        if inspect.iscoroutine(value):
            value.close()
        raise LoadError(
            f"{source}:{name} gives a {type(value).__name__}; it must be a Toolset or a Server, or "
            "a plain function that returns one (asynchronous set-up belongs in a start-up hook)"
        )
    return found


def _discovered(module: ModuleType, source: str) -> list[Any]:
    try:
        found = discover(module)
    except Unclear as unclear:
        raise LoadError(
            f"{source} {unclear}; name what to serve, as in --toolset {source}:NAME"
        ) from None
    if not found:
        place = "" if isFile(source) else f" ({getattr(module, '__file__', None) or 'a package'})"
        raise LoadError(
            f"{source}{place} has no toolset; add `tools = Toolset()` at its top level, or name a "
            f"factory, as in --toolset {source}:makeTools"
        )
    return found


def _attributes(instance: object) -> list[Any]:
    """The toolsets that an instance has from its class."""
    kind = type(instance)
    names = [
        name for name in dir(kind) if isinstance(inspect.getattr_static(kind, name, None), Toolset)
    ]
    return [getattr(instance, name) for name in names if not name.startswith("_")]
