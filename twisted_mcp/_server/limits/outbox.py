"""Output that waits for a peer to read."""

from collections import deque
from collections.abc import Callable
from typing import Protocol

from twisted.internet.interfaces import IPushProducer
from zope.interface import implementer

from ..._platform.spool import Spool
from .budget import STILL_SECONDS, Account, Holding

PIECE_BYTES = 2**17
# A byte on the disk is charged for this part of one.
_DISK_SHARE = 8
# A proxy or a buffer can take a megabyte at once, and then nothing until that has been read.
_SLOWEST_BYTES_A_SECOND = 40_000
_MAX_BURST_SECONDS = 32.0


class Outlet(Protocol):
    """Where an outbox's output goes."""

    def handOn(self, piece: bytes) -> None: ...

    def drop(self) -> None:
        """End the connection, whose peer has stopped reading while its room is needed."""

    def wasRead(self) -> None:
        """The peer has read some."""
        return


@implementer(IPushProducer)
class Outbox:
    """Takes output of any size, and hands it on in pieces, and so sees each step of its reader.

    Register it as the producer of whatever `outlet` writes to. What is unread is charged, and is
    never refused: a result can be ready at any moment. While memory is short it goes to the disk.
    Unless it `mayBeTaken`, its outlet is not dropped for room.
    """

    def __init__(self, outlet: Outlet, account: Account, mayBeTaken: bool = True) -> None:
        self._outlet = outlet
        self.account = account
        self._mayBeTaken = mayBeTaken
        self._isOpen = True
        self.isFull = False
        # How many bytes wait, and how many of those are the write that filled the transport.
        self.size = self._handedOver = self._inSpool = 0
        # When the slowest reader would be through with what has been taken.
        self._readBy = 0.0
        self._onSent: Callable[[], object] | None = None
        # These three are made on need, since most connections never fall behind.
        self._holding: Holding | None = None
        self._spool: Spool | None = None
        # Pieces, or the lengths of those in the spool.
        self._waiting: deque[bytes | int] | None = None

    @property
    def stillSeconds(self) -> float:
        """How long it is since the peer read any of what waits."""
        return self._holding.pool.now() - self._holding.movedAt if self._holding else 0

    def chargeTo(self, account: Account) -> None:
        if account is not self.account:
            self.account = account
            if self.size:
                self._release()
                self._charge()

    def write(self, data: bytes) -> None:
        if not self._isOpen:
            return
        if self.isFull or self._waiting or len(data) > PIECE_BYTES:
            self._keep(data)
            self._handOver()
        else:
            self._outlet.handOn(data)
            if not self.isFull:
                return
            self._handedOver = len(data)
            self.size += len(data)
        self._charge()
        if self.size:
            self.account.fellBehind()

    def whenSent(self, then: Callable[[], object]) -> None:
        """Call `then` once the peer has read all but what the transport takes without a pause."""
        if self.size:
            self._onSent = then
        else:
            then()

    def forget(self) -> None:
        """The peer is gone, and with it what it had not read."""
        self._isOpen, self._waiting, self._onSent = False, None, None
        self.size = self._handedOver = self._inSpool = 0
        if self._spool is not None:
            self._spool.clear()
        self._release()

    def pauseProducing(self) -> None:
        self.isFull = True

    def resumeProducing(self) -> None:
        if not self._isOpen:
            return
        self.isFull = False
        self.size -= self._handedOver
        self._handedOver = 0
        if self._holding is not None:
            self._holding.moved()
        self._handOver()
        self._charge()
        self._outlet.wasRead()
        if not self.size and (then := self._onSent) is not None:
            self._onSent = None
            then()

    def stopProducing(self) -> None:
        pass

    def _keep(self, data: bytes) -> None:
        pool, starts = self.account.budget.unread, range(0, len(data), PIECE_BYTES)
        self.size += len(data)
        self._waiting = self._waiting or deque()
        if pool.bytes + len(data) > pool.limit // 2 and self.size > 2 * PIECE_BYTES:
            self._spool = self._spool or Spool()
            if self._spool.add(data):
                self._inSpool += len(data)
                self._waiting.extend(min(PIECE_BYTES, len(data) - at) for at in starts)
                return
        self._waiting.extend(data[at : at + PIECE_BYTES] for at in starts)

    def _handOver(self) -> None:
        while self._waiting and not self.isFull:
            piece = self._waiting.popleft()
            if isinstance(piece, int):
                assert self._spool is not None
                self._inSpool -= piece
                try:
                    piece = self._spool.take(piece)
                except OSError:
                    self._outlet.drop()
                    return
            self.size -= len(piece)
            self._earnTime(len(piece))
            self._outlet.handOn(piece)
            if self.isFull and self._isOpen:
                self._handedOver += len(piece)
                self.size += len(piece)

    def _earnTime(self, size: int) -> None:
        now = self.account.budget.unread.now()
        readBy = max(self._readBy, now) + size / _SLOWEST_BYTES_A_SECOND
        self._readBy = min(readBy, now + _MAX_BURST_SECONDS)

    def _charge(self) -> None:
        if not self.size:
            self._release()
            return
        if self._holding is None:
            drop = self._outlet.drop if self._mayBeTaken else None
            self._holding = Holding(self.account, drop, self.account.budget.unread)
        onDisk = self._spool.size if self._spool else 0
        self._holding.resize(self.size - self._inSpool + onDisk // _DISK_SHARE)
        self._holding.countsAsMovingUntil(self._readBy - STILL_SECONDS)

    def _release(self) -> None:
        holding, self._holding = self._holding, None
        if holding is not None:
            holding.resize(0)
