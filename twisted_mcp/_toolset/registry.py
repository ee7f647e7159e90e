"""The entries of a toolset, kept in step with every toolset that it is mounted in."""

from __future__ import annotations

from collections.abc import Iterator
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import attrs

from .._wire.codec import JSON
from .entry import Entry
from .handler import Handler
from .notices import Notice

KINDS = ("tools", "prompts", "resources", "resourceTemplates")
# Held while entries change or are walked, since a blocking handler may add or remove one.
LOCK = RLock()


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
        with LOCK:
            places = self._insert([entry])
            self.own[entry.kind, entry.key] = entry
        _announce(places)

    def remove(self, kind: str, key: str) -> None:
        with LOCK:
            places = self._delete([self.own.pop((kind, key))])
        _announce(places)

    def mount(self, child: Registry, prefix: str | None) -> None:
        with LOCK:
            if self in child.family():
                raise ValueError("a toolset cannot be mounted in itself")
            places = self._insert(child._everything(prefix))
            self.mounts.append((child, prefix))
            child._parents.setdefault(self, []).append(prefix)
        self.mounted()
        _announce(places)

    def unmount(self, child: Registry) -> None:
        places = []
        with LOCK:
            for prefix in child._parents.pop(self, ()):
                self.mounts.remove((child, prefix))
                places += self._delete(child._everything(prefix))
        _announce(places)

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
        """Called under the lock, when `entry` has come or gone."""

    def announce(self, notice: Notice) -> None:
        """Called once a change to this registry is complete."""

    def _everything(self, prefix: str | None) -> list[Entry]:
        entries = [entry for kind in KINDS for entry in self.entries[kind].values()]
        return [entry.prefixed(prefix) for entry in entries] if prefix else entries

    def _insert(self, entries: list[Entry]) -> list[Place]:
        """All or nothing: a clash anywhere above leaves every toolset as it was."""
        places = [place for entry in entries for place in self._places(entry)]
        planned = set()
        for registry, entry in places:
            registry.check(entry)
            if (registry, entry.kind, entry.key) in planned:
                raise _duplicate(entry)
            planned.add((registry, entry.kind, entry.key))
        for registry, entry in places:
            registry.entries[entry.kind][entry.key] = entry
            registry.changed(entry)
        return places

    def _delete(self, entries: list[Entry]) -> list[Place]:
        places = [place for entry in entries for place in self._places(entry)]
        for registry, entry in places:
            del registry.entries[entry.kind][entry.key]
            registry.changed(entry)
        return places

    def _places(self, entry: Entry) -> Iterator[Place]:
        """Each registry that holds `entry`, with the entry as it is named there."""
        yield self, entry
        for parent, prefixes in list(self._parents.items()):
            for prefix in prefixes:
                yield from parent._places(entry.prefixed(prefix) if prefix else entry)


Place = tuple[Registry, Entry]


def _announce(places: list[Place]) -> None:
    """One notice for each list, however many of its entries changed."""
    changes = ((registry, entry.changeNotice, entry.scopes) for registry, entry in places)
    for registry, method, scopes in dict.fromkeys(changes):
        registry.announce(Notice(method, scopes=scopes))


def _duplicate(entry: Entry) -> ValueError:
    if entry.kind in ("tools", "prompts"):
        remedy = "rename one, or mount its toolset under a prefix"
    else:
        remedy = "give one another URI, since a prefix does not change URIs"
    return ValueError(f"{entry.handler.label} is declared twice; {remedy}")
