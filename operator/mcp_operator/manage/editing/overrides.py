"""Edits of hand-written rows, as changes to the profile's `overrides`. Pure, like those of managed rows."""

from collections.abc import Collection, Mapping

from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.credentials import MASK
from mcp_operator.api.profile import ExternalRow, McpProfileSpec, Override
from mcp_operator.api.server import McpServerSpec
from mcp_operator.kube.kinds import PROFILES
from mcp_operator.manage.editing.errors import Code, EditError, Fault, FieldError, faults_of
from mcp_operator.manage.editing.fields import DEFAULTS, MAPS
from mcp_operator.manage.editing.plan import EditPlan
from mcp_operator.manage.editing.secrets import command_faults, split_credentials
from mcp_operator.manage.editing.snapshot import Snapshot, vanished
from mcp_operator.manage.editing.writes import Write
from mcp_operator.render.handwritten import external_rows

OVERRIDABLE = ("command", "args", "env", "cwd", "url", "headers", "toolCallTimeoutMs", "failOnStartupError")


def fields_of(snapshot: Snapshot, row: ExternalRow) -> Body:
    """The row with its override, as a spec's fields. An expression, or what only the operator knows, is a mask."""
    config: Body = {"url": row.endpoint, "command": row.command}
    config |= {"env": dict.fromkeys(row.env_keys), "headers": dict.fromkeys(row.header_keys)}
    written = snapshot.layer.row(row.id) if snapshot.layer else None
    if written and isinstance(written.config, Mapping):
        config = dict(written.config)
    for field, change in override_of(snapshot, row).config.items():
        if isinstance(change, dict) and isinstance(original := config.get(field), Mapping):
            change = {key: value for key, value in {**original, **change}.items() if change.get(key, "") is not None}
        config[field] = change
    known = {field: _like(DEFAULTS[field], config[field]) for field in OVERRIDABLE if config.get(field) is not None}
    transport = row.transport if row.transport in ("stdio", "streamable-http") else None
    return DEFAULTS | known | {"serverName": row.server_name, "enabled": row.enabled, "transport": transport}


def check_editable(row: ExternalRow) -> None:
    _check_present(row)
    if not row.transport:
        raise _not_editable(row)


def update(plan: EditPlan, snapshot: Snapshot, row: ExternalRow, changes: Body, marked: Collection[str] = ()) -> None:
    """Overrides the fields in `changes`. Of `env` and `headers`, only the keys that differ are stored."""
    check_editable(row)
    _check_changes(changes)
    old, override, owner = fields_of(snapshot, row), override_of(snapshot, row), owner_of(snapshot, row)
    changes = dict(changes)
    enabled = _switched(snapshot, row, changes.pop("enabled")) if "enabled" in changes else override.enabled
    changes, credentials = split_credentials(old, changes, owner, marked)
    for field in changes.keys() & MAPS:
        differing = {key: changes[field].get(key) for key in old[field] | changes[field]}
        differing = {key: value for key, value in differing.items() if value != old[field].get(key)}
        changes[field] = override.config.get(field, {}) | differing
    _store(plan, snapshot, row, Override(id=row.id, enabled=enabled, config=override.config | changes), credentials)


def set_enabled(plan: EditPlan, snapshot: Snapshot, row: ExternalRow, enabled: bool) -> None:
    _check_present(row)
    switched = override_of(snapshot, row).model_copy(update={"enabled": _switched(snapshot, row, enabled)})
    _store(plan, snapshot, row, switched)


def revert(plan: EditPlan, snapshot: Snapshot, row: ExternalRow, *, keep_enabled: bool) -> None:
    """Drops the override. With `keep_enabled`, its `enabled` stays, unless the row is gone."""
    enabled = override_of(snapshot, row).enabled if keep_enabled and row.problem != Code.ROW_VANISHED else None
    _store(plan, snapshot, row, Override(id=row.id, enabled=enabled))


