"""Pipes and files for a reactor that cannot watch them, as on Windows.

Each end has a thread that waits in a read or a write, and wakes the reactor when that is done. So
nothing polls for data, as Twisted's own pipes do there. The thread has a duplicate of the
descriptor, because closing one on which a thread is waiting would wait too.
"""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import Empty, Queue, SimpleQueue
from typing import Any

from twisted.internet.error import ConnectionDone, ConnectionLost
from twisted.python.failure import Failure

from .._platform.pipes import hasHungUp, interrupt
from .threads import NoThread, startDaemon

_CHUNK_BYTES = 2**16
_PROBE_SECONDS = 0.4
_INTERRUPTIONS, _INTERRUPTION_SECONDS = 10, 0.01


class _End:
    """A file, and the thread that uses it and closes it."""

    def __init__(self, reactor: Any, descriptor: int, mode: str) -> None:
        self._reactor = reactor
        # Unlike `os.read`, this passes bytes unchanged in any mode, and is UTF-8 on a console.
        self._file: Any = open(os.dup(descriptor), mode, buffering=0)  # noqa: SIM115
        self._closing = threading.Lock()
        self._closed = threading.Event()
        self._isStopped = False
        try:
            startDaemon("twisted_mcp pipe", self._run)
        except NoThread:
            self._file.close()
            raise

    def stop(self) -> None:
        """Give up at once. No callback is called after this."""
        self._isStopped = True
        self._wake()
        # More than once, since the thread may have been just about to wait.
        for _ in range(_INTERRUPTIONS):
            with self._closing:
                if not self._file.closed:
                    interrupt(self._file.fileno())
            if self._closed.wait(_INTERRUPTION_SECONDS):
                return

    def _run(self) -> None:
        try:
            self._transfer()
            reason: Exception = ConnectionDone()
        except OSError as error:
            reason = ConnectionLost(str(error))
        with self._closing, suppress(OSError):
            self._file.close()
        self._closed.set()
        self._finish(reason)

    def _transfer(self) -> None:
        raise NotImplementedError

    def _finish(self, reason: Exception) -> None:
        raise NotImplementedError

    def _wake(self) -> None:
        raise NotImplementedError


class PipeReader(_End):
    """Calls `received` with what comes, and then `ended`. It reads two chunks ahead at most."""

    def __init__(
        self,
        reactor: Any,
        descriptor: int,
        received: Callable[[bytes], object],
        ended: Callable[[], object],
    ) -> None:
        self._received, self._ended = received, ended
        self._chunks: Queue[bytes] = Queue(1)
        self._isPaused = False
        super().__init__(reactor, descriptor, "rb")

    def pauseProducing(self) -> None:
        self._isPaused = True

    def resumeProducing(self) -> None:
        self._isPaused = False
        self._reactor.callFromThread(self._deliver)

    def take(self, seconds: float) -> bytes:
        """The next chunk, for a caller that cannot wait for the reactor. Empty if none comes."""
        with suppress(Empty):
            if data := self._chunks.get(timeout=seconds):
                return data
            self._hand(b"")
        return b""

    def _deliver(self) -> None:
        if not (self._isPaused or self._isStopped or self._chunks.empty()):
            data = self._chunks.get()
            self._received(data) if data else self._ended()

    def _transfer(self) -> None:
        while not self._isStopped and (data := self._file.read(_CHUNK_BYTES)):
            self._hand(data)

    def _finish(self, reason: Exception) -> None:
        self._hand(b"")

    def _hand(self, data: bytes) -> None:
        if not self._isStopped:
            self._chunks.put(data)
            self._reactor.callFromThread(self._deliver)

    def _wake(self) -> None:
        with suppress(Empty):
            self._chunks.get_nowait()


class PipeWriter(_End):
    """The writing half of a transport. `lost` is told when it has closed, or its reader has."""

    def __init__(self, reactor: Any, descriptor: int, lost: Callable[[Failure], object]) -> None:
        self._lost = lost
        # `None` asks the thread to close.
        self._chunks: SimpleQueue[bytes | None] = SimpleQueue()
        self._unwritten = 0
        self._producer: Any = None
        self._isFull = False
        self.disconnecting = False
        super().__init__(reactor, descriptor, "wb")

    def write(self, data: bytes) -> None:
        if data and not (self.disconnecting or self._isStopped):
            self._chunks.put(data)
            self._unwritten += len(data)
            if self._unwritten > _CHUNK_BYTES and self._producer is not None:
                self._isFull = True
                self._producer.pauseProducing()

    def writeSequence(self, pieces: Iterable[bytes]) -> None:
        self.write(b"".join(pieces))

    def registerProducer(self, producer: Any, streaming: bool) -> None:
        self._producer = producer

    def unregisterProducer(self) -> None:
        self._producer = None

    def loseConnection(self) -> None:
        self.disconnecting = True
        self._wake()

    def _wrote(self, size: int) -> None:
        self._unwritten -= size
        if self._isFull and not self._unwritten and not self._isStopped:
            self._isFull = False
            if self._producer is not None:
                self._producer.resumeProducing()

    def _transfer(self) -> None:
        while not self._isStopped:
            chunks = [self._next()]
            while not self._chunks.empty():
                chunks.append(self._chunks.get())
            rest = memoryview(b"".join(filter(None, chunks)))
            size, isLast = len(rest), None in chunks
            chunks.clear()
            while rest and not self._isStopped:
                rest = rest[self._file.write(rest[:_CHUNK_BYTES]) :]
            rest.release()
            if isLast:
                return
            self._reactor.callFromThread(self._wrote, size)

    def _next(self) -> bytes | None:
        while True:
            with suppress(Empty):
                return self._chunks.get(timeout=_PROBE_SECONDS)
            # Otherwise only a write would show that the reader has died.
            if hasHungUp(self._file.fileno(), isInput=False):
                raise BrokenPipeError("the output was closed")

    def _finish(self, reason: Exception) -> None:
        self._reactor.callFromThread(self._report, Failure(reason))

    def _report(self, reason: Failure) -> None:
        if not self._isStopped:
            self._isStopped = True
            self._lost(reason)

    def _wake(self) -> None:
        self._chunks.put(None)
