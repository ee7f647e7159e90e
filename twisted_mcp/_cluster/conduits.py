"""Messages of any size between two processes, in order, each once.

An event can be lost, and Redis disconnects a process that is far behind in reading. So a `Conduit`
sends its messages as numbered pieces, and each only when the other end has answered the one before.
With nothing to send it sends empty pieces, by which both ends learn that the other is gone.
"""

from codecs import getincrementaldecoder
from collections.abc import Callable
from contextlib import nullcontext
from secrets import token_hex
from typing import Any, Protocol
from weakref import WeakValueDictionary

from twisted.internet.defer import CancelledError, Deferred, DeferredList, succeed

from .._async.cancellation import atMost
from .._async.once import Once
from .._async.timers import Timer, sleep
from .._server.limits.budget import Holding
from .._server.limits.outbox import PIECE_BYTES, Outbox, Outlet
from .._server.limits.shares import Share
from .._wire.codec import JSON, decode, encode
from .._wire.errors import ProtocolError, busy
from .cluster import Cluster
from .turns import Turns

# Of all that goes through a conduit. Processes that differ in it pass each other nothing.
FORMAT = 1
CHECK_SECONDS = 2.0
# A longer message takes a turn, so that only a few are on their way from one process to another.
_SHORT_BYTES = 2**11
_TURNS = 8
# A process is gone after this many silences. Together they outlast its coming back to Redis.
_SILENCES = 3
_PAUSE_SECONDS = 0.75
# How many times a piece is tried while we ourselves cannot reach the bus.
_FAULTS = 14


class Receiver(Protocol):
    """Who uses one end of a conduit."""

    def received(self, message: JSON, size: int) -> None: ...

    def lost(self) -> None:
        """The other end has closed it, or cannot be reached."""


class Conduit(Outlet):
    """One end. What it has yet to send, and a message that has come in part, are `share`'s.

    What comes is never made to wait for room, or two full processes would wait for each other. It
    is bounded by the turns of those who send it.
    """

    def __init__(
        self, conduits: "Conduits", id: str, process: str, share: Share, receiver: Receiver
    ) -> None:
        self._conduits = conduits
        self._id = id
        self._process = process
        self._share = share
        self._receiver = receiver
        # A wait for the other process is no fault of the client's.
        self._outbox = Outbox(self, share, mayBeTaken=False)
        self._piece = b""
        # It keeps back a character that is cut in two.
        self._asText = getincrementaldecoder("utf-8")().decode
        self._partial = bytearray()
        self._holding = Holding(share, pool=share.budget.arriving)
        self._sent = self._heard = 0
        self._sending: Deferred[None] = succeed(None)
        self._isSending = False
        self._idle = Timer(conduits.reactor, self._flush)
        self._idle.set(CHECK_SECONDS)
        self.closed: Once[None] = Once()

    def handOn(self, piece: bytes) -> None:
        self._piece = piece
        self._outbox.pauseProducing()

    def drop(self) -> None:
        self.abort()
        self._receiver.lost()

    @property
    def isBehind(self) -> bool:
        return self._outbox.size > PIECE_BYTES

    def send(self, message: JSON) -> None:
        """Raises `Unencodable`."""
        self._outbox.write(encode(message) + b"\n")
        self._flush()

    def finish(self) -> None:
        """Close it once all has been sent."""
        self._outbox.whenSent(self.close)

    def abort(self) -> None:
        """Close it, and have the other end hear of that before its next check."""
        if not self.closed.happened:
            self.close()
            self._conduits.cluster.mention("conduit.closed", only=self._process, id=self._id)

    def close(self) -> None:
        self._idle.cancel()
        self._outbox.forget()
        self._piece = b""
        self._keep(bytearray())
        self.closed.fire(None)
        if self._isSending:
            self._sending.cancel()

    def lose(self) -> None:
        if not self.closed.happened:
            self.close()
            self._receiver.lost()

    def hear(self, number: int, text: str) -> None:
        """A piece is of one message only. It comes again if our answer to it was lost."""
        if number == self._heard:
            self._heard += 1
            self._partial += text.encode()
            self._keep(self._partial)
            if text.endswith("\n"):
                line = bytes(self._partial)
                self._keep(bytearray())
                self._receiver.received(decode(line), len(line))

    def _keep(self, partial: bytearray) -> None:
        self._partial = partial
        self._holding.resize(len(partial))

    def _flush(self) -> None:
        if not (self._isSending or self.closed.happened):
            self._isSending = True
            self._idle.cancel()
            self._sending = Deferred.fromCoroutine(self._sendAll())
            self._sending.addErrback(lambda failure: failure.trap(CancelledError))

    async def _sendAll(self) -> None:
        await self._sendMessage()
        while self._piece:
            await self._sendMessage()
        self._isSending = False
        if not self.closed.happened:
            self._idle.set(CHECK_SECONDS)

    async def _sendMessage(self) -> None:
        """With none to send, one empty piece."""
        turns, isLong = self._conduits.turnsTo(self._process), len(self._piece) > _SHORT_BYTES
        async with turns.take(self._share.clientKey) if isLong else nullcontext():
            isMore = True
            while isMore and not self.closed.happened:
                text, self._piece = self._asText(self._piece), b""
                if not await self._conduits.deliver(self._process, self._id, self._sent, text):
                    self.lose()
                self._sent += 1
                isMore = text[-1:] not in ("", "\n")
                if text:
                    self._outbox.resumeProducing()


