"""Keeping a connection to an upstream."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, Deferred, fail, maybeDeferred, succeed
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._async.cancellation import abandonable
from ..._async.once import Once
from ..._async.timers import Timer
from ..._client.client import Client
from ..._client.errors import Disconnected
from ..._client.retryafter import pauseAfter, waitAskedBy
from ..._wire.codec import JSON
from ..._wire.multibroker import MULTIBROKER, SHUTDOWN
from .connection import UpstreamConnection
from .source import Source
from .switchboard import Switchboard

_log = Logger("twisted_mcp")

FIRST_PAUSE, LONGEST_PAUSE = 0.1, 30.0
# A call brings the next attempt this near, and one that has lasted so long ends the back-off.
_HURRIED_SECONDS = 2.0
_STEADY_SECONDS = 10.0
_LEAVING_SECONDS = 2.0
# A child asks to exit only once, so if it is needed then, we think again after this long.
_RECONSIDER_SECONDS = 30.0


class Down(Exception):
    """An upstream cannot be reached, so a call was not sent. Its text is the cause.

    `error` is what the last attempt met, and `retryAfter` is what is left of a wait asked for then.
    """

    def __init__(self, problem: str | None, error: Exception | None = None, ago: int = 0) -> None:
        super().__init__(problem)
        wait = waitAskedBy(error)
        self.error, self.retryAfter = error, None if wait is None else wait - ago


@attrs.define(eq=False, slots=False)
class Connector:
    """One connection at a time: made when it is wanted, and again after it is lost.

    `isOwn` says that it is one party's. If it `isKept`, or while it `isWatched()`, it is made again
    with back-off though no call wants it. `onUp` is shown each new connection.
    """

    _source: Source
    _capabilities: JSON
    _isOwn: bool
    _isKept: bool
    _isWatched: Callable[[], bool]
    _onUp: Callable[[UpstreamConnection], object]
    _reactor: Any

    def __attrs_post_init__(self) -> None:
        if self._source.isCommand:
            broker = {MULTIBROKER: {"version": 1, "keepsLists": True}}
            extensions = self._capabilities.get("extensions", {}) | broker
            self._capabilities = self._capabilities | {"extensions": extensions}
        self.connection: UpstreamConnection | None = None
        # Why the last attempt failed, or the last connection was lost, until there is a new one.
        self.problem: str | None = None
        self._error: Exception | None = None
        self._failedAt = 0.0
        # Making a connection or giving one up, which nothing else may come between.
        self._changing: Deferred[None] | None = None
        self._next: Once[UpstreamConnection] = Once()
        self._retry = Timer(self._reactor, self.connect)
        self._reconsider = Timer(self._reactor, self._idle)
        self._pause = FIRST_PAUSE
        self._isWanted = self._isStopped = self._hasOpened = False
        # How often a connection has been made in place of one that was lost.
        self.restarts = 0
        self._wasLost = False
        self._gone: Once[None] = Once()
        self._gone.fire(None)

    @property
    def isOpen(self) -> bool:
        """Whether it has a child or a connection, be that starting or ending."""
        return self._hasOpened and not self._gone.happened

    @property
    def isChanging(self) -> bool:
        return self._changing is not None

    def comeAfter(self, ending: Deferred[Any]) -> None:
        """Open nothing until another's child has ended. Call it before anything else."""
        before, gone = self._gone, Once[None]()
        self._gone = gone
        ending.addBoth(lambda _: before.wait()).addBoth(gone.fire)

    def whenUp(self) -> Deferred[UpstreamConnection]:
        """The connection, or else the outcome of the next attempt. Fails with `Down`."""
        if self.connection is not None:
            return succeed(self.connection)
        if self._isStopped:
            return fail(Down("the gateway is shutting down"))
        if 0 <= (ago := self._reactor.seconds() - self._failedAt) < pauseAfter(self._error, 0):
            return fail(Down(self.problem, self._error, int(ago)))
        waiting = self._next.wait()
        if self._retry.isSet:
            self._retry.within(_HURRIED_SECONDS)
        else:
            self.connect()
        return waiting

    def connect(self) -> None:
        self._isWanted = True
        if self.connection is None and self._changing is None and not self._isStopped:
            self._retry.cancel()
            self._change(self._open())

    def restart(self) -> None:
        """Begin afresh, once open calls have had a moment to end."""
        self._pause, self.problem, self._error = FIRST_PAUSE, None, None
        if self._changing is not None:
            self._changing.cancel()
        if self.connection is not None:
            self._change(self._close(self.connection))
        self.connect()

    async def stop(self) -> None:
        self._isStopped = True
        self._retry.cancel()
        self._reconsider.cancel()
        self._next.fire(Failure(Down("the gateway is shutting down")))
        if self._changing is not None:
            self._changing.cancel()
        if self.connection is not None:
            self.connection.client.close()
        await self._gone.wait()

    def _change(self, work: Any) -> None:
        def ended(outcome: Any) -> None:
            self._changing = None
            if isinstance(outcome, Failure) and not outcome.check(CancelledError):
                _log.failure("The connection to {name} failed", outcome, name=self._source.name)
            if self._isWanted and not self._retry.isSet:
                self.connect()

        # Set first, since the work may end at once.
        self._changing = changing = succeed(None)
        changing.addCallback(lambda _: Deferred.fromCoroutine(work)).addBoth(ended)

    async def _open(self) -> None:
        # Two of one program may not be able to run at once.
        await self._gone.wait()
        gone = self._gone = Once()
        self._hasOpened = True
        board = Switchboard(
            self._source.name, self._capabilities, self._isOwn, self._reactor, self._idle
        )
        opening = maybeDeferred(self._source.open, self._reactor, board)
        opening.addBoth(_tellWhenGone, gone)
        try:
            # It is cancelled only once, since a second time would cut its clearing up short.
            client = await abandonable(opening)
        except Exception as error:
            if not isinstance(error, CancelledError):
                self._isWanted = False
                self._failed(error, "cannot be reached")
                self._tell(Failure(Down(self.problem, error)))
            return
        connection = UpstreamConnection(client, board, self._source.explain, self._reactor)
        if self.problem is not None:
            _log.info("{name} is up", name=self._source.name)
        if self._wasLost:
            self.restarts, self._wasLost = self.restarts + 1, False
        self.connection, self.problem, self._isWanted = connection, None, False
        connection.session.whenEnded().addCallback(self._lost, connection, self._reactor.seconds())
        self._onUp(connection)
        self._tell(connection)

    def _tell(self, outcome: UpstreamConnection | Failure) -> None:
        told, self._next = self._next, Once()
        told.fire(outcome)

    def _lost(self, error: Disconnected, connection: UpstreamConnection, since: float) -> None:
        if connection is not self.connection:
            return
        self.connection = None
        if self._reactor.seconds() - since > _STEADY_SECONDS:
            self._pause = FIRST_PAUSE
        if not connection.session.closedByUser:
            self._wasLost = True
            self._failed(error, "was lost")

    def _failed(self, error: Exception, what: str) -> None:
        problem = self._source.explain(error)
        # Further lines quote a child's stderr, which may differ each time by a time or a pid.
        if self.problem is None or problem.partition("\n")[0] != self.problem.partition("\n")[0]:
            _log.error(
                "{name} {what}: {problem}", name=self._source.name, what=what, problem=problem
            )
        self.problem, self._error, self._failedAt = problem, error, self._reactor.seconds()
        if (self._isKept or self._isWatched()) and not self._isStopped:
            self._retry.set(pauseAfter(error, self._pause))
            self._pause = min(2 * self._pause, LONGEST_PAUSE)

    def _idle(self) -> None:
        if (connection := self.connection) is None or self._isStopped:
            return
        if self._changing is None and not (self._isWatched() or connection.isInUse):
            self._change(self._rest(connection))
        else:
            self._reconsider.set(_RECONSIDER_SECONDS)

    async def _rest(self, connection: UpstreamConnection) -> None:
        """Let a child exit that has asked to. Calls wait meanwhile, or it might refuse them."""
        self.connection, accepted = None, False
        try:
            with suppress(Exception):
                accepted = (await connection.client.request(SHUTDOWN, timeout=10))["accepted"]
        finally:
            if accepted or connection.session.ended is not None or self._isStopped:
                connection.client.close()
            else:
                self.connection, self._isWanted = connection, False
                self._tell(connection)

    async def _close(self, connection: UpstreamConnection) -> None:
        self.connection = None
        try:
            await connection.board.whenIdle(_LEAVING_SECONDS)
        finally:
            connection.session.lost(Disconnected("it was restarted"))


def _tellWhenGone(opened: Client | Failure, gone: Once[None]) -> Client | Failure:
    if isinstance(opened, Failure):
        gone.fire(None)
    else:
        opened.whenClosed().addBoth(gone.fire)
    return opened
