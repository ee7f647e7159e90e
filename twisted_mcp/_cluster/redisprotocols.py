"""txredisapi's two protocols, as `Redis` needs them."""

from typing import Any

import txredisapi  # type: ignore[import-untyped]
from twisted.python.failure import Failure

from .._async.internals import enlargeTransfers, sendPromptly

# All clients share this connection, so it must move more in a turn than any one of them does.
_TRANSFER_BYTES = 2**22


class Commands(txredisapi.RedisProtocol):  # type: ignore[misc]
    """Reads all that has arrived at once.

    txredisapi waits a turn of the reactor after every string, so a busy process would fall behind.
    """

    Refusal, Loss = txredisapi.ResponseError, txredisapi.ConnectionError
    # Why the connection ended.
    cause: BaseException | None = None
    # How many times something has arrived.
    arrivals = 0
    _rest = b""

    def makeConnection(self, transport: Any) -> None:
        sendPromptly(transport)
        enlargeTransfers(transport, _TRANSFER_BYTES)
        super().makeConnection(transport)

    def dataReceived(self, data: bytes) -> None:
        self.arrivals += 1
        while data:
            super().dataReceived(data)
            data, self._rest = self._rest, b""

    def setLineMode(self, extra: bytes = b"") -> None:
        super().setLineMode()
        self._rest = extra

    def connectionLost(self, why: Failure) -> None:
        self.cause = why.value
        super().connectionLost(why)


class Events(Commands, txredisapi.SubscriberProtocol):  # type: ignore[misc]
    """The same, for the connection that subscribes."""
