"""Saving, switching, deleting, reverting and reconnecting a row."""

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.manage.editing import overrides, servers
from mcp_operator.manage.editing.editor import Edited
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.snapshot import Row, Snapshot, StoredServer
from mcp_operator.manage.heal import request_heal
from mcp_operator.manage.resources import read_server
from mcp_operator.panel.exchange import Input, editor_for, json_body, reply
from mcp_operator.panel.page.form import BLANK, FormFields, RowForm
from mcp_operator.panel.page.login import revoke_login

routes = web.RouteTableDef()


class RowRequest(Input):
    id: str  # an McpServer's uid, which outlasts a rename but not a deletion, or a hand-written row's id

    def find(self, snapshot: Snapshot) -> Row:
        rows: dict[str, Row] = {row.id: row for row in snapshot.external}
        rows |= {each.server.metadata.uid: each for each in snapshot.members}
        if not (self.id and self.id in rows):
            message = f"Someone has removed this server from profile {snapshot.profile.name}, so nothing was changed."
            raise EditError(Code.NOT_FOUND, message)
        return rows[self.id]


class SwitchRequest(RowRequest):
    enabled: bool


class RemoveRequest(RowRequest):
    other_profiles: tuple[str, ...] = ()  # those that the dialog said it stays in

    def find(self, snapshot: Snapshot) -> Row:
        row = super().find(snapshot)
        if (
            self.other_profiles
            and isinstance(row, StoredServer)
            and set(row.server.spec.profiles) == {snapshot.profile.name}
        ):
            message = "It is no longer in any other profile, so this would delete it for good. Nothing was changed."
            raise EditError(Code.STALE_REVISION, message)
        return row


class SaveRequest(RowRequest):
    id: str = ""  # empty for a new server
    base: Body  # the fields that the form opened with
    edited: Body
    secret: tuple[str, ...] = ()  # the paths of the values that are marked as secret


class ServerRequest(Input):
    server: str  # an McpServer's name


def outcome(edited: Edited, **more: object) -> web.Response:
    return reply({"waitingFor": edited.waiting_for, **more})


@routes.post("/api/panel/save")
async def save(request: web.Request) -> web.Response:
    saved = SaveRequest.read(await json_body(request))
    base, edited = (FormFields.read(each).model_dump() for each in (saved.base, saved.edited))

    def planner(plan: EditPlan, snapshot: Snapshot) -> None:
        row = saved.find(snapshot) if saved.id else None
        form = RowForm.of(snapshot, row) if row else RowForm.of_fields(BLANK)
        changes = form.changes(base if row else BLANK, edited)
        marked = form.movable(saved.secret, changes)
        if row is None:
            servers.create(plan, snapshot, changes, marked)
        elif isinstance(row, StoredServer):
            servers.update(plan, snapshot, row, changes, marked)
        else:
            overrides.update(plan, snapshot, row, changes, marked)

    return outcome(await editor_for(request).edit(planner))


@routes.post("/api/panel/set-enabled")
async def set_enabled(request: web.Request) -> web.Response:
    switch = SwitchRequest.read(await json_body(request))
    return outcome(await editor_for(request).set_enabled(switch.find, switch.enabled))


@routes.post("/api/panel/remove")
async def remove(request: web.Request) -> web.Response:
    find = RemoveRequest.read(await json_body(request)).find
    edited = await editor_for(request).remove(find)
    row = find(edited.before)
    if isinstance(row, StoredServer) and row.server.spec.uses_login and len(set(row.server.spec.profiles)) == 1:
        return outcome(edited, note=await revoke_login(request, row.server))
    return outcome(edited)


@routes.post("/api/panel/revert")
async def revert(request: web.Request) -> web.Response:
    return outcome(await editor_for(request).revert(RowRequest.read(await json_body(request)).find, keep_enabled=False))


@routes.post("/api/panel/reconnect")
async def reconnect(request: web.Request) -> web.Response:
    editor, name = editor_for(request), ServerRequest.read(await json_body(request)).server
    await request_heal(editor.kube, await read_server(editor.kube, editor.namespace, name), Heal(HealMode.RECONNECT))
    return reply({"ok": True})
