"""An upstream while it runs: which of its instances serves whom."""

from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property, partial
from hashlib import sha256
from typing import Any

import attrs
from twisted.internet.defer import Deferred, DeferredList, succeed

from .._async.once import Once
from .._server.party import Party
from .._server.requests.request import ClientRequest
from .._toolset.handler import Handler
from .._toolset.notices import ServerNotice
from .._toolset.registry import Registry
from .._wire.codec import JSON
from .._wire.errors import INVALID_REQUEST, ProtocolError, shuttingDown
from .._wire.messages import LIST_FILTERS
from .._wire.revisions import Revision
from .callervalues import NAME, SECRET
from .changes import Changes
from .connections.connection import UpstreamConnection
from .connections.source import Source
from .connections.translation import ALL_CLIENTS, ANY_CLIENT, offeredFor, withoutRoots
from .entries import repairedInfo
from .filters import Filters
from .homes import Homes
from .instance import Instance
from .lists import Lists
from .personal import Personal
from .pool import Pool
from .remembered import Remembered
from .reviewers import Reviewers
from .settling import Settling
from .visitor import Visitor

_MAX_MAKERS = 10_000


@attrs.frozen
class Terms:
    """What has been chosen for an upstream, besides how to reach it.

    With `takesRoots` unset, it gets only those of the host on stdio. One that `isSole` is all that
    its server offers, to a user who is entitled to its errors.
    """

    filters: Filters
    timeout: float | None
    isShared: bool
    takesRoots: bool | None
    isSole: bool = False
    isRetried: bool = True
    # The `OAuth` with which each caller logs in, if each does.
    login: Any = None
    # Those of a caller's that its source has.
    variables: frozenset[str] = frozenset()
    reviewers: Reviewers = attrs.Factory(Reviewers)

    @cached_property
    def hasCredentials(self) -> bool:
        """Whether it needs each caller's own. It then has no instance that lists for all."""
        return self.login is not None or any(map(SECRET.fullmatch, self.variables))


