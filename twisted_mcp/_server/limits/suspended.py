"""The calls that have stopped at a question, kept for the requests that bring their answers."""

from collections.abc import Callable
from typing import Any, Protocol

import msgspec
from twisted.internet.defer import Deferred, DeferredList, succeed

from ..._async.cancellation import atMost
from ..._async.once import Once
from ..._wire.errors import INTERNAL_ERROR, ProtocolError
from .limiter import Allowance, ClientKey

# A handler's local variables cannot be weighed, so these are counted.
MAX_SUSPENDED = 4096
MAX_WAITING_THREADS = 256


class Suspendable(Protocol):
    """A call that can wait for an answer."""

    @property
    def awaitsRetry(self) -> bool:
        """Whether its answers come in a new request, which a drain has to wait for."""

    @property
    def channel(self) -> object:
        """That of its latest request."""

    def abort(self, error: ProtocolError) -> None: ...

    def takeBack(self) -> None:
        """Its bytes are wanted."""


# Picks calls by their channels.
Which = Callable[[object], bool]


class _Kept(msgspec.Struct, frozen=True):
    """A call, its client, and the allowances that it counts in."""

    call: Any
    clientKey: ClientKey
    allowances: tuple[Allowance, ...]
    ended: Once[None] = msgspec.field(default_factory=Once)


class SuspendedCalls:
    """Keeps each call by its key, from its first question until it has ended."""

    def __init__(self) -> None:
        self._calls = Allowance(MAX_SUSPENDED)
        self._threads = Allowance(MAX_WAITING_THREADS)
        self._kept: dict[str, _Kept] = {}

    def __len__(self) -> int:
        return len(self._kept)

    def has(self, clientKey: ClientKey) -> bool:
        return self._calls.of(clientKey) > 0

    def get(self, key: str) -> Any:
        return self._kept[key].call if key in self._kept else None

    def add(self, key: str, call: Suspendable, clientKey: ClientKey, hasThread: bool) -> None:
        """Raises `ProtocolError` if there is no room for one that is not here yet."""
        if key in self._kept:
            return
        allowances = (self._calls, self._threads) if hasThread else (self._calls,)
        if not all(each.hasRoom(clientKey) for each in allowances):
            raise stopped("too many calls wait for answers")
        for each in allowances:
            each.add(clientKey)
        self._kept[key] = _Kept(call, clientKey, allowances)

    def remove(self, key: str) -> None:
        if (kept := self._kept.pop(key, None)) is not None:
            for each in kept.allowances:
                each.add(kept.clientKey, -1)
            kept.ended.fire(None)

    def whenAnswered(self, which: Which, reactor: Any, seconds: float) -> Deferred[None]:
        """Fires once those that need a further request have ended, or after `seconds`."""
        ends = [each.ended.wait() for each in self._awaitingRetry(which) if seconds > 0]
        ended = DeferredList(ends, consumeErrors=True)
        return atMost(reactor, seconds, ended) if ends else succeed(None)

    def abort(self, which: Which) -> None:
        for each in self._awaitingRetry(which):
            each.call.abort(stopped("the server is shutting down"))

    def _awaitingRetry(self, which: Which) -> list[_Kept]:
        return [it for it in self._kept.values() if it.call.awaitsRetry and which(it.call.channel)]


def stopped(cause: str) -> ProtocolError:
    """Not `busy`, since sending the request again would repeat what it has done."""
    return ProtocolError(
        INTERNAL_ERROR, f"{cause}, so the call was stopped; it may have partly run"
    )
