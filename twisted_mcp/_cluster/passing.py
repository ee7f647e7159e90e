"""Passing a request to the one process that can serve it.

The process that the client has reached keeps the request open, and has put it through the user's
middleware and into the log. The other serves it under its own limits, and sends back its progress,
its logs and its reply. A request is sent only once. If either process goes, the other ends it.

The messages on its conduit are:

    out     request    the request
            again      what a handshake-era request brings when it comes round with answers
    back    message    a notification
            asks       a handshake-era request's questions; it stays open meanwhile
            withdrawn  those are no longer wanted
            reply      the reply, with the `cause` of a failure that it does not show
            elsewhere  nothing was done, since this is not the process for it
"""

from collections.abc import Callable
from typing import Any, cast

from msgspec.structs import replace
from twisted.internet.defer import Deferred, fail
from twisted.python.failure import Failure

from .._async.cancellation import atMost
from .._handshake.lowering import lowerError
from .._schema.compiler import ANYTHING
from .._server.dispatch.dispatcher import Dispatcher
from .._server.limits.shares import Share, Shares, clientOf
from .._server.parts import GRACE_SECONDS, Part
from .._server.party import Party
from .._server.requests.endings import Cause
from .._server.requests.exchange import Exchange, eventually
from .._server.requests.methodtable import Era, Method, MethodTable
from .._server.requests.openrequests import OpenRequests
from .._server.requests.request import ClientRequest
from .._server.running.requeststate import RequestState, alreadyUsed
from .._server.running.waiting import Suspensions
from .._toolset.caller import Caller, Peer
from .._wire.codec import JSON, Unencodable, dumps, parse
from .._wire.errors import (
    BUSY,
    INTERNAL_ERROR,
    INVALID_PARAMS,
    RATE_LIMITED,
    ProtocolError,
    shuttingDown,
)
from .._wire.messages import optional
from .._wire.revisions import REVISIONS, STATELESS
from .cluster import Cluster
from .conduits import Conduit, Conduits

_RESUME = "call/resume"
_UNREACHABLE = "the process that ran this call cannot be reached, and it may have run"


class Elsewhere(ProtocolError):
    """Nothing was done, since this is not the process for the request."""

    def __init__(self) -> None:
        super().__init__(BUSY, "the process that must serve this is changing; try again later")


class Gone(Elsewhere):
    """Nothing was sent, since the process does not answer."""


class _Passed:
    """A request at the process that its client has reached."""

    conduit: Conduit

    def __init__(self, exchange: Exchange, reactor: Any) -> None:
        self._exchange = exchange
        self._reactor = reactor
        # What waits for the result of this round, and how the request ended if nothing did.
        self._turn: Deferred[JSON] | None = None
        self._outcome: JSON | Failure | None = None
        self.isAsking = False

    def send(self, message: JSON) -> Deferred[JSON]:
        """Gives the result of the round that `message` begins."""
        self._turn = turn = Deferred[JSON](lambda _: self.conduit.abort())
        self.isAsking = False
        if self._outcome is not None:
            self._endTurn(self._outcome)
            return turn
        self._exchange.beginWork()
        self._exchange.setElsewhere(True)
        try:
            self.conduit.send(message)
        except Unencodable as error:
            self.conduit.abort()
            self._exchange.setElsewhere(False)
            return fail(ProtocolError(INVALID_PARAMS, f"the request {error}"))
        return turn

    def received(self, message: JSON, size: int) -> None:
        # A later release may have more causes.
        if message.get("cause") in list(Cause):
            self._exchange.blame(Cause(message["cause"]))
        if "message" in message:
            self._notify(message["message"])
        elif "asks" in message:
            self.isAsking = True
            self._endTurn(message["asks"])
        elif "withdrawn" in message:
            self._exchange.withdrawQuestions()
        elif "elsewhere" in message:
            self._exchange.retractWork()
            self._exchange.setElsewhere(False)
            self._end(Failure(Elsewhere()))
        elif (error := message["reply"].get("error")) is None:
            self._end(message["reply"]["result"])
        else:
            # The other process says so only if nothing was done there.
            if error["code"] in (BUSY, RATE_LIMITED):
                self._exchange.retractWork()
            self._end(Failure(ProtocolError(error["code"], error["message"], error.get("data"))))

    def lost(self) -> None:
        self._exchange.setElsewhere(False)
        self._exchange.blame(Cause.UNAVAILABLE)
        self._end(Failure(ProtocolError(INTERNAL_ERROR, _UNREACHABLE)))

    def _notify(self, message: JSON) -> None:
        exchange, params = self._exchange, message["params"]
        if message["method"] == "notifications/progress":
            exchange.updates(self._reactor).progress(params["progressToken"], params)
        elif message["method"] == "notifications/message":
            exchange.updates(self._reactor).log(params)
        else:
            exchange.channel.send(message)

    def _end(self, outcome: JSON | Failure) -> None:
        self.conduit.close()
        if self._turn is None:
            self._outcome = outcome
            self._exchange.withdrawQuestions()
        else:
            self._endTurn(outcome)

    def _endTurn(self, outcome: JSON | Failure) -> None:
        turn, self._turn = self._turn, None
        if turn is not None:
            turn.callback(outcome)


