"""Everything that one server offers, by name, by URI and in order."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from itertools import count
from typing import TYPE_CHECKING, Protocol, cast

import attrs

from .._toolset.caller import Caller
from .._toolset.entry import Entry, cacheHints
from .._toolset.handler import Handler
from .._toolset.notices import ServerNotice
from .._toolset.registry import LOCK, Registry
from .._toolset.usersettings import UserSetting
from .._wire.codec import JSON, quoted
from .._wire.errors import FORBIDDEN, INVALID_PARAMS, ProtocolError
from .._wire.uris import readable
from .party import AnyOfScopes, Asker, permits

if TYPE_CHECKING:
    from .._toolset.resources import ResourceTemplate

# A definition, with the number that it has in its list for as long as it is there.
Numbered = tuple[int, JSON]
MAX_URI_LENGTH = 8192


class MountObserver(Protocol):
    """Is told of each mount and unmount, anywhere in a catalog."""

    def mounted(self, parent: Registry, child: Registry, namePrefix: str) -> None: ...
    def unmounted(self, child: Registry) -> None: ...


class Catalog(Registry):
    """The registry that a server's toolsets are mounted in. It outlasts the server's restarts."""

    def __init__(self) -> None:
        super().__init__()
        self._publish: Callable[[ServerNotice], None] | None = None
        self._observers: tuple[MountObserver, ...] = ()
        self._counter = count()
        self._numbers: dict[str, dict[str, int]] = defaultdict(dict)
        self._ordered: dict[str, list[tuple[int, Entry]]] = {}
        self._scopes: frozenset[str] | None = None
        # Each companion, with how many of the entries that bring it need each set of scopes.
        self._companions: dict[tuple[str, str], tuple[Entry, Counter[frozenset[str]]]] = {}
        self._followers: list[Callable[[Entry], None]] = []

    def reportTo(self, publish: Callable[[ServerNotice], None], *observers: MountObserver) -> None:
        """Send notices and word of mounts there from now on."""
        self._publish, self._observers = publish, observers

    def follow(self, follower: Callable[[Entry], None]) -> None:
        """Call it with each entry that is here, and with each that comes, on the adder's thread."""
        with LOCK:
            self._followers.append(follower)
            for entry in self._allEntries():
                follower(entry)

    def unfollow(self, follower: Callable[[Entry], None]) -> None:
        with LOCK:
            self._followers.remove(follower)

    def check(self, entry: Entry) -> None:
        for handler in entry.handlers():
            refuseUnbound(handler)

    def notify(self, notice: ServerNotice) -> None:
        if self._publish is not None:
            self._publish(notice)

    announce = notify

    def mounted(self, parent: Registry, child: Registry, namePrefix: str) -> None:
        for observer in self._observers:
            observer.mounted(parent, child, namePrefix)

    def unmounted(self, child: Registry) -> None:
        for observer in self._observers:
            observer.unmounted(child)

    def needsAsyncio(self) -> bool:
        return any(member.asyncioHandlers() for member in self.family())

    def userSettings(self) -> dict[str, UserSetting]:
        """Those of every toolset. Where two declare one name, the one that requires it counts."""
        every = [each for member in self.family() for each in member.settings.values()]
        required = [each for each in every if each.describe()["required"]]
        return {each.name: each for each in (*every, *required)}

    def templates(self) -> "list[ResourceTemplate]":
        return cast("list[ResourceTemplate]", list(self.entries["resourceTemplates"].values()))

    def resourceAt(self, uri: str) -> tuple[Entry, JSON] | None:
        """The resource that serves `uri`, and the values of its variables."""
        resources = self.entries["resources"]
        if fixed := resources.get(uri) or resources.get(readable(uri)):
            return fixed, {}
        for entry in self.templates() if len(uri) <= MAX_URI_LENGTH else ():
            variables = entry.template.match(uri)
            if variables is not None:
                return entry, variables
        return None

    def after(
        self, kind: str, position: int, isShown: Callable[[frozenset[str]], bool]
    ) -> Iterator[Numbered]:
        """The definitions past `position` whose scopes pass `isShown`."""
        with LOCK:
            if kind not in self._ordered:
                numbers, entries = self._numbers[kind], self.entries[kind]
                self._ordered[kind] = [
                    (numbers[key], each) for key, each in entries.items() if each.listed
                ]
            ordered = self._ordered[kind]
        for index in range(bisect_right(ordered, position, key=lambda pair: pair[0]), len(ordered)):
            number, entry = ordered[index]
            if not entry.scopes or isShown(entry.scopes):
                yield number, entry.definition

    def scopesInUse(self) -> frozenset[str]:
        """Every scope that some entry needs."""
        with LOCK:
            if self._scopes is None:
                entries = self._allEntries()
                self._scopes = frozenset(scope for each in entries for scope in each.scopes)
            return self._scopes

    def toolsets(self) -> list[tuple[Registry, frozenset[str]]]:
        """Each toolset, outermost first, once for each set of scopes that leads to it."""
        return _mountedIn(self, frozenset())

    def hints(self, caller: Caller | None) -> JSON:
        """The most cautious of the toolsets' cache hints."""
        given = [member.cacheHints or cacheHints(0, "private") for member in self.family()[:-1]]
        isSameForAll = not (caller or self.scopesInUse() or any(it for _, it in self.toolsets()))
        public = given and isSameForAll and all(each["cacheScope"] == "public" for each in given)
        return {
            "ttlMs": min((each["ttlMs"] for each in given), default=0),
            "cacheScope": "public" if public else "private",
        }

    def _put(self, entry: Entry) -> None:
        replaced = self.entries[entry.kind].get(entry.key)
        super()._put(entry)
        self._numbers[entry.kind].setdefault(entry.key, next(self._counter))
        self._scopes = None
        self._ordered.pop(entry.kind, None)
        self._countCompanions(entry, +1)
        if replaced is not None:
            self._countCompanions(replaced, -1)
        for follower in self._followers:
            follower(entry)

    def _delete(self, entry: Entry) -> None:
        super()._delete(entry)
        del self._numbers[entry.kind][entry.key]
        self._scopes = None
        self._ordered.pop(entry.kind, None)
        self._countCompanions(entry, -1)
        if displaced := self._companions.get((entry.kind, entry.key)):
            self._offer(*displaced)

    def _isTaken(self, entry: Entry) -> bool:
        # A companion is in no toolset. It gives way to the same thing, relayed from another server.
        held = self.entries[entry.kind].get(entry.key)
        return held is not None and held.toolset is not None

    def _countCompanions(self, bringer: Entry, change: int) -> None:
        for companion in bringer.companions:
            place = companion.kind, companion.key
            _, needs = self._companions.pop(place, (companion, Counter()))
            if needs := needs + Counter({bringer.scopes: change}):
                self._companions[place] = companion, needs
                self._offer(companion, needs)
            elif not self._isTaken(companion):
                self._delete(companion)

    def _offer(self, companion: Entry, needs: Counter[frozenset[str]]) -> None:
        """To whoever may use one of the entries that bring it."""
        if not self._isTaken(companion):
            scopes = AnyOfScopes.of(needs)
            self._put(attrs.evolve(companion.guarded(scopes), scopes=scopes))


