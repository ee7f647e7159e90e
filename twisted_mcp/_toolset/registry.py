"""The entries of a toolset, kept in step with every toolset that it is mounted in."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

import attrs

from .._wire.codec import JSON
from .entry import Entry
from .handler import Handler
from .notices import Notice

KINDS = ("tools", "prompts", "resources", "resourceTemplates")


@attrs.define(eq=False)
class Registry:
    name: str | None = None
    instructions: str | None = None
    cacheHints: JSON | None = None
    # Those of mounted toolsets too, so that a lookup never depends on how many there are.
    entries: dict[str, dict[str, Entry]] = attrs.Factory(lambda: {kind: {} for kind in KINDS})
    own: dict[tuple[str, str], Entry] = attrs.Factory(dict)
    mounts: list[tuple[Registry, str | None]] = attrs.Factory(list)
    startup: list[Handler] = attrs.Factory(list)
    shutdown: list[Handler] = attrs.Factory(list)
    # The toolset that this is the inside of.
    owner: Any = None
    # Weak, so that a toolset in a module does not keep every server that ever served it.
    _parents: WeakKeyDictionary[Registry, list[str | None]] = attrs.Factory(WeakKeyDictionary)

    def add(self, entry: Entry) -> None:
        self._insert([entry])
        self.own[entry.kind, entry.key] = entry

    def remove(self, kind: str, key: str) -> None:
        for registry, entry in list(self._places(self.own.pop((kind, key)))):
            del registry.entries[kind][entry.key]
            registry.changed(entry)

    def mount(self, child: Registry, prefix: str | None) -> None:
        if any(registry is self for registry in child.family()):
            raise ValueError("a toolset cannot be mounted in itself")
        entries = [entry for kind in KINDS for entry in child.entries[kind].values()]
        self._insert([entry.prefixed(prefix) if prefix else entry for entry in entries])
        self.mounts.append((child, prefix))
        child._parents.setdefault(self, []).append(prefix)
        self.mounted()

    def family(self) -> list[Registry]:
        """This and all that is mounted in it, each once, innermost first."""
        below = [member for child, _ in self.mounts for member in child.family()]
        return list(dict.fromkeys([*below, self]))

    def notify(self, notice: Notice) -> None:
        for parent in self._parents.keyrefs():
            if (registry := parent()) is not None:
                registry.notify(notice)

    def mounted(self) -> None:
        for parent in list(self._parents):
            parent.mounted()

    def check(self, entry: Entry) -> None:
        if entry.key in self.entries[entry.kind]:
            raise _duplicate(entry)

    def changed(self, entry: Entry) -> None:
        """Called after `entry` has come or gone."""

    def _insert(self, entries: list[Entry]) -> None:
        """All or nothing: a clash anywhere above leaves every toolset as it was."""
        planned: dict[tuple[Registry, str, str], Entry] = {}
        for original in entries:
            for registry, entry in self._places(original):
                registry.check(entry)
                if (registry, entry.kind, entry.key) in planned:
                    raise _duplicate(entry)
                planned[registry, entry.kind, entry.key] = entry
        for (registry, kind, key), entry in planned.items():
            registry.entries[kind][key] = entry
            registry.changed(entry)

    def _places(self, entry: Entry) -> Iterator[tuple[Registry, Entry]]:
        """Each registry that holds `entry`, with the entry as it is named there."""
        yield self, entry
        for parent, prefixes in list(self._parents.items()):
            for prefix in prefixes:
                yield from parent._places(entry.prefixed(prefix) if prefix else entry)


def _duplicate(entry: Entry) -> ValueError:
    return ValueError(
        f"{entry.handler.label} is declared twice; rename one, or mount its toolset under a prefix"
    )
