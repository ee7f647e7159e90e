"""Listening on an endpoint, safely by default."""

import os
import re
from typing import Any

from twisted.application.service import Service
from twisted.internet.defer import CancelledError, Deferred, DeferredList, maybeDeferred, succeed
from twisted.internet.error import CannotListenError
from twisted.logger import Logger
from twisted.python.failure import Failure

from .._async.complaints import Complaints
from .._async.internals import failureSoFar
from .._async.providers import ServerEndpointLike
from .._platform import WINDOWS
from .._platform.sockets import SELECT_LIMIT, isSelectFull
from .._server.locality import remoteHost
from .._server.strangers import REMEDY, Exposed
from .endpoints import endpointFor, removeStaleSocket
from .server import LineFactory, Server, assemblerOf

_log = Logger("twisted_mcp")

# A description that asks for TLS, or the text of an endpoint object that has it.
_ENCRYPTED = re.compile(r"^\s*(haproxy:)?(ssl|tls|txsni):|^<[\w.]*(SSL|TLS)", re.IGNORECASE)


def _logUnlessCancelled(failure: Failure) -> None:
    if not failure.check(CancelledError):
        _log.failure("Cannot listen", failure)


class _Guarded:
    """A factory that has a new connection closed while a reactor that uses `select` is full.

    With one socket too many, the server would spin on Windows, and elsewhere lose its upstreams.
    """

    def __init__(self, factory: Any, reactor: Any) -> None:
        self._factory, self._reactor = factory, reactor
        self._complaints = Complaints(reactor.seconds)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._factory, name)

    def buildProtocol(self, address: Any) -> Any:
        if not isSelectFull(self._watched):
            return self._factory.buildProtocol(address)
        self._complaints.warn("Refused a connection: {limit}", limit=SELECT_LIMIT)
        return None

    def _watched(self) -> int:
        return len({*self._reactor.getReaders(), *self._reactor.getWriters()})


class Listener(Service):
    """Listens before privileges are dropped, and on stopping drains what it accepted.

    `exposure` is what shows, apart from its address, that other machines are meant to reach it.
    """

    def __init__(
        self,
        server: Server,
        endpoint: str | ServerEndpointLike,
        factory: Any,
        *,
        authenticates: bool,
        allowUnauthenticated: bool,
        exposure: str | None = None,
    ) -> None:
        self._description = str(endpoint)
        self._isEncrypted = bool(_ENCRYPTED.search(self._description))
        if isinstance(endpoint, str):
            endpoint = endpointFor(assemblerOf(server).reactor, endpoint)
        self._server = server
        self._endpoint: Any = endpoint
        self._factory = factory
        self._authenticates = authenticates
        self._isExposable = authenticates or allowUnauthenticated
        self._exposure = exposure
        self._listening: Deferred[None] | None = None
        self._port: Any = None

    @property
    def address(self) -> Any:
        """Where it listens, which tells the port after `tcp:0`. `None` until it does."""
        return self._port and self._port.getHost()

    def privilegedStartService(self) -> None:
        if self._listening is not None:
            return
        removeStaleSocket(self._description)
        factory, reactor = self._factory, assemblerOf(self._server).reactor
        # On Windows, asyncio's loop uses it too.
        if hasattr(reactor, "getReaders" if WINDOWS else "doSelect"):
            factory = _Guarded(factory, reactor)
        listening = self._endpoint.listen(factory).addCallback(self._bound)
        # Most endpoints fail at once, and then the program must not start.
        if (failure := failureSoFar(listening)) is not None:
            listening.addErrback(lambda failure: None)
            if failure.check(OSError, OverflowError):
                # A socket's missing folder, or a port past 65535, which Twisted lets through.
                raise CannotListenError(None, self._description, failure.value) from failure.value
            failure.raiseException()
        self._listening = listening.addErrback(_logUnlessCancelled)

    def startService(self) -> None:
        if not self.running:
            self.privilegedStartService()
            super().startService()
            assembler = assemblerOf(self._server)
            assembler.retainAndStart()
            if not self._authenticates:
                assembler.current().strangers.expect()

    def stopService(self) -> Deferred[None]:
        if not self.running:
            return succeed(None)
        super().stopService()
        return Deferred.fromCoroutine(self._stop())

    def _drain(self, timeout: float) -> Deferred[Any]:
        raise NotImplementedError

    def _location(self) -> str:
        """Where it listens, as a client would name that."""
        address = self.address
        if hasattr(address, "port"):
            host = address.host.replace(":", "\\:")
            return f"{'tls' if self._isEncrypted else 'tcp'}:{host}:{address.port}"
        name = getattr(address, "name", None)
        return f"unix:{os.fsdecode(name)}" if name else str(address)

    def _bound(self, port: Any) -> None:
        address = port.getHost()
        host = remoteHost(address)
        exposure = f"{host} can be reached from other machines" if host else self._exposure
        if exposure and not (self._isExposable or self._server.allowUnauthenticated):
            port.stopListening()
            raise Exposed(f"{exposure}, with no authentication; {REMEDY}")
        self._port = port
        _log.info("Serving MCP on {location}", location=self._location(), address=address)

    async def _stop(self) -> None:
        listening, self._listening = self._listening, None
        if listening is not None:
            listening.cancel()
        port, self._port = self._port, None
        timeout = self._server.drainTimeout
        stopped = maybeDeferred(port.stopListening) if port is not None else succeed(None)
        await DeferredList([stopped, self._drain(timeout)])
        await assemblerOf(self._server).release(timeout)


class ListenService(Listener):
    """Serves JSON lines on an endpoint, given as an object or as a description.

    A description binds TCP to loopback, and gives a UNIX socket to its owner, unless it says
    otherwise. Streams have no authentication, so serving other machines takes
    `allowUnauthenticated`.
    """

    def __init__(
        self,
        server: Server,
        endpoint: str | ServerEndpointLike,
        *,
        allowUnauthenticated: bool = False,
    ) -> None:
        factory = LineFactory(assemblerOf(server), allowUnauthenticated)
        super().__init__(
            server,
            endpoint,
            factory,
            authenticates=False,
            allowUnauthenticated=allowUnauthenticated,
        )

    def _drain(self, timeout: float) -> Deferred[Any]:
        return DeferredList([each.close(timeout) for each in list(self._factory.connections)])
