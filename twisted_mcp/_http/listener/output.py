"""The writing half of a connection."""

from functools import partial
from typing import Any

from twisted.internet import tcp

from ..._async.internals import keepLittleUnsent, sendPromptly
from ..._server.limits.budget import Account
from ..._server.limits.outbox import Outbox, Outlet
from .rounds import Rounds

# More than this is written at once, so that `outbox` soon knows of a peer that does not read.
_MAX_HELD = 2**14


class ConnectionOutput:
    """Writes to a transport, by its `outbox`. A plain socket is written to with a round."""

    def __init__(self, outlet: Outlet, transport: Any, account: Account, rounds: Rounds) -> None:
        self._transport = transport
        self._rounds = rounds
        self._held = b""
        self._isOpen = True
        self.isPlainSocket = isinstance(transport, tcp.Server)
        self.outbox = Outbox(outlet, account)
        sendPromptly(transport)
        keepLittleUnsent(transport)
        transport.registerProducer(self.outbox, True)

    def write(self, data: bytes) -> None:
        if self.isPlainSocket and not self._held and len(data) < _MAX_HELD:
            self._held = data
            self._rounds.beforeEnd(self.flush)
        else:
            self._held += data
            self.flush()

    def flush(self) -> None:
        data, self._held = self._held, b""
        if data:
            self.outbox.write(data)

    def end(self, isHalfClose: bool) -> None:
        """Close, perhaps only the writing half, once what has been flushed is sent."""
        self.outbox.whenSent(partial(self._close, isHalfClose))

    def _close(self, isHalfClose: bool) -> None:
        transport = self._transport
        if self._isOpen:
            self._isOpen = False
            # A transport does not close while it has a producer.
            transport.unregisterProducer()
        if isHalfClose and self.isPlainSocket:
            transport.loseWriteConnection()
        elif not (isHalfClose or transport.disconnecting):
            transport.loseConnection()
