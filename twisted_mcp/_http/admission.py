"""What a request passes before it is read: its Host and Origin, and authentication."""

from twisted.internet.defer import Deferred, TimeoutError
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._server.limiter import busy
from .._server.session import shuttingDown
from .._toolset.caller import Caller
from .._wire.errors import INTERNAL_ERROR, ProtocolError
from .authentication import METADATA_PATH
from .endpoint import Endpoint
from .origins import Origins, preflightHeaders
from .request import HTTPError, HTTPRequest, leadingId, unavailable

_log = Logger("twisted_mcp")

_METADATA = METADATA_PATH.encode()


def enter(
    endpoint: Endpoint, origins: Origins, request: HTTPRequest, caller: Caller | None
) -> None:
    """Answer a request. A `caller` has been authenticated already."""
    try:
        if not origins.admit(request):
            return
        if request.method == b"OPTIONS":
            request.setHeaders(preflightHeaders(request))
            request.respond(204)
        elif _METADATA in request.path:
            # Never MCP itself: a proxy that guards the endpoint may leave this path open.
            request.respond(200, request.guard.metadata(request))
        elif request.below:
            hint = "it is at /mcp" if request.ownsSite else "nothing is below it"
            raise HTTPError(404, f"this is not the path of the endpoint; {hint}")
        elif caller is None and request.guard.isOpen and endpoint.core.lifecycle.hooks.ready:
            endpoint.route(request, None)
        else:
            admitting = Deferred.fromCoroutine(_admit(endpoint, request, caller))
            if not admitting.called:
                endpoint.waiting.add(admitting)
                admitting.addCallback(lambda _: endpoint.waiting.discard(admitting))
                request.onDisconnect(admitting.cancel)
    except Exception:
        _refuse(request, Failure())


async def _admit(endpoint: Endpoint, request: HTTPRequest, caller: Caller | None) -> None:
    core = endpoint.core
    try:
        if caller is None and not request.guard.isOpen:
            caller = await _identify(endpoint, request)
        if caller is not None:
            request.guard.checkExpiry(request, caller, core.reactor.seconds())
        if not core.lifecycle.hooks.ready and not endpoint.closing:
            # Any request may be the first, even a GET that comes back after a restart.
            await core.lifecycle.start()
        if not request.over:
            endpoint.route(request, caller)
    except Exception as error:
        # Waiting is cut short by a disconnect or by closing, with an error of the waiter's choice.
        if endpoint.closing and not isinstance(error, HTTPError):
            _refuse(request, Failure(shuttingDown()))
        elif not request.over:
            _refuse(request, Failure())


async def _identify(endpoint: Endpoint, request: HTTPRequest) -> Caller:
    seconds = endpoint.core.settings.requestTimeout
    identifying = Deferred.fromCoroutine(request.guard.identify(request))
    if not identifying.called:
        identifying.addTimeout(seconds, endpoint.core.reactor)
    try:
        return await identifying
    except TimeoutError:
        raise busy(f"authentication took over {seconds:g} s (requestTimeout)") from None


def _refuse(request: HTTPRequest, failure: Failure) -> None:
    if isinstance(failure.value, HTTPError):
        refusal = failure.value
    elif isinstance(failure.value, ProtocolError):
        refusal = unavailable(failure.value)
    else:
        # As text, since a verifier's exception may quote the token.
        token = (request.header(b"Authorization") or "").split()[-1:]
        traceback = failure.getTraceback()
        traceback = traceback.replace(token[0], "[token]") if token else traceback
        _log.critical("An HTTP request failed: {traceback}", traceback=traceback)
        refusal = HTTPError(
            500, ProtocolError(INTERNAL_ERROR, "internal error; see the server's log")
        )
    refusal.send(request, leadingId(request.head()))
