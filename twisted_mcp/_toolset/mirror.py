"""A user's own `IToolset`, presented as the entries that the server works with."""

from __future__ import annotations

from typing import Any
from weakref import WeakValueDictionary

import attrs
from twisted.internet.defer import CancelledError, Deferred, DeferredLock, maybeDeferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.threads import onReactorThread
from .._schema.compiler import ANYTHING
from .._schema.records import Field, Record
from .._schema.scalars import SCALARS
from .._schema.templates import Template
from .._wire.codec import JSON
from .._wire.messages import RESOURCE_UPDATED
from .call import Call
from .entry import Entry
from .handler import Handler
from .interface import IToolset, ToolsetLike
from .notices import Notifier, ServerNotice
from .prompts import Prompt, PromptInvoker
from .registry import KINDS, Registry
from .resources import Resource, ResourceInvoker, ResourceTemplate
from .tools import ToolOptions, declareTool

_log = Logger("twisted_mcp")
_KEYS = dict(zip(KINDS, ("name", "name", "uri", "uriTemplate"), strict=True))
# The keyword for a handler's `Call`, which no argument of a prompt or a template can clash with.
_CALL = "\0call"
# By the id of its provider, so that one that is mounted twice is started once.
_registries: WeakValueDictionary[int, Registry] = WeakValueDictionary()


def registryFor(provider: ToolsetLike) -> Registry:
    if not IToolset.providedBy(provider):
        hint = "; pass its toolset attribute" if hasattr(provider, "tools") else ""
        if isinstance(provider, str):
            hint = "; the toolset comes first, and a name or a prefix after it"
        raise TypeError(f"expected a Toolset or a provider of IToolset, not {provider!r}{hint}")
    return _registries.setdefault(id(provider), Mirror(provider).registry)


class Mirror(Notifier):
    """Keeps a registry equal to the provider's definitions."""

    def __init__(self, provider: ToolsetLike) -> None:
        self._provider = provider
        self._loading = DeferredLock()
        self._reloads: list[Deferred[None]] = []
        # The reactor of each server that has started it, and not stopped it.
        self._reactors: list[Any] = []
        name = type(provider).__name__
        self.registry = Registry(
            startup=[Handler(self._start, f"start-up of {name}", takesReactor=True)],
            shutdown=[Handler(self._stop, f"shut-down of {name}", takesReactor=True)],
            owner=provider,
            loadsEntries=True,
        )

    async def _start(self, reactor: Any) -> None:
        def failed(failure: Failure) -> Deferred[Failure]:
            # No shut-down hook follows a start-up that failed.
            return Deferred.fromCoroutine(self._stop(reactor)).addCallback(lambda _: failure)

        await maybeDeferred(self._provider.start, self)
        self._reactors.append(reactor)
        await self._loading.run(self._load).addErrback(failed)

    async def _stop(self, reactor: Any) -> None:
        self._reactors.remove(reactor)
        if not self._reactors:
            for reload in self._reloads[::-1]:
                reload.cancel()
        await maybeDeferred(self._provider.stop)

    def _notify(self, notice: ServerNotice) -> None:
        # A copy, since this may be another thread than the one that changes the list.
        reactors = self._reactors[:1]
        if notice.method == RESOURCE_UPDATED:
            self.registry.notify(notice)
        elif reactors and not onReactorThread(reactors[0]):
            reactors[0].callFromThread(self._notify, notice)
        elif reactors and not self._loading.waiting:
            reload: Deferred[None] = self._loading.run(self._load)
            self._reloads.append(reload)
            reload.addBoth(self._reloaded, reload)

    def _reloaded(self, outcome: Failure | None, reload: Deferred[None]) -> None:
        self._reloads.remove(reload)
        if outcome is not None and not outcome.check(CancelledError):
            _log.failure("Could not reload a toolset", outcome)

    async def _load(self) -> None:
        # A deep copy, or a definition that is changed in place would look unchanged.
        definitions = ANYTHING.dump(await maybeDeferred(self._provider.definitions))
        wanted = {
            (kind, definition[_KEYS[kind]]): definition
            for kind in KINDS
            for definition in definitions.get(kind, ())
        }
        own = self.registry.own
        stale = dict.fromkeys(place for place in own if own[place].definition != wanted.get(place))
        fresh = [
            self._entry(place[0], definition)
            for place, definition in wanted.items()
            if place in stale or place not in own
        ]
        self.registry.change(fresh, stale)

    def _entry(self, kind: str, definition: JSON) -> Entry:
        if kind == "tools":
            return self._tool(definition)
        if kind == "prompts":
            arguments = definition.get("arguments", ())
            optional = {each["name"]: not each.get("required") for each in arguments}
            invoker = PromptInvoker(_strings(optional), definition.get("description"))
            return Prompt(invoker=invoker, **self._fields("prompts/get", definition, kind))
        fields = self._fields("resources/read", definition, kind)
        mimeType, meta = definition.get("mimeType"), definition.get("_meta")
        if kind == "resources":
            return Resource(invoker=ResourceInvoker(_strings({}), mimeType, meta=meta), **fields)
        template = Template(definition["uriTemplate"])
        variables = _strings({name: name in template.query for name in template.variables})
        return ResourceTemplate(
            template=template, invoker=ResourceInvoker(variables, mimeType, meta=meta), **fields
        )

    def _tool(self, definition: JSON) -> Entry:
        def handle(arguments: JSON, call: Call) -> Any:
            return self._provider.handle("tools/call", definition["name"], arguments, call)

        options: ToolOptions = {
            "name": definition["name"],
            "inputSchema": definition["inputSchema"],
        }
        if "outputSchema" in definition:
            options["outputSchema"] = definition["outputSchema"]
        return attrs.evolve(declareTool(handle, options), definition=definition)

    def _fields(self, method: str, definition: JSON, kind: str) -> dict[str, Any]:
        def handle(**arguments: Any) -> Any:
            call = arguments.pop(_CALL)
            return self._provider.handle(method, key, arguments, call)

        key = definition[_KEYS[kind]]
        label = f'{method.partition("s/")[0]} "{key}"'
        return {"key": key, "definition": definition, "handler": Handler(handle, label, _CALL)}


def _strings(optional: dict[str, bool]) -> Record:
    """Parameters that all take text, from whether each may be left out."""
    return Record([Field(name, SCALARS[str], name, optional[name]) for name in optional])
