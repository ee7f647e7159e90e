"""The class that authors declare things on."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar, Unpack, overload
from weakref import WeakValueDictionary

import attrs

from .caller import scopeSet
from .declaration import Declaration
from .defaults import Defaults
from .entry import (
    CacheScope,
    CommonOptions,
    Entry,
    PromptOptions,
    ResourceOptions,
    cacheHints,
    checkedName,
)
from .handler import Function, Handler
from .interface import ToolsetLike
from .notices import Notifier, ServerNotice
from .overrides import nameIn
from .registry import Registry, Transform
from .tools import ToolOptions, declareTool
from .usersettings import REQUIRED, UserSetting, checkSettings

F = TypeVar("F", bound=Function)
T = TypeVar("T", str, int, float, bool, Path)


class Toolset(Notifier):
    """A group of tools, resources and prompts.

    As a class attribute it binds to each instance, and its handlers may then be methods.
    `instructions` tell a model how to use it. Clients may cache its lists for `ttl` seconds,
    and share them between users if `cacheScope` is `"public"`.

    A caller needs `scopes` for all that is in it, besides those that an entry or a mount names.
    `timeout`, `blocking` and `asyncio` are defaults for the handlers that are declared on it.
    """

    def __init__(
        self,
        name: str | None = None,
        *,
        instructions: str | None = None,
        ttl: float = 0,
        cacheScope: CacheScope = "private",
        scopes: Sequence[str] = (),
        timeout: float | None = None,
        blocking: bool = False,
        asyncio: bool = False,
    ) -> None:
        hints = cacheHints(ttl, cacheScope)
        self._registry = Registry(name, instructions, hints, owner=self, scopes=scopeSet(scopes))
        self._registry.home = sys._getframe(1).f_globals.get("__file__")
        self._defaults = Defaults(timeout, blocking, asyncio)
        # By id, since attrs instances are often unhashable and have no dict.
        self._bound: WeakValueDictionary[int, Toolset] = WeakValueDictionary()
        self._binding: tuple[Toolset, object] | None = None
        self._changedBindings: set[Toolset] = set()

    @property
    def name(self) -> str | None:
        """The name that it was given. A server with none of its own goes by its toolsets'."""
        return self._registry.name

    @overload
    def tool(self, function: F, /, **options: Unpack[ToolOptions]) -> F: ...
    @overload
    def tool(self, /, **options: Unpack[ToolOptions]) -> Callable[[F], F]: ...
    def tool(self, function: Function | None = None, /, **options: Unpack[ToolOptions]) -> Any:
        """Add a function as a tool, with schemas from its annotations. Returns it unchanged."""
        return self._declare(function, declareTool, options)

    @overload
    def prompt(self, function: F, /, **options: Unpack[PromptOptions]) -> F: ...
    @overload
    def prompt(self, /, **options: Unpack[PromptOptions]) -> Callable[[F], F]: ...
    def prompt(self, function: Function | None = None, /, **options: Unpack[PromptOptions]) -> Any:
        """Add a function that gives text, content or `Message`s as a prompt."""
        from .prompts import declarePrompt

        return self._declare(function, declarePrompt, options)

    def resource(self, uri: str, /, **options: Unpack[ResourceOptions]) -> Callable[[F], F]:
        """Add a function as the resource at a URI or a URI template. `None` means not found."""
        from .resources import declareResource

        if not isinstance(uri, str):
            raise TypeError('a resource needs its URI, as in @tools.resource("item://{sku}")')
        decorate: Callable[[F], F] = self._declare(None, partial(declareResource, uri), options)
        return decorate

    def folder(
        self,
        uri: str,
        path: str | os.PathLike[str],
        /,
        *,
        maxBytes: int = 8 * 2**20,
        **options: Unpack[CommonOptions],
    ) -> None:
        """Serve the files under `path`, each at `uri` plus its relative path.

        Hidden files, links that lead outside and files over `maxBytes` are refused.
        """
        root = Path(path).expanduser().resolve()
        if not root.is_dir():
            raise ValueError(f"{root} is not a folder")
        from .folders.folder import Folder

        folder = Folder(uri if uri.endswith("/") else uri + "/", root, maxBytes)
        defaults: ResourceOptions = {
            "name": root.name,
            "description": f"The files in {root.name}.",
            "blocking": True,
            "listing": folder.links,
            "complete": {"path": folder.complete},
        }
        self.resource(folder.uri + "{+path}", **{**defaults, **options})(folder.read)  # type: ignore[arg-type]

    @overload
    def setting(
        self,
        name: str,
        kind: type[T],
        description: str,
        *,
        default: None,
        secret: bool = False,
        folder: bool = False,
    ) -> Callable[[], T | None]: ...
    @overload
    def setting(
        self,
        name: str,
        kind: type[T],
        description: str,
        *,
        default: T | str = ...,
        secret: bool = False,
        folder: bool = False,
    ) -> Callable[[], T]: ...
    def setting(
        self,
        name: str,
        kind: type,
        description: str,
        *,
        default: object = REQUIRED,
        secret: bool = False,
        folder: bool = False,
    ) -> Callable[[], Any]:
        """Declare an environment variable for the user to set. Gives a function that reads it.

        `kind` is `str`, `int`, `float`, `bool` or `Path`, which is a file unless it is a `folder`.
        If it has no `default`, a server does not start without it. A host hides a `secret`.
        """
        declared = UserSetting(name, kind, description, default, secret, folder)
        settings = self._changing().settings
        if name in settings:
            raise ValueError(f"the setting {name} is declared twice on this toolset")
        if not settings:

            @self.startup
            def readSettings() -> None:
                checkSettings(settings.values())

        settings[name] = declared
        return declared.read

    def remove(
        self, *, tool: str | None = None, resource: str | None = None, prompt: str | None = None
    ) -> None:
        """Remove a tool or a prompt by its name, or a resource by its URI or template."""
        resourceKind = "resourceTemplates" if "{" in (resource or "") else "resources"
        named = [("tools", tool), (resourceKind, resource), ("prompts", prompt)]
        places = [(kind, key) for kind, key in named if key is not None]
        for kind, key in places:
            if (kind, key) not in self._registry.own:
                raise KeyError(f"{key} is not among the {kind} declared on this toolset")
        self._changing().change(remove=places)

    def mount(
        self,
        toolset: Toolset | ToolsetLike,
        prefix: str | None = None,
        *,
        scopes: Sequence[str] = (),
        transform: Transform | None = None,
    ) -> None:
        """Include another toolset, and follow its changes.

        Its tools and prompts are named `<prefix>_<name>` here. Resources keep their URIs.
        Here a caller needs `scopes` for them, besides their own. `transform` is given each entry,
        and gives the one to offer in its place, or `None` to leave it out.
        """
        registry = registryOf(toolset)
        if prefix:
            checkedName(prefix, "mount", "prefix")
        self._changing().mount(registry, prefix, scopeSet(scopes), transform)

    def unmount(self, toolset: Toolset | ToolsetLike) -> None:
        """Undo every `mount` of a toolset in this one. Raises `KeyError` if there is none.

        A server that no longer serves it lets its calls finish, and then runs its shut-down hooks.
        Mounting it again before then calls that off.
        """
        registry = registryOf(toolset)
        if registry not in self._registry.mounts:
            raise KeyError(f"{registry.name or 'that toolset'} is not mounted in this toolset")
        self._changing().unmount(registry)

    @overload
    def startup(self, function: F, /) -> F: ...
    @overload
    def startup(self, /, *, blocking: bool = False, asyncio: bool = False) -> Callable[[F], F]: ...
    def startup(self, function: Function | None = None, /, **options: bool) -> Any:
        """Run a function once, before the first request. If it fails, nothing is served.

        If it is a generator or a context manager, its second half runs at shut-down.
        """
        return self._hook("start-up", function, options)

    @overload
    def shutdown(self, function: F, /) -> F: ...
    @overload
    def shutdown(self, /, *, blocking: bool = False, asyncio: bool = False) -> Callable[[F], F]: ...
    def shutdown(self, function: Function | None = None, /, **options: bool) -> Any:
        """Run a function once, after the last request has drained."""
        return self._hook("shut-down", function, options)

    def __get__(self, instance: object, owner: type | None = None) -> Toolset:
        if instance is None or self._binding is not None:
            return self
        bound = self._bound.get(id(instance))
        if bound is None:
            bound = self._bound[id(instance)] = self._bind(instance)
        return bound

    def _bind(self, instance: object) -> Toolset:
        source = self._registry
        bound = Toolset()
        bound._binding = (self, instance)
        bound._defaults = self._defaults
        bound._registry = target = Registry(
            source.name,
            source.instructions,
            source.cacheHints,
            _hooksFor(instance, source.startup),
            _hooksFor(instance, source.shutdown),
            owner=bound,
            scopes=source.scopes,
            home=source.home,
            settings=dict(source.settings),
        )
        entries = [_entryFor(instance, each) for each in source.own.values()]
        target.change(each.boundTo(instance) for each in entries if each is not None)
        for child, mounts in source.mounts.items():
            if _needsInstance(child, instance):
                child = child.owner.__get__(instance)._registry
            for mount in mounts:
                target.mount(child, mount.prefix, mount.scopes, mount.transform)
        return bound

    def _changing(self) -> Registry:
        """The registry, for a change."""
        if self._binding is not None:
            # An instance's copy is held weakly, and made again from the class's when needed. Once
            # it differs from the class's, something has to keep it.
            template, instance = self._binding
            if hasattr(instance, "__dict__"):
                vars(instance).setdefault("_changedToolsets", set()).add(self)
            else:
                template._changedBindings.add(self)
        return self._registry

    def _declare(
        self, function: Function | None, declare: Callable[..., Entry], options: Mapping[str, Any]
    ) -> Any:
        def make(function: Function, options: Mapping[str, Any]) -> Entry:
            entry: Entry = declare(function, self._defaults.forHandler(function, options))
            return entry

        def decorate(function: F) -> F:
            entry = make(function, options)
            if "timeout" in options:
                from .timeouts import checkStoppable

                checkStoppable(function, entry.handler)
            handler = entry.handler.declaredBy(Declaration(function, options, make))
            self._changing().change([attrs.evolve(entry, handler=handler)])
            return function

        return decorate if function is None else decorate(function)

    def _hook(self, kind: str, function: Function | None, options: dict[str, bool]) -> Any:
        from .hooks import declareHook

        def make(function: Function, options: Mapping[str, Any]) -> Handler:
            return declareHook(kind, function, self._defaults.forHook(function, options))

        def decorate(function: F) -> F:
            hook = make(function, options).declaredBy(Declaration(function, options, make))
            self._changing().addHook(hook, atStart=kind == "start-up")
            # Or the instances that have their copies already would be served without it.
            for bound in list(self._bound.values()):
                assert bound._binding is not None
                for each in _hooksFor(bound._binding[1], [hook]):
                    bound._registry.addHook(each, atStart=kind == "start-up")
            return function

        return decorate if function is None else decorate(function)

    def _notify(self, notice: ServerNotice) -> None:
        self._registry.notify(notice)
        for reference in self._bound.valuerefs():
            if (bound := reference()) is not None:
                bound._notify(notice)


