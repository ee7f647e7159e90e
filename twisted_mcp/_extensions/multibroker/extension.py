"""Managed shutdown of a stdio child, as the multibroker of Perl's AnyEvent::MCP asks for it."""

import os
from typing import Any

from twisted.internet.defer import CancelledError, Deferred, maybeDeferred
from twisted.logger import Logger

from ..._server.exchange import Exchange
from ..._server.middleware import Proceed, Request
from ..._streams.protocol import ServerProtocol
from ..._toolset.caller import Peer
from ..._wire.codec import JSON
from ..._wire.messages import notification

_log = Logger("twisted_mcp")

_VARIABLE = "PERL_ANYEVENT_MCP_MULTIBROKER_PROTOCOL"
_EXTENSION = "anyevent-mcp/multibroker"


class Broker:
    """Middleware that sees all work, to know when there is none."""

    def __init__(self, stdio: ServerProtocol) -> None:
        self._stdio = stdio
        self._core = stdio.core
        self._eligible = False
        self._asked = False
        self._timer: Any = None

    def __call__(self, request: Request, proceed: Proceed) -> Any:
        exchange = request._exchange
        if exchange.session is self._stdio.session:
            self._eligible = _offersExtension(exchange.peer)
            if request.method == "anyevent-mcp/shutdown":
                return self._shutdown(exchange)
        if request.method == "ping":
            return proceed(request)
        return proceed(request).addBoth(self._worked)

    def ask(self) -> bool:
        if self._asked or not self._eligible or self._stdio.session.draining:
            return False
        self._asked = True
        self._stdio.send(notification("anyevent-mcp/idle-exit", {}))
        return True

    def stop(self, _: object = None) -> None:
        if self._timer is not None and self._timer.active():
            self._timer.cancel()

    def _worked(self, outcome: Any = None) -> Any:
        idleExit = self._core.settings.idleExit
        if idleExit is not None and not self._stdio.session.draining:
            self.stop()
            self._asked = False
            self._timer = self._core.reactor.callLater(idleExit, self._idle)
        return outcome

    def _idle(self) -> None:
        if self._core.outstanding():
            self._worked()
        else:
            self.ask()

    async def _shutdown(self, exchange: Exchange) -> JSON:
        def isIdle() -> bool:
            itself = exchange.session.pending.get(exchange.id) is exchange
            return self._asked and self._core.outstanding() == itself

        # Asked again afterwards, since work may arrive while the application thinks.
        accepted = isIdle() and await self._mayExit() and isIdle()
        if accepted:
            exchange.session.draining = True
            self._core.reactor.callLater(
                0, self._stdio.connection.close, self._core.settings.drainTimeout
            )
        return {"accepted": accepted}

    async def _mayExit(self) -> bool:
        mayExit = self._core.settings.mayExit
        try:
            return mayExit is None or bool(await maybeDeferred(mayExit))
        except CancelledError:
            return False
        except Exception:
            _log.failure("mayExit failed, so the shutdown is refused")
            return False


def attachBroker(stdio: ServerProtocol) -> Broker | None:
    if os.environ.get(_VARIABLE) != "stdio":
        return None
    broker = Broker(stdio)
    stdio.core.layers.append(broker)
    closed: Deferred[None] = stdio.connection.whenClosed()
    closed.addCallback(broker.stop)
    return broker


def _offersExtension(peer: Peer) -> bool:
    if not peer.declares("extensions", _EXTENSION):
        return False
    version = peer.capabilities["extensions"][_EXTENSION].get("version")
    return type(version) is int and version == 1
