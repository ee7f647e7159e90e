"""Starting a server, and closing it in order."""

from typing import Any

from twisted.internet.defer import Deferred, DeferredList, fail, succeed
from twisted.python.failure import Failure

from ..._async.exiting import finishWork
from ..._async.once import Once
from ..._toolset.handler import Handler
from ..._toolset.usersettings import BadSettings
from ..._wire.errors import INTERNAL_ERROR, ProtocolError, ToolError, shuttingDown
from ..parts import Part
from .hooks import HookRunner, logFailedStart
from .toolsets import Toolsets


class Lifecycle:
    """One life of a server.

    It starts the toolsets and then the parts, while requests wait. It closes by draining every
    part at once, and then stopping the parts and the toolsets, last first.
    """

    def __init__(self, toolsets: Toolsets, hooks: HookRunner, reactor: Any) -> None:
        self._toolsets = toolsets
        self._hooks = hooks
        self._reactor = reactor
        self._parts: list[Part] = []
        self._startedParts: list[Part] = []
        self._startingPart: Deferred[Any] = succeed(None)
        # Fires when the start has succeeded, failed or been given up.
        self._decided: Once[None] = Once()
        self.begun: Once[None] = Once()
        self.ready = False
        self.failed = False
        self._advice = "the cause is in the server's log"
        self.closing: Once[None] = Once()
        self.closed: Once[None] = Once()

    def add(self, part: Part) -> None:
        """A part that comes once the server is ready is started at once."""
        self._parts.append(part)
        if self.ready:
            self._startPart(part).addErrback(logFailedStart)

    def start(self) -> Deferred[None]:
        """Start, unless that has begun. Gives `whenReady`."""
        if not self.begun.happened and not self.closing.happened:
            self.begun.fire(None)
            Deferred.fromCoroutine(self._start()).addErrback(self._startFailed)
        return self.whenReady()

    def whenReady(self) -> Deferred[None]:
        """Fires when requests can be served, or fails with what they are to be told."""
        if self.ready:
            return succeed(None)
        if not self._decided.happened:
            return self._decided.wait().addCallback(lambda _: self.whenReady())
        if self.failed:
            return fail(
                ProtocolError(INTERNAL_ERROR, f"the server failed to start; {self._advice}")
            )
        return fail(shuttingDown())

    def isBusy(self) -> bool:
        return any(part.isBusy() for part in self._parts)

    def troubles(self) -> list[str]:
        return [trouble for part in self._parts if (trouble := part.trouble())]

    def close(self, drain: float) -> Deferred[None]:
        """Give open work `drain` seconds. A later call with less time hurries an earlier one."""
        if not self.closed.happened:
            isFirst = not self.closing.happened
            self.closing.fire(None)
            self._hooks.closeWithin(drain)
            drained = DeferredList([part.drain(drain) for part in list(self._parts)])
            if isFirst:
                Deferred.fromCoroutine(self._stop(drained))
        return self.closed.wait()

    async def _start(self) -> None:
        await self._toolsets.startAll()
        for part in self._parts:
            if not self._decided.happened:
                self._startingPart = self._startPart(part)
                await self._startingPart
        self.ready = not self._decided.happened
        self._decided.fire(None)

    def _startPart(self, part: Part) -> Deferred[Any]:
        def plainly(failure: Failure) -> None:
            failure.trap(ValueError)
            raise ToolError(str(failure.value)) from failure.value

        self._startedParts.append(part)
        starting = self._hooks.startUp(Handler(part.start, f"the start of {part.label}"))
        return starting.addErrback(plainly)

    def _startFailed(self, failure: Failure) -> None:
        # Otherwise closing has cancelled the start, and stops the parts itself.
        if not self._decided.happened:
            logFailedStart(failure)
            self.failed = True
            if isinstance(failure.value, BadSettings):
                # Whoever must give them may never see the log, which hosts tend to hide.
                self._advice = f"set or correct {', '.join(failure.value.names)} in its settings"
            Deferred.fromCoroutine(self._stopParts()).addBoth(self._decided.fire)

    async def _stop(self, drained: Deferred[Any]) -> None:
        await drained
        if self.failed:
            await self._decided.wait()
        self.ready = False
        self._decided.fire(None)
        self._toolsets.cancelStarts()
        self._startingPart.cancel()
        # Before, since that work may need a part's store. A reactor that is stopping knows nothing
        # of work that began during the drain, or in a hook.
        await finishWork(self._reactor)
        await self._stopParts()
        await self._toolsets.stopAll()
        await finishWork(self._reactor)
        self.closed.fire(None)

    async def _stopParts(self) -> None:
        while self._startedParts:
            part = self._startedParts.pop()
            await self._hooks.shutDown(Handler(part.stop, f"the stop of {part.label}"))
