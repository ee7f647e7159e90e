"""Making the parts of a server, and handing each its collaborators."""

from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

from twisted.logger import globalLogPublisher

from .._async.internals import descriptorsOf
from .._async.threads import Threads
from .._extensions.tasks.extension import Tasks
from .._handshake.factory import SessionFactory
from .._server.bus import Bus
from .._server.catalog import Catalog
from .._server.dispatch.dispatcher import Dispatcher
from .._server.dispatch.middleware import MiddlewareChain
from .._server.extensions import Extension, Extensions
from .._server.host import ExtensionHost, HostStream
from .._server.lifecycle.clockwatch import ClockWatch
from .._server.lifecycle.hooks import HookRunner
from .._server.lifecycle.lifecycle import Lifecycle
from .._server.lifecycle.ondemand import OnDemand, OnFirstEntry
from .._server.lifecycle.toolsets import Toolsets
from .._server.limits.shares import Share, Shares
from .._server.locality import acceptedOn, areHosts, remotePeer
from .._server.methods.completion import Completion
from .._server.methods.entrymethods import EntryMethods
from .._server.methods.identity import Identity
from .._server.methods.listening import Listening
from .._server.methods.listing import Listing
from .._server.notices.delivery import Notices
from .._server.notices.subscriptions import Subscriptions
from .._server.party import Party
from .._server.portrait import Portrait
from .._server.requests.faults import FaultLog
from .._server.requests.methodtable import MethodTable
from .._server.requests.openrequests import OpenRequests
from .._server.requests.recording import Watcher, Watchers
from .._server.running.coroutines import Coroutines
from .._server.running.invocation import Invocations
from .._server.running.requeststate import RequestStates
from .._server.running.results import Results
from .._server.running.runner import Runner
from .._server.running.waiting import Suspensions
from .._server.sealing import Sealer
from .._server.strangers import Strangers
from .._streams.connections import Connections, Observers
from .._streams.pipes import PipeProtocol
from .._streams.protocol import ServerProtocol
from .._toolset.caller import Caller
from .._toolset.entry import Entry
from .._wire.multibroker import isUnderBroker
from .settings import Settings


