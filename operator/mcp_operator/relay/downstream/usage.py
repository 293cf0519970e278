"""Counts each call for its caller and its server, and reports the counts of a profile."""

import heapq
import time
from collections.abc import Iterable, Mapping

from mcp_operator.contract.usage import (
    GRANTED_BY,
    MINUTES_KEPT,
    OTHER,
    CallCount,
    RecentCall,
    ServerMinute,
    UsageReport,
)
from mcp_operator.relay import limits
from mcp_operator.relay.downstream.access import TASK_METHODS
from mcp_operator.relay.downstream.call import Call
from mcp_operator.relay.downstream.callers import Principal
from mcp_operator.relay.downstream.tallies import ServerUsage, TallyKey
from mcp_operator.relay.downstream.telemetry import Outcome
from mcp_operator.relay.upstream.pagination import LISTS

_KNOWN_METHODS = frozenset(
    (*GRANTED_BY, *LISTS, *TASK_METHODS, "initialize", "server/discover", "ping", "tools/list", "logging/setLevel")
) | {"completion/complete", "resources/subscribe", "resources/unsubscribe", "subscriptions/listen"}
_LONGEST_NAME = 200


def count_call(call: Call, outcome: Outcome, seconds: float) -> None:
    target, caller, now = call.target, call.client.caller, time.time()
    usage = caller.principal.usage
    tally = target and usage.tallies.get((target.backend.name, call.request.method, target.name or "", outcome))
    if not tally:
        tally = usage.tallies.find(bounded_key(call, outcome))
    tally.calls += 1
    tally.seconds += seconds
    tally.last = now
    usage.recent.append((now, seconds, tally, caller.subject))
    if target:
        target.backend.usage.add(tally.key, now, seconds)


def bounded_key(call: Call, outcome: Outcome) -> TallyKey:
    """A client can send any name, so one is kept only if its server lists it or has answered for it."""
    target, method = call.target, call.request.method
    server = target.backend.name if target else ""
    if method not in GRANTED_BY:
        return server, method if method in _KNOWN_METHODS else OTHER, "", outcome
    if not target or not (name := target.name):
        return server, method, OTHER, outcome
    if method == "resources/read":  # a query, or a user before the host, may hold a credential
        name = OTHER if "@" in name else "".join(name.partition("?")[:2])
    catalog = target.backend.catalog(call.client) if method == "tools/call" else None
    is_known = outcome == "ok" or (catalog and name in catalog.tools)
    return server, method, name if is_known and len(name) <= _LONGEST_NAME and name.isprintable() else OTHER, outcome


def usage_report(since: float, principals: Iterable[Principal], servers: Mapping[str, ServerUsage]) -> UsageReport:
    def kind(agent: str, key: TallyKey) -> dict[str, object]:
        return dict(zip(("agent", "server", "method", "name", "outcome"), (agent, *key), strict=True))

    report = UsageReport(since=since, now=time.time())
    callers = [(each.usage_name, each.usage) for each in principals]
    for agent, usage in callers:
        for key, tally in usage.tallies.items():
            numbers = {"calls": tally.calls, "seconds": tally.seconds, "last": tally.last}
            report.counts.append(CallCount.model_validate(kind(agent, key) | numbers))
    recent = ((*call, agent) for agent, usage in callers for call in usage.recent)
    for at, seconds, tally, subject, agent in heapq.nlargest(limits.RECENT_CALLS_REPORTED, recent, key=lambda c: c[0]):
        details = {"time": at, "seconds": seconds, "subject": subject}
        report.recent.append(RecentCall.model_validate(kind(agent, tally.key) | details))
    report.minutes = [
        ServerMinute(
            server=name, start=m.end - 60, calls=m.calls, errors=m.errors, refused=m.refused, seconds=m.seconds
        )
        for name, server in servers.items()
        for m in server.minutes
        if m.end > report.now - MINUTES_KEPT * 60
    ]
    return report
