"""The record of each call: a log line and metrics. Arguments and results are never part of it."""

import logging
import time
from datetime import UTC, datetime

from mcp_operator.relay.downstream.call import Call
from mcp_operator.relay.downstream.telemetry import CallLog, Outcome, log

_MAX_NAME_LENGTH = 128


def record_call(call_log: CallLog, call: Call, outcome: Outcome) -> None:
    """An exit hook. It leaves out what the gateway answered itself, such as the handshake, unless that was refused."""
    request, target = call.request, call.target
    if target is None and outcome in ("ok", "cancelled"):
        return
    seconds = time.monotonic() - request.received_at
    if target:
        target.backend.meter.record(seconds, outcome)
    if not log.isEnabledFor(logging.INFO):
        return
    name = target.name if target else request.name
    line: dict[str, object] = {
        "time": datetime.now(UTC),
        "level": "info",
        "logger": log.name,
        "message": "call",
        "profile": call.client.caller.profile,
        "server": target.backend.name if target else None,
        "method": request.method[:_MAX_NAME_LENGTH],
        "tool": name[:_MAX_NAME_LENGTH] if request.method == "tools/call" and type(name) is str else None,
        "duration_ms": int(seconds * 100_000) / 100,
        "outcome": outcome,
    }
    if type(request.traceparent) is str:
        line["trace_id"] = request.traceparent[3:35]
    call_log.add(line)
