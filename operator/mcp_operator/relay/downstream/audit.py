"""The record of each call and refusal: a log line and metrics. Arguments, results and tokens are never part of it."""

import logging
import time
from collections import Counter
from datetime import UTC, datetime

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.call import Call
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.downstream.telemetry import CallLog, Outcome, log
from mcp_operator.relay.downstream.usage import count_call

_MAX_NAME_LENGTH = 128


def record_call(call_log: CallLog, call: Call, outcome: Outcome) -> None:
    """An exit hook. It leaves out what the gateway answered itself, such as the handshake, unless that was refused."""
    request, target = call.request, call.target
    if target is None and outcome in ("ok", "cancelled"):
        return
    seconds = time.monotonic() - request.received_at
    count_call(call, outcome, seconds)
    if target:
        target.backend.meter.record(seconds, outcome)
    if not log.isEnabledFor(logging.INFO):
        return
    caller = call.client.caller
    name = target.name if target else request.name
    line: dict[str, object] = {
        "time": datetime.now(UTC),
        "level": "info",
        "logger": log.name,
        "message": "call",
        "profile": caller.principal.profile,
        "agent": caller.agent or None,
        "subject": caller.subject or None,
        "namespace": caller.namespace or caller.principal.namespace or None,
        "source": call.reply.source,
        "server": target.backend.name if target else None,
        "method": request.method[:_MAX_NAME_LENGTH],
        "tool": name[:_MAX_NAME_LENGTH] if request.method == "tools/call" and type(name) is str else None,
        "duration_ms": int(seconds * 100_000) / 100,
        "outcome": outcome,
    }
    if type(request.traceparent) is str:
        line["trace_id"] = request.traceparent[3:35]
    call_log.add(line)


class RejectionLog:
    """Writes a line for each HTTP request that is turned away. Anyone can send one, so the rate is bounded."""

    def __init__(self, call_log: CallLog) -> None:
        self._call_log = call_log
        self._since = 0.0
        self._written: Counter[object] = Counter()  # in this minute, by who sent them
        self._left_out = 0

    def record(self, rejection: Rejection, profile: str | None, caller: Caller | None, source: str | None) -> None:
        if not log.isEnabledFor(logging.INFO) or rejection.status == 405:  # how clients learn that there is no stream
            return
        if time.monotonic() - self._since > 60:
            self._since, self._written = time.monotonic(), Counter()
        sender = caller.principal if caller else source
        is_one_too_many = (
            not caller and sender not in self._written and len(self._written) >= limits.REJECTED_SOURCES_LOGGED
        )
        if is_one_too_many or self._written[sender] >= limits.REJECTIONS_LOGGED_PER_MINUTE:
            self._left_out += 1
            return
        self._written[sender] += 1
        line: dict[str, object] = {
            "time": datetime.now(UTC),
            "level": "info",
            "logger": log.name,
            "message": "rejected",
            "profile": profile,
            "agent": (caller and caller.agent) or None,
            "subject": (caller and caller.subject) or None,
            "namespace": (caller and (caller.namespace or caller.principal.namespace)) or None,
            "source": source,
            "status": rejection.status,
            "reason": rejection.frame["error"]["message"],
            "outcome": "unauthenticated" if rejection.status == 401 else "refused",
        }
        if self._left_out:
            line["left_out"], self._left_out = self._left_out, 0
        self._call_log.add(line)
