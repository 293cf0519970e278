"""The state of a row of either layer, and why, for the page and for the two interfaces."""

from collections.abc import Callable
from dataclasses import dataclass

from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import ExternalRow
from mcp_operator.api.server import McpServer
from mcp_operator.manage.editing.errors import Code
from mcp_operator.manage.editing.overrides import override_of
from mcp_operator.manage.editing.snapshot import Snapshot
from mcp_operator.manage.resources import is_current

NOT_APPLIED = "not-applied"

_PROBLEMS: dict[str, str] = {
    Code.ROW_VANISHED: "The hand-written file no longer has this row. Revert drops its override.",
    Code.ROW_NOT_EDITABLE: "The row's config is an expression, so its override isn't applied.",
    Code.DUPLICATE_SERVER_NAME: "Another enabled row has this serverName, so this one stays disabled.",
}


@dataclass(frozen=True)
class Health:
    """The state of a row's connection, as the panel shows it."""

    state: str  # an McpServer's, or `unknown` for a hand-written row that agents may have
    message: str = ""
    reason: str = ""
    preflight: str = ""
    failure: str = ""

    @property
    def tools_unknown(self) -> bool:
        """Only the agent connects to such a row."""
        return self.state == "unknown" or self.reason == Reason.NOT_PROBED

    def with_texts(self, shown: Callable[[str], str]) -> "Health":
        return Health(self.state, shown(self.message), self.reason, shown(self.preflight), shown(self.failure))


def server_health(server: McpServer) -> Health:
    status = server.status
    connected = status.condition(ConditionType.CONNECTED)
    if not (is_current(server) and status.state and connected):
        state, reason = ("connecting", Reason.CONNECTING) if server.spec.enabled else ("disabled", Reason.DISABLED)
        return Health(state, "The operator hasn't seen this spec yet.", reason)
    return Health(status.state, status.message, connected.reason, status.preflight, status.failure)


def external_health(snapshot: Snapshot, row: ExternalRow) -> Health:
    code, _, what = row.problem.partition(": ")
    if code:
        return Health("error", _PROBLEMS.get(code) or f"Its override isn't applied: {what}.", code)
    override = override_of(snapshot, row)
    why = snapshot.why_unwritten or (
        "" if is_current(snapshot.profile) else "The operator hasn't seen the profile's latest change."
    )
    if why and (override.config or override.enabled is not None):
        return Health("unknown", f"Agents may not have its override. {why}", NOT_APPLIED)
    return Health("unknown" if row.enabled else "disabled", "Only the agent connects to a hand-written row.")
