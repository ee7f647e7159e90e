"""The writing half of a connection."""

from collections.abc import Callable
from functools import partial
from typing import Any

from twisted.internet import tcp

from ..._async.internals import keepLittleUnsent, sendPromptly, writeAtOnce
from ..._server.limits.budget import Account
from ..._server.limits.outbox import Outbox
from .rounds import Rounds

# More than this is written at once, so that `outbox` soon knows of a peer that does not read.
_MAX_HELD = 2**14


class ConnectionOutput:
    """Writes to a transport, by its `outbox`. A plain socket is written to with a round."""

    __slots__ = ("_held", "_isOpen", "_rounds", "_transport", "isPlainSocket", "outbox")

    def __init__(
        self,
        transport: Any,
        account: Account,
        rounds: Rounds,
        drop: Callable[[], object],
        onRead: Callable[[], object],
    ) -> None:
        self._transport = transport
        self._rounds = rounds
        self._held = b""
        self._isOpen = True
        self.isPlainSocket = isinstance(transport, tcp.Server)
        write = partial(writeAtOnce, transport) if self.isPlainSocket else transport.write
        self.outbox = Outbox(write, account, drop, onRead)
        sendPromptly(transport)
        keepLittleUnsent(transport)
        transport.registerProducer(self.outbox, True)

    def write(self, data: bytes) -> None:
        if self.isPlainSocket and not self._held and len(data) < _MAX_HELD:
            self._held = data
            self._rounds.beforeEnd(self._flush)
        else:
            self._held += data
            self._flush()

    def end(self, then: Callable[[], object]) -> None:
        """Nothing more will be written. `then` may close the transport."""
        self._flush()
        self.outbox.whenSent(partial(self._sent, then))

    def _sent(self, then: Callable[[], object]) -> None:
        if self._isOpen:
            self._isOpen = False
            # A transport does not close while it has a producer.
            self._transport.unregisterProducer()
        then()

    def _flush(self) -> None:
        data, self._held = self._held, b""
        if data:
            self.outbox.write(data)
