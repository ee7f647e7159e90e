"""Start-up and shut-down hooks, and the requests that wait for the former."""

from collections import OrderedDict
from collections.abc import Callable
from typing import Any

from twisted.internet.defer import Deferred, fail, succeed
from twisted.logger import Logger

from .._toolset.errors import ToolError
from .._toolset.handler import Handler
from .._toolset.registry import Registry
from .._wire.errors import BUSY, INTERNAL_ERROR, ProtocolError
from .catalog import refuseUnbound

_log = Logger("twisted_mcp")

_FAILED = "the server failed to start; the cause is in the server's log"


class Hooks:
    """One life of a server's toolsets: each is started once, and stopped once."""

    def __init__(self, catalog: Registry, run: Callable[[Handler], Deferred[Any]]) -> None:
        self._catalog = catalog
        self._run = run
        self._started: dict[Registry, None] = {}
        self._starting = False
        # The start-up hook that is running, or ran last.
        self._current: Deferred[Any] = succeed(None)
        self._waiting: OrderedDict[Deferred[None], None] = OrderedDict()
        # The code and the message for every request, once none can be served.
        self._refusal: tuple[int, str] | None = None
        self.failed = False
        self.ready = False

    def start(self) -> None:
        """Start what has not been started: at first every toolset, later those newly mounted."""
        if not self._starting and self._refusal is None:
            self._starting, self.ready = True, False
            Deferred.fromCoroutine(self._startAll())

    def whenReady(self) -> Deferred[None]:
        if self.ready:
            return succeed(None)
        if self._refusal is not None:
            return fail(ProtocolError(*self._refusal))
        waiting: Deferred[None] = Deferred(self._waiting.pop)
        self._waiting[waiting] = None
        return waiting

    async def stop(self, reactor: Any, timeout: float) -> None:
        """Stop the started toolsets, last first. A hook that fails or hangs stops no other."""
        self.ready = False
        self._refusal = self._refusal or (BUSY, "the server is shutting down")
        self._current.cancel()
        self._release()
        deadline = reactor.seconds() + timeout
        while self._started:
            for hook in reversed(self._started.popitem()[0].shutdown):
                try:
                    await self._run(hook).addTimeout(max(deadline - reactor.seconds(), 0), reactor)
                except BaseException:
                    _log.failure("{hook} failed", hook=hook.label)

    async def _startAll(self) -> None:
        late = bool(self._started)
        # Looked for again and again, since a hook may mount more.
        while self._refusal is None and (unstarted := self._unstarted()):
            try:
                for registry in unstarted:
                    await self._startOne(registry)
            except BaseException as error:
                if self._refusal is not None:
                    break
                if isinstance(error, ToolError):
                    _log.critical("Cannot start: {reason}", reason=str(error))
                else:
                    _log.failure("A start-up hook failed")
                if late:
                    self._unmount(registry)
                else:
                    self.failed = True
                    self._refusal = INTERNAL_ERROR, _FAILED
        self._starting, self.ready = False, self._refusal is None
        self._release()

    def _unstarted(self) -> list[Registry]:
        return [each for each in self._catalog.family() if each not in self._started]

    async def _startOne(self, registry: Registry) -> None:
        for hook in (*registry.startup, *registry.shutdown):
            refuseUnbound(hook)
        for hook in registry.startup:
            self._current = self._run(hook)
            await self._current
        self._started[registry] = None

    def _unmount(self, broken: Registry) -> None:
        """Undo the mounts that brought in a toolset that cannot start."""
        for parent in self._started:
            for child, _ in list(parent.mounts):
                if child not in self._started and broken in child.family():
                    parent.unmount(child)

    def _release(self) -> None:
        # A request that is let go may mount a toolset, and then the rest wait on.
        while self._waiting and (self.ready or self._refusal is not None):
            self.whenReady().chainDeferred(self._waiting.popitem(last=False)[0])
