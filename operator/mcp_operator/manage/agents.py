"""What an McpAgent may use, and why. The rules are judged by the evaluator that the gateway uses."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from mcp_operator.access.cel import InvalidExpressionError, compiled
from mcp_operator.access.policy import rule_problems, server_access
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body
from mcp_operator.api.digests import tool_digest
from mcp_operator.api.globs import matches
from mcp_operator.api.server import McpServer
from mcp_operator.api.tools import tool_policy
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import AGENTS
from mcp_operator.manage.errors import NotFoundError
from mcp_operator.manage.resources import read_agent, read_server
from mcp_operator.manage.review import Review, Tool
from mcp_operator.redaction.redactor import REDACTED

_READ_ONLY = {"annotations": {"readOnlyHint": True}}


@dataclass(frozen=True)
class AccessAnswer:
    allowed: Literal["yes", "no", "unknown"]
    reason: str
    rule: str = ""  # the one that grants, such as `access[1]`


async def set_agent_enabled(kube: KubeClient, agent: McpAgent, enabled: bool) -> McpAgent:
    if agent.spec.enabled == enabled:
        return agent
    return McpAgent.read(await kube.patch(AGENTS, agent.namespace, agent.name, {"spec": {"enabled": enabled}}))


async def tools_listed_to(kube: KubeClient, namespace: str, agent: str, server: str) -> list[Tool]:
    """Asks the gateway, with the agent's token."""
    from mcp_operator.manage.calling import list_tools  # the SDK is slow to import, and `can_call` doesn't need it

    listed = await list_tools(
        kube, await read_server(kube, namespace, server), await read_agent(kube, namespace, agent)
    )
    return [Tool(each["name"], tool_digest(each), each, "served") for each in listed]


def find_server(servers: Sequence[McpServer], agent: McpAgent, name: str) -> McpServer:
    """By its name, or else by the serverName that it has in the agent's profile, which is what rules use."""
    near = [each for each in servers if each.namespace == agent.namespace]
    found = [each for each in near if each.name == name] or [
        each for each in near if each.server_name == name and agent.spec.profile in each.spec.profiles
    ]
    if not found:
        raise NotFoundError(f"There is no McpServer with the name or serverName {name} in namespace {agent.namespace}.")
    return found[0]


def can_call(
    agent: McpAgent, server: McpServer, review: Review | None, tool: str, arguments: Body, claims: Body | None = None
) -> AccessAnswer:
    """By the specs. `review` has the server's tools, if they are known, and `claims` those of the agent's JWT."""
    if server.spec.in_agent:
        return AccessAnswer("unknown", f"{server.name} has runIn: Agent, so its calls pass no gateway and no rule")
    listed = review.find(tool) if review else None
    known = {each.name for each in review.tools} if review else None
    tool = tool_policy(server.spec.tools, None).own_name(tool, known)
    if refusal := _refusal_by_specs(agent, server) or _refusal_by_tool_policy(server, review, tool, listed):
        return AccessAnswer("no", refusal)

    if agent.spec.has_generated_token:
        claims = {}
    access = server_access(agent.spec.access, server.server_name)
    definition = listed.definition if listed else {}
    decision = access.judge_tool(tool, definition, lambda _: arguments, claims or {})
    # Without the claims, a rule that reads them may seem to hold, as `!has(claims.guest)` does.
    unjudged = [] if claims is not None else _rules_on_claims(agent, server, tool)
    if decision.granted and decision.rule not in unjudged:
        return AccessAnswer("yes", f"{decision.rule} grants it", decision.rule)
    if unjudged:
        return AccessAnswer("unknown", f"{unjudged[0]} depends on the token's claims, which were not given")
    if not review or (listed and not definition):
        hopeful = access.judge_tool(tool, _READ_ONLY, lambda _: arguments, claims or {})
        if hopeful.granted:
            return AccessAnswer("unknown", f"{hopeful.rule} grants it if the server marks it read-only", hopeful.rule)
    return AccessAnswer("no", "; ".join([decision.problem, *rule_problems("access", agent.spec.access)]))


def _refusal_by_specs(agent: McpAgent, server: McpServer) -> str:
    if agent.invalid:
        return f"McpAgent {agent.name} is invalid: {agent.invalid}"
    if not agent.spec.enabled:
        return f"McpAgent {agent.name} is disabled"
    if agent.spec.profile not in server.spec.profiles:
        return f"{server.name} is not in the agent's profile, {agent.spec.profile}"
    if not server.spec.enabled:
        return f"McpServer {server.name} is disabled"
    if server.invalid:
        return f"McpServer {server.name} is invalid: {server.invalid}"
    return ""


def _refusal_by_tool_policy(server: McpServer, review: Review | None, tool: str, listed: Tool | None) -> str:
    tools = server.spec.tools
    if not tools.allows(tool):
        return f"tools.allow or tools.deny of {server.name} keeps it from every agent"
    if listed and listed.state == "withheld":
        return "it is withheld from every agent until it is approved"
    if tools.approved and not any(name == tool or REDACTED in name for name in tools.approved) and not listed:
        return f"it is not in tools.approved of {server.name}"
    if review and not listed and server.spec.server_ref:
        return f"{server.spec.server_ref} shares no such tool with this namespace"
    if review and not listed and tool_policy(tools, None).restricts:
        return f"{server.name} serves only tools that it lists"
    return ""


def _rules_on_claims(agent: McpAgent, server: McpServer, tool: str) -> list[str]:
    return [
        f"access[{position}]"
        for position, rule in enumerate(agent.spec.access)
        if matches(server.server_name, rule.servers) and matches(tool, rule.tool_globs) and _reads_claims(rule.when)
    ]


def _reads_claims(when: str | None) -> bool:
    try:
        return when is not None and "claims" in compiled(when).names
    except InvalidExpressionError:
        return False
