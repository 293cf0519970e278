"""A caller's settings, turned into changes for the editor."""

from collections.abc import Sequence

from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.api.profile import ExternalRow
from mcp_operator.kube.client import ApiError
from mcp_operator.manage.credentials import secret_name
from mcp_operator.manage.editing import overrides, servers
from mcp_operator.manage.editing.editor import Edited, Editor, refuse_drift
from mcp_operator.manage.editing.errors import Code, EditError, Fault, FieldError
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.snapshot import Row, Snapshot
from mcp_operator.manage.heal import request_heal
from mcp_operator.panel.dsh.merging import merge
from mcp_operator.panel.dsh.settings import Settings


async def save(editor: Editor, row_id: str, given: Settings, expected: str) -> Edited:
    """Without a `row_id`, this creates a server."""
    return await editor.edit(lambda plan, now: _save(plan, now, now.find(row_id) if row_id else None, given), expected)


async def replace_all(editor: Editor, entries: Sequence[object], expected: str) -> str:
    """Returns the new revision. Servers that stay as they are, and are failing, are reconnected."""
    _, after, plan = await editor.write(lambda plan, now: _replace_all(plan, now, entries), expected)
    written = {write.metadata["name"] for write in plan.writes}
    for server in (member.server for member in after.members):
        if server.status.state == "error" and server.name not in written:
            try:
                await request_heal(editor.kube, server, Heal(HealMode.RECONNECT))
            except ApiError as error:  # a failure would say that the list wasn't stored
                if not plan.writes and error.status != 404:
                    raise
    return after.revision


def _save(plan: EditPlan, snapshot: Snapshot, row: Row | None, given: Settings) -> None:
    if row is None:
        servers.create(plan, snapshot, merge(Settings(), given, own_secret=""))
    elif isinstance(row, ExternalRow):
        _override(plan, snapshot, row, given)
    else:
        servers.update(plan, snapshot, row, merge(Settings.of(row.fields), given, secret_name(row.server.name)))


def _override(plan: EditPlan, snapshot: Snapshot, row: ExternalRow, given: Settings) -> None:
    """Here a blank field and a key that isn't named both keep their values."""
    overrides.check_editable(row)
    filled = {field: value for field, value in given.given().items() if value not in ("", [], {})}
    stored, own_secret = Settings.of(overrides.fields_of(snapshot, row)), secret_name(overrides.owner_of(snapshot, row))
    changes = merge(stored, Settings.read(filled), own_secret, keep_unnamed=True)
    if not changes and not any(filled.get(field) for field in overrides.OVERRIDABLE):
        raise EditError(Code.NOTHING_TO_SAVE, f"Every field is blank, so there is nothing to override in {row.id}.")
    overrides.update(plan, snapshot, row, changes)


def _replace_all(plan: EditPlan, snapshot: Snapshot, entries: Sequence[object]) -> None:
    """Entries and servers are paired by serverName."""
    faults, listed = [], set()
    for position, entry in enumerate(entries):
        try:
            given = Settings.read(entry).completed()
            if given.server_name in listed:
                raise FieldError([Fault("serverName", f"{given.server_name} is in the list twice", "taken")])
            listed.add(given.server_name)
            _save(plan, snapshot, snapshot.holders.get(given.server_name), given)
        except FieldError as error:
            faults += error.under(f"servers.{position}").faults
    if faults:
        raise FieldError(faults)
    for member in snapshot.members:
        if member.server.server_name not in listed:
            servers.remove(plan, member, snapshot.profile.name)
    if plan.writes:
        refuse_drift(snapshot)
