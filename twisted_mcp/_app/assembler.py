"""When a server is put together, and who keeps it alive."""

from collections.abc import Callable
from typing import Any, TypeVar, cast

from twisted.internet.defer import Deferred, succeed

from .._server.catalog import Catalog
from .._streams.connections import Observers
from .assembly import Assembly
from .settings import Settings

T = TypeVar("T")


class Assembler:
    """Makes a server's assembly when it is first needed, and again for each start after a close.

    Until then the settings can change. The assembly lives until the last service that has
    retained it lets go or, if there is no such service, until the reactor stops.
    """

    def __init__(self, settings: Settings, catalog: Catalog, observers: Observers) -> None:
        self._settings = settings
        self.catalog = catalog
        self._observers = observers
        self._assembly: Assembly | None = None
        # The functions that add a part, each with the part that it gave for this assembly.
        self._additions: dict[Callable[[Assembly], object], object] = {}
        self._services = 0
        self._trigger: Any = None

    @property
    def reactor(self) -> Any:
        if self._assembly is not None:
            return self._assembly.reactor
        if self._settings.reactor is not None:
            return self._settings.reactor
        from twisted.internet import reactor

        return reactor

    @property
    def isAssembled(self) -> bool:
        return self._assembly is not None

    def current(self) -> Assembly:
        return self._assembly or self._assemble()

    def include(self, make: Callable[[Assembly], object]) -> None:
        """Have `make` add its part to this assembly, if there is one yet, and to each later one."""
        if make not in self._additions:
            self._additions[make] = self._assembly and make(self._assembly)

    def part(self, make: Callable[[Assembly], T]) -> T:
        """What `make`, which has been included, gave for the current assembly."""
        if self._assembly is None:
            self._assemble()
        return cast("T", self._additions[make])

    def retain(self) -> Assembly:
        """A service has started. Gives the assembly, for the service to start when it is ready."""
        if self._assembly is not None and self._assembly.lifecycle.closed.happened:
            self._assembly = None
        self._services += 1
        self._removeTrigger()
        return self.current()

    def retainAndStart(self) -> None:
        # A failure has been logged, and every request will be told.
        self.retain().lifecycle.start().addErrback(lambda failure: None)

    def release(self, drain: float) -> Deferred[None]:
        """A service has stopped."""
        self._services -= 1
        return succeed(None) if self._services else self.current().lifecycle.close(drain)

    def _assemble(self) -> Assembly:
        assembly = Assembly(self._settings, self.reactor, self.catalog, self._observers)
        self._assembly = assembly
        for make in self._additions:
            self._additions[make] = make(assembly)
        assembly.lifecycle.begun.wait().addCallback(self._closeWithReactor)
        assembly.lifecycle.closing.wait().addCallback(self._removeTrigger)
        return assembly

    def _closeWithReactor(self, _: None) -> None:
        if not self._services and hasattr(self.reactor, "addSystemEventTrigger"):
            self._trigger = self.reactor.addSystemEventTrigger("before", "shutdown", self._stopping)

    def _stopping(self) -> Deferred[None]:
        self._trigger = None
        return self.current().lifecycle.close(self._settings.drainTimeout)

    def _removeTrigger(self, _: None = None) -> None:
        trigger, self._trigger = self._trigger, None
        if trigger is not None:
            self.reactor.removeSystemEventTrigger(trigger)
