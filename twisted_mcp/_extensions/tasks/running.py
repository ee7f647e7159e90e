"""The tasks that run in this process: renewing their leases, and storing how they end."""

from collections.abc import Callable
from contextlib import suppress

import attrs
import msgspec
from twisted.internet.defer import Deferred

from ..._async.cancellation import atMost
from ..._async.once import Once
from ..._async.timers import Ticker
from ..._server.host import ExtensionHost
from ..._server.limits.shares import Share
from ..._server.parts import GRACE_SECONDS
from ..._server.requests.exchange import Outcome
from ..._server.requests.methodtable import Method
from ..._server.requests.request import ClientRequest
from ..._server.running.suspension import SuspendableCall
from ..._toolset.tools import Tool
from ..._wire.errors import INVALID_PARAMS, ProtocolError
from .records import Stored, TaskRecords
from .run import Change, Run
from .task import Task, Unstorable

TICK_SECONDS = 1.0
_SHUT_DOWN = "the task was interrupted: the server shut down"


class _Kept(msgspec.Struct, eq=False):
    """A run, and how much of it the store has."""

    run: Run
    version: int
    savedMessage: str | None
    # How it ended, until that is stored.
    outcome: Change | None = None
    hasFailedToSave: bool = False
    saving: bool = False
    # For one that waits: whether its answers may be in the store, or it has ceased to need them.
    isAnswered: bool = False
    hasWithdrawn: bool = False


