"""OpenTelemetry spans and metrics, under its conventions for MCP."""

from importlib.util import find_spec
from time import perf_counter
from typing import Any

from twisted.internet.defer import CancelledError
from zope.interface import implementer

from .._wire.codec import JSON
from .._wire.errors import METHOD_NOT_FOUND, ProtocolError
from .._wire.revisions import LIBRARY_VERSION
from ..interfaces import IMiddleware
from .middleware import Proceed, Request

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
        if find_spec("opentelemetry") is None:
            raise ValueError(
                "telemetry needs OpenTelemetry; install twisted-mcp with its extra `otel`"
            )
        from opentelemetry import metrics, propagate, trace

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
        labels = {"mcp.method.name": request.method[:100], "mcp.protocol.version": request.revision}
        name = labels["mcp.method.name"]
        if request.method in _NAMED:
            kind, attribute = _NAMED[request.method]
            # Only names that exist, or a client could make any number of time series.
            if request.target in request._exchange.core.catalog.entries[kind]:
                labels[attribute] = str(request.target)
                name += f" {request.target}"
        if request.method == "tools/call":
            labels["gen_ai.operation.name"] = "execute_tool"
        details = {"jsonrpc.request.id": str(request.id)[:100]}
        if request.method.startswith("resources/") and isinstance(request.params.get("uri"), str):
            details["mcp.resource.uri"] = request.params["uri"][:1000]
        carrier = {key: text for key, text in request._exchange.meta.items() if type(text) is str}
        began = perf_counter()
        with self._tracer.start_as_current_span(
            name,
            self._extract(carrier),
            self._trace.SpanKind.SERVER,
            labels | details,
            record_exception=False,
            set_status_on_exception=False,
        ) as span:
            try:
                result = await proceed(request)
                if result.get("isError"):
                    labels["error.type"] = "tool_error"
                return result
            except ProtocolError as error:
                labels["error.type"] = labels["rpc.response.status_code"] = str(error.code)
                if error.code == METHOD_NOT_FOUND:
                    labels["mcp.method.name"] = "_OTHER"
                    span.update_name("_OTHER")
                raise
            except Exception as error:
                cancelled = isinstance(error, CancelledError)
                labels["error.type"] = "cancelled" if cancelled else type(error).__qualname__
                raise
            finally:
                if "error.type" in labels:
                    span.set_attributes(labels)
                    span.set_status(self._trace.StatusCode.ERROR)
                self._duration.record(perf_counter() - began, labels)
