"""The public face of a server."""

from __future__ import annotations

import os
import socket
import stat
import sys
from collections.abc import Callable, Iterable
from typing import Any, Protocol
from weakref import WeakSet

import attrs
from twisted.application.service import Service
from twisted.internet.defer import Deferred, succeed
from twisted.internet.protocol import Factory, ServerFactory
from twisted.python.failure import Failure

from .._server.catalog import Catalog
from .._streams.connections import Connection, Observers
from .._streams.protocol import ServerProtocol
from .._toolset.interface import ToolsetLike
from .._toolset.notices import Notifier, ServerNotice
from .._toolset.toolset import Toolset, registryOf
from .._wire.messages import present
from ..interfaces import IToolset
from .assembler import Assembler
from .settings import Settings


class File(Protocol):
    """Anything that has a descriptor, as an open file does."""

    def fileno(self) -> int: ...
    def close(self) -> object: ...


@attrs.define(slots=False, eq=False, repr=False)
class Server(Settings, Notifier, Service):
    """Toolsets, served within limits. Its settings are keywords, and attributes until it starts.

    It is a service: starting it runs the start-up hooks, and stopping it drains and closes it.
    One that no service owns starts with its first request, and closes with the reactor.
    """

    _toolsets: Toolset | ToolsetLike | Iterable[Toolset | ToolsetLike]
    _observers: Observers = attrs.field(init=False, factory=Observers)
    _assembler: Assembler = attrs.field(init=False)

    def __attrs_post_init__(self) -> None:
        given: Any = self._toolsets
        several = isinstance(given, Iterable) and not (
            isinstance(given, str) or IToolset.providedBy(given)
        )
        catalog = Catalog()
        # Between us and the caller is the `__init__` that attrs wrote.
        catalog.home = sys._getframe(2).f_globals.get("__file__")
        for toolset in given if several else [given]:
            catalog.mount(registryOf(toolset), None)
        self._assembler = Assembler(self, catalog, self._observers)

    def factory(self) -> Factory[Any]:
        """A factory that serves JSON lines, for any stream endpoint, to this machine.

        Peers on other machines are refused, unless the server has `allowUnauthenticated`.
        """
        return LineFactory(self._assembler)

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
            pipes = self._assembler.current().pipeProtocol(descriptors[0], descriptors[1], release)
            pipes.connect()
            return pipes.connection
        if isinstance(input, int) and stat.S_ISSOCK(os.fstat(input).st_mode):
            input = socket.socket(fileno=input)
        if not isinstance(input, socket.socket):
            raise TypeError("accept takes a socket, or both an input and an output")
        protocol = self._assembler.current().socketProtocol()
        with input:
            input.setblocking(False)
            # The reactor makes a duplicate of its own.
            self._assembler.reactor.adoptStreamConnection(
                input.fileno(), input.family, Factory.forProtocol(lambda: protocol)
            )
        return protocol.connection

    def close(self, drain: float = 0) -> Deferred[None]:
        """Close every connection, and run the shut-down hooks.

        Requests still open after `drain` seconds are cancelled, and answered with an error.
        """
        return self._assembler.current().lifecycle.close(drain)

    def observe(
        self,
        *,
        connected: Callable[[Connection], object] | None = None,
        failed: Callable[[Connection, Failure], object] | None = None,
        disconnected: Callable[[Connection], object] | None = None,
        closed: Callable[[], object] | None = None,
    ) -> None:
        """Be told of each stream's start, error and close, and last of the server's close."""
        given = present(
            connected=connected, failed=failed, disconnected=disconnected, closed=closed
        )
        for event, observer in given.items():
            self._observers.add(event, observer)

    def requestIdleExit(self) -> bool:
        """Ask an AnyEvent::MCP multibroker to shut us down, once. Returns whether it was asked."""
        return self._assembler.isAssembled and self._assembler.current().requestIdleExit()

    def startService(self) -> None:
        if not self.running:
            super().startService()
            self._assembler.retainAndStart()

    def stopService(self) -> Deferred[None]:
        if not self.running:
            return succeed(None)
        super().stopService()
        return self._assembler.release(self.drainTimeout)

    def _notify(self, notice: ServerNotice) -> None:
        self._assembler.catalog.notify(notice)


def assemblerOf(server: Server) -> Assembler:
    if not isinstance(server, Server):
        raise TypeError(f"expected a Server, not a {type(server).__name__}; pass Server(toolset)")
    return server._assembler


class LineFactory(ServerFactory):
    """Makes a protocol for each connection of one listener, and knows which are open."""

    noisy = False

    def __init__(self, assembler: Assembler, allowUnauthenticated: bool = False) -> None:
        self._allowUnauthenticated = allowUnauthenticated
        self._assembler = assembler
        # One that has closed may linger here, and to close it again does nothing.
        self.connections: WeakSet[Connection] = WeakSet()

    def buildProtocol(self, addr: Any) -> ServerProtocol:
        protocol = self._assembler.current().socketProtocol(self._allowUnauthenticated)
        protocol.factory = self
        self.connections.add(protocol.connection)
        return protocol
