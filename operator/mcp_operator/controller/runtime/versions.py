"""The versions of a server that run during an update, and the rule for moving calls to the new one."""

from dataclasses import dataclass

from mcp_operator.api.conditions import Reason
from mcp_operator.api.server import McpServerSpec
from mcp_operator.api.tools import ToolChanges, ToolRecord
from mcp_operator.contract.config import Upstream
from mcp_operator.contract.report import Report
from mcp_operator.plan.namespace import Refusal


@dataclass(frozen=True, repr=False)
class Versions:
    """With a `previous` version, that one gets the calls, and gateways only connect to the `current` one."""

    current: Upstream | Refusal
    previous: Upstream | None = None

    @property
    def serving(self) -> Upstream | Refusal:
        return self.previous or self.current

    @property
    def candidate(self) -> Upstream | None:
        return as_candidate(self.current) if self.previous and isinstance(self.current, Upstream) else None


def as_candidate(upstream: Upstream) -> Upstream:
    """Without the approved tools, so that its report still holds after an approval, and calls can move in one step."""
    return upstream.but(tools=upstream.tools.model_dump() | {"approved": ()})


def needs_approval(spec: McpServerSpec, record: ToolRecord | None, candidate: Report, previous: Report | None) -> bool:
    """Whether a connected candidate must wait. Tools that the previous version lists too are no reason to."""
    if spec.update_strategy != "Verified" or spec.tools.policy != "Withhold" or not (record or spec.tools.approved):
        return False
    listed = _digests(candidate)
    approved = record.approved(spec.tools) if record else spec.tools.approved
    verdicts = {tool.name: tool.allowed for tool in candidate.tools or ()}
    differ = ToolChanges.between(approved, listed, spec.tools, (record.masked if record else {}) | verdicts)
    return bool(differ) and not (previous and previous.tools is not None and _digests(previous) == listed)


def has_given_up(report: Report | None) -> bool:
    return bool(report and (report.stalled or report.reason == Reason.GAVE_UP))


def worst_report(reports: list[Report | None]) -> Report | None:
    """A failure in any profile's gateway, else one that hasn't connected yet, else a success."""
    failed = (r for r in reports if r and r.reason not in (Reason.CONNECTED, Reason.CONNECTING, Reason.IDLE))
    unfinished = (r for r in reports if not r or r.reason != Reason.CONNECTED)
    return next(failed, None) or next(unfinished, reports[0] if reports else None)


def _digests(report: Report) -> dict[str, str]:
    return {tool.name: tool.digest for tool in report.tools or ()}