def registryOf(toolset: Toolset | ToolsetLike) -> Registry:
    if isinstance(toolset, Toolset):
        return toolset._registry
    from .mirror import registryFor

    return registryFor(toolset)


def _needsInstance(registry: Registry, instance: object) -> bool:
    """Whether a mounted toolset has methods, static ones included, that are yet to be bound."""
    if not isinstance(registry.owner, Toolset) or registry.owner._binding is not None:
        return False
    return any(
        each.needsInstance or _attributeOf(each, instance)
        for member in registry.family()
        for each in member.handlers()
    )


def _attributeOf(handler: Handler, instance: object) -> str | None:
    return nameIn(type(instance), handler.declaration.function) if handler.declaration else None


def _madeFor(instance: object, usual: Any, handler: Handler) -> Any:
    if handler.declaration is None:
        return usual
    return handler.declaration.madeFor(instance, usual, handler.label, isHook=usual is handler)


def _entryFor(instance: object, usual: Entry) -> Entry | None:
    entry: Entry | None = _madeFor(instance, usual, usual.handler)
    if entry is None or (name := _attributeOf(usual.handler, instance)) is None:
        return entry
    return attrs.evolve(entry, handler=entry.handler.following(instance, name))


def _hooksFor(instance: object, hooks: Sequence[Handler]) -> list[Handler]:
    # A subclass may declare its override as a hook again, and that must still run only once.
    distinct = {_attributeOf(each, instance) or id(each): each for each in hooks}
    made = [
        _madeFor(instance, each, each)
        for each in hooks
        if any(each is it for it in distinct.values())
    ]
    return [each.boundTo(instance) for each in made if each is not None]
