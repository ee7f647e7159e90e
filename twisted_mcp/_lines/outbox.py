"""Output that waits for a peer to read."""

from collections import deque
from collections.abc import Callable
from typing import Any

from twisted.internet.interfaces import IPushProducer
from zope.interface import implementer


@implementer(IPushProducer)
class Outbox:
    """Gives a transport more only when it has room, and so knows how many `bytes` are unread.

    A `Backlog` can only count until all has been read, which for a busy peer may be never.
    `onRead` is called when the peer has read some.
    """

    def __init__(self, transport: Any, onRead: Callable[[], object]) -> None:
        self._transport = transport
        self._onRead = onRead
        self._waiting: deque[bytes] = deque()
        # The write that filled the transport.
        self._handedOver = 0
        self.full = False
        self.bytes = 0
        transport.registerProducer(self, True)

    def write(self, data: bytes) -> None:
        if self.full:
            self._waiting.append(data)
            self.bytes += len(data)
            return
        self._transport.write(data)
        if self.full:
            self._handedOver = len(data)
            self.bytes += len(data)

    def handOverAll(self) -> None:
        """For a transport that is about to flush and close."""
        self._handedOver = self.bytes
        while self._waiting:
            self._transport.write(self._waiting.popleft())

    def forget(self) -> None:
        """The peer is gone, and with it what it had not read."""
        self._waiting.clear()
        self.bytes = self._handedOver = 0

    def pauseProducing(self) -> None:
        self.full = True

    def resumeProducing(self) -> None:
        self.full = False
        self.bytes -= self._handedOver
        self._handedOver = 0
        while self._waiting and not self.full:
            data = self._waiting.popleft()
            self.bytes -= len(data)
            self.write(data)
        self._onRead()

    def stopProducing(self) -> None:
        pass
