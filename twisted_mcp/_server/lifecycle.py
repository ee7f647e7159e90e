"""Starting a server, closing it in order, and who is told."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Protocol

from twisted.internet.defer import Deferred, DeferredList, maybeDeferred, succeed
from twisted.logger import Logger

from .._async.once import Once
from .._toolset.handler import Handler
from .hooks import Hooks
from .throttle import Throttle

if TYPE_CHECKING:
    from .dispatcher import Core

_log = Logger("twisted_mcp")

# What flushing and shut-down hooks get when there is no time to drain.
GRACE_SECONDS = 2.0


class Closable(Protocol):
    def close(self, drain: float) -> Deferred[None]:
        """Finish within `drain` seconds. A later call with less time hurries an earlier one."""


class Lifecycle:
    def __init__(self, core: Core) -> None:
        self._core = core
        self.hooks = Hooks(core.catalog, self._runHook)
        # What has to end before the shut-down hooks run: connections, and lasting parts.
        self.attached: set[Closable] = set()
        self.parts: set[Closable] = set()
        self.observers: defaultdict[str, list[Callable[..., object]]] = defaultdict(list)
        self.closed = False
        self._started = False
        self._services = 0
        self._trigger: Any = None
        self._closing: Once[None] | None = None

    def start(self) -> Deferred[None]:
        """Fires when requests can be served."""
        if not self._started and not self.closed:
            core = self._core
            self._started = True
            core.notices = Throttle(core.reactor, core.announce, lambda: False)
            if not self._services and hasattr(core.reactor, "addSystemEventTrigger"):
                # No service owns it, as in someone else's Site, so the reactor does.
                self._trigger = core.reactor.addSystemEventTrigger(
                    "before", "shutdown", self._reactorStopping
                )
            self.tell("starting")
            self.hooks.start()
        return self.hooks.whenReady()

    def mounted(self) -> None:
        if self._started and not self.closed:
            self.hooks.start()

    def retain(self) -> Deferred[None]:
        """A service has started. The server lives until the last one stops."""
        if self.closed and self._closing is None:
            self.closed = self._started = False
            self.hooks = Hooks(self._core.catalog, self._runHook)
        self._services += 1
        self._removeTrigger()
        return self.start()

    def release(self, drain: float) -> Deferred[None]:
        self._services -= 1
        return succeed(None) if self._services else self.close(drain)

    def close(self, drain: float) -> Deferred[None]:
        first, self.closed = not self.closed, True
        if first:
            self._closing = Once()
        closing = self._closing
        if closing is None:
            return succeed(None)
        closed = closing.wait()
        self._removeTrigger()
        detached = DeferredList([each.close(drain) for each in [*self.attached, *self.parts]])
        if first:
            Deferred.fromCoroutine(self._finish(detached, drain, closing))
        return closed

    def tell(self, event: str, *arguments: Any) -> None:
        for observer in list(self.observers[event]):
            with _log.failuresHandled("An observer of {event} failed", event=event):
                observer(*arguments)

    async def _finish(self, detached: Deferred[Any], drain: float, closing: Once[None]) -> None:
        core = self._core
        await detached
        await self.hooks.stop(core.reactor, max(drain, GRACE_SECONDS))
        notices, core.notices = core.notices, None
        if notices is not None:
            notices.close(flush=False)
        core.runner.threads.stop()
        self.tell("closed")
        self._closing = None
        closing.fire(None)

    def _runHook(self, hook: Handler) -> Deferred[Any]:
        return maybeDeferred(self._core.runner.run, hook, {}, (), None)

    def _reactorStopping(self) -> Deferred[None]:
        self._trigger = None
        return self.close(self._core.settings.drainTimeout)

    def _removeTrigger(self) -> None:
        trigger, self._trigger = self._trigger, None
        if trigger is not None:
            self._core.reactor.removeSystemEventTrigger(trigger)
