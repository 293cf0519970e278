"""A profile's McpAgents, what each may use, and the switch that cuts one off."""

from aiohttp import web

from mcp_operator.api import names
from mcp_operator.api.access import AccessRule
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason
from mcp_operator.kube.kinds import AGENTS
from mcp_operator.manage.agents import set_agent_enabled
from mcp_operator.manage.doctor import may
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.errors import NotFoundError
from mcp_operator.manage.resources import (
    gitops_manager,
    headline,
    is_ready,
    is_settled,
    read_agent,
    read_agents,
    read_profile,
    wait_until,
)
from mcp_operator.manage.text import visible
from mcp_operator.panel.exchange import Input, editor_for, json_body, reply

APPLY_SECONDS = 5

routes = web.RouteTableDef()


class AgentSwitch(Input):
    name: str
    id: str  # its uid, which a re-created McpAgent doesn't keep
    enabled: bool


@routes.get("/api/panel/agents")
async def agents(request: web.Request) -> web.Response:
    editor = editor_for(request)
    kube, namespace = editor.kube, editor.namespace
    found = [each for each in await read_agents(kube, namespace) if each.spec.profile == editor.profile]
    try:
        shared_token = (await read_profile(kube, namespace, editor.profile)).spec.shared_token
    except NotFoundError:
        shared_token = False
    allowed = await may(kube, namespace, "patch", names.GROUP, AGENTS.plural)
    return reply({"agents": [_agent(each) for each in found], "sharedToken": shared_token, "allowed": allowed})


@routes.post("/api/panel/set-agent-enabled")
async def set_enabled(request: web.Request) -> web.Response:
    editor, asked = editor_for(request), AgentSwitch.read(await json_body(request))
    agent = await read_agent(editor.kube, editor.namespace, asked.name)
    if agent.metadata.uid != asked.id:
        raise EditError(Code.NOT_FOUND, f"Someone has replaced McpAgent {agent.name}, so nothing was changed.")
    agent = await set_agent_enabled(editor.kube, agent, asked.enabled)
    reason, message = headline(await wait_until(editor.kube, agent, is_settled, APPLY_SECONDS))
    return reply({"waitingFor": "" if reason == (Reason.READY if asked.enabled else Reason.DISABLED) else message})


def _agent(agent: McpAgent) -> Body:
    spec, (reason, message) = agent.spec, headline(agent)
    proof = f"ServiceAccount {spec.service_account}" if spec.service_account else "Generated token"
    return {
        "id": agent.metadata.uid,
        "name": agent.name,
        "enabled": spec.enabled,
        "ready": is_ready(agent),
        "reason": reason,
        "message": message,
        "proof": f"JWT from {spec.oidc.issuer}" if spec.oidc else proof,
        "hasToken": not spec.oidc,
        "rules": [_rule(rule) for rule in spec.access],
        "limits": spec.limits.to_body(),
        "managedBy": gitops_manager(agent.metadata),
    }


def _rule(rule: AccessRule) -> Body:
    globs = {"servers": rule.servers, "tools": rule.tool_globs, "resources": rule.resources, "prompts": rule.prompts}
    shown = {key: [visible(each) for each in values or ()] for key, values in globs.items()}
    return shown | {"whole": rule.is_whole, "readOnly": rule.read_only, "when": visible(rule.when or "")}
