"""The way of a request to its method."""

from functools import partial
from typing import Any

from zope.interface import Interface

from .._wire.codec import JSON
from .exchange import Outcome
from .identity import Identity
from .lifecycle import Lifecycle
from .methods import MethodTable
from .middleware import MiddlewareChain
from .request import ClientRequest, Handle, Layer, through
from .settings import CoreSettings


class IOnlyWatches(Interface):
    """Marks middleware of our own that changes and refuses nothing, so may see background work."""


class Dispatcher:
    """Takes a request through our own layers, the wait for the start, and the user's middleware."""

    def __init__(
        self,
        methods: MethodTable,
        middleware: MiddlewareChain,
        lifecycle: Lifecycle,
        identity: Identity,
        settings: CoreSettings,
    ) -> None:
        self._methods = methods
        self._middleware = middleware
        self._lifecycle = lifecycle
        self._identity = identity
        self._settings = settings
        self._layers: list[Layer] = []

    def wrap(self, layer: Layer) -> None:
        """Have every request pass through `layer`, outside those that came before."""
        self._layers.append(layer)

    def serve(self, request: ClientRequest) -> Outcome:
        """The outcome of a stateless request, whose result says what it is and who sent it."""
        outcome = self.dispatch(request)
        if isinstance(outcome, dict):
            return self._stamped(outcome)
        return outcome.addCallback(self._stamped)

    def dispatch(self, request: ClientRequest, handle: Handle | None = None) -> Outcome:
        """The outcome of a request in any era. `handle` stands in for the table's."""
        handle = handle or self._methods.handleFor(request)
        if not self._layers and self._lifecycle.ready and not self._settings.middleware:
            return handle(request)
        return self._throughLayers(0, handle, request)

    def dispatchInBackground(self, request: ClientRequest, handle: Handle) -> Outcome:
        """For work that a client's request has led to, which middleware has passed already."""
        watching: list[Any] = [
            it for it in self._settings.middleware if IOnlyWatches.providedBy(it)
        ]
        return self._middleware.run(watching, request, handle) if watching else handle(request)

    def _throughLayers(self, first: int, handle: Handle, request: ClientRequest) -> Outcome:
        proceed: Handle = partial(self._onceStarted, len(self._layers), handle)
        for layer in self._layers[first:]:
            proceed = partial(through, layer, proceed)
        return proceed(request)

    def _onceStarted(self, passed: int, handle: Handle, request: ClientRequest) -> Outcome:
        if not self._lifecycle.ready:
            # The start may plug in extensions, whose layers this request has yet to pass.
            started = self._lifecycle.start()
            return started.addCallback(lambda _: self._throughLayers(passed, handle, request))
        if passed < len(self._layers):
            # So may whatever a layer has waited for.
            return self._throughLayers(passed, handle, request)
        if self._settings.middleware:
            return self._middleware.run(self._settings.middleware, request, handle)
        return handle(request)

    def _stamped(self, result: JSON) -> JSON:
        stamped = {"resultType": "complete", "_meta": self._identity.meta, **result}
        if "_meta" in result:
            stamped["_meta"] = self._identity.meta | result["_meta"]
        return stamped
