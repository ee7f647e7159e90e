"""Talking to the other processes that serve the same endpoint."""

from collections.abc import Callable
from secrets import token_hex
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, TimeoutError, maybeDeferred
from twisted.logger import Logger

from .._wire.codec import JSON, decode, encode
from .._wire.errors import BUSY, ProtocolError
from ..interfaces import IBus

_log = Logger("twisted_mcp")

ANSWER_SECONDS = 3.0


class Cluster:
    """Named events on a bus. With no bus, there is nobody to tell."""

    def __init__(self, reactor: Any, isShared: bool) -> None:
        self._reactor = reactor
        self._bus: IBus | None = None
        self._name = ""
        self._handlers: dict[str, list[Callable[[JSON], JSON | None]]] = {}
        self._asking: dict[str, Deferred[JSON | None]] = {}
        self.isShared = isShared

    async def start(self, bus: IBus | None, missed: Callable[[], object]) -> None:
        if bus is not None:
            # Not before: processes that fork from one parent must differ.
            self._name = token_hex(8)
            await maybeDeferred(bus.connect, self._receive, missed)
            self._bus = bus

    async def stop(self) -> None:
        bus, self._bus = self._bus, None
        if bus is not None:
            await maybeDeferred(bus.disconnect)

    def on(self, kind: str, handler: Callable[[JSON], JSON | None]) -> None:
        """Hear the other processes' events. What `handler` returns answers an `ask`."""
        self._handlers.setdefault(kind, []).append(handler)

    def tell(self, kind: str, **fields: Any) -> Deferred[None]:
        """Fires when the bus has the event, or fails with `ProtocolError`."""
        return Deferred.fromCoroutine(self._publish({"kind": kind, "from": self._name, **fields}))

    def mention(self, kind: str, **fields: Any) -> None:
        """Like `tell`, where nobody is waiting to hear of a failure."""
        if self.isShared:
            self.tell(kind, **fields).addErrback(lambda failure: failure.trap(ProtocolError))

    async def ask(self, kind: str, **fields: Any) -> JSON | None:
        """The first answer, or `None` if no process has one."""
        ticket = token_hex(8)
        answer = self._asking[ticket] = Deferred()
        try:
            await self.tell(kind, ticket=ticket, **fields)
            return await answer.addTimeout(ANSWER_SECONDS, self._reactor)
        except TimeoutError:
            return None
        finally:
            self._asking.pop(ticket, None)

    async def _publish(self, event: JSON) -> None:
        if self._bus is None:
            raise ProtocolError(BUSY, "the other processes cannot be reached yet")
        try:
            await maybeDeferred(self._bus.publish, encode(event))
        except CancelledError:
            raise
        except Exception as error:
            raise ProtocolError(BUSY, f"the other processes cannot be reached: {error}") from None

    def _receive(self, data: bytes) -> None:
        with _log.failuresHandled("An event from another process could not be handled"):
            event = decode(data)
            if event["from"] == self._name:
                return
            if event["kind"] == "answer" and event["to"] in self._asking:
                self._asking.pop(event["to"]).callback(event["answer"])
            for handler in self._handlers.get(event["kind"], ()):
                answer = handler(event)
                if answer is not None and "ticket" in event:
                    self.mention("answer", to=event["ticket"], answer=answer)
