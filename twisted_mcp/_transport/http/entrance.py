"""What a request passes before it is read: its Host and Origin, and authentication."""

from twisted.internet.defer import Deferred, TimeoutError
from twisted.logger import Logger
from twisted.python.failure import Failure

from ..._server.gate import busy
from ..._server.session import shuttingDown
from ..._toolset.caller import Caller
from ..._wire.errors import INTERNAL_ERROR, ProtocolError
from .endpoint import Endpoint
from .guard import METADATA_PATH
from .origins import Origins, preflightHeaders
from .visit import Refusal, Visit, leadingId, unavailable

_log = Logger("twisted_mcp")

_METADATA = METADATA_PATH.encode()


def enter(endpoint: Endpoint, origins: Origins, visit: Visit, caller: Caller | None) -> None:
    """Answer a request. A `caller` has been authenticated already."""
    try:
        if not origins.admit(visit):
            return
        if visit.method == b"OPTIONS":
            visit.setHeaders(preflightHeaders(visit))
            visit.respond(204)
        elif _METADATA in visit.path:
            # Never MCP itself: a proxy that guards the endpoint may leave this path open.
            visit.respond(200, visit.guard.metadata(visit))
        elif visit.below:
            hint = "it is at /mcp" if visit.ownsSite else "nothing is below it"
            raise Refusal(404, f"this is not the path of the endpoint; {hint}")
        elif caller is None and visit.guard.isOpen and endpoint.core.lifecycle.hooks.ready:
            endpoint.route(visit, None)
        else:
            admitting = Deferred.fromCoroutine(_admit(endpoint, visit, caller))
            if not admitting.called:
                endpoint.waiting.add(admitting)
                admitting.addCallback(lambda _: endpoint.waiting.discard(admitting))
                visit.onDisconnect(admitting.cancel)
    except Exception:
        _refuse(visit, Failure())


async def _admit(endpoint: Endpoint, visit: Visit, caller: Caller | None) -> None:
    core = endpoint.core
    try:
        if caller is None and not visit.guard.isOpen:
            caller = await _identify(endpoint, visit)
        if caller is not None:
            visit.guard.checkExpiry(visit, caller, core.reactor.seconds())
        if not core.lifecycle.hooks.ready and not endpoint.closing:
            # Any request may be the first, even a GET that comes back after a restart.
            await core.lifecycle.start()
        if not visit.over:
            endpoint.route(visit, caller)
    except Exception as error:
        # Waiting is cut short by a disconnect or by closing, with an error of the waiter's choice.
        if endpoint.closing and not isinstance(error, Refusal):
            _refuse(visit, Failure(shuttingDown()))
        elif not visit.over:
            _refuse(visit, Failure())


async def _identify(endpoint: Endpoint, visit: Visit) -> Caller:
    seconds = endpoint.core.settings.requestTimeout
    identifying = Deferred.fromCoroutine(visit.guard.identify(visit))
    if not identifying.called:
        identifying.addTimeout(seconds, endpoint.core.reactor)
    try:
        return await identifying
    except TimeoutError:
        raise busy(f"authentication took over {seconds:g} s (requestTimeout)") from None


def _refuse(visit: Visit, failure: Failure) -> None:
    if isinstance(failure.value, Refusal):
        refusal = failure.value
    elif isinstance(failure.value, ProtocolError):
        refusal = unavailable(failure.value)
    else:
        # As text, since a verifier's exception may quote the token.
        token = (visit.header(b"Authorization") or "").split()[-1:]
        traceback = failure.getTraceback()
        traceback = traceback.replace(token[0], "[token]") if token else traceback
        _log.critical("An HTTP request failed: {traceback}", traceback=traceback)
        refusal = Refusal(
            500, ProtocolError(INTERNAL_ERROR, "internal error; see the server's log")
        )
    refusal.send(visit, leadingId(visit.head()))
