"""An McpServer's status. It holds nothing that changes when another server is edited."""

from collections.abc import Sequence

from mcp_operator.access.policy import rule_problems
from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import ConditionType, Reason, name_some
from mcp_operator.api.credentials import MASK, mask_url
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import MAX_LISTED_TOOLS, McpServer, McpServerStatus
from mcp_operator.api.tools import ToolChanges, ToolRecord
from mcp_operator.controller.status.conditions import dated, not_ready, summarize
from mcp_operator.controller.status.connection import ConnectionStatus
from mcp_operator.controller.status.serving import PreviousVersion, serving_condition
from mcp_operator.plan.namespace import Admission


def server_status(
    server: McpServer,
    admission: Admission,
    connection: ConnectionStatus,
    rendered: Sequence[Condition],
    drifted: Sequence[Condition],
    record: ToolRecord | None,
    observed_profile_reconnect: str,
    previous: PreviousVersion | None = None,
) -> McpServerStatus:
    """`rendered` and `drifted` have one condition for each of the server's profiles."""
    tools = server.spec.tools
    changes = record.changes(tools) if record and tools.policy != "Accept" else ToolChanges()
    states = record.states(tools) if record and connection.serves else {}
    withheld = tuple(name for name, state in states.items() if state == "withheld")
    served = [name for name, state in states.items() if state == "served" and name not in (connection.left_out or ())]
    count = len(served)
    if connection.serves and connection.message and connection.left_out is None:
        served, count = list(server.status.tools), server.status.tool_count or 0  # until the next report
    serving = serving_condition(connection, previous, server.status)
    if previous and (still_served := previous.served_tools) is not None:
        served, count = still_served, len(still_served)
    elif previous:
        served, count = list(server.status.tools) if serving.holds else [], server.status.tool_count or 0
    unapproved = _awaits_approval(server, changes) if previous and connection.connected else _withheld(server, withheld)

    needed = [connection.condition(), _worst_rendered(admission, rendered)]
    ready = Condition.of(ConditionType.READY, True, *_ready_reason(connection, count))
    summary = summarize([*needed, *unapproved, *_invalid_shares(server)], ready, stalled=connection.stalled)
    conditions = [
        summary[0],
        *needed,
        serving,
        _worst_drifted(drifted),
        *_tools_drifted(server, record, changes),
        *summary[1:],
    ]
    endpoint = mask_url(server.spec.url)
    return McpServerStatus(
        observed_generation=server.metadata.generation,
        conditions=dated(conditions, server.status, server.metadata.generation),
        observed_profile_reconnect=observed_profile_reconnect,
        state=meaning_of(connection.reason).state,
        message=summary[0].message,
        preflight=connection.preflight,
        failure=connection.failure,
        server_name=admission.server_name if admission.profiles else "",
        profiles=admission.profiles,
        server_info=connection.server_info,
        protocol_version=connection.protocol_version,
        tool_count=count if (serving.holds if previous else connection.serves) else None,
        tools=tuple(name[:128] for name in served[:MAX_LISTED_TOOLS]),
        tools_digest=record.digest if record else "",
        endpoint="" if endpoint == MASK else endpoint,
    )


def unfinished_server_status(server: McpServer, reason: Reason, message: str) -> McpServerStatus:
    """Nothing is known of the connection when a reconcile didn't get as far as the gateway's report."""
    connected = ConnectionStatus(reason, message).condition()
    status = not_ready(server.status, server.metadata.generation, reason, message, connected)
    unknown = {"tool_count": None, "tools": (), "preflight": "", "failure": ""}
    return status.model_copy(update={"state": meaning_of(reason).state, "message": message, **unknown})


def _ready_reason(connection: ConnectionStatus, tools: int) -> tuple[str, str]:
    if connection.connected:
        return (
            Reason.READY,
            f"Connected, with {tools} {'tool' if tools == 1 else 'tools'}. {connection.message}".strip(),
        )
    return connection.reason, connection.message


def _worst_rendered(admission: Admission, rendered: Sequence[Condition]) -> Condition:
    if admission.refusal:
        return Condition.of(ConditionType.RENDERED, False, admission.refusal.reason, admission.refusal.message)
    return min(rendered, key=lambda condition: (condition.holds, meaning_of(condition.reason).fine))


def _worst_drifted(drifted: Sequence[Condition]) -> Condition:
    absent = Condition.of(ConditionType.DRIFTED, False, Reason.ABSENT)
    return max(drifted, key=lambda condition: (condition.holds, condition.reason == Reason.FORGOTTEN), default=absent)


def _tools_drifted(server: McpServer, record: ToolRecord | None, changes: ToolChanges) -> list[Condition]:
    if server.spec.in_agent:
        return []
    if changes:
        message = f"The tools differ from the approved ones: {changes}. {_how_to_approve(server)}"
        return [Condition.of(ConditionType.TOOLS_DRIFTED, True, Reason.TOOLS_CHANGED, message)]
    return [Condition.of(ConditionType.TOOLS_DRIFTED, False, Reason.OK if record else Reason.NO_BASELINE)]


def _withheld(server: McpServer, withheld: tuple[str, ...]) -> list[Condition]:
    if not withheld:
        return []
    message = f"Withheld from agents until approved: {name_some(withheld)}. {_how_to_approve(server)}"
    return [Condition.of(ConditionType.READY, False, Reason.TOOLS_WITHHELD, message)]


def _invalid_shares(server: McpServer) -> list[Condition]:
    """The server goes on serving, and so do its other rules."""
    problems = "; ".join(f"spec.{problem}" for problem in rule_problems("share", server.spec.share))
    message = f"A rule that doesn't compile grants nothing. Correct {problems}"
    return [Condition.of(ConditionType.READY, False, Reason.INVALID_INPUT, message)] if problems else []


def _awaits_approval(server: McpServer, changes: ToolChanges) -> list[Condition]:
    message = f"The new version waits for approval, because its tools differ: {changes}. {_how_to_approve(server)}"
    return [Condition.of(ConditionType.READY, False, Reason.TOOLS_WITHHELD, message)] if changes else []


def _how_to_approve(server: McpServer) -> str:
    pinned = server.spec.tools.approved
    then = "update spec.tools.approved" if pinned else "approve them with --accept, or the heal mode accept-tools"
    return f"Review them with `kubectl mcp tools {server.name} --diff`, then {then}."
