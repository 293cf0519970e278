"""The condition Serving: whether agents get answers, and from which version."""

from dataclasses import dataclass

from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import McpServerStatus
from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.contract.report import Report
from mcp_operator.controller.status.connection import ConnectionStatus

PREVIOUS_IS_SERVING = "The previous version is serving."


@dataclass(frozen=True)
class PreviousVersion:
    """The version that gets the calls while the current one is not proven or not approved."""

    report: Report | None
    policy: ToolPolicy

    @property
    def served_tools(self) -> list[str] | None:
        if not self.report or self.report.tools is None:
            return None
        listed = (tool for tool in self.report.tools if not tool.left_out)
        return sorted(tool.name for tool in listed if self.policy.state(tool.allowed, tool.digest) == "served")


def serving_condition(
    connection: ConnectionStatus, previous: PreviousVersion | None, earlier: McpServerStatus
) -> Condition:
    before = earlier.condition(ConditionType.SERVING)
    if not previous:
        reason, message = connection.reason, connection.message
    elif previous.report and previous.report.reason != Reason.CONNECTING:
        reason, message = previous.report.reason, f"The previous version is not serving. {previous.report.message}"
    elif before and before.reason == Reason.PREVIOUS and not previous.report:
        return before  # until the gateway reports on a changed policy, or to a restarted operator
    else:
        reason, message = Reason.CONNECTING, "Waiting for the gateway's report on the previous version."

    if reason == Reason.CONNECTED and previous:
        return Condition.of(ConditionType.SERVING, True, Reason.PREVIOUS, PREVIOUS_IS_SERVING)
    if reason in (Reason.CONNECTED, Reason.IDLE):
        return Condition.of(ConditionType.SERVING, True, Reason.IDLE if reason == Reason.IDLE else Reason.CURRENT)
    # Calls wait through a reconnection, and go on while a gateway has yet to load a change.
    reconnecting = reason == Reason.CONNECTING and before and before.status != "False"
    return Condition.of(
        ConditionType.SERVING, None if reconnecting or meaning_of(reason).unknown else False, reason, message
    )
