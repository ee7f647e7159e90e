"""Start-up and shut-down hooks, and the requests that wait for the former."""

from collections.abc import Callable
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, DeferredLock, fail, succeed
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._toolset.handler import Handler
from .._toolset.registry import Registry
from .._wire.errors import INTERNAL_ERROR, ProtocolError
from .catalog import refuseUnbound

_log = Logger("twisted_mcp")


class Hooks:
    """One life of a server's toolsets: each is started once, and stopped once."""

    def __init__(self, catalog: Registry, run: Callable[[Handler], Deferred[Any]]) -> None:
        self._catalog = catalog
        self._run = run
        self._started: dict[Registry, None] = {}
        self._turn = DeferredLock()
        self._starting: set[Deferred[None]] = set()
        self._waiting: dict[Deferred[None], None] = {}
        self._hopeless = False
        self.failed = False
        self.ready = False

    def start(self) -> None:
        """Start what has not been started: at first every toolset, later those newly mounted."""
        starting: Deferred[None] = self._turn.run(self._startEach)
        self._starting.add(starting)
        starting.addBoth(self._startEnded, starting)

    def whenReady(self) -> Deferred[None]:
        if self.ready:
            return succeed(None)
        if self._hopeless:
            return fail(ProtocolError(INTERNAL_ERROR, "the server failed to start; see its log"))
        waiting: Deferred[None] = Deferred(self._waiting.pop)
        self._waiting[waiting] = None
        return waiting

    async def stop(self, reactor: Any, timeout: float) -> None:
        """Stop the started toolsets, last first. A hook that fails or hangs stops no other."""
        for starting in list(self._starting):
            starting.cancel()
        self.ready = False
        deadline = reactor.seconds() + timeout
        while self._started:
            for hook in reversed(self._started.popitem()[0].shutdown):
                try:
                    await self._run(hook).addTimeout(max(deadline - reactor.seconds(), 0), reactor)
                except BaseException:
                    _log.failure("{hook} failed", hook=hook.label)

    async def _startEach(self) -> None:
        # A hook may mount more.
        while waiting := [each for each in self._catalog.family() if each not in self._started]:
            for registry in waiting:
                for hook in (*registry.startup, *registry.shutdown):
                    refuseUnbound(hook)
                for hook in registry.startup:
                    await self._run(hook)
                self._started[registry] = None

    def _startEnded(self, outcome: Failure | None, starting: Deferred[None]) -> None:
        self._starting.discard(starting)
        if outcome is None:
            self.ready = not self._hopeless
        else:
            self._hopeless = not self.ready
            if not outcome.check(CancelledError):
                self.failed = self._hopeless
                _log.failure("A start-up hook failed", outcome)
        while self._waiting:
            waiting = next(iter(self._waiting))
            del self._waiting[waiting]
            self.whenReady().chainDeferred(waiting)
