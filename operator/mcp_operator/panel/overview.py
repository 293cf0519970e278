"""Everything that the page shows of a profile, in one reply, and waiting until that may have changed."""

import asyncio
import shlex

from mcp_operator.api.base import Body, Model
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.credentials import MASK
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import PROFILES, SERVERS, Kind
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing.masks import shown_text
from mcp_operator.manage.editing.settings import DEFAULTS, Settings
from mcp_operator.manage.editing.snapshot import Snapshot, Stored
from mcp_operator.manage.resources import gitops_manager
from mcp_operator.panel.capabilities import Capabilities
from mcp_operator.panel.rows import Row, counts_of, drift_of, rows_of

POLL_SECONDS = 3  # for a caller who may list but not watch

_TOOL_DRIFT = {
    "Report": "They differ from the approved ones, and agents already see the new definitions.",
    "Withhold": "They differ from the approved ones. Agents get no added or changed tool until it is approved.",
}


class PageRow(Model):
    id: str
    origin: str
    server_name: str
    enabled: bool
    settings: Body  # those that aren't at their default
    target: str
    state: str
    reason: str
    message: str
    preflight: str
    failure: str
    tool_count: int | None
    overridden: bool
    managed_by: str
    resource: str = ""
    hosted: bool = False
    other_profiles: tuple[str, ...] = ()
    server_info: str = ""
    protocol_version: str = ""
    tools: tuple[str, ...] = ()
    tools_digest: str = ""
    tool_drift: str = ""


def overview_of(standing: Capabilities) -> Body:
    snapshot = standing.snapshot
    profile, rows = snapshot.profile, rows_of(snapshot)
    drifted, drift = profile.status.condition(ConditionType.DRIFTED), profile.status.drift
    ready = profile.status.condition(ConditionType.READY)
    is_stuck = ready and not ready.holds and not snapshot.drifted and ready.reason != Reason.CONNECTING
    return {
        "namespace": profile.namespace,
        "profile": profile.name,
        "profileExists": snapshot.profile_body is not None,
        "cursor": ",".join(snapshot.versions),
        "revision": snapshot.revision,
        "adapters": standing.adapters,
        "allowed": standing.allowed,
        "writeEnabled": standing.write_enabled,
        "operatorProblem": standing.operator.message if standing.operator.level == "error" else "",
        "problem": shown_text(ready.message) if ready and is_stuck else "",
        "drift": drift_of(snapshot) | (drift.to_body() if drift else {}),
        "forgotten": bool(drifted and drifted.reason == Reason.FORGOTTEN),
        "counts": counts_of(rows),
        "defaults": DEFAULTS | {"transport": "stdio"},
        "servers": [_page_row(snapshot, row).model_dump() for row in rows],
    }


def target_of(settings: Settings) -> str:
    """What a server runs or dials, on one line."""
    words = (word if word.isprintable() and " " not in word else shlex.quote(word) for word in settings.args)
    return settings.url or " ".join([settings.command, *words]).strip()


async def wait_for_change(kube: KubeClient, namespace: str, cursor: str, closing: asyncio.Event) -> None:
    """Until either kind has changed since the overview that gave the `cursor`, or the watch has ended."""
    watches = [
        _next_event(kube, kind, namespace, since)
        for kind, since in zip((SERVERS, PROFILES), cursor.split(","), strict=False)
    ]
    tasks = [asyncio.create_task(each) for each in (*watches, closing.wait())]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.wait(tasks)


async def _next_event(kube: KubeClient, kind: Kind, namespace: str, since: str) -> None:
    try:
        async for event, _ in kube.watch(kind, namespace, since, metadata_only=True):
            if event != "BOOKMARK":
                return
    except ApiError:  # the listing that follows reports whatever is more than a refused or expired watch
        await asyncio.sleep(POLL_SECONDS)


def _page_row(snapshot: Snapshot, row: Row) -> PageRow:
    stored, health = snapshot.managed.get(row.id), row.health
    page_row = PageRow(
        id=row.id,
        origin=row.origin,
        server_name=row.settings.server_name,
        enabled=row.settings.enabled,
        settings=row.settings.to_body(),
        target=target_of(row.settings),
        state="unknown" if health.reason == Reason.NOT_PROBED else health.state,
        reason=health.reason,
        message=health.message,
        preflight=health.preflight,
        failure=health.failure,
        tool_count=row.tool_count,
        overridden=row.overridden,
        managed_by=gitops_manager((stored.server if stored else snapshot.profile).metadata),
    )
    return _with_resource(page_row, stored, snapshot.profile.name) if stored else page_row


def _with_resource(row: PageRow, stored: Stored, profile: str) -> PageRow:
    server, status = stored.server, stored.server.status
    info, tools_drifted = status.server_info, status.holds(ConditionType.TOOLS_DRIFTED)
    # To the person who typed a credential, the reference that took its place is just a stored value.
    own = f"cred:{secret_name(server.name)}/"
    maps = {field: row.settings[field] for field in ("env", "headers") if field in row.settings}
    hidden = {
        field: {key: MASK if own in value else value for key, value in each.items()} for field, each in maps.items()
    }
    return row.model_copy(
        update={
            "settings": row.settings | hidden,
            "target": status.endpoint or stored.spec.get("image") or row.target,
            "resource": server.name,
            "hosted": bool(stored.spec.get("port")),
            "other_profiles": tuple(each for each in server.spec.profiles if each != profile),
            "server_info": f"{info.name} {info.version}" if info else "",
            "protocol_version": status.protocol_version,
            "tools": status.tools,
            "tools_digest": status.tools_digest,
            "tool_drift": _TOOL_DRIFT.get(server.spec.tools.policy, "") if tools_drifted else "",
        }
    )