class Assembly:
    """The parts of one life of a server, from a start to a close.

    Its attributes are for the code of `_app`, which hands them on. No part is given the whole.
    """

    def __init__(
        self, settings: Settings, reactor: Any, catalog: Catalog, observers: Observers
    ) -> None:
        self.settings = settings
        self.reactor = reactor
        self.catalog = catalog
        self.faults = FaultLog()
        self.sealer = Sealer(settings.secrets)
        self.shares = Shares(settings, reactor)
        self.methods = MethodTable()
        self.subscriptions = Subscriptions(catalog, settings.maxSubscriptions, settings.stepUp)
        self.notices = Notices(reactor, self.subscriptions)
        self.connections = Connections(settings.maxConnections, observers)
        self._extensions = extensions = Extensions()
        self._hasHost = False
        self._threads = Threads(reactor, settings.maxThreads)
        # Until an extension takes this over, there is nobody to ask.
        self.requestIdleExit: Callable[[], bool] = lambda: False

        self.coroutines = coroutines = Coroutines(reactor)
        self.runner = runner = Runner(reactor, self._threads, coroutines)
        self.hooks = hooks = HookRunner(
            reactor, runner, self._threads, coroutines, settings.drainTimeout
        )
        toolsets = Toolsets(catalog, hooks, runner, coroutines, reactor, settings)
        self.lifecycle = lifecycle = Lifecycle(toolsets, hooks, reactor)
        lifecycle.add(self.connections)
        lifecycle.add(ClockWatch(reactor))
        self.strangers = Strangers(catalog, reactor, settings)
        lifecycle.add(self.strangers)
        lifecycle.closed.wait().addCallback(lambda _: self._closed(observers))
        requestCounts, self._callCounts = self._metrics()
        watchers = list(filter(None, [self._requestLog(), requestCounts, self._callCounts]))
        self.watcher = Watchers(watchers) if watchers else None

        results = Results(self.faults, settings)
        isShared = settings.redis is not None or settings.bus is not None
        states = RequestStates(self.sealer, reactor)
        suspensions = Suspensions(self.shares.suspended, states, reactor, settings, isShared)
        invocations = Invocations(runner, results, suspensions, extensions, coroutines, catalog)
        entryMethods = EntryMethods(catalog, toolsets, invocations)
        identity = Identity(catalog, extensions, settings)
        self.methods.add(identity.methods())
        self.methods.add(entryMethods.methods())
        listing = Listing(catalog, toolsets, invocations, settings)
        self.methods.add(listing.methods())
        self.methods.add(Completion(catalog, toolsets, invocations).methods())
        self.methods.add(Listening(reactor, self.subscriptions).methods())

        middleware = MiddlewareChain(self.methods, catalog, coroutines, reactor)
        self.dispatcher = Dispatcher(self.methods, middleware, lifecycle, identity, settings)
        self.sessions = SessionFactory(
            self._requestsFor,
            self.dispatcher,
            identity,
            catalog,
            self.subscriptions,
            reactor,
            settings,
        )

        portrait = Portrait.of(settings.name, catalog)
        self.bus, redis, owners = (
            self._cluster(portrait, suspensions, invocations) if isShared else (Bus(), None, None)
        )
        self.signIn = self._authority(redis)
        self.host = ExtensionHost(
            reactor,
            self.bus,
            catalog,
            entryMethods,
            self.shares,
            lifecycle,
            self._requestsFor,
            self.dispatcher,
            listing,
            invocations,
            self.subscriptions,
            self.sealer,
            settings,
            lambda: self._hasHost and not lifecycle.ready,
            owners,
            self.signIn,
        )
        lifecycle.add(suspensions)
        tasks = Tasks(self.host, settings, redis, portrait)
        for extension in self._fittingToHosts(tasks):
            self.plug(extension)
        self.plug(tasks)
        if settings.extensions:
            from .._extensions.supplied.extension import supplied

            for each in supplied(self.host, settings.extensions):
                self.plug(each)
        onDemand = OnDemand(lambda make: self.plug(make(self.host)))
        onDemand.plugFor(catalog)
        catalog.reportTo(self.notices.publish, onDemand, toolsets)
        lifecycle.add(OnFirstEntry(catalog, reactor, _needsApps, self._plugApps))

    def plug(self, extension: Extension) -> None:
        self._extensions.add(extension)
        self.methods.add(extension.methods())
        for name, layer in extension.aroundMethods().items():
            self.methods.wrap(name, layer)
        for layer in extension.layers():
            self.dispatcher.wrap(layer)
        self.lifecycle.add(extension)

    def socketProtocol(self, allowUnauthenticated: bool = False) -> ServerProtocol:
        party = Party()
        admit = partial(self._admitPeer, party, allowUnauthenticated)
        return ServerProtocol(*self._streamParts(self.shares.alone(party), party, admit))

    def memoryProtocol(self, caller: Caller | None) -> ServerProtocol:
        """For a test's client, which with no `caller` stands in for the host."""
        party = Party(isHost=caller is None)
        self._hasHost |= party.isHost
        parts = self._streamParts(self.shares.alone(party), party, lambda transport: None)
        return ServerProtocol(*parts, caller)

    def pipeProtocol(
        self,
        input: int,
        output: int,
        release: Callable[[], object],
        isStdio: bool = False,
        isRelayed: bool = False,
    ) -> PipeProtocol:
        """For a separate input and output. The one peer on stdio may take all of the limits.

        That peer is the host, unless it came by a listener: a launcher's, or if it `isRelayed`,
        our parent's.
        """
        accepted = acceptedOn(input, output)
        party = Party(isHost=not (isRelayed or accepted) if isStdio else areHosts(input, output))
        self._hasHost |= party.isHost

        def admit(transport: Any) -> None:
            if not party.isHost:
                self._admitStranger(accepted.remote if accepted else None, False)

        share = self.shares.alone(party, isOneOfMany=not isStdio)
        protocol = PipeProtocol(input, output, release, *self._streamParts(share, party, admit))
        if isStdio:
            self.adoptHost(protocol)
        return protocol

    def adoptHost(self, stream: HostStream) -> None:
        """Plug in the extensions that speak to the program which launched this process."""
        if isUnderBroker():
            from .._extensions.multibroker.extension import Multibroker

            broker = Multibroker(self.host, stream, self.settings)
            self.requestIdleExit = broker.ask
            self.plug(broker)

    def _streamParts(
        self, share: Share, party: Party, admit: Callable[[Any], None]
    ) -> tuple[SessionFactory, Share, Party, Callable[[Any], None], Connections, Any, Settings]:
        return self.sessions, share, party, admit, self.connections, self.reactor, self.settings

    def _admitPeer(self, party: Party, allowUnauthenticated: bool, transport: Any) -> None:
        if (pipes := descriptorsOf(transport)) is None:
            self._admitStranger(remotePeer(transport), allowUnauthenticated)
        elif areHosts(*pipes):
            party.becomeHost()
        else:
            accepted = acceptedOn(*pipes)
            self._admitStranger(accepted.remote if accepted else None, allowUnauthenticated)

    def _admitStranger(self, remote: str | None, isAllowed: bool) -> None:
        self.strangers.admit(remote and f"this client is at {remote}", isAllowed)

    def _fittingToHosts(self, tasks: Tasks) -> list[Extension]:
        """The extensions that make up for a host's limits. Their tools are the server's own."""
        settings, host = self.settings, self.host
        found: list[Any] = []
        if settings.jobs:
            from .._extensions.jobs.extension import Jobs

            found.append(Jobs(host, settings.jobs, tasks))
        if settings.maxResultChars is not None:
            from .._extensions.longresults.extension import LongResults

            found.append(LongResults(host, settings.maxResultChars))
        if settings.search:
            from .._extensions.search.extension import Search

            others = [tool.key for each in found for tool in each.tools]
            found.append(Search(host, settings, self.dispatcher.dispatch, others))
        elif settings.keepListed or settings.ranker:
            raise ValueError("keepListed (--keep-listed) and ranker need search (--search)")
        host.declare("tools", [tool for each in found for tool in each.tools])
        return found

    def _plugApps(self) -> None:
        from .._extensions.apps.extension import Apps

        self.plug(Apps(self.host))

    def _requestsFor(self, share: Share, isLogged: bool = True) -> OpenRequests:
        """Another process has logged a request that it passes to us, but its call counts here."""
        watcher = self.watcher if isLogged else self._callCounts
        return OpenRequests(share, self.reactor, self.faults, watcher)

    def _requestLog(self) -> Watcher | None:
        settings = self.settings
        if not settings.logRequests and settings.auditLog is None:
            return None
        from .._visibility.audit import AuditFile
        from .._visibility.requestlog import Reader, RequestLog

        readers: list[Reader] = []
        if settings.auditLog is not None:
            file = AuditFile(settings.auditLog, self.reactor)
            self.lifecycle.closed.wait().addCallback(lambda _: file.close())
            readers.append((file, settings.auditArguments))
        if settings.logRequests:
            readers.append((globalLogPublisher, settings.logRequests == "arguments"))
        return RequestLog(self.methods, self.reactor, readers)

    def _metrics(self) -> tuple[Watcher | None, Watcher | None]:
        """What counts requests, and what counts calls."""
        if (endpoint := self.settings.metrics) is None:
            return None, None
        from .._metrics.calls import CallCounts
        from .._metrics.collector import ServerCollector
        from .._metrics.listener import MetricsListener
        from .._metrics.requests import RequestCounts
        from .endpoints import endpointFor, removeStaleSocket

        if isinstance(description := endpoint, str):
            endpoint = endpointFor(self.reactor, description)
            removeStaleSocket(description)
        calls, requests = CallCounts(self.catalog, self.reactor), RequestCounts(self.methods)
        budget, queued = self.shares.budget, self.runner.queued
        collector = ServerCollector(calls, requests, budget, queued, self._upstreams)
        self.lifecycle.add(MetricsListener(endpoint, collector, self.reactor))
        return requests, calls

    def _authority(self, redis: Any) -> Any:
        if (signIn := self.settings.signIn) is None:
            return None
        if find_spec("joserfc") is None:
            raise ValueError("signing in needs joserfc; install twisted-mcp with its extra `auth`")
        from .._signin.authority import Authority

        scopesInUse = self.catalog.scopesInUse
        authority = Authority(signIn, self.settings, scopesInUse, redis, self.bus, self.reactor)
        self.lifecycle.add(authority)
        return authority

    def _upstreams(self) -> list[Any]:
        if not self.catalog.entries["upstreams"]:
            return []
        from .._gateway.extension import upstreamsOf

        return upstreamsOf(self.host)

    def _cluster(
        self, portrait: Portrait, suspensions: Suspensions, invocations: Invocations
    ) -> tuple[Bus, Any, Any]:
        """The bus and, if the server has a Redis, that and its `Owners`."""
        from .._cluster.cluster import Cluster
        from .._cluster.owners import Owners
        from .._cluster.passing import Passing

        reactor, states = self.reactor, suspensions.states
        cluster = Cluster(self.settings, reactor, self._threads, self.notices, portrait, states)
        self.lifecycle.add(cluster)
        unlogged = partial(self._requestsFor, isLogged=False)
        passing = Passing(
            cluster, self.dispatcher, self.methods, self.shares, unlogged, suspensions
        )
        self.lifecycle.add(passing)
        self.methods.add(passing.methods())
        invocations.forwardBy(passing.retry)
        if cluster.redis is None:
            return cluster, None, None
        self.lifecycle.add(owners := Owners(cluster, cluster.redis, passing, reactor))
        return cluster, cluster.redis, owners

    def _closed(self, observers: Observers) -> None:
        self.notices.close()
        self.shares.stop()
        self._threads.stop()
        observers.tell("closed")


def _needsApps(entry: Entry) -> bool:
    meta = entry.definition.get("_meta")
    return entry.kind == "tools" and isinstance(meta, dict) and "ui" in meta
