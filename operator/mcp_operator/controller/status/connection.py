"""A server's connection as its status describes it: from a report, a refusal, or the stored status."""

from dataclasses import dataclass, replace
from typing import Self

from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import ConditionType, Reason, name_some
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import McpServerStatus, ServerInfo
from mcp_operator.contract.report import NAME_TAKEN, ListedTool, Report


@dataclass(frozen=True)
class ConnectionStatus:
    reason: str
    message: str
    preflight: str = ""
    failure: str = ""
    stalled: bool = False
    server_info: ServerInfo | None = None
    protocol_version: str = ""
    left_out: frozenset[str] | None = None  # the tools that clients would reject; known only from a report

    @classmethod
    def reported(cls, report: Report) -> Self:
        if report.reason == Reason.CONNECTED:
            info = ServerInfo(name=report.server_name[:200], version=report.server_version[:200])
            invalid = [tool for tool in report.tools or () if tool.problem and tool.allowed]
            return cls(
                report.reason,
                f"{_describe_invalid(invalid)} {report.challenge}".strip(),
                server_info=info,
                protocol_version=report.protocol_version[:200],
                left_out=frozenset(tool.name for tool in invalid if tool.left_out),
            )
        message = report.preflight or report.message or CONNECTING.message
        return cls(report.reason, message, report.preflight, report.failure, report.stalled)

    @classmethod
    def recorded(cls, status: McpServerStatus) -> Self | None:
        connected, stalled = status.condition(ConditionType.CONNECTED), status.condition(ConditionType.STALLED)
        if not connected:
            return None
        return cls(
            connected.reason,
            connected.message,
            status.preflight,
            status.failure,
            bool(stalled and stalled.reason == connected.reason),
            status.server_info,
            status.protocol_version,
        )

    @property
    def connected(self) -> bool:
        return self.reason == Reason.CONNECTED

    @property
    def serves(self) -> bool:
        """Whether agents are offered its tools."""
        return self.reason in (Reason.CONNECTED, Reason.IDLE)

    @property
    def failed(self) -> bool:
        return meaning_of(self.reason).failed

    def condition(self) -> Condition:
        holds = None if meaning_of(self.reason).unknown else self.connected
        return Condition.of(ConditionType.CONNECTED, holds, self.reason, self.message)

    def after(self, earlier: "ConnectionStatus") -> "ConnectionStatus":
        """For an unchanged configuration: a repeated failure keeps its first text, as stderr may hold a timestamp."""
        outage = self.failed and meaning_of(self.reason).during_start  # of the server's pod, or of the gateway
        if earlier.reason == Reason.GAVE_UP and not (self.connected or outage or self.reason == Reason.GAVE_UP):
            return earlier
        if (self.reason, self.message) == (earlier.reason, earlier.message) and earlier.failure:
            return replace(self, failure=earlier.failure)
        return self


def _describe_invalid(tools: list[ListedTool]) -> str:
    sentences = []
    if hidden := sorted(tool.name for tool in tools if tool.problem == NAME_TAKEN):
        sentences.append(f"Left out, as {NAME_TAKEN}: {name_some(tuple(hidden), 5)}.")
    tools = [tool for tool in tools if tool.problem != NAME_TAKEN]
    for verb, left_out in (("Left out", True), ("Mended", False)):
        if named := sorted(f"{tool.name[:64]} ({tool.problem})" for tool in tools if tool.left_out == left_out):
            sentences.append(f"{verb}, as clients would reject the definition: {name_some(tuple(named), 5)}.")
    return " ".join(sentences)


CONNECTING = ConnectionStatus(Reason.CONNECTING, "Waiting for the handshake and the tool list.")
