"""Everything that the page shows of a profile, in one reply, and waiting until that may have changed."""

import asyncio

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import NAMESPACES, PROFILES, SERVERS, Kind
from mcp_operator.manage.editing.snapshot import Snapshot
from mcp_operator.manage.files import StoredFiles, read_files
from mcp_operator.manage.heal import queued_heal
from mcp_operator.panel.capabilities import Capabilities, capabilities_of
from mcp_operator.panel.exchange import CLOSING, editor_for, reply
from mcp_operator.panel.page.form import BLANK
from mcp_operator.panel.page.rows import page_rows

POLL_SECONDS = 3  # for what no watch reports: a caller who may not watch, or an edit to a file that is drifted already
_POLL = "poll"

routes = web.RouteTableDef()


@routes.get("/api/panel/scope")
async def scope(request: web.Request) -> web.Response:
    """`namespaces` is null if the caller may not list them."""
    editor, namespaces = editor_for(request), None
    try:
        namespaces = [each["metadata"]["name"] for each in await editor.kube.list_all(NAMESPACES, metadata_only=True)]
    except ApiError as error:
        if error.status != 403:
            raise
    return reply({"namespace": editor.namespace, "namespaces": namespaces, "profile": editor.profile})


@routes.get("/api/panel/overview")
async def overview(request: web.Request) -> web.Response:
    editor = editor_for(request)
    if cursor := request.query.get("after"):
        await _wait_for_change(editor.kube, editor.namespace, cursor, request.app[CLOSING])
    snapshot = await editor.read()
    capabilities, files = await asyncio.gather(
        capabilities_of(editor.kube, snapshot), _kept_files(editor.kube, snapshot)
    )
    response = reply(_overview(capabilities, files))
    response.enable_compression()
    return response


def _overview(capabilities: Capabilities, files: StoredFiles | None) -> Body:
    snapshot, operator = capabilities.snapshot, capabilities.operator
    profile = snapshot.profile
    ready = profile.status.condition(ConditionType.READY)
    is_stuck = ready and not ready.holds and not snapshot.drifted and ready.reason != Reason.CONNECTING
    return {
        "scope": {"namespace": profile.namespace, "profile": profile.name},
        "profiles": snapshot.profile_names,
        "cursor": ",".join([*snapshot.versions, *([_POLL] if files else [])]),
        "revision": snapshot.revision,
        "installed": snapshot.has_crds,
        "allowed": capabilities.allowed,
        "writeEnabled": capabilities.write_enabled,
        "operator": {"state": operator.state, "message": operator.message, "behind": capabilities.behind},
        "problem": ready.message if ready and is_stuck else "",
        "drift": profile.status.drift.to_body() if snapshot.drifted and profile.status.drift else None,
        "forgotten": snapshot.forgotten,
        "filesDigest": files.digest if files else "",
        "queuedHeal": queued_heal(profile),
        "defaults": BLANK,
        "servers": [row.model_dump() for row in page_rows(snapshot, files)],
    }


async def _kept_files(kube: KubeClient, snapshot: Snapshot) -> StoredFiles | None:
    """The profile's files, while they hold someone's edit and the caller may read them."""
    try:
        return await read_files(kube, snapshot.profile) if snapshot.drifted or snapshot.forgotten else None
    except ApiError as error:
        if error.status != 403:
            raise
        return None


async def _wait_for_change(kube: KubeClient, namespace: str, cursor: str, closing: asyncio.Event) -> None:
    """Until either kind has changed since the overview that gave the `cursor`, or the watch has ended."""
    parts = cursor.split(",")
    watches = [
        _next_event(kube, kind, namespace, since) for kind, since in zip((SERVERS, PROFILES), parts, strict=False)
    ]
    tasks = [asyncio.create_task(each) for each in (*watches, closing.wait())]
    try:
        await asyncio.wait(tasks, timeout=POLL_SECONDS if _POLL in parts else None, return_when=asyncio.FIRST_COMPLETED)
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
