"""A span for each request, by OpenTelemetry's semantic conventions for MCP. It holds no arguments and no results."""

from mcp_operator.contract.usage import OTHER
from mcp_operator.relay.downstream.call import Call
from mcp_operator.relay.downstream.telemetry import Outcome
from mcp_operator.relay.downstream.usage import bounded_key
from mcp_operator.relay.protocol.frames import ensure, member
from mcp_operator.tracing import SpanExporter

_NAME_ATTRIBUTES = {"tools/call": "gen_ai.tool.name", "prompts/get": "gen_ai.prompt.name"}
_LONGEST_TRACE_FIELD = 8192


def start_span(exporter: SpanExporter, call: Call) -> None:
    """The server gets this span as its parent, in place of the client's."""
    meta = member(call.params, "_meta")
    fields = {key: meta.get(key) for key in ("traceparent", "tracestate")}
    parent = {key: value for key, value in fields.items() if type(value) is str and len(value) <= _LONGEST_TRACE_FIELD}
    call.span, context = exporter.start("mcp", parent)
    if type(call.frame.get("params", {})) is dict and type(call.params.get("_meta", {})) is dict:
        call.params = ensure(call.frame, "params")
        ensure(call.params, "_meta").update(context)
    call.request = call.request._replace(traceparent=context.get("traceparent"))


def end_span(exporter: SpanExporter, call: Call, outcome: Outcome) -> None:
    """An exit hook."""
    if not call.span or not call.span.is_recording():
        return
    server, method, name, _ = bounded_key(call, outcome)
    caller = call.client.caller
    attributes = {
        "mcp.method.name": method,
        "mcp.protocol.version": call.client.version,
        "jsonrpc.request.id": ascii(call.id).strip("'")[:128],
        "network.transport": "tcp",
        "network.protocol.name": "http",
        "client.address": call.reply.source,
        "gen_ai.operation.name": "execute_tool" if method == "tools/call" else "",
        "error.type": "" if outcome in ("ok", "cancelled") else outcome,
        "mcp_operator.profile": caller.profile,
        "mcp_operator.agent": caller.principal.usage_name,
        "mcp_operator.server": server,
        "mcp_operator.outcome": outcome,
    }
    title = method
    if method in _NAME_ATTRIBUTES and name != OTHER:
        attributes[_NAME_ATTRIBUTES[method]], title = name, f"{method} {name}"
    exporter.end(call.span, title, {key: value for key, value in attributes.items() if value})