class RunningUpstream:
    """Has one instance that keeps `toolset` filled and, unless that is shared, one for each party.

    While the host on stdio is the only client, the one that lists is the host's own, so that
    nothing is started twice. The host's child is never shared. Nothing starts until the `former`
    run of the upstream has ended.
    """

    def __init__(
        self,
        source: Source,
        terms: Terms,
        toolset: Registry,
        handler: Handler,
        former: Once[Any],
        reactor: Any,
    ) -> None:
        self.name = source.name
        self.terms = terms
        self.toolset = toolset
        self.source = source
        self.handler = handler
        self._former = former
        self._reactor = reactor
        self._changes = Changes(source.name, reactor.seconds)
        # What the upstream said of itself when it was last reached, if it ever was.
        self.capabilities: JSON | None = {} if terms.hasCredentials else None
        self._revision: Revision | None = None
        self.listing: Instance | None = None
        self._hosts: Instance | None = None
        self._pool = Pool(source.isCommand, self._closed, reactor)
        self._homes = Homes(reactor)
        self._personal = Personal(source.name, terms.variables, terms.isShared, self._homes)
        self._subscribing = Settling(reactor)
        # Who last got each task's id from a shared upstream, which may count anew when it restarts.
        self._makers: Remembered[Party | None] = Remembered(_MAX_MAKERS, isCharged=False)
        self._pastRestarts = 0
        self._hasServedCaller = False
        self._isStopped = False

    @property
    def isUp(self) -> bool:
        """A child that has exited for being idle is up, since the next call starts it."""
        if self.isUnlisted:
            # It may take only real callers' names, so only their instances can tell.
            problems = [each.problem for each in self._pool if not each.refusal]
            mayBeUp = self._hasServedCaller or self.terms.hasCredentials
            return mayBeUp and (not problems or None in problems)
        return self.absence is None

    @property
    def isUnlisted(self) -> bool:
        """Whether it needs callers' credentials, or has refused the name made up for listing."""
        hasFailed = bool(self.listing and self.listing.problem)
        return self.terms.hasCredentials or (NAME in self.terms.variables and hasFailed)

    @property
    def restarts(self) -> int:
        """How many children or connections have been lost and replaced."""
        return self._pastRestarts + sum(each.restarts for each in self._instances())

    @property
    def children(self) -> int:
        """How many children or connections it has now."""
        return sum(each.isOpen for each in self._instances())

    @property
    def absence(self) -> str | None:
        """Why its lists may be lacking, in words for a client."""
        if self.listing is not None and self.listing.problem is not None:
            return f"is down: {self.explain(self.listing.problem)}"
        return "is still starting" if self.capabilities is None else None

    def begin(self, visitor: Visitor) -> None:
        """Have lists that `visitor` may see. It is the host on stdio, or stands for anyone."""
        former = self.listing
        if self.terms.hasCredentials:
            if former is None:
                # It stands for empty lists, and is never started.
                self.listing = self._instance(Visitor(visitor.front, None, None, ANY_CLIENT), False)
                self._announce(visitor)
            return
        if self._isStopped or (
            former is not None
            and (former is not self._hosts or former.visitor.identity == visitor.identity)
        ):
            return
        if former is not None:
            # What the host has made there is not for others to see.
            places = former.lists.places
            former.lists.keepApart(former.lists)
            self.toolset.change(remove=places)
            self.toolset.describe(self.toolset.name, None)
        if visitor.isHost and former is None and not self.isSharedWith(visitor):
            self.listing = self._hosts = self._instance(visitor, self.terms.isRetried)
        else:
            peer = ALL_CLIENTS if self.terms.isShared else ANY_CLIENT
            anyone = Visitor(visitor.front, None, None, peer)
            self.listing = self._instance(anyone, self.terms.isRetried)
        self.listing.start()

    def inherit(self, former: "RunningUpstream") -> None:
        """Stand for what `former` offered, until it has been reached itself."""
        ours, theirs = self.listing, former.listing
        if self.terms.hasCredentials:
            return
        # What the host has made in its own child is not for others to see.
        if ours and theirs and theirs.visitor.party in (None, ours.visitor.party):
            self.capabilities = former.capabilities
            self.toolset.describe(self.name, former.toolset.instructions)
            ours.lists.inherit(theirs.lists)

    def refilter(self, filters: Filters) -> None:
        """Offer what these let by, from now on and to everyone."""
        self.terms = attrs.evolve(self.terms, filters=filters)
        instances = [each for each in self._instances() if not each.isStopped]
        for instance in instances:
            instance.lists.refilter(filters)
        for front in {each.visitor.front for each in instances}:
            front.resourcesChanged()

    def stop(self) -> Deferred[Any]:
        self._isStopped = True
        stopping = [each.stop() for each in {self.listing, self._hosts} if each is not None]
        return DeferredList([*stopping, self._pool.stop()]).addBoth(lambda _: self._homes.close())

    def keeps(self, identity: Hashable) -> bool:
        """Whether a party has an instance here, or a home for the next."""
        return self._pool.has(identity) or self._homes.has(identity)

    def release(self, identity: Hashable) -> Deferred[Any]:
        """Close a party's instances, since another process is to have them."""
        return self._pool.release(identity)

    def withdraw(self) -> None:
        """Take its entries out of the toolset."""
        if self.listing is not None:
            self.toolset.change(remove=self.listing.lists.places)
            if self.terms.hasCredentials:
                self._announce(self.listing.visitor)

    def takesRootsOf(self, visitor: Visitor) -> bool:
        """A stranger's root would name a folder of our machine."""
        return visitor.isHost if self.terms.takesRoots is None else self.terms.takesRoots

    def isSharedWith(self, visitor: Visitor) -> bool:
        return self.terms.isShared and not self._isHostsChild(visitor)

    def instanceOf(self, visitor: Visitor) -> Instance | None:
        """The one that serves the visitor, if it has one yet."""
        if self.isSharedWith(visitor):
            return self.listing
        # A stateless upstream is told of the client anew with each request.
        isStateless = self._revision is not None and self._revision.stateless
        offered = None if isStateless else self._offeredFor(visitor)
        hosts = self._hosts
        if (
            hosts
            and hosts.visitor.identity == visitor.identity
            and offered in (None, hosts.capabilities)
        ):
            return hosts
        return self._pool.find(visitor, offered)

    def instanceFor(self, visitor: Visitor) -> Instance:
        """The same, made if need be. Raises `ProtocolError`."""
        if (instance := self.instanceOf(visitor)) is not None:
            return instance
        common = self._admit(visitor).lists
        instance = self._instance(visitor, False)
        instance.lists.keepApart(common)
        self._pool.add(instance)
        if not instance.isStopped:
            instance.chargeVisitor(common, partial(self._pool.takeBack, instance))
        return instance

    def instanceInTurn(self, visitor: Visitor) -> Deferred[Instance]:
        """The same for a call, which can wait for a place. Raises `ProtocolError`."""
        self._admit(visitor)
        turn = self._pool.whenRoom(visitor, lambda: self.instanceOf(visitor) is None)
        return turn.addCallback(lambda _: self.instanceFor(visitor))

    def instancesSeenBy(self, visitor: Visitor) -> list[Instance]:
        """Its own if it has one, and the one that lists. A host that came late gets its child."""
        if self._isHostsChild(visitor) and not (self._hosts or self.instanceOf(visitor)):
            with suppress(ProtocolError):
                self.instanceFor(visitor).start()
        found = dict.fromkeys([self.instanceOf(visitor), self.listing])
        return [each for each in found if each is not None]

    def listFor(self, visitor: Visitor, seconds: float) -> Deferred[None]:
        """Have the visitor's own instance list, if it may have one, and wait a while for that."""
        try:
            instance = self.instanceFor(visitor)
        except ProtocolError:
            return succeed(None)
        instance.start()
        return instance.lists.settling.wait(seconds)

    def listsApartFor(self, visitor: Visitor) -> Registry | None:
        """What the visitor's own instance offers, if that is not what the toolset has."""
        own, listing = self.instanceOf(visitor), self.listing
        if own is None or listing is None or own is listing:
            return None
        return own.lists.registry if own.lists.differsFrom(listing.lists) else None

    def noteMaker(self, taskId: str, request: ClientRequest) -> None:
        if self.terms.isShared:
            owner = request.party if request.caller else None
            self._makers.note(_digest(taskId), owner, request.share)

    def isAnothers(self, taskId: str, request: ClientRequest) -> bool:
        owner = request.party if request.caller else None
        return (key := _digest(taskId)) in self._makers and self._makers[key] != owner

    def explain(self, cause: str, error: Exception | None = None) -> str:
        """A cause can quote a child's stderr, which may hold secrets. What it replied may pass."""
        if self.terms.isSole:
            return cause
        return self.source.wordsIn(error) or "the gateway's log says why"

    def _admit(self, visitor: Visitor) -> Instance:
        """Raises `ProtocolError` unless it may have its own. Gives the one that lists."""
        if self._isStopped or self.listing is None:
            raise shuttingDown()
        if visitor.party is None:
            raise ProtocolError(
                INVALID_REQUEST,
                f'the upstream "{self.name}" keeps its callers apart, and stateless requests with '
                'no token cannot be told apart; it needs a login, or "shared": true',
            )
        if self.terms.hasCredentials and visitor.caller is None:
            raise ProtocolError(INVALID_REQUEST, f'the upstream "{self.name}" needs a login')
        self._personal.admit(visitor)
        return self.listing

    def _announce(self, visitor: Visitor) -> None:
        """What it offers has changed for that party, or with none for all, outside the toolset."""
        scopes = self.toolset.scopes if visitor.party is None else frozenset()
        for method in LIST_FILTERS.values():
            visitor.front.notify(ServerNotice(method, scopes=scopes, audience=visitor.party))

    def _instances(self) -> set[Instance]:
        return {each for each in (self.listing, self._hosts, *self._pool) if each is not None}

    def _isHostsChild(self, visitor: Visitor) -> bool:
        """That child has the host's home and the host's scopes, so it offers more than others."""
        return visitor.isHost and self.source.isCommand and not self.terms.isSole

    def _offeredFor(self, visitor: Visitor) -> JSON:
        peer = visitor.peer if self.takesRootsOf(visitor) else withoutRoots(visitor.peer)
        return offeredFor(ALL_CLIENTS if self.terms.isShared else peer)

    def _instance(self, visitor: Visitor, isKept: bool) -> Instance:
        source, terms, reactor = self.source, self.terms, self._reactor
        if not terms.isSole:
            source = attrs.evolve(source, prepare=partial(self._personal.prepare, visitor))
        if terms.hasCredentials and visitor.caller is not None:
            opener = visitor.front.credentials.openerFor(self, visitor.caller)
            source = attrs.evolve(source, opener=opener)
        if not isKept and self._revision is not None and not self._revision.stateless:
            # Finding that out again could take seconds, or a second start.
            options = {"revision": self._revision.name, **source.options}
            source = attrs.evolve(source, options=options)
        told = self._changes, terms.reviewers
        lists = Lists(self.name, self.toolset, self.handler, terms.filters, visitor, *told, reactor)
        offered = self._offeredFor(visitor)
        instance = Instance(
            source, visitor, offered, lists, self._subscribing, isKept, self._up, reactor
        )
        instance.comeAfter(self._former.wait())
        return instance

    def _up(self, instance: Instance, connection: UpstreamConnection) -> None:
        if instance is self.listing:
            client = connection.client
            self.capabilities, self._revision = client.capabilities, connection.session.revision
            info = repairedInfo(client.info, self.name) if self.terms.isSole else None
            self.toolset.describe(info["name"] if info else self.name, client.instructions, info)
        else:
            self._hasServedCaller = True
            if self.terms.hasCredentials:
                # One caller's connection may add to what is known, and take nothing from others.
                self.capabilities = {**(self.capabilities or {}), **connection.client.capabilities}
                self._revision = connection.session.revision if connection.isStateless else None
            # Its caller may have subscriptions that lost their instance.
            instance.visitor.front.resourcesChanged()

    def _closed(self, instance: Instance) -> None:
        visitor = instance.visitor
        self._pastRestarts += instance.restarts
        if self._isStopped or self._pool.has(visitor.identity):
            return
        self._homes.release(visitor, self._pool.has)
        # With credentials the next instance lists the same, and a notice would only start it.
        common = None if self.terms.hasCredentials else self.listing
        if common is not None and instance.lists.differsFrom(common.lists):
            self._announce(visitor)


def _digest(taskId: str) -> str:
    """Of one size, so that their number bounds their bytes."""
    return sha256(taskId.encode(errors="surrogatepass")).hexdigest()