class _Served:
    """A request at the process that serves it, and the channel of its way back."""

    conduit: Conduit
    peerAddress = None
    _again: Deferred[JSON] | None = None
    _exchange: Exchange

    def __init__(
        self,
        requests: OpenRequests,
        caller: Caller | None,
        origin: Party | None,
        dispatch: Callable[[ClientRequest], Deferred[JSON]],
    ) -> None:
        self.requests = requests
        self._caller = caller
        self._origin = origin
        self._dispatch = dispatch

    def received(self, message: JSON, size: int) -> None:
        if "request" in message:
            self._begin(size, *message["request"])
        elif (again := self._again) is not None and not again.called:
            again.callback(message | {"size": size})

    def lost(self) -> None:
        self.requests.cancel()

    def send(self, message: JSON) -> None:
        self.conduit.send({"message": message})

    def reply(self, message: JSON | list[JSON] | None) -> None:
        if message is None:
            self.conduit.abort()
            return
        # Busy means that nothing was done, so the process that comes after this one can do it.
        isBusy = isinstance(message, dict) and message.get("error", {}).get("code") == BUSY
        if self._exchange.isElsewhere or (isBusy and self.requests.draining and not self._again):
            self.conduit.send({"elsewhere": True})
        else:
            record = self._exchange.record
            self.conduit.send({"reply": message, "cause": record and record.blamed})
        self.conduit.finish()

    def congested(self) -> bool:
        return self.conduit.isBehind

    def reconnect(self, delay: float) -> None:
        pass

    def _begin(self, size: int, method: str, params: JSON, said: list[Any]) -> None:
        def serve(exchange: Exchange) -> Deferred[JSON]:
            requests.admit(exchange)
            peer = Peer(REVISIONS[said[0]], *said[1:])
            asked = method, params, optional(params, "_meta", dict), caller, peer, self._origin
            request = ClientRequest(exchange, requests.share, *asked, isPassed=True)
            return Deferred.fromCoroutine(self._converse(request))

        requests, caller = self.requests, self._caller
        self._exchange = Exchange(requests, self, 0, method, params, caller, size)
        requests.serve(self._exchange, serve)

    async def _converse(self, request: ClientRequest) -> JSON:
        exchange, isStateless = request.exchange, request.peer.revision.stateless
        try:
            result = await self._dispatch(request)
            # In that era a call lasts only as long as its request.
            while "inputRequests" in result and not isStateless:
                self._again = Deferred()
                exchange.onWithdrawal(lambda: self.conduit.send({"withdrawn": True}))
                self.conduit.send({"asks": result})
                again = await self._again
                exchange.onWithdrawal(None)
                exchange.grow(again["size"])
                retry = replace(request, params=request.params | again["again"])
                result = await self._dispatch(retry)
        except ProtocolError as error:
            # Here, since an error's class does not cross.
            exchange.setElsewhere(isinstance(error, Elsewhere) and self._again is None)
            raise error if isStateless else lowerError(error) from None
        return result


