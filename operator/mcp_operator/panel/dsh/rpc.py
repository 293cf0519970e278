"""`POST /api/mcp-client-manager`: seven methods in DSH's envelope, which also carries their failures."""

import json
import logging
from collections.abc import Awaitable, Callable
from typing import Literal

from aiohttp import web
from pydantic import Field

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.kube.client import ApiError
from mcp_operator.manage.editing.editor import Edited, Editor
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.snapshot import Row, Snapshot
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.heal import heal as heal_and_wait
from mcp_operator.panel.capabilities import capabilities_of
from mcp_operator.panel.dsh import edits
from mcp_operator.panel.dsh.masks import shown_text
from mcp_operator.panel.dsh.rows import counts_of, drift_of, paths_of, rows_of
from mcp_operator.panel.dsh.settings import Settings
from mcp_operator.panel.exchange import (
    ACCESS,
    HEAL_SECONDS,
    UNEXPECTED,
    Input,
    api_status,
    editor_for,
    json_body,
    reply,
)

CHANNEL = "mcp-client-manager"
PATH = f"/api/{CHANNEL}"

# What `list` adds to a row's settings, so that a row can be sent back to `save`.
_READ_ONLY = ("origin", "state", "toolCount", "overridden", "envKeys", "envSet")

routes = web.RouteTableDef()
log = logging.getLogger(__name__)


class RowTarget(Input):
    id: str = Field(min_length=1)
    expected_rev: str | None = None

    def find(self, snapshot: Snapshot) -> Row:
        return snapshot.find(self.id)


class Switch(RowTarget):
    enabled: bool


class SaveTarget(Input):
    id: str | None = None
    expected_rev: str | None = None


class HealRequest(Input):
    mode: Literal["overwrite", "forget"]
    expected_rev: object = None  # taken, and not checked


@routes.post(PATH)
async def call(request: web.Request) -> web.Response:
    envelope: Body = {}
    status = 200
    try:
        envelope = await json_body(request)
        method, payload = _open(envelope)
        result = {"ok": True, "value": await method(editor_for(request), payload)}
    except (ApiError, ManageError) as error:
        if request.app[ACCESS].in_cluster and (refusal := api_status(error)) in (401, 403):
            status = refusal or status
        known = error if isinstance(error, EditError) else EditError(Code.HANDLER_FAILED, str(error))
        result = _failed(known)
    except web.HTTPError:
        raise
    except Exception:
        log.exception("A call of %s failed", CHANNEL)
        result = _failed(EditError(Code.HANDLER_FAILED, UNEXPECTED))
    return reply({"type": "server-response", "rpcId": envelope.get("rpcId"), "result": result}, status)


async def state(editor: Editor, payload: Body) -> Body:
    listing = await list_rows(editor, payload)
    return {key: listing[key] for key in ("profile", "paths", "adapters", "inventory", "drift", "toolsProbe", "counts")}


async def list_rows(editor: Editor, _: Body) -> Body:
    snapshot = await editor.read()
    rows, capabilities = rows_of(snapshot), await capabilities_of(editor.kube, snapshot)
    counts = counts_of(rows)
    return {
        "profile": editor.profile,
        "paths": paths_of(snapshot),
        "servers": [row.listed() for row in rows],
        "revision": snapshot.revision,
        "drift": drift_of(snapshot),
        "adapters": capabilities.adapters,
        "toolsProbe": "ok" if counts["tools"] else "empty" if rows else "no-servers",
        "writeEnabled": capabilities.write_enabled,
        "inventory": {"managed": len(snapshot.managed), "external": len(snapshot.external), "total": len(rows)},
        "counts": counts,
    }


