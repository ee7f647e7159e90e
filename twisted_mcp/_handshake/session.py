"""A session that also serves the revisions that open with `initialize`."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace
from twisted.internet.defer import Deferred
from twisted.python.failure import Failure

from .._server.catalog import MAX_URI_LENGTH, Catalog, authorize
from .._server.dispatch.dispatcher import Dispatcher
from .._server.dispatch.session import ServerSession, checkedLevel, checkVersion, notStateless
from .._server.limits.budget import Holding, weightOf
from .._server.methods.identity import Identity
from .._server.notices.subscriptions import Subscriptions
from .._server.party import Party
from .._server.requests.exchange import Channel, Exchange, Outcome, eventually
from .._server.requests.methodtable import Era
from .._server.requests.openrequests import OpenRequests
from .._server.requests.request import ClientRequest
from .._server.settings import CoreSettings
from .._toolset.caller import Caller, Peer
from .._toolset.tools import toolError
from .._wire.codec import JSON
from .._wire.errors import INVALID_REQUEST, MISSING_CAPABILITY, ProtocolError
from .._wire.messages import VERSION, idOf, optional, present, required
from .._wire.revisions import NEWEST_HANDSHAKE, REVISIONS
from .batch import MAX_BATCH, Batch
from .lowering import lowerError, lowerResult
from .questions import PendingQuestions
from .watch import Watch

# Until `logging/setLevel` the choice is the server's.
DEFAULT_LOG_LEVEL = "info"

# Passes a change of a session's state to wherever else the session lives.
Replicate = Callable[[JSON], Deferred[None]]


class HandshakeSession(ServerSession):
    """Serves both eras: each request's `_meta` says which it belongs to.

    `home` takes the messages that belong to no request. `peer` is what `initialize` said, if that
    is known from elsewhere, and is charged for while the session has a home.
    """

    _origin: Party

    def __init__(
        self,
        requests: OpenRequests,
        dispatcher: Dispatcher,
        origin: Party,
        identity: Identity,
        catalog: Catalog,
        subscriptions: Subscriptions,
        reactor: Any,
        settings: CoreSettings,
        evict: Callable[[], object],
        home: Channel | None,
        peer: Peer | None,
        replicate: Replicate | None,
    ) -> None:
        super().__init__(requests, dispatcher, origin)
        self._identity = identity
        self._catalog = catalog
        self._subscriptions = subscriptions
        self._reactor = reactor
        self._settings = settings
        self._evict = evict
        self._saidBytes = 0
        self._home = home
        self.peer = peer
        self._replicate = replicate
        # Middleware may name a caller for a request, but sees no notification.
        self._initializer: Caller | None = None

    # A stateless client has no use for these three.
    @cached_property
    def questions(self) -> PendingQuestions:
        return PendingQuestions(self._reactor, self._settings, self._home)

    @cached_property
    def watch(self) -> Watch:
        share = self.requests.share
        return Watch(self._subscriptions, self._reactor, share, self._origin, self._holding)

    @cached_property
    def _holding(self) -> Holding:
        return Holding(self.requests.share, None if self._home is None else self._takeBack)

    def close(self) -> None:
        self._home = None
        self.questions.close()
        super().close()
        self.watch.end()
        self.peer = None
        self._holding.resize(0)

    def apply(self, change: JSON, channel: Channel, caller: Caller | None) -> None:
        """Make a change to the session: `watch` has URIs, `unwatch` one, and `level` a level."""
        for uri in change.get("watch", ()):
            self.watch.add(uri, channel, caller, self.peer)
        if "unwatch" in change:
            self.watch.remove(change["unwatch"])
        if "level" in change and self.peer is not None:
            self.peer = replace(self.peer, logLevel=change["level"])

    def _serveEarlierRevision(self, exchange: Exchange, params: JSON, meta: JSON) -> Outcome:
        method = exchange.method
        self._holding.moved()
        if VERSION in meta:
            checkVersion(meta[VERSION])
        if method == "initialize":
            # At once, since requests that follow in the same write do not wait for the answer.
            peer = _negotiate(params)
            if self._home is not None:
                before, self._saidBytes = self._saidBytes, weightOf(params)
                self._holding.resize(self._holding.size - before + self._saidBytes)
            self.peer = peer
        elif self.peer is None and (method != "ping" or VERSION in meta):
            raise notStateless(meta)
        peer, share = self.peer or Peer(NEWEST_HANDSHAKE, {}), self.requests.share
        caller = exchange.caller
        request = ClientRequest(exchange, share, method, params, meta, caller, peer, self._origin)
        try:
            outcome = self._dispatch(request)
        except ProtocolError as error:
            return self._lowerFailure(request, error)
        if method == "initialize" and isinstance(outcome, Deferred):
            outcome.addErrback(self._uninitialize)
        if isinstance(outcome, dict) and "inputRequests" not in outcome:
            return lowerResult(outcome, peer.revision, method)
        return Deferred.fromCoroutine(self._converse(request, outcome))

    def _takeBack(self) -> None:
        if len(self.requests) > 0:
            self._holding.awaitClient(self._takeBack)
        else:
            self._evict()

    def _dispatch(self, request: ClientRequest) -> Outcome:
        own = OWN_METHODS.get(request.method)
        return self._dispatcher.dispatch(request, None if own is None else partial(own, self))

    async def _converse(self, request: ClientRequest, outcome: Outcome) -> JSON:
        """Put each round's questions to the client, and run the request again with the answers."""
        try:
            result = outcome if isinstance(outcome, dict) else await outcome
            while "inputRequests" in result and not request.exchange.settled:
                answers = await self.questions.ask(request, result["inputRequests"])
                more = {"inputResponses": answers, "requestState": result.get("requestState")}
                retry = replace(request, params=request.params | more)
                result = await eventually(self._dispatch, retry)
        except ProtocolError as error:
            return self._lowerFailure(request, error)
        return lowerResult(result, request.peer.revision, request.method)

    def _lowerFailure(self, request: ClientRequest, error: ProtocolError) -> JSON:
        if error.code == MISSING_CAPABILITY and request.method == "tools/call":
            # These revisions have no such code, and a model can act on a tool's error.
            return toolError(error.message)
        raise lowerError(error)

    def _uninitialize(self, failure: Failure) -> Failure:
        """Middleware has refused `initialize`, or failed on it."""
        self.peer = None
        return failure

    def _receiveResponse(self, response: JSON) -> None:
        self.questions.receive(response)

    def _receiveNotification(self, method: str, caller: Caller | None) -> None:
        if method == "notifications/initialized" and self._home and self.peer:
            # A full server goes on serving this client, without list changes.
            with suppress(ProtocolError):
                self.watch.begin(self._home, caller or self._initializer, self.peer)

    def _receiveMalformed(
        self, message: Any, error: ProtocolError, channel: Channel, size: int, caller: Caller | None
    ) -> bool:
        if self.questions.awaits(idOf(message)) and type(message.get("method")) is not str:
            self.questions.lose(idOf(message), "it has no result or error, or has a method too")
            return False
        if not (type(message) is list and message and self.peer and self.peer.revision.batches):
            return super()._receiveMalformed(message, error, channel, size, caller)
        if isinstance(channel, Batch) or len(message) > MAX_BATCH:
            reason = f"a batch holds at most {MAX_BATCH} single messages"
            error = ProtocolError(INVALID_REQUEST, reason)
            return super()._receiveMalformed(None, error, channel, size, caller)
        batch = Batch(channel, self.requests.share)
        size //= len(message)
        requests = sum(
            batch.turnsAway(each) or self.receive(each, batch, size, caller) for each in message
        )
        batch.expect(requests)
        return requests > 0

    def _initialize(self, request: ClientRequest) -> JSON:
        self._initializer = request.caller
        return present(
            protocolVersion=request.peer.revision.name,
            capabilities=self._identity.capabilities(Era.HANDSHAKE),
            serverInfo=self._identity.introduction(request),
            instructions=self._identity.instructions(request),
        )

    def _ping(self, request: ClientRequest) -> JSON:
        return {}

    def _setLevel(self, request: ClientRequest) -> Outcome:
        return self._change(request, {"level": checkedLevel(request.params.get("level"))})

    def _subscribe(self, request: ClientRequest) -> Outcome:
        uri = required(request.params, "uri", str)
        if found := self._catalog.resourceAt(uri):
            authorize(request, found[0])
        return self._change(request, {"watch": [uri]})

    def _unsubscribe(self, request: ClientRequest) -> Outcome:
        uri = required(request.params, "uri", str)
        return self._change(request, {"unwatch": uri[: MAX_URI_LENGTH + 1]})

    def _change(self, request: ClientRequest, change: JSON) -> Outcome:
        self.apply(change, self._home or request.exchange.channel, request.caller)
        if self._replicate is None:
            return {}
        return self._replicate(change).addCallback(lambda _: {})


# The methods that act on a session, and so are not in the server's table.
OWN_METHODS: dict[str, Callable[[HandshakeSession, ClientRequest], Outcome]] = {
    "initialize": HandshakeSession._initialize,
    "ping": HandshakeSession._ping,
    "logging/setLevel": HandshakeSession._setLevel,
    "resources/subscribe": HandshakeSession._subscribe,
    "resources/unsubscribe": HandshakeSession._unsubscribe,
}


def _negotiate(params: JSON) -> Peer:
    revision = REVISIONS.get(required(params, "protocolVersion", str))
    if revision is None or revision.stateless:
        revision = NEWEST_HANDSHAKE
    capabilities = optional(params, "capabilities", dict)
    return Peer(revision, capabilities, params.get("clientInfo"), DEFAULT_LOG_LEVEL)
