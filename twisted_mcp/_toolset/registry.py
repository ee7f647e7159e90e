"""The entries of a toolset, kept in step with every toolset that it is mounted in."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from threading import RLock
from typing import Any
from weakref import WeakKeyDictionary

import attrs
import msgspec

from .._wire.codec import JSON
from .entry import Entry
from .handler import Handler
from .notices import ServerNotice
from .usersettings import UserSetting

# Those of the core. An extension may have entries of other kinds.
KINDS = ("tools", "prompts", "resources", "resourceTemplates")
# Held while entries change or are walked, since a blocking handler may add or remove one.
LOCK = RLock()


Transform = Callable[[Entry], Entry | None]


class Mount(msgspec.Struct, frozen=True, eq=False):
    """One way in which a toolset is in another: transformed, under a prefix, and with scopes."""

    prefix: str | None = None
    scopes: frozenset[str] = frozenset()
    transform: Transform | None = None
    # What the transform made of each entry, since it may answer otherwise when that one leaves.
    _made: dict[tuple[str, str], Entry | None] = msgspec.field(default_factory=dict)

    def seen(self, entry: Entry) -> Entry | None:
        """An entry of the mounted toolset as the other would have it, if it would."""
        if self.transform is None:
            return self._placed(entry)
        if entry.kind not in KINDS:
            return self._placed(entry.behindTransform())
        made = self.transform(entry)
        if made is not None and not (isinstance(made, Entry) and made.kind == entry.kind):
            raise TypeError(f"{entry.handler.label}: a transform must give an entry, or None")
        return made and self._placed(made)

    def kept(self, entry: Entry) -> Entry | None:
        """The same for one that has come, without asking the transform again."""
        return (
            self.seen(entry) if self.transform is None else self._made.get((entry.kind, entry.key))
        )

    def keep(self, entry: Entry, made: Entry | None) -> None:
        if self.transform is not None and made is not None:
            self._made[entry.kind, entry.key] = made
        elif self._made:
            self._made.pop((entry.kind, entry.key), None)

    def _placed(self, entry: Entry) -> Entry:
        return (entry.prefixed(self.prefix) if self.prefix else entry).guarded(self.scopes)


# An entry's way through one mount: as it was, and what it became.
Step = tuple[Mount, Entry, Entry | None]


@attrs.define(eq=False)
class Registry:
    """The inside of a toolset: its entries, its hooks, and what is mounted in it.

    The methods that do nothing here, or only pass things up, are for a server's catalog, which is
    the registry at the top.
    """

    name: str | None = None
    instructions: str | None = None
    cacheHints: JSON | None = None
    startup: list[Handler] = attrs.Factory(list)
    shutdown: list[Handler] = attrs.Factory(list)
    # The `Toolset` or the `IToolset` that this is the inside of.
    owner: Any = None
    # Whether its entries are known only once it has started.
    loadsEntries: bool = False
    # What a caller needs for any of its entries, those of mounted toolsets too.
    scopes: frozenset[str] = frozenset()
    # What makes each extension that a server needs in order to serve it, with its data for that.
    extensions: dict[Callable[[Any], Any], Any] = attrs.Factory(dict)
    # For one that is made from settings: texts of which some stay the same from deploy to deploy.
    marks: frozenset[str] = frozenset()
    # For one that stands for the whole of another server: the `serverInfo` of that.
    info: JSON | None = None
    # The file whose code made it, which tells whose package it is.
    home: str | None = None
    settings: dict[str, UserSetting] = attrs.Factory(dict)
    # Those of mounted toolsets too, so that a lookup never depends on how many there are.
    entries: dict[str, dict[str, Entry]] = attrs.Factory(lambda: defaultdict(dict))
    own: dict[tuple[str, str], Entry] = attrs.Factory(dict)
    mounts: dict[Registry, list[Mount]] = attrs.Factory(dict)
    # Weak, so that a toolset in a module does not keep every server that ever served it.
    _parents: WeakKeyDictionary[Registry, list[Mount]] = attrs.Factory(WeakKeyDictionary)

    def change(self, add: Iterable[Entry] = (), remove: Iterable[tuple[str, str]] = ()) -> None:
        """Add entries, and remove others by kind and key, all at once or not at all.

        An entry that takes the key of one that is removed also takes its place in the lists.
        """
        added = [attrs.evolve(entry.guarded(self.scopes), toolset=self) for entry in add]
        with LOCK:
            removed = [self.own[place] for place in dict.fromkeys(remove)]
            places = self._apply(added, removed)
            for entry in removed:
                del self.own[entry.kind, entry.key]
            self.own.update({(entry.kind, entry.key): entry for entry in added})
        _announce(places)

    def seenFrom(self, above: Registry, entry: Entry) -> list[Entry]:
        """What an entry would be in a registry above, by each way there, if it were added here."""
        added = attrs.evolve(entry.guarded(self.scopes), toolset=self)
        with LOCK:
            places = self._places(added, Mount.seen, [])
            return [each for registry, each in places if registry is above]

    def describe(
        self, name: str | None, instructions: str | None, info: JSON | None = None
    ) -> None:
        self.name, self.instructions, self.info = name, instructions, info

    def addHook(self, hook: Handler, *, atStart: bool) -> None:
        (self.startup if atStart else self.shutdown).append(hook)
        # A server that is serving it has to start it again, as if it had just been mounted.
        for parent in list(self._parents) if atStart else ():
            parent.mounted(parent, self, "")

    def mark(self, marks: Iterable[str]) -> None:
        self.marks = frozenset(marks)

    def require(self, makeExtension: Callable[[Any], Any], data: Any) -> None:
        """Call it before this is mounted. `makeExtension` is given a server's `ExtensionHost`."""
        self.extensions[makeExtension] = data

    def mount(
        self,
        child: Registry,
        prefix: str | None,
        scopes: Iterable[str] = (),
        transform: Transform | None = None,
    ) -> None:
        mount = Mount(prefix, self.scopes.union(scopes), transform)
        coming: list[Entry] = []
        with LOCK:
            if self.isWithin(child):
                raise ValueError("a toolset cannot be mounted in itself")
            for entry in child._allEntries():
                mount.keep(entry, made := mount.seen(entry))
                coming += [made] if made else []
            places = self._apply(coming, [])
            self.mounts.setdefault(child, []).append(mount)
            child._parents.setdefault(self, []).append(mount)
        self.mounted(self, child, f"{prefix}_" if prefix else "")
        _announce(places)

    def unmount(self, child: Registry) -> None:
        """Undo every mount of `child` here."""
        with LOCK:
            mounts = self.mounts.pop(child)
            del child._parents[self]
            leaving = [each.kept(entry) for each in mounts for entry in child._allEntries()]
            places = self._apply([], list(filter(None, leaving)))
        _announce(places)
        self.unmounted(child)

    def family(self) -> list[Registry]:
        """This and all that is mounted in it, each once, innermost first."""
        below = [member for child in list(self.mounts) for member in child.family()]
        return list(dict.fromkeys([*below, self]))

    def handlers(self) -> list[Handler]:
        """Its own hooks, and the handlers of its own entries."""
        entries = list(self.own.values())
        return [*self.startup, *self.shutdown, *(it for each in entries for it in each.handlers())]

    def asyncioHandlers(self) -> list[Handler]:
        return [handler for handler in self.handlers() if handler.asyncio]

    def isWithin(self, other: Registry) -> bool:
        """Whether this is in the family of `other`. It looks upwards, where there are few."""
        return self is other or any(parent.isWithin(other) for parent in list(self._parents))

    def prefixes(self) -> set[str]:
        """What comes before its tools' names here, which is nothing, and in each toolset above."""
        return {""} | {
            above + (f"{mount.prefix}_" if mount.prefix else "")
            for parent, mounts in list(self._parents.items())
            for above in parent.prefixes()
            for mount in mounts
        }

    def notify(self, notice: ServerNotice) -> None:
        """Pass it up, for those who may use this toolset by one of its mounts."""
        for parent in self._parents.keyrefs():
            if (registry := parent()) is not None:
                for guard in {
                    self.scopes | each.scopes for each in self._parents.get(registry, ())
                }:
                    registry.notify(notice.guarded(guard))

    def mounted(self, parent: Registry, child: Registry, namePrefix: str) -> None:
        """`child` is now in `parent`, at or below this, where its names start with `namePrefix`."""
        for above, mounts in list(self._parents.items()):
            for prefix in (mount.prefix for mount in mounts):
                above.mounted(parent, child, f"{prefix}_{namePrefix}" if prefix else namePrefix)

    def unmounted(self, child: Registry) -> None:
        for above in list(self._parents):
            above.unmounted(child)

    def check(self, entry: Entry) -> None:
        """Raise for an entry that cannot come here."""

    def announce(self, notice: ServerNotice) -> None:
        """Called once a change to this registry is complete."""

    def _isTaken(self, entry: Entry) -> bool:
        return entry.key in self.entries[entry.kind]

    def _put(self, entry: Entry) -> None:
        self.entries[entry.kind][entry.key] = entry

    def _delete(self, entry: Entry) -> None:
        del self.entries[entry.kind][entry.key]

    def _allEntries(self) -> list[Entry]:
        return [entry for kind in list(self.entries.values()) for entry in kind.values()]

    def _apply(self, added: list[Entry], removed: list[Entry]) -> list[Place]:
        """All or nothing: a clash anywhere above leaves every toolset as it was."""
        out: list[Step] = []
        into: list[Step] = []
        leaving = {
            (registry, entry.kind, entry.key): entry
            for each in removed
            for registry, entry in self._places(each, Mount.kept, out)
        }
        coming: dict[tuple[Registry, str, str], Entry] = {}
        for each in added:
            for registry, entry in self._places(each, Mount.seen, into):
                place = registry, entry.kind, entry.key
                isTaken = registry._isTaken(entry) and place not in leaving
                if isTaken or place in coming:
                    raise _duplicate(entry)
                registry.check(entry)
                coming[place] = entry
        for mount, entry, _ in out:
            mount.keep(entry, None)
        for mount, entry, made in into:
            mount.keep(entry, made)
        for place, entry in leaving.items():
            if place not in coming:
                place[0]._delete(entry)
        for place, entry in coming.items():
            place[0]._put(entry)
        return [(place[0], entry) for place, entry in (*leaving.items(), *coming.items())]

    def _places(
        self, entry: Entry, see: Callable[[Mount, Entry], Entry | None], steps: list[Step]
    ) -> Iterator[Place]:
        """Each registry that holds `entry`, with the entry as it is there. It adds to `steps`."""
        yield self, entry
        for parent, mounts in list(self._parents.items()):
            for mount in mounts:
                steps.append((mount, entry, seen := see(mount, entry)))
                if seen is not None:
                    yield from parent._places(seen, see, steps)


Place = tuple[Registry, Entry]


def _announce(places: list[Place]) -> None:
    """One notice for each list, however many of its entries changed."""
    changes = (
        (registry, each.changeNotice, entry.scopes)
        for registry, entry in places
        for each in (entry, *entry.companions)
    )
    for registry, method, scopes in dict.fromkeys(changes):
        if method is not None:
            registry.announce(ServerNotice(method, scopes=scopes))


def _duplicate(entry: Entry) -> ValueError:
    if entry.kind in ("tools", "prompts"):
        remedy = "rename one, or mount its toolset under a prefix"
    elif entry.kind in KINDS:
        remedy = "give one another URI, since a prefix does not change URIs"
    else:
        remedy = "rename one"
    return ValueError(f"{entry.handler.label} is declared twice; {remedy}")
