"""A row of either layer as the page lists it."""

import re

from mcp_operator.api import names
from mcp_operator.api.base import Body, Model
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import ExternalRow
from mcp_operator.api.sharing import SharedWith
from mcp_operator.manage.editing.errors import Code
from mcp_operator.manage.editing.overrides import override_of
from mcp_operator.manage.editing.snapshot import Snapshot, StoredServer
from mcp_operator.manage.files import StoredFiles
from mcp_operator.manage.heal import queued_heal
from mcp_operator.manage.resources import gitops_manager, is_current, previous_version_note, wants_login
from mcp_operator.manage.shares import describe_rule
from mcp_operator.panel.health import NOT_APPLIED, Health, external_health, server_health
from mcp_operator.panel.page.form import BLANK, RowForm

_TOOL_DRIFT = {
    "Report": "They differ from the approved ones, and agents already see the new definitions.",
    "Withhold": "They differ from the approved ones. Agents get no added or changed tool until it is approved.",
}
# How the formats name a server: in a row's id, as a JSON key, or in a TOML table's name.
_NAME_IN_A_FILE = re.compile(rb'(?:mcpx-|"|mcp_servers\.)([\w-]+)')


class PageRow(Model):
    id: str
    origin: str
    server_name: str
    enabled: bool
    fields: Body  # the form's, where they aren't at their default
    secret_paths: list[str]
    target: str
    state: str
    reason: str
    message: str
    preflight: str
    failure: str
    tools_unknown: bool
    managed_by: str
    tool_count: int | None = None
    overridden: bool = False
    not_in_file: str = ""  # why agents may not have the row as it is shown
    import_notes: str = ""
    queued_heal: str = ""
    seen: bool = True  # whether the operator has seen the current spec
    resource: str = ""
    other_profiles: tuple[str, ...] = ()
    server_info: str = ""
    protocol_version: str = ""
    tools_digest: str = ""
    tool_drift: str = ""
    needs_login: bool = False
    needs_scopes: bool = False  # which only the command in the message can ask for
    borrowed_from: str = ""  # NAMESPACE/NAME
    shares: tuple[str, ...] = ()  # its `share` rules, in words
    shared_with: SharedWith | None = None
    previous_version: str = ""


def page_rows(snapshot: Snapshot, files: StoredFiles | None) -> list[PageRow]:
    """`files` are the profile's, if the operator isn't writing them and the caller may read them."""
    named = [set(_NAME_IN_A_FILE.findall(content)) for content in files.contents.values()] if files else None
    managed = [_managed_row(snapshot, stored, named) for stored in snapshot.members]
    return managed + [_external_row(snapshot, row) for row in snapshot.external]


def _common(form: RowForm, health: Health) -> Body:
    health = health.with_texts(form.concealer.message)
    return {
        "fields": {field: value for field, value in form.shown.items() if value != BLANK[field]},
        "server_name": form.shown["serverName"],
        "secret_paths": form.secret_paths,
        "target": form.target,
        "state": "unknown" if health.tools_unknown else health.state,
        "reason": health.reason,
        "message": health.message,
        "preflight": health.preflight,
        "failure": health.failure,
        "tools_unknown": health.tools_unknown,
    }


def _managed_row(snapshot: Snapshot, stored: StoredServer, named: list[set[bytes]] | None) -> PageRow:
    server, status = stored.server, stored.server.status
    info, tools_drifted = status.server_info, status.holds(ConditionType.TOOLS_DRIFTED)
    return PageRow(
        **_common(RowForm.of(snapshot, stored), server_health(server)),
        id=server.metadata.uid,
        origin="managed",
        enabled=server.spec.enabled,
        managed_by=gitops_manager(server.metadata),
        tool_count=status.tool_count,
        not_in_file=_not_in_file(snapshot, stored, named),
        import_notes="" if server.spec.enabled else server.metadata.annotations.get(names.IMPORT_NOTES, ""),
        queued_heal=queued_heal(server),
        needs_login=wants_login(server),
        needs_scopes="--scope" in status.message,
        borrowed_from=str(server.spec.server_ref or ""),
        shares=tuple(f"{', '.join(rule.namespaces)}: {describe_rule(rule)}" for rule in server.spec.share),
        shared_with=status.shared_with if server.spec.share else None,
        seen=is_current(server),
        resource=server.name,
        other_profiles=tuple(each for each in server.spec.profiles if each != snapshot.profile.name),
        server_info=f"{info.name} {info.version}" if info else "",
        protocol_version=status.protocol_version,
        tools_digest=status.tools_digest,
        previous_version=previous_version_note(server),
        tool_drift=_TOOL_DRIFT.get(server.spec.tools.policy, "") if tools_drifted else "",
    )


def _external_row(snapshot: Snapshot, row: ExternalRow) -> PageRow:
    override, health = override_of(snapshot, row), external_health(snapshot, row)
    return PageRow(
        **_common(RowForm.of(snapshot, row), health),
        id=row.id,
        origin="external",
        enabled=row.enabled,
        managed_by=gitops_manager(snapshot.profile.metadata),
        overridden=bool(override.config) or override.enabled is not None or row.problem == Code.ROW_VANISHED,
        not_in_file=health.message if health.reason == NOT_APPLIED else "",
    )


def _not_in_file(snapshot: Snapshot, stored: StoredServer, named: list[set[bytes]] | None) -> str:
    """For forgotten files, the status is the same for all servers, so their text has to tell."""
    server = stored.server
    rendered = server.status.condition(ConditionType.RENDERED)
    if not (server.spec.enabled and is_current(server) and rendered and rendered.status == "False"):
        return ""
    if rendered.reason != Reason.FORGOTTEN:
        return "" if server.status.state == "error" else rendered.message
    if not snapshot.forgotten:  # another of its profiles is
        return ""
    if named is None:
        return f"It is unknown whether the file has this server. {snapshot.why_unwritten}"
    has_own_row = snapshot.profile.spec.rows == "PerServer" or server.spec.in_agent
    if has_own_row and not (named and all(server.server_name.encode() in each for each in named)):
        return f"Agents that use the file don't get this server. {snapshot.why_unwritten}"
    return ""
