"""`bridge`: stdio joined to a daemon's socket, for hosts that can only launch commands."""

from typing import Any

from twisted.internet.defer import Deferred, TimeoutError
from twisted.internet.protocol import Protocol, connectionDone
from twisted.python.failure import Failure

from .._async.cancellation import atMost
from .._async.closing import TimedClose
from .._async.internals import sendPromptly
from .._async.once import Once
from .._async.threads import Threads
from .._async.timers import Ticker
from .._client.connecting import reach
from .._client.errors import Disconnected, TimedOut
from .._client.waiting import consult
from .._lines.backlog import Backlog
from .._platform.pipes import hasHungUp, readSome, writeAll
from .._wire.codec import encode
from .._wire.errors import INTERNAL_ERROR, ProtocolError
from .._wire.messages import errorReply
from .pendingreplies import OwedReplies

_CHUNK = 2**16
_CONNECT_SECONDS = 30
_FLUSH_SECONDS = 2.0
_PROBE_SECONDS = 0.5


class Bridge(Protocol):
    """Copies stdin to the socket, and the socket to stdout.

    It holds one chunk each way at most, so a slow reader slows the writer at the far end. Stdio is
    used from threads, since making it non-blocking would affect the host, which shares it.
    """

    transport: Any

    def __init__(self, reactor: Any) -> None:
        self._reactor = reactor
        self._threads = Threads(reactor, 2)
        self._owed = OwedReplies()
        self._room: Once[None] = Once()
        self._backlog = Backlog(lambda: self._room.fire(None))
        self._unwritten: list[bytes] = []
        self._writing = False
        self._inputEnded = False
        self._blockedSeconds = 0.0
        self._lost: Once[None] = Once()
        self._finished: Once[None] = Once()
        self._closing = TimedClose(reactor, lambda: self.transport.abortConnection())

    def connectionMade(self) -> None:
        sendPromptly(self.transport)
        self.transport.registerProducer(self._backlog, True)

    def dataReceived(self, data: bytes) -> None:
        self._owed.fromServer(data)
        self._unwritten.append(data)
        self.transport.pauseProducing()
        self._advance()

    def connectionLost(self, reason: Failure = connectionDone) -> None:
        self._closing.closed()
        self._lost.fire(None)
        self._advance()

    async def run(self, patience: float) -> None:
        """Copy until stdin ends, and then wait up to `patience` seconds for the last replies."""
        forwarding = Deferred.fromCoroutine(self._forward(patience))
        forwarding.addErrback(self._finished.fire)
        probe = Ticker(self._reactor, _PROBE_SECONDS, lambda: self._checkHost(patience))
        probe.start()
        try:
            await self._finished.wait()
        finally:
            probe.stop()
            forwarding.cancel()
            if not self._lost.happened:
                self._closing.begin(self.transport, _FLUSH_SECONDS)
                await self._lost.wait()

    async def _forward(self, patience: float) -> None:
        last = b"\n"
        while data := await consult(self._threads.run, lambda: readSome(0, _CHUNK)):
            self._send(data)
            last = data[-1:]
            if self._backlog.full:
                self._room = Once()
                await self._room.wait()
        if last != b"\n":
            self._send(b"\n")
        # The socket stays open, since its end would cancel what the server is working on.
        self._inputEnded = True
        self._advance()
        await atMost(self._reactor, patience, self._finished.wait())
        raise TimedOut(
            f"{self._owed.count()} replies had not come {patience:g} s after the end of input; "
            "allow more with --timeout"
        )

    def _checkHost(self, patience: float) -> None:
        """Stdin is not read while the server has no room, so its end would not be seen."""
        isBlocked = self._backlog.full and hasHungUp(0, isInput=True)
        self._blockedSeconds = self._blockedSeconds + _PROBE_SECONDS if isBlocked else 0
        # A write that is under way finds out for itself.
        if not self._writing and hasHungUp(1, isInput=False):
            self._finished.fire(None)
        elif self._blockedSeconds > patience:
            reason = f"the server had read nothing {patience:g} s after the end of input"
            self._finished.fire(Failure(TimedOut(f"{reason}; allow more with --timeout")))

    def _send(self, data: bytes) -> None:
        self._owed.fromHost(data)
        self.transport.write(data)

    def _advance(self) -> None:
        if self._writing or self._finished.happened:
            return
        if self._unwritten:
            data, self._unwritten, self._writing = b"".join(self._unwritten), [], True
            self._threads.run(lambda: writeAll(1, data)).addCallbacks(
                self._written, self._finished.fire
            )
        elif self._inputEnded and not self._owed.count():
            self._finished.fire(None)
        elif self._lost.happened:
            self._finished.fire(Failure(Disconnected("the server closed the connection")))
        elif self._inputEnded:
            # The host can no longer answer the server's questions. Refuse them, so their calls end.
            error = ProtocolError(INTERNAL_ERROR, "the client's input has ended")
            for id in list(self._owed.questions):
                self._send(encode(errorReply(id, error)) + b"\n")

    def _written(self, _: None) -> None:
        self._writing = False
        if not self._lost.happened:
            self.transport.resumeProducing()
        self._advance()


async def bridge(reactor: Any, endpoint: str, patience: float) -> int:
    protocol = Bridge(reactor)
    connecting = Deferred.fromCoroutine(reach(reactor, endpoint, protocol))
    try:
        await connecting.addTimeout(_CONNECT_SECONDS, reactor)
    except TimeoutError:
        raise Disconnected(f"cannot reach {endpoint}: no answer in {_CONNECT_SECONDS} s") from None
    await protocol.run(patience)
    return 0