class Conduits:
    """A process's ends of all its conduits.

    `accept` is shown what another process has said in opening one, and makes our end with `add`.
    """

    def __init__(
        self, cluster: Cluster, reactor: Any, accept: Callable[[str, str, Any], object]
    ) -> None:
        self.cluster = cluster
        self.reactor = reactor
        self._accept = accept
        self._open: dict[str, Conduit] = {}
        self._turns: WeakValueDictionary[str, Turns] = WeakValueDictionary()
        cluster.on("conduit.open", self._heardOpen)
        cluster.on("conduit.piece", self._heardPiece)
        cluster.on("conduit.closed", self._heardClosed)

    def add(self, id: str, process: str, share: Share, receiver: Receiver) -> Conduit:
        conduit = self._open[id] = Conduit(self, id, process, share, receiver)
        conduit.closed.wait().addCallback(lambda _: self._open.pop(id))
        return conduit

    async def open(
        self, process: str, share: Share, receiver: Receiver, about: Any
    ) -> Conduit | None:
        """`None` if the process is gone. Raises `ProtocolError`.

        Opening carries no message, so a process that only seemed gone finds nothing to act on.
        """
        id = token_hex(12)
        answer = await self._ask(process, "conduit.open", 0, id=id, format=FORMAT, about=about)
        if answer is not None and not answer["isOpen"]:
            raise busy("the process that must serve this is of another release")
        return None if answer is None else self.add(id, process, share, receiver)

    async def isAlive(self, process: str) -> bool:
        """Raises `ProtocolError`."""
        return await self._ask(process, "conduit.piece", 0, id="") is not None

    def turnsTo(self, process: str) -> Turns:
        """Each has its own, so that one which hangs delays no other."""
        return self._turns.get(process) or self._turns.setdefault(process, Turns(_TURNS))

    async def deliver(self, process: str, id: str, number: int, text: str) -> bool:
        """Whether the other end has taken the piece."""
        piece = {"id": id, "number": number, "text": text}
        try:
            answer = await self._ask(process, "conduit.piece", _FAULTS, **piece)
        except ProtocolError:
            return False
        return answer is not None and bool(answer["isOpen"])

    async def close(self, seconds: float) -> None:
        """Give each that long to finish."""
        closings = [each.closed.wait() for each in self._open.values()]
        await atMost(self.reactor, seconds, DeferredList(closings, consumeErrors=True))
        for conduit in list(self._open.values()):
            conduit.lose()

    async def _ask(self, process: str, kind: str, faults: int, **fields: Any) -> JSON | None:
        """`None` if the process stays silent. Raises if the bus fails over `faults` times."""
        silences = 0
        while True:
            try:
                if (answer := await self.cluster.ask(kind, only=process, **fields)) is not None:
                    return answer
                silences += 1
            except ProtocolError:
                silences, faults = 0, faults - 1
                if faults < 0:
                    raise
            if silences == _SILENCES or not self.cluster.isRunning:
                return None
            await sleep(self.reactor, _PAUSE_SECONDS)

    def _heardOpen(self, event: JSON) -> JSON:
        if event["format"] == FORMAT and event["id"] not in self._open:
            self._accept(event["id"], event["from"], event["about"])
        return {"isOpen": event["id"] in self._open}

    def _heardPiece(self, event: JSON) -> JSON:
        if (conduit := self._open.get(event["id"])) is not None:
            conduit.hear(event["number"], event["text"])
        return {"isOpen": conduit is not None}

    def _heardClosed(self, event: JSON) -> None:
        if event["id"] in self._open:
            self._open[event["id"]].lose()
