"""The messages of one client: which era each belongs to, and which requests are open."""

from __future__ import annotations

from collections.abc import Hashable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any

from twisted.internet.defer import Deferred, succeed
from twisted.python.failure import Failure

from .._handshake.batch import MAX_BATCH, Batch
from .._handshake.session import Handshake, checkedLevel
from .._toolset.caller import Caller, Peer
from .._wire.codec import JSON, quoted
from .._wire.errors import (
    BUSY,
    INVALID_PARAMS,
    INVALID_REQUEST,
    UNSUPPORTED_VERSION,
    ProtocolError,
)
from .._wire.messages import (
    CANCELLED,
    CAPABILITIES,
    CLIENT_INFO,
    LOG_LEVEL,
    VERSION,
    Kind,
    RequestId,
    classify,
    errorReply,
    idOf,
    isId,
    optional,
    required,
)
from .._wire.revisions import REVISIONS, STATELESS
from .exchange import Channel, Exchange, Outcome
from .limiter import Limiter

if TYPE_CHECKING:
    from .dispatcher import Core

_REQUEST = Kind.REQUEST


def shuttingDown() -> ProtocolError:
    return ProtocolError(BUSY, "the server is shutting down")


class Session:
    """A connection's requests, or those of an HTTP session, or one stateless HTTP request."""

    draining = False
    # While a request is being served and is not yet in `pending`: the drains that it has begun.
    _postponed: list[Deferred[None]] | None = None

    def __init__(
        self,
        core: Core,
        origin: Hashable,
        share: Limiter | None = None,
        home: Channel | None = None,
    ) -> None:
        self.core = core
        # Who this is, failing a caller, as far as the transport can tell.
        self.origin = origin
        # The same, where others compete with it for the limits.
        self.rival = None if share is None else origin
        self.gates = (core.gate,) if share is None else (share, core.gate)
        # Where messages go that belong to no request.
        self.home = home
        self.pending: dict[RequestId, Exchange] = {}
        self._drained: list[Deferred[None]] = []

    @cached_property
    def handshake(self) -> Handshake:
        return Handshake(self)

    def receive(
        self, message: Any, channel: Channel, size: int, caller: Caller | None = None
    ) -> bool:
        """Act on a decoded message. True if `channel.reply` has been or will be called, once."""
        try:
            kind = classify(message)
        except ProtocolError as error:
            if type(message) is list and self._takesBatch(message):
                return self._receiveBatch(message, channel, size, caller)
            channel.reply(errorReply(idOf(message), error))
            return True
        if kind is _REQUEST:
            exchange = Exchange(self, channel, message["id"], message["method"], size, caller)
            self._serve(exchange, message)
            return True
        if kind is Kind.RESPONSE:
            self.handshake.inquiries.receive(message)
        else:
            self._notified(message["method"], message.get("params"), caller)
        return False

    def drain(self, timeout: float) -> Deferred[None]:
        """Take no more requests. Fires when the open ones are answered, by an error if need be."""
        self.draining = True
        if self._postponed is not None:
            # A handler is closing the server, and its own answer has yet to go.
            self._postponed.append(Deferred())
            return self._postponed[-1].addCallback(lambda _: self.drain(timeout))
        for exchange in list(self.pending.values()):
            if exchange.conclude is not None:
                exchange.conclude()
        if timeout <= 0:
            self.cancel(shuttingDown())
        if not self.pending:
            return succeed(None)
        timer = self.core.reactor.callLater(timeout, self.cancel, shuttingDown())
        drained: Deferred[None] = Deferred()
        self._drained.append(drained)
        return drained.addCallback(lambda _: timer.cancel() if timer.active() else None)

    def cancel(self, error: ProtocolError | None = None) -> None:
        """Stop every open request."""
        # Newest first, so that a freed slot does not start a queued call only to cancel it.
        for exchange in reversed(list(self.pending.values())):
            exchange.cancel(error)

    def close(self) -> None:
        """The client is gone."""
        self.draining = True
        self.home = None
        self.cancel()
        self.handshake.stopWatching()

    def opened(self, exchange: Exchange) -> None:
        self.pending[exchange.id] = exchange
        for gate in self.gates:
            gate.hold(exchange.size)

    def forget(self, exchange: Exchange) -> None:
        del self.pending[exchange.id]
        for gate in self.gates:
            gate.drop(exchange.size)

    def checkDrained(self) -> None:
        while self._drained and not self.pending:
            self._drained.pop().callback(None)

    def _serve(self, exchange: Exchange, message: JSON) -> None:
        postponed = self._postponed = []
        try:
            outcome = self._begin(exchange, message)
        except Exception:
            exchange.fail(Failure())
        else:
            if isinstance(outcome, dict):
                exchange.answer(outcome)
            else:
                exchange.wait(outcome)
        finally:
            self._postponed = None
        for drain in postponed:
            drain.callback(None)

    def _begin(self, exchange: Exchange, message: JSON) -> Outcome:
        core = self.core
        if core.settings.logRequests:
            exchange.began = core.reactor.seconds()
        exchange.params = params = optional(message, "params", dict)
        exchange.meta = meta = optional(params, "_meta", dict)
        if exchange.id in self.pending:
            raise ProtocolError(INVALID_REQUEST, f"the id {quoted(exchange.id)} is still in use")
        if self.draining:
            raise shuttingDown()
        for gate in self.gates:
            gate.admit(exchange.size)
        if meta.get(VERSION) != STATELESS.name:
            if VERSION in meta:
                self._checkHandshakeVersion(meta, exchange.method)
            return self.handshake.serve(exchange)
        level = meta.get(LOG_LEVEL)
        exchange.peer = Peer(
            STATELESS,
            required(meta, CAPABILITIES, dict),
            meta.get(CLIENT_INFO),
            None if level is None else checkedLevel(level),
        )
        return core.serve(exchange)

    def _checkHandshakeVersion(self, meta: JSON, method: str) -> None:
        version = meta[VERSION]
        if type(version) is not str:
            raise ProtocolError(INVALID_PARAMS, f'"{VERSION}" must be a string')
        if version not in REVISIONS:
            raise unsupportedVersion(version, "is not supported", list(REVISIONS))
        if self.handshake.peer is None and method != "initialize":
            raise unsupportedVersion(version, "needs initialize first", [STATELESS.name])

    def _notified(self, method: str, params: Any, caller: Caller | None) -> None:
        if method == CANCELLED and type(params) is dict:
            id = params.get("requestId")
            if isId(id) and id in self.pending:
                self.pending[id].cancel()
        elif method == "notifications/initialized" and self.home and self.handshake.peer:
            # A full server goes on serving this client, without list changes.
            with suppress(ProtocolError):
                self.handshake.watch(self.home, caller)

    def _takesBatch(self, messages: list[Any]) -> bool:
        peer = self.handshake.peer
        return peer is not None and peer.revision.batches and bool(messages)

    def _receiveBatch(
        self, messages: list[Any], channel: Channel, size: int, caller: Caller | None
    ) -> bool:
        if isinstance(channel, Batch) or len(messages) > MAX_BATCH:
            error = ProtocolError(
                INVALID_REQUEST, f"a batch holds at most {MAX_BATCH} single messages"
            )
            channel.reply(errorReply(None, error))
            return True
        batch = Batch(channel)
        requests = sum(
            self.receive(each, batch, size // len(messages), caller) for each in messages
        )
        batch.expect(requests)
        return requests > 0


def unsupportedVersion(version: str, reason: str, supported: list[str]) -> ProtocolError:
    data = {"supported": supported, "requested": version[:100]}
    return ProtocolError(UNSUPPORTED_VERSION, f"protocol version {quoted(version)} {reason}", data)
