"""The public face of a server."""

from __future__ import annotations

import os
import socket
import stat
from collections.abc import Callable, Iterable
from typing import Any, Protocol

import attrs
from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.internet.protocol import Factory, ServerFactory
from twisted.python.failure import Failure

from .._extensions.multibroker.extension import Broker
from .._server.dispatcher import Core
from .._streams.pipes import PipeProtocol
from .._streams.protocol import Connection, ServerProtocol
from .._toolset.notices import Notice, Notifier
from .._toolset.toolset import Toolset, registryOf
from ..interfaces import IToolset
from .settings import Settings


class File(Protocol):
    def fileno(self) -> int: ...
    def close(self) -> object: ...


@attrs.define(slots=False, eq=False, repr=False)
class Server(Settings, Notifier, Service):
    """Toolsets, served within limits. Its settings are keywords, and attributes until it starts.

    It is a service: starting it runs the start-up hooks, and stopping it drains and closes it.
    One that no service owns starts with its first request, and closes with the reactor.
    """

    _toolsets: Toolset | IToolset | Iterable[Toolset | IToolset]
    _core: Core = attrs.field(init=False)
    _broker: Broker | None = attrs.field(init=False, default=None)

    def __attrs_post_init__(self) -> None:
        given = self._toolsets
        several = isinstance(given, Iterable) and not (
            isinstance(given, str) or IToolset.providedBy(given)
        )
        self._core = Core(self, map(registryOf, given if several else [given]))  # type: ignore[arg-type]

    def factory(self) -> Factory[Any]:
        """A factory that serves JSON lines, for any stream endpoint."""
        return LineFactory(self._core)

    def accept(
        self, input: socket.socket | File | int, output: File | int | None = None
    ) -> Connection:
        """Serve a connected socket, or a separate input and output. They are ours to close."""
        if output is not None:
            descriptors = [
                each if isinstance(each, int) else each.fileno() for each in (input, output)
            ]

            def release() -> None:
                for each in (input, output):
                    os.close(each) if isinstance(each, int) else each.close()

            if descriptors[0] == descriptors[1]:
                raise ValueError("input and output are one descriptor; pass a socket alone")
            pipes = PipeProtocol(self._core, descriptors[0], descriptors[1], release, shared=True)
            pipes.connect()
            return pipes.connection
        if isinstance(input, int) and stat.S_ISSOCK(os.fstat(input).st_mode):
            input = socket.socket(fileno=input)
        if not isinstance(input, socket.socket):
            raise TypeError("accept takes a socket, or both an input and an output")
        protocol = ServerProtocol(self._core)
        with input:
            input.setblocking(False)
            # The reactor makes a duplicate of its own.
            self._core.reactor.adoptStreamConnection(
                input.fileno(), input.family, Factory.forProtocol(lambda: protocol)
            )
        return protocol.connection

    def close(self, drain: float = 0) -> Deferred[None]:
        """Close every connection, and run the shut-down hooks.

        Requests still open after `drain` seconds are cancelled, and answered with an error.
        """
        return self._core.lifecycle.close(drain)

    def observe(
        self,
        *,
        connected: Callable[[Connection], object] | None = None,
        failed: Callable[[Connection, Failure], object] | None = None,
        disconnected: Callable[[Connection], object] | None = None,
        closed: Callable[[], object] | None = None,
    ) -> None:
        """Be told of each stream's start, error and close, and last of the server's close."""
        given = {
            "connected": connected,
            "failed": failed,
            "disconnected": disconnected,
            "closed": closed,
        }
        for event, observer in given.items():
            if observer is not None:
                self._core.lifecycle.observers[event].append(observer)

    def requestIdleExit(self) -> bool:
        """Ask an AnyEvent::MCP multibroker to shut us down, once. Returns whether it was asked."""
        return self._broker is not None and self._broker.ask()

    def startService(self) -> None:
        if not self.running:
            super().startService()
            # A failure has been logged, and every request will be told.
            self._core.lifecycle.retain().addErrback(lambda failure: None)

    def stopService(self) -> Deferred[None]:
        if not self.running:
            return succeed(None)
        super().stopService()
        return self._core.lifecycle.release(self.drainTimeout)

    def _notify(self, notice: Notice) -> None:
        self._core.publish(notice)


def coreOf(server: Server) -> Core:
    if not isinstance(server, Server):
        raise TypeError(f"expected a Server, not a {type(server).__name__}; pass Server(toolset)")
    return server._core


class LineFactory(ServerFactory):
    noisy = False

    def __init__(self, core: Core) -> None:
        self._core = core
        self.connections: set[Connection] = set()

    def buildProtocol(self, addr: Any) -> ServerProtocol:
        protocol = ServerProtocol(self._core)
        protocol.factory = self
        connection = protocol.connection
        self.connections.add(connection)
        connection.whenClosed().addCallback(lambda _: self.connections.discard(connection))
        return protocol
