"""Exports spans over OTLP.

OpenTelemetry is imported only when an endpoint is set. This module is outside `relay`, because the portable bridge
holds every package that a module there imports.
"""

import logging
import os
from collections.abc import Mapping
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from opentelemetry.trace import Span as Span

log = logging.getLogger(__name__)


class SpanExporter:
    """A tracer and its exporter, set up from the standard OTEL_ variables."""

    def __init__(self) -> None:
        from opentelemetry import trace
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.resources import OTELResourceDetector, Resource
        from opentelemetry.sdk.trace import TracerProvider
        from opentelemetry.sdk.trace.export import BatchSpanProcessor
        from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

        resource = Resource.create({"service.name": "mcp-gateway"}).merge(OTELResourceDetector().detect())
        self._provider = TracerProvider(resource=resource, shutdown_on_exit=False)
        self._provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
        self._tracer = self._provider.get_tracer("mcp-operator")
        self._propagator = TraceContextTextMapPropagator()
        self._trace = trace

    @classmethod
    def from_environment(cls) -> "SpanExporter | None":
        def setting(name: str) -> str:
            return os.getenv(f"OTEL_EXPORTER_OTLP_TRACES_{name}") or os.getenv(f"OTEL_EXPORTER_OTLP_{name}", "")

        turned_off = os.getenv("OTEL_SDK_DISABLED", "").lower() == "true" or os.getenv("OTEL_TRACES_EXPORTER") == "none"
        if turned_off or not setting("ENDPOINT"):
            return None
        if setting("PROTOCOL") not in ("", "http/protobuf"):
            log.warning("No spans are sent: the OTLP protocol must be http/protobuf, not %s.", setting("PROTOCOL"))
            return None
        return cls()

    def start(self, name: str, parent: Mapping[str, str]) -> tuple["Span", dict[str, str]]:
        """Takes the W3C trace context of the parent, and returns that of the new span."""
        span = self._tracer.start_span(name, self._propagator.extract(parent), self._trace.SpanKind.SERVER)
        context: dict[str, str] = {}
        self._propagator.inject(context, self._trace.set_span_in_context(span))
        return span, context

    def end(self, span: "Span", name: str, attributes: Mapping[str, str]) -> None:
        span.update_name(name)
        span.set_attributes(attributes)
        if "error.type" in attributes:
            span.set_status(self._trace.StatusCode.ERROR)
        span.end()

    def close(self) -> None:
        """Blocks until the last spans are sent, or the exporter's timeout has passed."""
        self._provider.shutdown()
