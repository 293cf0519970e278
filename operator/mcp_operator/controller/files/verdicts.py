"""Pure: what became of a profile's files, as the Rendered and Drifted conditions of the profile and its servers."""

from collections.abc import Mapping

from mcp_operator.api import names
from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import Drift, McpProfile, Verdict
from mcp_operator.api.server import McpServer
from mcp_operator.controller.state import RowOutcome
from mcp_operator.plan.namespace import ProfilePlan, Refusal
from mcp_operator.plan.rows import Row
from mcp_operator.render.files import RenderedFile

RENDERED = Condition.of(ConditionType.RENDERED, True, Reason.RENDERED)

_DRIFTS: dict[Verdict, tuple[Reason, str]] = {
    "missing-file": (Reason.MISSING_FILE, "was removed"),
    "foreign-file": (Reason.FOREIGN_FILE, "was not written by the operator"),
    "no-rev": (Reason.NO_REV, "has lost its rev line"),
    "content-changed": (Reason.CONTENT_CHANGED, "was edited"),
}


def drifted(profile: McpProfile, drift: Drift, rendered: Condition) -> Condition:
    if rendered.reason == Reason.FORGOTTEN:
        return Condition.of(ConditionType.DRIFTED, False, Reason.FORGOTTEN, rendered.message)
    if drift.reason not in _DRIFTS:
        return Condition.of(ConditionType.DRIFTED, False, Reason.OK if drift.reason == "ok" else Reason.ABSENT)
    reason, what = _DRIFTS[drift.reason]
    message = f"{drift.file} of profile {profile.name} {what}. Undo that, or {_heal_advice(profile)}"
    return Condition.of(ConditionType.DRIFTED, True, reason, message)


def frozen(profile: McpProfile) -> Condition:
    message = (
        f"The files of profile {profile.name} are drifted, so they aren't written. To go on, {_heal_advice(profile)}"
    )
    return refused(Refusal(Reason.DRIFT_DETECTED, message))


def forgotten(profile: McpProfile) -> Condition:
    message = f"The files of profile {profile.name} are no longer managed. Set {names.HEAL}=overwrite to resume."
    return refused(Refusal(Reason.FORGOTTEN, message))


def write_failed(profile: McpProfile, cause: str) -> Condition:
    message = f"Can't write the files of profile {profile.name}, and will try again: {cause}"
    return refused(Refusal(Reason.WRITE_FAILED, message))


def refused(refusal: Refusal) -> Condition:
    return Condition.of(ConditionType.RENDERED, False, refusal.reason, refusal.message)


def per_server(
    plan: ProfilePlan, files: Mapping[str, RenderedFile], outcome: Condition, written: Mapping[str, Row]
) -> dict[str, RowOutcome]:
    """Files that can't be written now hold up only the servers whose row would change."""
    rows = {row.server_name: row for row in plan.rows}
    left_out = {name: f"{file}: {why}" for file, it in files.items() for name, why in it.left_out.items()}

    def rendered(server: McpServer) -> Condition:
        if server.server_name in left_out:
            return refused(Refusal(Reason.INVALID_INPUT, left_out[server.server_name]))
        if outcome.holds or outcome.reason == Reason.FORGOTTEN:
            return outcome
        row = _row_of(server, rows)
        return RENDERED if row and written.get(row.server_name) == row else outcome

    return {s.name: RowOutcome(s.metadata.uid, s.metadata.generation, rendered(s)) for s in plan.members}


def rows_written_earlier(plan: ProfilePlan, servers: Mapping[str, McpServer]) -> dict[str, Row]:
    """After a restart an edited file can't say which rows were written to it, but the statuses can."""
    rows = {row.server_name: row for row in plan.rows}
    now = (servers.get(member.name, member) for member in plan.members)
    found = (_row_of(server, rows) for server in now if _is_rendered(server))
    return {row.server_name: row for row in found if row}


def _is_rendered(server: McpServer) -> bool:
    rendered = server.status.condition(ConditionType.RENDERED)
    return bool(rendered and rendered.holds and rendered.observed_generation == server.metadata.generation)


def _row_of(server: McpServer, rows: Mapping[str, Row]) -> Row | None:
    return rows.get(server.server_name) or rows.get(names.AGGREGATE_SERVER_NAME)


def _heal_advice(profile: McpProfile) -> str:
    return (
        f"annotate McpProfile {profile.name} with {names.HEAL}=overwrite (the resources win, and the edit is backed up)"
        " or =forget (the file wins)."
    )
