"""The way of a request to its method."""

from zope.interface import Interface

from ..._wire.codec import JSON
from ..lifecycle.lifecycle import Lifecycle
from ..methods.identity import Identity
from ..requests.exchange import Outcome
from ..requests.methodtable import MethodTable
from ..requests.request import ClientRequest, Handle, Layer, through
from ..settings import CoreSettings
from .middleware import MiddlewareChain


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
        # Bound once, since every open request keeps it.
        self._stamp = self._stamped
        self._throughAllLayers = self._throughLayers(0, None)

    def wrap(self, layer: Layer) -> None:
        """Have every request pass through `layer`, outside those that came before."""
        self._layers.append(layer)
        self._throughAllLayers = self._throughLayers(0, None)

    def serve(self, request: ClientRequest) -> Outcome:
        """The outcome of a stateless request, whose answer says what it is and who sent it."""
        request.exchange.stampWith(self._stamp, request)
        return self._throughAllLayers(request)

    def dispatch(self, request: ClientRequest, handle: Handle | None = None) -> Outcome:
        """The outcome of a request in any era. `handle` stands in for the table's."""
        if handle is None:
            return self._throughAllLayers(request)
        return self._throughLayers(0, handle)(request)

    def dispatchInBackground(self, request: ClientRequest, handle: Handle) -> Outcome:
        """For work that a client's request has led to, which middleware has passed already."""
        watching = list(filter(IOnlyWatches.providedBy, self._settings.middleware))
        return self._middleware.run(watching, request, handle) if watching else handle(request)

    def _throughLayers(self, first: int, handle: Handle | None) -> Handle:
        """The way through the layers that there are now, from the `first` on."""
        passed = len(self._layers)

        def onceStarted(request: ClientRequest) -> Outcome:
            # The start, or whatever a layer has waited for, may plug in extensions. So their
            # layers may be yet to pass, and the method is looked up only after them.
            if not self._lifecycle.ready:
                return self._lifecycle.start().addCallback(lambda _: onceStarted(request))
            if passed < len(self._layers):
                return self._throughLayers(passed, handle)(request)
            found = handle or self._methods.handleFor(request)
            if self._settings.middleware and not request.isPassed:
                return self._middleware.run(self._settings.middleware, request, found)
            return found(request)

        proceed: Handle = onceStarted
        for layer in self._layers[first:]:
            proceed = through(layer, proceed)
        return proceed

    def _stamped(self, request: ClientRequest, result: JSON) -> JSON:
        meta = self._identity.meta(None if result.get("cacheScope") == "public" else request)
        stamped = {"resultType": "complete", "_meta": meta, **result}
        if "_meta" in result:
            stamped["_meta"] = meta | result["_meta"]
        return stamped