async def save(editor: Editor, payload: Body) -> Body:
    target = SaveTarget.read({key: payload.pop(key, None) for key in ("id", "expectedRev")})
    given = Settings.read({key: value for key, value in payload.items() if key not in _READ_ONLY})
    edited = await edits.save(editor, target.id or "", given, target.expected_rev or "")
    earlier = edited.before.managed.get(target.id or "")
    renamed = earlier and given.server_name not in ("", earlier.server.server_name)
    row_id = target.id if target.id and not renamed else names.row_id(given.server_name)
    return _done(edited, row=_row(edited.after, row_id), **({} if target.id else {"created": True}))


async def remove(editor: Editor, payload: Body) -> Body:
    target = RowTarget.read(payload)
    edited = await editor.remove(target.find, target.expected_rev or "")
    return _done(edited, remaining=len(edited.after.members))


async def revert(editor: Editor, payload: Body) -> Body:
    target = RowTarget.read(payload)
    edited = await editor.revert(target.find, target.expected_rev or "", keep_enabled=True)
    return _done(edited, row=_row(edited.after, target.id))


async def set_enabled(editor: Editor, payload: Body) -> Body:
    switch = Switch.read(payload)
    edited = await editor.set_enabled(switch.find, switch.enabled, switch.expected_rev or "")
    if switch.id in edited.before.managed:
        return _done(edited, row=_row(edited.after, switch.id))
    return _done(edited, change={"id": switch.id, "enabled": switch.enabled})


async def heal(editor: Editor, payload: Body) -> Body:
    mode = HealMode(HealRequest.read(payload).mode)
    before = await editor.read_installed()
    if before.profile_body is None:
        raise EditError(Code.NOT_FOUND, f"There is no McpProfile {editor.profile}, so there is no file to heal.")
    try:
        healed = await heal_and_wait(editor.kube, before.profile, Heal(mode), HEAL_SECONDS)
    except (ApiError, ManageError) as error:
        raise EditError(Code.WRITE_FAILED, str(error)) from error
    if not healed.took_effect:
        raise EditError(Code.WRITE_FAILED, f"The file is still drifted. {healed.message}")
    if mode == HealMode.FORGET:
        dropped = sum(editor.profile in each.server.status.profiles for each in before.members)
        return {"ok": True, "healed": mode, "droppedServers": dropped}
    foreign = {"overwrittenForeign": True} if drift_of(before)["reason"] == "foreign-file" else {}
    return {"ok": True, "healed": mode, "revision": (await editor.read()).revision, **foreign}


Method = Callable[[Editor, Body], Awaitable[Body]]
METHODS: dict[str, Method] = {
    "state": state,
    "list": list_rows,
    "save": save,
    "remove": remove,
    "revert": revert,
    "setEnabled": set_enabled,
    "heal": heal,
}


def _open(envelope: Body) -> tuple[Method, Body]:
    match envelope:
        case {"type": "client-request", "rpcId": str() | int(), "method": channel, "payload": {"method": str(name)}}:
            payload = envelope["payload"].get("payload")
            if channel == CHANNEL and isinstance(payload, dict | None):
                if name not in METHODS:
                    raise EditError(Code.UNKNOWN_METHOD, f"There is no method {name[:64]}. Use: {', '.join(METHODS)}.")
                return METHODS[name], payload or {}
    example = {"type": "client-request", "rpcId": "1", "method": CHANNEL, "payload": {"method": "list", "payload": {}}}
    raise EditError(Code.BAD_REQUEST, f"The body must have this shape: {json.dumps(example)}")


def _failed(error: EditError) -> Body:
    return {"ok": False, "error": {"code": error.code, "message": shown_text(str(error)), "details": error.details}}


def _done(edited: Edited, **more: object) -> Body:
    note = {"note": shown_text(edited.waiting_for)} if edited.waiting_for else {}
    return {"ok": True, "applied": edited.applied, "revision": edited.revision, **note, **more}


def _row(snapshot: Snapshot, row_id: str) -> Body | None:
    """None if someone has removed it meanwhile."""
    return next((row.listed() for row in rows_of(snapshot) if row.id == row_id), None)
