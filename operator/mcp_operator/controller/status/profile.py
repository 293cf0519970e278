"""An McpProfile's status. A server's own failure shows in the counts, and never makes the profile unready."""

from collections.abc import Sequence

from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import Counts, GatewayStatus, McpProfile, McpProfileStatus
from mcp_operator.api.server import McpServer
from mcp_operator.controller.heal.annotation import heal_fields
from mcp_operator.controller.state import FilesOutcome
from mcp_operator.controller.status.conditions import dated, summarize
from mcp_operator.render.handwritten import Layer, external_rows


def profile_status(
    profile: McpProfile,
    heals: Status,
    servers: Sequence[McpServer],
    files: FilesOutcome,
    layer: Layer,
    gateway: GatewayStatus,
    gateway_ready: Condition,
    notified_revision: str,
) -> McpProfileStatus:
    when_ready = Condition.of(ConditionType.READY, True, Reason.READY, files.rendered.message)
    ready, *progress = summarize([files.rendered, gateway_ready], when_ready)
    conditions = [ready, files.rendered, files.drifted, gateway_ready, *progress]
    status = McpProfileStatus(
        observed_generation=profile.metadata.generation,
        conditions=dated(conditions, profile.status, profile.metadata.generation),
        notified_revision=notified_revision,
        revision=files.revision,
        files_with_rows=files.with_rows,
        drift=files.drift,
        counts=Counts(
            servers=len(servers),
            enabled=sum(server.spec.enabled for server in servers),
            ready=sum(server.status.holds(ConditionType.READY) for server in servers),
            tools=sum(server.status.tool_count or 0 for server in servers),
        ),
        gateway=gateway,
        external_rows=external_rows(layer, profile.spec.overrides),
    )
    return status.model_copy(update=heal_fields(heals))
