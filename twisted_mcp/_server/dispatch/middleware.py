"""The user's middleware, and what it sees of a request."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import attrs
import msgspec
from msgspec.structs import replace
from twisted.internet.defer import CancelledError, Deferred, fail, maybeDeferred
from twisted.python.failure import Failure
from zope.interface import Interface

from ..._toolset.caller import Caller
from ..._toolset.tools import toolError
from ..._wire.codec import JSON, copied, decode, encode
from ..._wire.errors import INVALID_PARAMS, ProtocolError, ToolError
from ..._wire.messages import optional
from ..catalog import Catalog
from ..requests.exchange import eventually
from ..requests.methodtable import MethodTable
from ..requests.request import ClientRequest, Handle
from ..running.coroutines import Coroutines
from ..running.resultcheck import ResultCheck


class RequestContext(msgspec.Struct, eq=False):
    """What the library's own middleware needs besides the public face of a `Request`."""

    received: ClientRequest
    methods: MethodTable
    catalog: Catalog
    seconds: Callable[[], float]


@attrs.define(eq=False)
class Request:
    """A request as middleware sees it. Changes to `params` and `caller` reach the handler."""

    params: JSON
    caller: Caller | None
    _context: RequestContext = attrs.field(repr=False)

    @property
    def method(self) -> str:
        """Such as `tools/call`."""
        return self._context.received.method

    @property
    def id(self) -> int | str:
        """The JSON-RPC id."""
        return self._context.received.exchange.id

    @property
    def target(self) -> str | None:
        """What it acts on, such as the name of the tool or the URI of the resource."""
        member = self._context.methods.targetOf(self.method)
        target = None if member is None else self.params.get(member)
        return target if isinstance(target, str) else None

    @property
    def revision(self) -> str:
        """The revision of MCP that the client speaks."""
        return self._context.received.peer.revision.name


def contextOf(request: Request) -> RequestContext:
    return request._context


Proceed = Callable[[Request], Deferred[JSON]]
Middleware = Callable[[Request, Proceed], Any]


class IMiddleware(Interface):
    """Wraps every request. A plain function of the same signature will do."""

    def __call__(request: Request, proceed: Proceed) -> Any:
        """Give the request's result, usually that of `proceed(request)`.

        Change the request first, change the result after, or refuse with `ProtocolError` or
        `ToolError`.
        """


class MiddlewareChain:
    """Runs a request through middleware, and guards the server against what that may do."""

    def __init__(
        self, methods: MethodTable, catalog: Catalog, coroutines: Coroutines, reactor: Any
    ) -> None:
        self._methods = methods
        self._catalog = catalog
        self._follow = coroutines.follow
        self._seconds = reactor.seconds

    def run(
        self, middleware: Sequence[Middleware], received: ClientRequest, handle: Handle
    ) -> Deferred[JSON]:
        exchange, layers = received.exchange, list(middleware)
        unfinished: set[Deferred[JSON]] = set()
        check = ResultCheck(received.method, "middleware", "proceed(request)")

        def proceed(depth: int, request: Request) -> Deferred[JSON]:
            if depth < len(layers):
                layer = partial(layers[depth], request, partial(proceed, depth + 1))
                result: Deferred[Any] = maybeDeferred(lambda: self._follow(layer()))
                return result.addCallback(check.take)
            if exchange.settled:
                # A layer swallowed the cancellation; the work must not start all the same.
                return fail(CancelledError())
            params, caller = request.params, request.caller
            exchange.rewritten(params, caller)
            meta = optional(params, "_meta", dict)
            work = eventually(handle, replace(received, params=params, meta=meta, caller=caller))
            unfinished.add(work)
            return work.addBoth(finished, work).addCallback(check.handOn)

        def finished(outcome: Any, work: Deferred[JSON]) -> Any:
            unfinished.discard(work)
            if isinstance(outcome, dict) and self._methods.targetOf(received.method) is None:
                # Lists hold the server's own definitions, which a layer must not be able to change.
                return decode(encode(outcome))
            return outcome

        def stopAbandoned(outcome: Any) -> Any:
            for work in list(unfinished):
                work.addErrback(lambda failure: None).cancel()
            if isinstance(outcome, Failure) and outcome.check(ToolError):
                if received.method != "tools/call":
                    raise ProtocolError(INVALID_PARAMS, str(outcome.value))
                return toolError(str(outcome.value))
            return outcome

        # In the handshake era we run the request again for each question, from what was sent.
        isRepeated = not received.peer.revision.stateless
        params = copied(received.params) if isRepeated else dict(received.params)
        context = RequestContext(received, self._methods, self._catalog, self._seconds)
        return proceed(0, Request(params, received.caller, context)).addBoth(stopAbandoned)
