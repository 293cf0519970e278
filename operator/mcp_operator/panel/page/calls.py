"""A profile's recent calls, and the last hour of each server, from every replica of its gateway."""

import heapq

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.contract.usage import MINUTES_KEPT
from mcp_operator.manage.resources import read_profile
from mcp_operator.manage.text import visible
from mcp_operator.manage.usage import Usage, read_usage, subject_of
from mcp_operator.panel.exchange import editor_for, reply

RECENT_CALLS = 500
FEWEST_MINUTES = 10  # in a plot
_SERIES = ("calls", "errors", "refused", "seconds")

routes = web.RouteTableDef()


@routes.get("/api/panel/calls")
async def calls(request: web.Request) -> web.Response:
    editor = editor_for(request)
    usage = await read_usage(editor.kube, await read_profile(editor.kube, editor.namespace, editor.profile))
    newest = heapq.nlargest(RECENT_CALLS, (c for r in usage.reports for c in r.recent), key=lambda call: call.time)
    recent = [
        call.model_dump(include={"time", "agent", "server", "outcome", "seconds"})
        | {"tool": visible(subject_of(call.method, call.name)), "subject": visible(call.subject)}
        for call in newest
    ]
    response = reply({"period": usage.period, "missing": usage.missing, "recent": recent, **_last_hour(usage)})
    response.enable_compression()
    return response


def _last_hour(usage: Usage) -> Body:
    """For each server with calls, one number of each series for each minute from `start` until now."""
    current = int(max(report.now for report in usage.reports)) // 60
    length = min(max(current - int(usage.since) // 60 + 1, FEWEST_MINUTES), MINUTES_KEPT)
    start = (current - length + 1) * 60
    servers: dict[str, dict[str, list[float]]] = {}
    for minute in (each for report in usage.reports for each in report.minutes):
        if 0 <= (position := (minute.start - start) // 60) < length:
            series = servers.setdefault(minute.server, {key: [0] * length for key in _SERIES})
            for key in _SERIES:
                series[key][position] += getattr(minute, key)
    return {"start": start, "since": usage.since, "servers": [{"name": n} | servers[n] for n in sorted(servers)]}
