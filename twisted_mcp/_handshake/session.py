"""The one adapter between the revisions that open with `initialize` and the stateless core."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import attrs
from twisted.internet.defer import Deferred

from .._server.catalog import MAX_URI_LENGTH
from .._server.exchange import Channel, Exchange, Outcome, eventually
from .._server.invocation import authorize
from .._server.methods import SHARED_METHODS, Method
from .._server.subscriptions import Subscriber
from .._server.throttle import Throttle
from .._toolset.caller import Caller, Peer
from .._toolset.tools import toolError
from .._wire.codec import JSON, quoted
from .._wire.errors import INVALID_PARAMS, MISSING_CAPABILITY, ProtocolError
from .._wire.messages import (
    CAPABILITIES,
    LIST_FILTERS,
    LOG_LEVELS,
    RESOURCE_UPDATED,
    VERSION,
    optional,
    present,
    required,
)
from .._wire.revisions import NEWEST_HANDSHAKE, REVISIONS
from .lowering import lowerError, lowerResult
from .questions import PendingQuestions

if TYPE_CHECKING:
    from .._server.session import Session

_BEFORE_HANDSHAKE = ("initialize", "ping")
# Until `logging/setLevel` the choice is the server's.
DEFAULT_LOG_LEVEL = "info"


class Handshake:
    """What a session of the handshake era remembers."""

    def __init__(self, session: Session) -> None:
        self._session = session
        self.peer: Peer | None = None
        self.onChange: Callable[[JSON], Deferred[None]] | None = None
        self.inquiries = PendingQuestions(session.core)
        self._subscriber: Subscriber | None = None

    def serve(self, exchange: Exchange) -> Outcome:
        if self.peer is None and exchange.method not in _BEFORE_HANDSHAKE:
            raise ProtocolError(
                INVALID_PARAMS,
                f'send initialize first, or put "{VERSION}" and "{CAPABILITIES}" in params._meta',
            )
        params, caller = exchange.params, exchange.caller
        if exchange.method == "initialize":
            # At once, since requests that follow in the same write do not wait for the answer.
            self.peer = _negotiate(params)
        exchange.peer = self.peer or Peer(NEWEST_HANDSHAKE, {})
        try:
            outcome = exchange.core.dispatch(exchange, _METHODS)
        except ProtocolError as error:
            return _lowerFailure(exchange, error)
        if isinstance(outcome, dict) and "inputRequests" not in outcome:
            return lowerResult(outcome, exchange.peer.revision)
        return Deferred.fromCoroutine(self._converse(exchange, params, caller, outcome))

    @property
    def caller(self) -> Caller | None:
        return self._subscriber.caller if self._subscriber else None

    def watch(self, channel: Channel, caller: Caller | None) -> Subscriber:
        """Send change notices to `channel`. These clients get list changes without asking."""
        hub = self._session.core.hub
        if self._subscriber is None:
            outbox = Throttle(self._session.core.reactor, channel.send, channel.congested)
            subscriber = Subscriber(caller, outbox, self._session.rival)
            hub.join(subscriber)
            self._subscriber = subscriber
            for method in LIST_FILTERS.values():
                hub.subscribe(subscriber, (method, None))
        self._subscriber.caller = caller
        return self._subscriber

    def watched(self) -> list[str]:
        return [uri for _, uri in self._subscriber.topics if uri] if self._subscriber else []

    def change(self, exchange: Exchange, **change: Any) -> Outcome:
        """Apply a change here, and then wherever else the session lives."""
        self.apply(change, self._session.home or exchange.channel, exchange.caller)
        return {} if self.onChange is None else self.onChange(change).addCallback(lambda _: {})

    def apply(self, change: JSON, channel: Channel, caller: Caller | None) -> None:
        hub = self._session.core.hub
        for uri in change.get("watch", ()):
            hub.subscribe(self.watch(channel, caller), (RESOURCE_UPDATED, uri))
        if "unwatch" in change and self._subscriber is not None:
            hub.unsubscribe(self._subscriber, (RESOURCE_UPDATED, change["unwatch"]))
        if "level" in change and self.peer is not None:
            self.peer = attrs.evolve(self.peer, logLevel=change["level"])

    def stopWatching(self) -> None:
        subscriber, self._subscriber = self._subscriber, None
        if subscriber is not None:
            self._session.core.hub.leave(subscriber)
            subscriber.outbox.close(flush=False)

    async def _converse(
        self, exchange: Exchange, params: JSON, caller: Caller | None, outcome: Outcome
    ) -> JSON:
        """Put each round's questions to the client, and run the request again with the answers."""
        try:
            result = outcome if isinstance(outcome, dict) else await outcome
            while "inputRequests" in result and not exchange.settled:
                answers = await self.inquiries.ask(exchange, result["inputRequests"])
                state = result.get("requestState")
                exchange.caller = caller
                exchange.params = params | {"inputResponses": answers, "requestState": state}
                result = await eventually(exchange.core.dispatch, exchange, _METHODS)
        except ProtocolError as error:
            return _lowerFailure(exchange, error)
        return lowerResult(result, exchange.peer.revision)


def _lowerFailure(exchange: Exchange, error: ProtocolError) -> JSON:
    if error.code == MISSING_CAPABILITY and exchange.method == "tools/call":
        # These revisions have no such code, and a model can act on a tool's error.
        return toolError(error.message)
    if exchange.method == "initialize":
        exchange.session.handshake.peer = None
    raise lowerError(error)


def _negotiate(params: JSON) -> Peer:
    revision = REVISIONS.get(required(params, "protocolVersion", str))
    if revision is None or revision.stateless:
        revision = NEWEST_HANDSHAKE
    capabilities = optional(params, "capabilities", dict)
    return Peer(revision, capabilities, params.get("clientInfo"), DEFAULT_LOG_LEVEL)


def _initialize(exchange: Exchange) -> JSON:
    core = exchange.core
    return present(
        protocolVersion=exchange.peer.revision.name,
        capabilities=core.capabilities(),
        serverInfo=core.introduction(),
        instructions=core.describe(),
    )


def _setLevel(exchange: Exchange) -> Outcome:
    level = checkedLevel(exchange.params.get("level"))
    return exchange.session.handshake.change(exchange, level=level)


def checkedLevel(level: object) -> str:
    if isinstance(level, str) and level in LOG_LEVELS:
        return level
    reason = f"the log level {quoted(level)} is unknown; expected one of: {', '.join(LOG_LEVELS)}"
    raise ProtocolError(INVALID_PARAMS, reason)


def _subscribe(exchange: Exchange) -> Outcome:
    uri = required(exchange.params, "uri", str)
    if found := exchange.core.catalog.resourceAt(uri):
        authorize(exchange, found[0])
    return exchange.session.handshake.change(exchange, watch=[uri])


def _unsubscribe(exchange: Exchange) -> Outcome:
    uri = required(exchange.params, "uri", str)
    return exchange.session.handshake.change(exchange, unwatch=uri[: MAX_URI_LENGTH + 1])


_METHODS: dict[str, Method] = SHARED_METHODS | {
    "initialize": _initialize,
    "ping": lambda exchange: {},
    "logging/setLevel": _setLevel,
    "resources/subscribe": _subscribe,
    "resources/unsubscribe": _unsubscribe,
}
