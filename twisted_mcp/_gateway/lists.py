"""Keeping a toolset's entries equal to an upstream's lists."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, Deferred
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.complaints import Complaints
from .._async.timers import Timer, sleep
from .._client.calls.listing import everything
from .._client.errors import BadReply, Disconnected, TimedOut
from .._client.retryafter import pauseAfter
from .._client.waiting import ignore
from .._server.limits.budget import weightOf
from .._toolset.entry import Entry
from .._toolset.handler import Handler
from .._toolset.notices import ServerNotice
from .._toolset.registry import Registry
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.messages import PROMPTS_CHANGED, RESOURCES_CHANGED, TOOLS_CHANGED
from .changes import Changes
from .connections.connection import UpstreamConnection
from .connections.connector import FIRST_PAUSE, LONGEST_PAUSE
from .entries import KEYS, entryOf, repaired, viewOf
from .filters import Filters
from .reviewers import Reviewers
from .settling import Settling
from .visitor import Visitor

_log = Logger("twisted_mcp")

# By the name of a capability: the kinds that it covers, and the notice of their change.
_GROUPS = {
    "tools": (["tools"], TOOLS_CHANGED),
    "prompts": (["prompts"], PROMPTS_CHANGED),
    "resources": (["resources", "resourceTemplates"], RESOURCES_CHANGED),
}
# Not every server says when a list changes, so one this old is fetched again at its next use.
STALE_SECONDS = 30.0
# Between two fetches of one list, however often the upstream says that it has changed.
_PAUSE_SECONDS = 0.05
_FAILURES = (ProtocolError, BadReply, Disconnected, TimedOut)


class _PrivateRegistry(Registry):
    """Is mounted nowhere, and tells only one party of its changes."""

    def __init__(self, visitor: Visitor, entries: list[Entry]) -> None:
        super().__init__()
        self._visitor: Visitor | None = None
        self.change(entries)
        self._visitor = visitor

    def notify(self, notice: ServerNotice) -> None:
        if self._visitor is not None:
            self._visitor.front.notify(ServerNotice(notice.method, audience=self._visitor.party))

    announce = notify


@attrs.define(eq=False, slots=False)
class Lists:
    """Fetches the lists at each new connection, again when they change, and after a failure.

    They are kept while there is no connection. `filters` say what is offered. The
    entries go into the upstream's `toolset`, unless `keepApart` has been called.
    """

    _name: str
    _toolset: Registry
    _handler: Handler
    _filters: Filters
    _visitor: Visitor
    _changes: Changes
    _reviewers: Reviewers
    _reactor: Any

    def __attrs_post_init__(self) -> None:
        self.registry = self._toolset
        self._filterWarnings: dict[str, tuple[str, ...]] = {}
        self.settling = Settling(self._reactor)
        self._complaints = Complaints(self._reactor.seconds)
        self._connection: UpstreamConnection | None = None
        # By kind, as the upstream gave them.
        self._listed: dict[str, list[JSON]] = {}
        # For each place that has an entry.
        self._definitions: dict[tuple[str, str], JSON] = {}
        # The URIs that its tools name as their views, which it need not list.
        self.views: frozenset[str] = frozenset()
        self._fetching: dict[str, Deferred[None]] = {}
        # The groups to fetch, each with whether clients are to be told even if nothing differs.
        self._due: dict[str, bool] = {}
        self._fetchedAt = 0.0
        # The kinds that have been fetched, and why the last fetch of each failed, if it did.
        self._fetchedKinds: set[str] = set()
        self._problems: dict[str, str] = {}
        # The error behind `problem`.
        self.error: Exception | None = None
        self._retry = Timer(self._reactor, self._fetchFailed)
        self._pause = FIRST_PAUSE
        self._common: Lists | None = None
        self._onResized: Callable[[int], object] = ignore

    @property
    def problem(self) -> str | None:
        """Why it could not list its tools when it was last asked, if it could not."""
        problem = self._problems.get("tools")
        return None if problem is None else f"it cannot list its tools: {problem}"

    @property
    def places(self) -> list[tuple[str, str]]:
        """The kind and the key of each entry."""
        return list(self._definitions)

    def keepApart(self, start: "Lists") -> None:
        """Be the visitor's alone from now on, and equal to `start` until they are fetched."""
        entries = [start.registry.own[place] for place in start._definitions]
        self._definitions, self.views = dict(start._definitions), start.views
        self._filterWarnings = dict(start._filterWarnings)
        self._listed = dict(start._listed)
        self.registry = _PrivateRegistry(self._visitor, entries)

    def weighAgainst(self, common: "Lists", onResized: Callable[[int], object]) -> None:
        """Tell `onResized` how many bytes it keeps that `common` does not, as that changes."""
        self._common, self._onResized = common, onResized

    def inherit(self, former: "Lists") -> None:
        """Have what the upstream gave to `former`, until they are fetched."""
        for kind, listed in former._listed.items():
            self._mirror(kind, listed)

    def refilter(self, filters: Filters) -> None:
        self._filters = filters
        self.inherit(self)

    def differsFrom(self, other: "Lists") -> bool:
        return self._definitions != other._definitions

    def follow(self, connection: UpstreamConnection) -> None:
        self._connection = connection
        # Whether or not it has agreed to send them, since many servers do without declaring it.
        connection.session.watch(self._notified)
        connection.session.watchBreaks(lambda: self.refresh(isAwaited=False))
        following = Deferred.fromCoroutine(self._follow(connection))
        following.addErrback(lambda failure: failure.trap(CancelledError))
        connection.session.whenEnded().addCallback(lambda _: self._unfollow(connection, following))

    def refreshIfStale(self) -> None:
        if abs(self._reactor.seconds() - self._fetchedAt) > STALE_SECONDS:
            self.refresh(isAwaited=False)

    def refresh(self, isAwaited: bool = True) -> None:
        self._fetchedAt = self._reactor.seconds()
        for group in _GROUPS:
            self._fetch(group, False, isAwaited)

    def _unfollow(self, connection: UpstreamConnection, following: Deferred[None]) -> None:
        if self._connection is connection:
            self._connection = None
            self._retry.cancel()
            self._due.clear()
            for fetching in list(self._fetching.values()):
                fetching.cancel()
        following.cancel()

    async def _follow(self, connection: UpstreamConnection) -> None:
        """Over HTTP the server can go and come back while the connection lasts."""
        pause, lists = FIRST_PAUSE, dict.fromkeys(_GROUPS, True)
        while True:
            subscribing = connection.client.subscribe(ignore, **lists)  # type: ignore[arg-type]
            # Both now, and again once no change can be missed if that takes a round trip over HTTP.
            self.refresh(isAwaited=pause == FIRST_PAUSE)
            began = self._reactor.seconds()
            cause = None
            try:
                subscription = await subscribing
                if connection.session.transport.hasHeaders:
                    self.refresh(isAwaited=False)
                await subscription.whenClosed()
            except _FAILURES as error:
                # Many give no notices.
                cause = error
            isSteady = self._reactor.seconds() - began > LONGEST_PAUSE
            pause = 2 * FIRST_PAUSE if isSteady else min(2 * pause, LONGEST_PAUSE)
            await sleep(self._reactor, pauseAfter(cause, pause))

    def _notified(self, method: str, params: JSON) -> None:
        for group, (_, notice) in _GROUPS.items():
            if method == notice:
                self._fetch(group, True, isAwaited=True)

    def _fetch(self, group: str, isAnnounced: bool, isAwaited: bool) -> None:
        if self._connection is None:
            return
        self._due[group] = self._due.get(group, False) or isAnnounced
        if group not in self._fetching:
            fetching = self._fetching[group] = Deferred.fromCoroutine(self._fetchWhileDue(group))
            fetching.addBoth(self._fetched, group)
        if isAwaited and group in self._fetching:
            self.settling.include(self._fetching[group])

    def _fetched(self, outcome: Failure | None, group: str) -> None:
        del self._fetching[group]
        if outcome is not None and not outcome.check(CancelledError):
            _log.failure("Listing {name} failed", outcome, name=self._name)

    async def _fetchWhileDue(self, group: str) -> None:
        kinds, method = _GROUPS[group]
        while group in self._due and (connection := self._connection) is not None:
            isAnnounced, changed = self._due.pop(group), False
            for kind in kinds:
                try:
                    listed = await self._list(connection, group, kind)
                except _FAILURES as error:
                    self._failed(kind, connection, error)
                else:
                    self._succeeded(kind)
                    changed |= self._mirror(kind, listed)
                    # At once, since clients can see this list before the next has come.
                    if changed:
                        self._visitor.front.resourcesChanged()
            if isAnnounced and not changed:
                self.registry.notify(ServerNotice(method, scopes=self.registry.scopes))
            if group in self._due:
                await sleep(self._reactor, _PAUSE_SECONDS)

    def _failed(self, kind: str, connection: UpstreamConnection, error: Exception) -> None:
        if connection.session.ended is not None:
            return
        if isinstance(error, TimedOut):
            connection.watchdog.gaveUp()
        if (problem := connection.explain(error)) != self._problems.get(kind):
            self._complaints.warn(
                "{name} cannot list its {kind}: {error}", name=self._name, kind=kind, error=problem
            )
        self._problems[kind] = problem
        self.error = error if kind == "tools" else self.error
        if not self._retry.isSet:
            self._retry.set(pauseAfter(error, self._pause))
            self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def _succeeded(self, kind: str) -> None:
        if self._problems.pop(kind, None) is not None and not self._problems:
            self._retry.cancel()
            self._pause = FIRST_PAUSE

    def _fetchFailed(self) -> None:
        for group, (kinds, _) in _GROUPS.items():
            if not self._problems.keys().isdisjoint(kinds):
                self._fetch(group, False, isAwaited=False)

    async def _list(self, connection: UpstreamConnection, group: str, kind: str) -> list[JSON]:
        session = connection.session
        # Some servers declare nothing, and have tools all the same.
        if group != "tools" and group not in session.capabilities:
            return []
        listing = session.run(
            kind, None, lambda _: Deferred.fromCoroutine(everything(session, kind))
        )
        found = []
        for each in await listing:
            with suppress(RecursionError):
                found.append(repaired(kind, each))
        return found

    def _mirror(self, kind: str, listed: list[JSON]) -> bool:
        """Whether anything has changed."""
        # One that is equal is not kept, so that callers' instances share the common one.
        if isNew := listed != self._listed.get(kind):
            self._listed[kind] = listed
        listed, visitor = self._offered(kind, listed), self._visitor
        listed = [visitor.front.published(self._toolset, kind, each, visitor) for each in listed]
        if kind == "tools":
            self.views = frozenset(filter(None, map(viewOf, listed)))
        if kind == "tools" and self._reviewers:
            whose = visitor.caller.name if visitor.caller else "a client with no name"
            entries = [entryOf(kind, each, self._handler) for each in listed]
            self._reviewers.show(entries, None if self.registry is self._toolset else whose)
        wanted = {(kind, each[KEYS[kind]]): each for each in listed}
        known, before = self._definitions, dict(self._definitions)
        stale = [place for place in known if place[0] == kind and known[place] != wanted.get(place)]
        fresh = [
            entryOf(kind, each, self._handler)
            for place, each in wanted.items()
            if known.get(place) != each
        ]
        try:
            self.registry.change(fresh, stale)
        except Exception:
            # A clash, or a transform's fault, is no reason to go without the others.
            self.registry.change(remove=stale)
            fresh = list(filter(self._add, fresh))
        for place in stale:
            del known[place]
        known.update({(kind, each.key): wanted[kind, each.key] for each in fresh})
        if fresh or stale:
            isFirst, isOwn = kind not in self._fetchedKinds, self.registry is not self._toolset
            self._changes.note(kind, before, known, isFirst, isOwn)
        if fresh or stale or isNew:
            self._weigh()
        self._fetchedKinds.add(kind)
        return bool(fresh or stale)

    def _weigh(self) -> None:
        if self._common is not None:
            common, commonLists = self._common._definitions, self._common._listed
            own = [each for place, each in self._definitions.items() if common.get(place) != each]
            listed = [it for kind, it in self._listed.items() if it != commonLists.get(kind)]
            # Each is kept as an entry, and in the list that it came in.
            self._onResized(weightOf(own) + weightOf(listed))

    def _offered(self, kind: str, listed: list[JSON]) -> list[JSON]:
        offered, warnings = self._filters.select(kind, listed, self._toolset.prefixes())
        before, self._filterWarnings[kind] = self._filterWarnings.get(kind, ()), warnings
        if fresh := [each for each in warnings if each not in before]:
            self._complaints.warn("{name} {problems}", name=self._name, problems="; ".join(fresh))
        return offered

    def _add(self, entry: Entry) -> bool:
        try:
            self.registry.change([entry])
        except Exception as error:
            self._complaints.warn(
                "{name}'s {label} is left out: {error}",
                name=self._name,
                label=entry.handler.label,
                error=error,
            )
            return False
        return True
