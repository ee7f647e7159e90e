"""Everything that one server offers: lookup by name or URI, and lists in pages."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Iterator
from itertools import count, islice
from typing import cast

from .._toolset.caller import Caller, permits
from .._toolset.entry import Entry
from .._toolset.handler import Handler
from .._toolset.notices import Notice
from .._toolset.registry import KINDS, LOCK, Registry
from .._toolset.resources import ResourceTemplate, cacheHints
from .._wire.codec import JSON
from .._wire.errors import INVALID_PARAMS, ProtocolError

# Where something stands in a list. A cursor holds the last one, so removals skip nothing.
Numbered = tuple[int, JSON]
MAX_URI_LENGTH = 8192


class Catalog(Registry):
    """The registry that a server's toolsets are mounted in."""

    def __init__(self, onNotice: Callable[[Notice], None], onMount: Callable[[], None]) -> None:
        super().__init__()
        self._onNotice = onNotice
        self._onMount = onMount
        self._counter = count()
        self._numbers: dict[str, dict[str, int]] = {kind: {} for kind in KINDS}
        self._ordered: dict[str, list[tuple[int, Entry]]] = {}

    def check(self, entry: Entry) -> None:
        super().check(entry)
        for handler in entry.handlers():
            refuseUnbound(handler)

    def changed(self, entry: Entry) -> None:
        numbers = self._numbers[entry.kind]
        if numbers.pop(entry.key, None) is None:
            numbers[entry.key] = next(self._counter)
        self._ordered.pop(entry.kind, None)

    def announce(self, notice: Notice) -> None:
        self._onNotice(notice)

    def notify(self, notice: Notice) -> None:
        self._onNotice(notice)

    def mounted(self) -> None:
        self._onMount()

    def templates(self) -> list[ResourceTemplate]:
        return cast(list[ResourceTemplate], list(self.entries["resourceTemplates"].values()))

    def resourceAt(self, uri: str) -> tuple[Entry, JSON] | None:
        """The resource that serves `uri`, and the values of its variables."""
        if fixed := self.entries["resources"].get(uri):
            return fixed, {}
        for entry in self.templates() if len(uri) <= MAX_URI_LENGTH else ():
            variables = entry.template.match(uri)
            if variables is not None:
                return entry, variables
        return None

    def after(self, kind: str, position: int, caller: Caller | None) -> Iterator[Numbered]:
        """The definitions past `position` that `caller` may see."""
        with LOCK:
            if kind not in self._ordered:
                numbers, entries = self._numbers[kind], self.entries[kind]
                self._ordered[kind] = [(numbers[key], each) for key, each in entries.items()]
            ordered = self._ordered[kind]
        for index in range(bisect_right(ordered, position, key=lambda pair: pair[0]), len(ordered)):
            number, entry = ordered[index]
            if permits(caller, entry.scopes):
                yield number, entry.definition

    def hints(self, caller: Caller | None) -> JSON:
        """The most cautious of the toolsets' cache hints."""
        given = [member.cacheHints or cacheHints(0, "private") for member in self.family()[:-1]]
        # What an authenticated caller sees depends on its scopes.
        public = given and caller is None and all(each["cacheScope"] == "public" for each in given)
        return {
            "ttlMs": min((each["ttlMs"] for each in given), default=0),
            "cacheScope": "public" if public else "private",
        }


def refuseUnbound(handler: Handler) -> None:
    if handler.unbound:
        raise TypeError(
            f"{handler.label} is a method, and its toolset is not bound; serve the toolset of an "
            "instance, as in Inventory(pool).tools"
        )


def page(kind: str, items: Iterable[Numbered], size: int) -> JSON:
    taken = list(islice(items, size + 1))
    result: JSON = {kind: [definition for _, definition in taken[:size]]}
    if len(taken) > size:
        result["nextCursor"] = f"{kind}:{taken[size - 1][0]}".encode().hex()
    return result


def positionOf(cursor: str, kind: str) -> int:
    if not cursor:
        return -1
    try:
        named, position = bytes.fromhex(cursor).decode().split(":")
        if named == kind:
            return int(position)
    except ValueError:
        pass
    raise ProtocolError(
        INVALID_PARAMS, "the cursor is not one of this list's; start again without it"
    )