def _mountedIn(parent: Registry, above: frozenset[str]) -> list[tuple[Registry, frozenset[str]]]:
    found = []
    for child, mounts in list(parent.mounts.items()):
        for scopes in dict.fromkeys(above | each.scopes | child.scopes for each in mounts):
            found += [(child, scopes), *_mountedIn(child, scopes)]
    return found


def refuseUnbound(handler: Handler) -> None:
    if handler.needsInstance:
        raise TypeError(
            f"{handler.label} is a method, and its toolset is not bound; serve the toolset of an "
            "instance, as in Inventory(pool).tools"
        )


def authorize(asker: Asker, entry: Entry) -> None:
    # A template's label would tell more than the URI that was asked for.
    what = "that resource" if entry.kind == "resourceTemplates" else entry.handler.label
    demandScopes(asker, entry.scopes, what)


def demandScopes(asker: Asker, scopes: frozenset[str], what: str) -> None:
    if permits(asker, scopes):
        return
    if asker.caller is None:
        reason = "that needs scopes, which nobody has without authentication; see the server's log"
        raise ProtocolError(FORBIDDEN, reason, {"scopes": []})
    message = f"{what} needs the scopes: {' '.join(sorted(scopes))}"
    raise ProtocolError(FORBIDDEN, message, {"scopes": sorted(scopes)})


def unknownEntry(kind: str, key: str) -> ProtocolError:
    reason = f"{quoted(key)} is unknown; list the {kind} to see what there is"
    return ProtocolError(INVALID_PARAMS, reason)