class Passing(Part):
    """Both ends of that, for one process. `requestsFor` must show its requests to no log."""

    label = "the requests of other processes"

    def __init__(
        self,
        cluster: Cluster,
        dispatcher: Dispatcher,
        methods: MethodTable,
        shares: Shares,
        requestsFor: Callable[[Share], OpenRequests],
        suspensions: Suspensions,
    ) -> None:
        self._dispatcher = dispatcher
        self._methods = methods
        self._shares = shares
        self._requestsFor = requestsFor
        self._suspensions = suspensions
        self._conduits = Conduits(cluster, suspensions.reactor, self._accept)
        self._passed: dict[Exchange, _Passed] = {}
        self._served: set[_Served] = set()

    def methods(self) -> list[Method]:
        return [Method(_RESUME, self._resume, Era.NEITHER)]

    def isBusy(self) -> bool:
        return bool(self._served)

    def drain(self, seconds: float) -> Deferred[None]:
        """Others are still let in, since they bring answers, or are for a child that is in use."""

        async def emptied() -> None:
            while self._served:
                await next(iter(self._served)).conduit.closed.wait()

        for each in [each for each in self._served if len(each.requests)]:
            each.requests.drain(seconds)
        return atMost(self._suspensions.reactor, seconds, Deferred.fromCoroutine(emptied()))

    async def stop(self) -> None:
        for each in list(self._served):
            each.requests.refuseMore()
            each.requests.cancel(shuttingDown())
        await self._conduits.close(GRACE_SECONDS / 2)

    async def isAlive(self, process: str) -> bool:
        return await self._conduits.isAlive(process)

    def goOn(self, request: ClientRequest) -> Deferred[JSON] | None:
        """For a handshake-era request that was passed, and has come round with answers."""
        if (passed := self._passed.get(request.exchange)) is None or not passed.isAsking:
            return None
        brought = request.params.keys() & {"inputResponses", "requestState"}
        return passed.send({"again": {name: request.params[name] for name in brought}})

    async def send(self, request: ClientRequest, process: str) -> JSON:
        """Its result from that process. Raises `ProtocolError`, such as `Elsewhere` or `Gone`."""
        exchange, peer = request.exchange, request.peer
        passed = _Passed(exchange, self._suspensions.reactor)
        conduit = await self._conduits.open(process, request.share, passed, _whose(request))
        if conduit is None:
            raise Gone()
        passed.conduit = conduit
        if exchange not in self._passed:
            exchange.observe(lambda _: self._passed.pop(exchange).conduit.abort())
        self._passed[exchange] = passed
        said = [peer.revision.name, peer.capabilities, peer.client, peer.logLevel]
        return await passed.send({"request": [request.method, request.params, said]})

    def retry(self, request: ClientRequest, state: RequestState) -> Deferred[JSON | None]:
        """Take answers to the process that asked. Gives `None` if the call is gone."""

        def unknown(failure: Failure) -> None:
            failure.trap(Elsewhere)

        params = {
            "state": [state.process, state.key, state.round],
            "inputResponses": optional(request.params, "inputResponses", dict),
            "_meta": request.meta,
        }
        peer = replace(request.peer, revision=STATELESS)
        retry = replace(request, method=_RESUME, params=params, peer=peer)
        return Deferred.fromCoroutine(self.send(retry, state.process)).addErrback(unknown)

    def _resume(self, request: ClientRequest) -> Deferred[JSON]:
        process, key, round = request.params["state"]
        if (call := self._suspensions.calls.get(key)) is not None:
            answered = call.answer(request, round, request.params["inputResponses"])
            return cast("Deferred[JSON]", answered)
        isSpent = self._suspensions.states.isSpent(RequestState(process, key, round, None))
        raise alreadyUsed() if isSpent else Elsewhere()

    def _accept(self, id: str, process: str, whose: str) -> None:
        named, party, client = parse(whose)
        caller = Caller(*named) if named else None
        origin = party and (Party.named(party[0]) if party[0] else Party(isHost=party[1]))
        share = self._shares.of(clientOf(caller) if caller else client)
        served = _Served(self._requestsFor(share), caller, origin, self._dispatch)
        served.conduit = self._conduits.add(id, process, share, served)
        self._served.add(served)
        served.conduit.closed.wait().addCallback(lambda _: self._served.remove(served))

    def _dispatch(self, request: ClientRequest) -> Deferred[JSON]:
        method = self._methods.get(request.method)
        # One that no client has, such as our own, is in neither era's table.
        handle = method.handle if method is not None and not method.eras else None
        return eventually(self._dispatcher.dispatch, request, handle)


def _whose(request: ClientRequest) -> str:
    """As ASCII, since encoding mends a name that is not text, into what may be another's."""
    caller, origin, client = request.caller, request.origin, request.share.client
    named = caller and [
        caller.name,
        sorted(caller.scopes),
        ANYTHING.dump(caller.claims),
        caller.expires,
        *([] if caller.account is None else [caller.account]),
    ]
    party = origin and [origin.name, origin.isHost]
    # Limits go by an address, or else by the connection, which only this process knows.
    return dumps([named, party, client if isinstance(client, str) else hash(client)])
