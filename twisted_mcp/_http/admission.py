"""What a request passes before its body is read: its Host and Origin, and authentication."""

from typing import Any

import attrs
from twisted.internet.defer import Deferred, TimeoutError
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.eager import eagerly
from .._server.lifecycle import Lifecycle
from .._toolset.caller import Caller
from .._wire.errors import INTERNAL_ERROR, ProtocolError, busy, shuttingDown
from .authentication import METADATA_PATH, Authenticator
from .endpoint import Endpoint
from .origins import Origins, preflightHeaders
from .request import HTTPError, HTTPRequest, unavailable
from .settings import HTTPSettings
from .traffic import Traffic

_log = Logger("twisted_mcp")


@attrs.frozen(eq=False)
class Admission:
    """Where a front hands its requests in. Each gets one response, unless its peer has left."""

    _endpoint: Endpoint
    _traffic: Traffic
    _lifecycle: Lifecycle
    _reactor: Any
    _settings: HTTPSettings

    def enter(
        self,
        request: HTTPRequest,
        origins: Origins,
        authenticator: Authenticator,
        caller: Caller | None = None,
    ) -> None:
        """A `caller` has been authenticated already."""
        isReady = self._lifecycle.ready and request.hasBody
        try:
            if not origins.admit(request):
                return
            if request.method == "OPTIONS":
                request.setHeaders(preflightHeaders(request))
                request.respond(204)
            elif METADATA_PATH in request.path:
                # Never MCP itself: a proxy that guards the endpoint may leave this path open.
                request.respond(200, authenticator.metadata(request))
            elif request.below:
                hint = "it is at /mcp" if request.ownsSite else "nothing is below it"
                raise HTTPError(404, f"this is not the path of the endpoint; {hint}")
            elif caller is None and authenticator.isOpen and isReady:
                request.chargeTo(self._traffic.shareOf(request, None), None)
                self._endpoint.route(request, None)
            else:
                admitting = eagerly(self._admit(request, authenticator, caller))
                if admitting is not None:
                    self._traffic.wait(request, admitting)
        except Exception:
            _refuse(request, Failure())

    def isServing(self) -> bool:
        return self._lifecycle.ready and not self._traffic.closing

    def drain(self, seconds: float) -> Deferred[None]:
        return self._endpoint.drain(seconds)

    async def _admit(
        self, request: HTTPRequest, authenticator: Authenticator, caller: Caller | None
    ) -> None:
        try:
            if caller is None and not authenticator.isOpen:
                if authenticator.readsBody and not request.hasBody:
                    await request.receiveBody()
                found = authenticator.identify(request)
                caller = found if isinstance(found, Caller) else await self._inTime(found)
            if caller is not None:
                authenticator.checkExpiry(request, caller, self._reactor.seconds())
            request.chargeTo(self._traffic.shareOf(request, caller), caller)
            if not self._lifecycle.ready and not self._traffic.closing:
                # Any request may be the first, even a GET that comes back after a restart.
                await self._lifecycle.start()
            if not request.hasBody:
                await request.receiveBody()
            if not request.over:
                self._endpoint.route(request, caller)
        except Exception as error:
            # A wait that was cancelled, by a disconnect or by closing, can raise anything.
            if self._traffic.closing and not isinstance(error, HTTPError):
                _refuse(request, Failure(shuttingDown()))
            elif not request.over:
                _refuse(request, Failure())

    async def _inTime(self, identifying: Deferred[Caller]) -> Caller:
        seconds = self._settings.requestTimeout
        if not identifying.called or identifying.paused:
            identifying.addTimeout(seconds, self._reactor)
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
        sent = request.header("authorization") or ""
        token = sent.partition(" ")[2].strip() or sent
        traceback = failure.getTraceback()
        traceback = traceback.replace(token, "[token]") if token else traceback
        _log.critical("An HTTP request failed: {traceback}", traceback=traceback)
        refusal = HTTPError(
            500, ProtocolError(INTERNAL_ERROR, "internal error; see the server's log")
        )
    request.refuse(refusal)
