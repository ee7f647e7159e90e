"""A user's own `IToolset`, presented as the entries that the server works with."""

from __future__ import annotations

from typing import Any

import attrs
from twisted.internet.defer import Deferred, DeferredLock, maybeDeferred
from twisted.logger import Logger

from .._schema.records import Field, Record
from .._schema.scalars import SCALARS
from .._schema.templates import Template
from .._wire.codec import JSON
from .._wire.messages import RESOURCE_UPDATED
from ..interfaces import IToolset
from .call import Call
from .entry import Entry
from .handler import Handler
from .notices import Notice, Notifier
from .prompts import Prompt
from .registry import KINDS, Registry
from .resources import Resource, ResourceTemplate
from .tools import ToolOptions, declareTool

_log = Logger("twisted_mcp")
# No argument of a prompt or variable of a template can have this name.
_CALL = "\0call"


def registryFor(provider: IToolset) -> Registry:
    if not IToolset.providedBy(provider):
        hint = "; pass its toolset attribute" if hasattr(provider, "tools") else ""
        raise TypeError(f"expected a Toolset or a provider of IToolset, not {provider!r}{hint}")
    return Mirror(provider).registry


class Mirror(Notifier):
    """Keeps a registry equal to the provider's definitions."""

    def __init__(self, provider: IToolset) -> None:
        self._provider = provider
        self._loading = DeferredLock()
        self.registry = Registry(
            startup=[Handler(self._start, f"start-up of {type(provider).__name__}")],
            shutdown=[Handler(provider.stop, f"shut-down of {type(provider).__name__}")],
            owner=provider,
        )

    async def _start(self) -> None:
        await maybeDeferred(self._provider.start, self)
        await self._loading.run(self._load)

    def _notify(self, notice: Notice) -> None:
        if notice.method == RESOURCE_UPDATED:
            self.registry.notify(notice)
        elif not self._loading.waiting:
            loaded: Deferred[None] = self._loading.run(self._load)
            loaded.addErrback(lambda failure: _log.failure("Could not reload a toolset", failure))

    async def _load(self) -> None:
        definitions = await maybeDeferred(self._provider.definitions)
        entries = [self._entry(kind, each) for kind in KINDS for each in definitions.get(kind, ())]
        wanted = {(entry.kind, entry.key): entry for entry in entries}
        for place, entry in list(self.registry.own.items()):
            if place not in wanted or wanted[place].definition != entry.definition:
                self.registry.remove(*place)
        for place, entry in wanted.items():
            if place not in self.registry.own:
                self.registry.add(entry)

    def _entry(self, kind: str, definition: JSON) -> Entry:
        if kind == "tools":
            return self._tool(definition)
        if kind == "prompts":
            arguments = definition.get("arguments", ())
            optional = {each["name"]: not each.get("required") for each in arguments}
            return Prompt(**self._fields("prompts/get", definition, definition["name"], optional))
        if kind == "resources":
            return Resource(**self._fields("resources/read", definition, definition["uri"], {}))
        template = Template(definition["uriTemplate"])
        optional = {name: name in template.query for name in template.variables}
        fields = self._fields("resources/read", definition, definition["uriTemplate"], optional)
        return ResourceTemplate(template=template, **fields)

    def _tool(self, definition: JSON) -> Entry:
        def handle(arguments: JSON, call: Call) -> Any:
            return self._provider.handle("tools/call", definition["name"], arguments, call)

        options: ToolOptions = {
            "name": definition["name"],
            "inputSchema": definition["inputSchema"],
        }
        if "outputSchema" in definition:
            options["outputSchema"] = definition["outputSchema"]
        return attrs.evolve(declareTool(handle, options), definition=dict(definition))

    def _fields(
        self, method: str, definition: JSON, key: str, optional: dict[str, bool]
    ) -> dict[str, Any]:
        def handle(**arguments: Any) -> Any:
            call = arguments.pop(_CALL)
            return self._provider.handle(method, key, arguments, call)

        fields = [Field(name, SCALARS[str], name, optional[name]) for name in optional]
        label = f'{method.partition("s/")[0]} "{key}"'
        return {
            "key": key,
            "definition": dict(definition),
            "handler": Handler(handle, label, _CALL),
            "parameters": Record(fields),
        }
