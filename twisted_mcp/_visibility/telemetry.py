"""OpenTelemetry spans and metrics, under its conventions for MCP."""

from time import perf_counter
from typing import Any

from zope.interface import implementer

from .._handshake.session import OWN_METHODS
from .._server.middleware import Proceed, Request, contextOf
from .._wire.codec import JSON
from .._wire.errors import ProtocolError
from .._wire.revisions import LIBRARY_VERSION
from ..interfaces import IMiddleware

_BUCKETS = [0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300]
_NAMED = {
    "tools/call": ("tools", "gen_ai.tool.name"),
    "prompts/get": ("prompts", "gen_ai.prompt.name"),
}


@implementer(IMiddleware)
class Telemetry:
    """Middleware that gives each request a span and a duration. Needs the extra `otel`.

    It continues the trace in `_meta`, and uses the global providers unless given others.
    """

    def __init__(self, *, tracerProvider: Any = None, meterProvider: Any = None) -> None:
        try:
            from opentelemetry import context, metrics, propagate, trace
        except ImportError:
            raise ValueError(
                "telemetry needs OpenTelemetry; install twisted-mcp with its extra `otel`"
            ) from None
        self._context = context
        self._trace = trace
        self._extract = propagate.extract
        self._tracer = trace.get_tracer("twisted_mcp", LIBRARY_VERSION, tracerProvider)
        self._duration = metrics.get_meter(
            "twisted_mcp", LIBRARY_VERSION, meterProvider
        ).create_histogram(
            "mcp.server.operation.duration",
            unit="s",
            description="How long the server took over a request.",
            explicit_bucket_boundaries_advisory=_BUCKETS,
        )

    async def __call__(self, request: Request, proceed: Proceed) -> JSON:
        meta = contextOf(request).received.meta
        carrier = {key: text for key, text in meta.items() if type(text) is str}
        # Attached whole, so that the handler has the baggage as well as the parent.
        token = self._context.attach(self._extract(carrier))
        try:
            return await self._traced(request, proceed)
        finally:
            self._context.detach(token)

    async def _traced(self, request: Request, proceed: Proceed) -> JSON:
        name, labels = _labelled(request)
        details = {"jsonrpc.request.id": _text(request.id, 100)}
        if request.method.startswith("resources/") and isinstance(request.params.get("uri"), str):
            details["mcp.resource.uri"] = _text(request.params["uri"], 1000)
        began = perf_counter()
        with self._tracer.start_as_current_span(
            name,
            kind=self._trace.SpanKind.SERVER,
            attributes=labels | details,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            fault: dict[str, str] = {}
            try:
                result = await proceed(request)
                if result.get("isError"):
                    fault = {"error.type": "tool_error"}
                return result
            except ProtocolError as error:
                fault = dict.fromkeys(["error.type", "rpc.response.status_code"], str(error.code))
                raise
            except Exception as error:
                fault = {"error.type": type(error).__qualname__}
                raise
            finally:
                if contextOf(request).received.exchange.settled:
                    # Whatever the handler made of being stopped, the client never saw it.
                    fault = {"error.type": "cancelled"}
                if fault:
                    span.set_attributes(fault)
                    span.set_status(self._trace.StatusCode.ERROR)
                self._duration.record(perf_counter() - began, labels | fault)


def _labelled(request: Request) -> tuple[str, dict[str, str]]:
    """Only names that exist are used, or a client could make any number of time series."""
    context = contextOf(request)
    method = context.methods.get(request.method)
    isKnown = request.method in OWN_METHODS if method is None else method.eras
    name = request.method if isKnown else "_OTHER"
    labels = {"mcp.method.name": name, "mcp.protocol.version": request.revision}
    if request.method in _NAMED:
        kind, attribute = _NAMED[request.method]
        if request.target in context.catalog.entries[kind]:
            labels[attribute] = str(request.target)
            name += f" {request.target}"
    if request.method == "tools/call":
        labels["gen_ai.operation.name"] = "execute_tool"
    return name, labels


def _text(value: object, longest: int) -> str:
    # Half a surrogate pair would make an exporter drop the whole batch.
    return str(value)[:longest].encode(errors="replace").decode()
