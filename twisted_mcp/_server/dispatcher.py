"""The parts of a server that no transport is in, and the way of a request through them."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any
from weakref import WeakValueDictionary

from twisted.python.failure import Failure

from .._app.assembly import Backing
from .._app.settings import Settings
from .._cluster.cluster import Cluster
from .._toolset.handler import Handler
from .._toolset.notices import Notice
from .._toolset.registry import Registry
from .._wire.codec import JSON, quoted
from .._wire.errors import METHOD_NOT_FOUND, ProtocolError
from .._wire.messages import SERVER_INFO
from .._wire.revisions import LIBRARY_VERSION
from .catalog import Catalog
from .exchange import Exchange, Outcome
from .lifecycle import Lifecycle
from .limiter import Limiter
from .methods import STATELESS_METHODS, Method
from .middleware import Middleware, throughMiddleware
from .runner import Runner
from .sealing import Sealer
from .subscriptions import Subscriptions
from .throttle import Throttle


class Core:
    """Its parts are made on first use, so settings can change until it starts."""

    def __init__(self, settings: Settings, toolsets: Iterable[Registry]) -> None:
        self.settings = settings
        self.catalog = Catalog(self.publish, self._mounted)
        self.lifecycle = Lifecycle(self)
        self.backing = Backing(self)
        self.lifecycle.parts.add(self.backing)
        self.catalog.startup.append(Handler(self.backing.open, "opening the store and the bus"))
        self.catalog.shutdown.append(Handler(self.backing.shut, "closing the store and the bus"))
        # Ours, outside those of the settings.
        self.layers: list[Middleware] = []
        # Takes the place of the log, for tests that want the real traceback.
        self.onUnexpected: Callable[[Failure, str], object] | None = None
        self.notices: Throttle[Notice] | None = None
        self._shares: WeakValueDictionary[object, Limiter] = WeakValueDictionary()
        for toolset in toolsets:
            self.catalog.mount(toolset, None)

    @cached_property
    def reactor(self) -> Any:
        if self.settings.reactor is not None:
            return self.settings.reactor
        from twisted.internet import reactor

        return reactor

    @cached_property
    def runner(self) -> Runner:
        return Runner(self.reactor, self.settings.maxThreads)

    @cached_property
    def hub(self) -> Subscriptions:
        return Subscriptions(self.catalog, self.settings.maxSubscriptions)

    @cached_property
    def cluster(self) -> Cluster:
        cluster = Cluster(
            self.reactor, self.settings.redis is not None or self.settings.bus is not None
        )
        cluster.on("notice", self.backing.heardNotice)
        cluster.on("task.cancelled", self.backing.heardCancellation)
        return cluster

    @cached_property
    def sealer(self) -> Sealer:
        return Sealer(self.settings.secrets)

    @cached_property
    def gate(self) -> Limiter:
        limits = self.settings
        most = limits.maxConcurrent + limits.maxQueued + limits.maxSubscriptions
        return Limiter(limits.maxConcurrent, limits.maxQueued, most, limits.maxPendingBytes)

    def shareOf(self, client: object) -> Limiter:
        """The part of the limits that one client among several may take."""
        share = self._shares.get(client)
        if share is None:
            running, queued = self.settings.maxPerClient, self.settings.maxQueued // 2
            share = Limiter(
                running, queued, running + queued + 1, self.settings.maxPendingBytes // 2
            )
            self._shares[client] = share
        return share

    @cached_property
    def info(self) -> JSON:
        names = [toolset.name for toolset, _ in self.catalog.mounts if toolset.name]
        return {
            "name": self.settings.name or "+".join(names) or "twisted_mcp",
            "version": self.settings.version or LIBRARY_VERSION,
        }

    def introduction(self) -> JSON:
        """`info` with the title and the icons, which would be a burden on every result."""
        return {**self.settings.about, **self.info}

    def describe(self) -> str | None:
        """The server's instructions, or else those of its toolsets, outermost first."""
        return (
            self.settings.instructions
            or "\n\n".join(dict.fromkeys(_instructions(self.catalog)))
            or None
        )

    def capabilities(self) -> JSON:
        # All of them, always: a toolset can gain any kind of thing while it runs.
        return {
            "tools": {"listChanged": True},
            "prompts": {"listChanged": True},
            "resources": {"listChanged": True, "subscribe": True},
            "completions": {},
            "logging": {},
        }

    def serve(self, exchange: Exchange) -> Outcome:
        """The outcome of a stateless request."""
        outcome = self.dispatch(exchange, STATELESS_METHODS)
        if isinstance(outcome, dict):
            return self._stamped(outcome)
        return outcome.addCallback(self._stamped)

    def dispatch(self, exchange: Exchange, methods: Mapping[str, Method]) -> Outcome:
        if not self.lifecycle.hooks.ready:
            ready = self.lifecycle.start()
            return ready.addCallback(lambda _: self.dispatch(exchange, methods))
        method = methods.get(exchange.method, _unknownMethod)
        if self.layers or self.settings.middleware:
            return throughMiddleware([*self.layers, *self.settings.middleware], exchange, method)
        return method(exchange)

    def outstanding(self) -> int:
        """How much work is unfinished, on all connections."""
        return self.gate.open

    def publish(self, notice: Notice) -> None:
        """Send a notice to those who subscribed. Any thread may."""
        notices = self.notices
        if notices is not None and (self.cluster.isShared or not self.hub.isEmpty()):
            notices.post(notice, notice)

    def announce(self, notice: Notice) -> None:
        self.hub.deliver(notice)
        self.cluster.mention(
            "notice", method=notice.method, uri=notice.uri, scopes=sorted(notice.scopes)
        )

    def _mounted(self) -> None:
        self.lifecycle.mounted()

    @cached_property
    def _identity(self) -> JSON:
        return {SERVER_INFO: self.info}

    def _stamped(self, result: JSON) -> JSON:
        stamped = {"resultType": "complete", "_meta": self._identity, **result}
        if "_meta" in result:
            stamped["_meta"] = self._identity | result["_meta"]
        return stamped


def _unknownMethod(exchange: Exchange) -> Outcome:
    revision = exchange.peer.revision.name
    raise ProtocolError(
        METHOD_NOT_FOUND, f"there is no method {quoted(exchange.method)} in {revision}"
    )


def _instructions(registry: Registry) -> list[str]:
    below = [text for child, _ in registry.mounts for text in _instructions(child)]
    return [registry.instructions, *below] if registry.instructions else below