def _switched(snapshot: Snapshot, row: ExternalRow, enabled: bool) -> bool | None:
    """The override's `enabled`. True is stored only where it is needed, as it would overrule the file's owner later."""
    if not enabled:
        return False
    if written := snapshot.layer and snapshot.layer.row(row.id):
        return None if written.enabled else True
    now = override_of(snapshot, row).enabled
    return None if now is False or (now is None and row.enabled) else True


def _store(
    plan: EditPlan, snapshot: Snapshot, row: ExternalRow, override: Override, credentials: dict[str, str] | None = None
) -> None:
    if override == override_of(snapshot, row) or snapshot.profile_body is None:
        return
    by_id = {each.id: each for each in (*snapshot.profile.spec.overrides, override)}
    overrides = [each for each in by_id.values() if each.config or each.enabled is not None]
    spec = snapshot.profile_body.get("spec", {}) | {"overrides": [each.to_body() for each in overrides]}
    try:
        McpProfileSpec.model_validate(spec)
    except ValidationError as error:
        raise FieldError(faults_of(error)) from None
    takes_away = override.enabled is False or not (override.enabled or override.config)
    if snapshot.layer and (credentials is not None or not takes_away):
        _check_outcome(next(each for each in external_rows(snapshot.layer, overrides) if each.id == row.id))
    plan.add(Write(PROFILES, snapshot.profile_body, {"spec": spec}), owner_of(snapshot, row), credentials)


def _check_present(row: ExternalRow) -> None:
    if row.problem == Code.ROW_VANISHED:
        raise vanished(row.id)


def _check_changes(changes: Body) -> None:
    fixed = [field for field in changes if field not in (*OVERRIDABLE, "enabled")]
    faults = [Fault(field, "this can't be overridden: change it in the hand-written file") for field in fixed]
    faults += command_faults(changes)
    if emptied := [field for field in ("command", "url") if changes.get(field) == ""]:
        faults += [Fault(field, f"the row needs a {field}") for field in emptied]
    elif MASK in changes.get("args", ()):
        faults.append(Fault("args", "one of these is an expression: change them in the hand-written file"))
    elif not fixed:
        is_remote = changes.keys() & {"url", "headers"}
        try:
            McpServerSpec.model_validate(({"url": "env:URL"} if is_remote else {"command": "any"}) | changes)
        except ValidationError as error:
            faults += faults_of(error)
    if faults:
        raise FieldError(faults)


def _check_outcome(row: ExternalRow) -> None:
    """An override that the operator would only report is refused now."""
    code, _, what = row.problem.partition(": ")
    if code == Code.ROW_NOT_EDITABLE:
        raise _not_editable(row)
    if code == Code.DUPLICATE_SERVER_NAME:
        raise EditError(Code(code), f"Another enabled row is called {row.server_name}. Disable that one first.")
    if code:
        raise FieldError([Fault("", what)])


def _not_editable(row: ExternalRow) -> EditError:
    return EditError(Code.ROW_NOT_EDITABLE, f"The config of {row.id} is an expression. Change it in its own file.")


def override_of(snapshot: Snapshot, row: ExternalRow) -> Override:
    blank = Override.model_construct(id=row.id)
    return next((each for each in snapshot.profile.spec.overrides if each.id == row.id), blank)


def owner_of(snapshot: Snapshot, row: ExternalRow) -> str:
    """The name that the Secret for the override's credentials is named after."""
    return f"override-{names.short_hash(f'{snapshot.profile.name}/{row.id}')}"


def _like(default: object, value: object) -> object:
    """People may write anything in any field. This is the value in the shape of the `default`."""
    if isinstance(default, dict):
        return {str(key): _like("", each) for key, each in value.items()} if isinstance(value, Mapping) else {}
    if isinstance(default, list):
        return [_like("", each) for each in value] if isinstance(value, list) else [MASK]
    if type(value) is type(default):
        return value
    return MASK if isinstance(default, str) else default
