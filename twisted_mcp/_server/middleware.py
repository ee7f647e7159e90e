"""Wrapping requests, and the rate limiter that does."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable, Sequence
from functools import partial
from typing import Any

import attrs
from twisted.internet.defer import CancelledError, Deferred, fail, maybeDeferred
from zope.interface import implementer

from .._toolset.caller import Caller
from .._wire.codec import JSON, decode, encode
from .._wire.errors import RATE_LIMITED, ProtocolError
from .._wire.messages import TARGETS, optional
from ..interfaces import IMiddleware
from .exchange import Exchange, Outcome, eventually

MAX_CLIENTS = 100_000


@attrs.define(eq=False)
class Request:
    """A request as middleware sees it. Changes to `params` and `caller` reach the handler."""

    params: JSON
    caller: Caller | None
    _exchange: Exchange = attrs.field(repr=False)

    @property
    def method(self) -> str:
        """Such as `tools/call`."""
        return self._exchange.method

    @property
    def id(self) -> int | str:
        """The JSON-RPC id."""
        return self._exchange.id

    @property
    def target(self) -> str | None:
        """The name of the tool or prompt, the URI of the resource, or the id of the task."""
        target = self.params.get(TARGETS.get(self.method, ""))
        return target if isinstance(target, str) else None

    @property
    def revision(self) -> str:
        """The revision of MCP that the client speaks."""
        return self._exchange.peer.revision.name


Proceed = Callable[[Request], Deferred[JSON]]
Middleware = Callable[[Request, Proceed], Any]


def throughMiddleware(
    layers: Sequence[Middleware | IMiddleware],
    exchange: Exchange,
    innermost: Callable[[Exchange], Outcome],
) -> Deferred[JSON]:
    unfinished: set[Deferred[JSON]] = set()

    def proceed(depth: int, request: Request) -> Deferred[JSON]:
        if depth < len(layers):
            return maybeDeferred(layers[depth], request, partial(proceed, depth + 1)).addCallback(
                _checked
            )
        if exchange.settled:
            # A layer swallowed the cancellation; the work must not start all the same.
            return fail(CancelledError())
        exchange.params, exchange.caller = request.params, request.caller
        exchange.meta = optional(request.params, "_meta", dict)
        work = eventually(innermost, exchange)
        unfinished.add(work)
        return work.addBoth(finished, work)

    def finished(outcome: Any, work: Deferred[JSON]) -> Any:
        unfinished.discard(work)
        if isinstance(outcome, dict) and exchange.method not in TARGETS:
            # Lists hold the server's own definitions, which a layer must not be able to change.
            return decode(encode(outcome))
        return outcome

    def stopAbandoned(outcome: Any) -> Any:
        for work in list(unfinished):
            work.addErrback(lambda failure: None).cancel()
        return outcome

    # Copied, so that a request that is run again for its questions starts from what was sent.
    params = {
        name: value.copy() if type(value) is dict else value
        for name, value in exchange.params.items()
    }
    return proceed(0, Request(params, exchange.caller, exchange)).addBoth(stopAbandoned)


def _checked(result: Any) -> JSON:
    if not isinstance(result, dict):
        raise TypeError(
            f"middleware must give a result, such as that of proceed(request), not {result!r}"
        )
    return result


@implementer(IMiddleware)
@attrs.define(eq=False)
class RateLimit:
    """Middleware that allows each client `calls` requests in `per` seconds, in bursts of as many.

    A client is a caller where there is authentication, and otherwise a connection or, over HTTP,
    an address. `key` can tell them apart in another way.
    """

    calls: int = attrs.field(validator=attrs.validators.gt(0))
    per: float = attrs.field(default=1.0, validator=attrs.validators.gt(0))
    methods: Collection[str] = attrs.field(
        default=("tools/call", "prompts/get", "resources/read", "completion/complete"), kw_only=True
    )
    key: Callable[[Request], Hashable] | None = attrs.field(default=None, kw_only=True)
    # When each client will have its whole allowance back, least recently seen first.
    _refilled: OrderedDict[Hashable, float] = attrs.field(factory=OrderedDict, init=False)

    def __call__(self, request: Request, proceed: Proceed) -> Deferred[JSON]:
        if request.method in self.methods:
            exchange = request._exchange
            client = request.caller.name if request.caller else exchange.session.origin
            self._spend(self.key(request) if self.key else client, exchange.core.reactor.seconds())
        return proceed(request)

    def _spend(self, client: Hashable, now: float) -> None:
        while self._refilled and (
            next(iter(self._refilled.values())) <= now or len(self._refilled) > MAX_CLIENTS
        ):
            self._refilled.popitem(last=False)
        refilled = max(self._refilled.get(client, now), now) + self.per / self.calls
        wait = round(refilled - now - self.per, 3)
        if wait > 0:
            message = f"more than {self.calls} requests in {self.per:g} s; try again in {wait:g} s"
            raise ProtocolError(RATE_LIMITED, message, {"retryAfter": wait})
        self._refilled[client] = refilled
        self._refilled.move_to_end(client)