class RunningTasks:
    """Keeps each run from its start until its outcome is in the store.

    One that waits for an answer stays here, with its lease, since its handler does.
    """

    def __init__(self, host: ExtensionHost, records: TaskRecords, method: Method) -> None:
        self._host = host
        self._records = records
        self._kept: dict[str, _Kept] = {}
        self._ticker = Ticker(host.reactor, TICK_SECONDS, self._tick)
        self._renewing = self._reporting = self._retrying = False
        self._emptied: Once[None] = Once()
        self.closing = False
        self._method = method

    def __contains__(self, id: str) -> bool:
        return id in self._kept

    def __len__(self) -> int:
        return len(self._kept)

    def start(
        self, stored: Stored, share: Share | None = None, call: SuspendableCall | None = None
    ) -> None:
        if self.closing:
            # It stays due, and whoever opens the store next deals with it.
            return
        self.stop(stored.task.id)
        run = Run(self._host, stored, share, call, self._ended)
        self._kept[stored.task.id] = _Kept(run, stored.version, stored.task.message)
        self._ticker.start()
        run.start(self._method, stored.task)

    def stop(self, id: str) -> None:
        """Cancel a task's run, if it is here, and store nothing of it."""
        if (kept := self._kept.get(id)) is not None:
            self._forget(kept)
            kept.run.cancel()

    def answered(self, id: str, hasWithdrawn: bool = False) -> None:
        """Have a task that waits here look for its answers."""
        if (kept := self._kept.get(id)) is not None and kept.run.isWaiting:
            kept.isAnswered, kept.hasWithdrawn = True, kept.hasWithdrawn or hasWithdrawn
            Deferred.fromCoroutine(self._save(kept))

    async def read(self, id: str) -> Stored | None:
        """A task as it is stored or, if it runs here and the store is away, as it began."""
        try:
            return await self._records.get(id)
        except ProtocolError:
            if (kept := self._kept.get(id)) is None:
                raise
            return Stored(attrs.evolve(kept.run.task, questions={}, status="working"), 0, 0)

    def withNews(self, task: Task) -> Task:
        """A stored task, with any progress that is newer, or an end that could not be stored."""
        kept = self._kept.get(task.id)
        if kept is None or task.isOver:
            return task
        if kept.outcome and kept.hasFailedToSave and (ended := kept.outcome(task)).isOver:
            return ended
        if kept.run.message is not None and task.status == "working":
            return attrs.evolve(task, message=kept.run.message)
        return task

    async def close(self, drain: float) -> None:
        self.closing = True
        for kept in list(self._kept.values()):
            if kept.run.isWaiting and self.mayReplay(kept.run.task):
                self._interruptWaiting(kept)
        if self._kept and drain > 0:
            await atMost(self._host.reactor, drain, self._emptied.wait())
        for kept in list(self._kept.values()):
            if kept.run.isWaiting:
                self._interruptWaiting(kept)
            else:
                kept.run.request.drain(0)
        if self._kept:
            await atMost(self._host.reactor, GRACE_SECONDS, self._emptied.wait())
        for id in list(self._kept):
            self.stop(id)

    def isRepeatable(self, task: Task) -> bool:
        """Whether it may run again, however far it had come."""
        tool = self._host.entry("tools", task.tool)
        return isinstance(tool, Tool) and tool.isRepeatable

    def mayReplay(self, task: Task) -> bool:
        """Whether it may run again, if it had come no further than a question."""
        tool = self._host.entry("tools", task.tool)
        return tool is not None and tool.mayReplay("tools/call")

    def callTool(self, request: ClientRequest) -> Outcome:
        run, name = self._kept[str(request.exchange.id)].run, request.params["name"]
        request.exchange.onWithdrawal(lambda: self.answered(run.task.id, hasWithdrawn=True))
        if run.call is not None and not run.call.isDetached:
            return run.call.goOnInBackground(request)
        if run.call is not None:
            return run.call.resume(request, request.params["inputResponses"])
        if self._host.entry("tools", name) is None:
            raise ProtocolError(INVALID_PARAMS, f'there is no tool "{name}" any more')
        return self._host.callTool(request)

    def _interruptWaiting(self, kept: _Kept) -> None:
        def interrupted(task: Task) -> Task:
            task = task if unsaved is None else unsaved(task)
            if not self.mayReplay(task):
                return task.failed(f"{_SHUT_DOWN} while it waited, and it may have partly run")
            # With its answers already, it is left for recovery to find.
            return attrs.evolve(task, owner=None) if task.questions else task

        unsaved, kept.outcome = kept.outcome, interrupted
        kept.run.abandon()
        Deferred.fromCoroutine(self._save(kept))

    def _ended(self, run: Run) -> None:
        kept = self._kept.get(run.task.id)
        if kept is None or kept.run is not run:
            run.holding.resize(0)
            return
        kept.outcome = run.outcome
        if run.interrupted:
            # One that can safely run again is left as it is stored, for another process to find.
            kept.outcome = None if self.isRepeatable(run.task) else lambda it: it.failed(_SHUT_DOWN)
        if kept.outcome is None:
            self._forget(kept)
        elif self.closing and run.isWaiting and self.mayReplay(run.task):
            self._interruptWaiting(kept)
        else:
            Deferred.fromCoroutine(self._save(kept))

    def _tick(self) -> None:
        now = self._host.reactor.seconds()
        for id, kept in list(self._kept.items()):
            if now >= kept.run.task.expires:
                self.stop(id)
            elif not kept.hasFailedToSave and (kept.outcome or kept.isAnswered):
                Deferred.fromCoroutine(self._save(kept))
        if not self._reporting:
            Deferred.fromCoroutine(self._report())
        if not self._retrying:
            Deferred.fromCoroutine(self._retry())
        if self._kept and not self._renewing:
            Deferred.fromCoroutine(self._renew())

    async def _report(self) -> None:
        """Store progress in turn, so that one client's many tasks hold up no other write."""
        self._reporting = True
        for id, kept in list(self._kept.items()):
            hasNews = kept.run.message != kept.savedMessage and not kept.hasFailedToSave
            if hasNews and self._kept.get(id) is kept:
                await self._save(kept)
        self._reporting = False

    async def _retry(self) -> None:
        """Store outcomes in turn until one fails, so that a store that is full costs one try."""
        self._retrying = True
        for kept in [each for each in self._kept.values() if each.hasFailedToSave]:
            id = kept.run.task.id
            if self._kept.get(id) is kept:
                await self._save(kept)
            if self._kept.get(id) is kept:
                # To the back, since it may be this one alone that does not fit.
                self._kept[id] = self._kept.pop(id)
                break
        self._retrying = False

    async def _renew(self) -> None:
        self._renewing = True
        ours = dict(self._kept)
        stale: list[str] = []
        with suppress(ProtocolError):
            stale = await self._records.renew({id: kept.version for id, kept in ours.items()})
        self._renewing = False
        for id in stale:
            with suppress(ProtocolError):
                stored = await self._records.get(id)
                if stored is not None and stored.task.owner == ours[id].run.task.owner:
                    ours[id].version = max(ours[id].version, stored.version)
                    if not stored.task.questions:
                        self.answered(id)
                elif self._kept.get(id) is ours[id]:
                    # It was cancelled, or given up for lost, at another process.
                    self.stop(id)

    async def _save(self, kept: _Kept) -> None:
        """Store a run's news. What cannot be stored now is kept, and tried again each tick."""
        if kept.saving:
            return
        kept.saving = True
        try:
            if kept.outcome is None and not kept.run.isWaiting:
                message = kept.run.message
                with suppress(ProtocolError):
                    await self._apply(kept, lambda task: attrs.evolve(task, message=message))
                    kept.savedMessage = message
            while self._kept.get(kept.run.task.id) is kept and (kept.outcome or kept.isAnswered):
                await (self._saveOutcome(kept) if kept.outcome else self._takeAnswers(kept))
            kept.hasFailedToSave = False
        except ProtocolError:
            kept.hasFailedToSave = True
        finally:
            kept.saving = False

    async def _saveOutcome(self, kept: _Kept) -> None:
        assert kept.outcome is not None
        outcome = kept.outcome
        try:
            task = await self._apply(kept, outcome)
        except Unstorable as error:
            reason = f"{error.message}; it may have partly run"
            task = await self._apply(kept, lambda task: task.failed(reason))
        if kept.outcome is not outcome:
            return
        if task is not None and task.owner is not None and kept.run.isWaiting:
            kept.outcome = kept.savedMessage = None
            kept.run.holding.resize(0)
        else:
            self._forget(kept)
            kept.run.cancel()

    async def _takeAnswers(self, kept: _Kept) -> None:
        """Once it is stored as working, no recovery takes it for one that got no further."""

        def taken(task: Task) -> Task | None:
            if task.questions and not kept.hasWithdrawn:
                return None
            return attrs.evolve(task, status="working", questions={})

        kept.isAnswered = False
        try:
            task = await self._apply(kept, taken) if kept.run.isWaiting else None
        except ProtocolError:
            kept.isAnswered = True
            raise
        if task is not None and kept.run.isWaiting and self._kept.get(task.id) is kept:
            kept.hasWithdrawn = False
            kept.run.start(self._method, task)

    async def _apply(self, kept: _Kept, change: Callable[[Task], Task | None]) -> Task | None:
        """Gives what was stored, if the task is still this run's and `change` has changed it."""

        def changed(stored: Stored) -> Task | None:
            return change(stored.task) if stored.task.owner == kept.run.task.owner else None

        if stored := await self._records.change(kept.run.task.id, changed):
            kept.version = stored.version
        return stored.task if stored else None

    def _forget(self, kept: _Kept) -> None:
        kept.run.holding.resize(0)
        if self._kept.get(kept.run.task.id) is kept:
            del self._kept[kept.run.task.id]
        if not self._kept:
            self._ticker.stop()
            if self.closing:
                self._emptied.fire(None)
