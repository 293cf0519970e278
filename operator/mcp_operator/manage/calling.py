"""Calling a tool the way an agent does: through the profile's gateway, with its token and under its tool policy."""

import asyncio
import json
import logging
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.types import CallToolResult
from pydantic import ValidationError

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ConditionType
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import SERVICE_ACCOUNTS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.gateways import connect_to_gateway, stored_token
from mcp_operator.manage.pods import gateway_url, runs_in_pods
from mcp_operator.manage.resources import headline, read_profile

SHORTEST_TOKEN_SECONDS = 600  # that the API server issues
TIMEOUT_MARGIN_SECONDS = 30  # added to the server's timeout, so that the gateway's own error arrives first

# The SDK's warnings quote servers, and with no handler Python would print them on the terminal as they are.
for sdk_logger in ("mcp", "client"):
    logging.getLogger(sdk_logger).addHandler(logging.NullHandler())


async def call_tool(
    kube: KubeClient, server: McpServer, profile_name: str, tool: str, arguments: Body, agent: McpAgent | None = None
) -> CallToolResult:
    """With the profile's shared token, or else as `agent`."""
    try:
        json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()
    except ValueError:  # the SDK would send null for such a number
        raise ManageError("An argument is NaN, an infinite number, or text that isn't UTF-8.") from None
    async with _client(kube, server, profile_name, agent, f"The call of {tool}") as client:
        return await client.call_tool(tool, arguments)


async def list_tools(kube: KubeClient, server: McpServer, agent: McpAgent) -> list[Body]:
    """The definitions that the gateway lists to this agent."""
    async with _client(kube, server, callable_profile(server, agent.spec.profile), agent, "Listing tools") as client:
        pages = [await client.list_tools()]
        while cursor := pages[-1].next_cursor:
            pages.append(await client.list_tools(cursor=cursor))
    return [tool.model_dump(mode="json", by_alias=True, exclude_unset=True) for page in pages for tool in page.tools]


@asynccontextmanager
async def _client(
    kube: KubeClient, server: McpServer, profile_name: str, agent: McpAgent | None, action: str
) -> AsyncIterator[Client]:
    profile = await read_profile(kube, server.namespace, profile_name)
    headers = {
        "Authorization": f"Bearer {await (_agent_token(kube, agent) if agent else _shared_token(kube, profile))}"
    }
    seconds = server.spec.tool_call_timeout_ms / 1000 + TIMEOUT_MARGIN_SECONDS
    if server.spec.idle_seconds:
        seconds += server.spec.effective_startup_timeout_ms / 1000

    async def check_admitted(response: httpx2.Response) -> None:
        if agent and response.status_code in (401, 403):
            reason, message = headline(agent)
            raise ManageError(f"The gateway refuses the token of McpAgent {agent.name}, which is {reason}. {message}")

    try:
        async with (
            asyncio.timeout(seconds),
            connect_to_gateway(kube, profile) as url,
            httpx2.AsyncClient(
                headers=headers, timeout=None, trust_env=False, event_hooks={"response": [check_admitted]}
            ) as http,
        ):
            route = f"{url}/servers/{server.server_name}/mcp"
            async with Client(streamable_http_client(route, http_client=http, max_sse_event_size=None)) as client:
                yield client
    except* (ManageError, ApiError, MCPError, RuntimeError, ValidationError, httpx2.HTTPError, TimeoutError) as group:
        raise _as_manage_error(group, profile, action) from group


def callable_profile(server: McpServer, wanted: str = "") -> str:
    """The profile through whose gateway the server can be called now."""
    if server.spec.in_agent:
        raise ManageError(f"{server.name} has runIn: Agent, so only the agent can call it.")
    if not server.spec.enabled:
        raise ManageError(f"{server.name} is disabled. To start it, run: kubectl mcp enable {server.name}")
    # If the server was refused, its route may belong to another server with the same serverName.
    admitted = server.status.profiles if server.status.server_name == server.server_name else ()
    if not admitted or not any(map(server.status.holds, (ConditionType.CONNECTED, ConditionType.SERVING))):
        why = server.status.message or "To see why, run: kubectl mcp doctor"
        raise ManageError(f"{server.name} is not connected. {why}")
    if wanted and wanted not in admitted:
        raise ManageError(f"{server.name} is not in profile {wanted}. It is in: {', '.join(admitted)}.")
    return wanted or admitted[0]


async def _shared_token(kube: KubeClient, profile: McpProfile) -> str:
    if not profile.spec.shared_token:
        raise ManageError(f"Profile {profile.name} has sharedToken: false. Call as an McpAgent, with --as NAME.")
    return await stored_token(kube, profile.namespace, names.env_secret(profile.name))


async def _agent_token(kube: KubeClient, agent: McpAgent) -> str:
    """Under the user's own rights: to read the agent's Secret, or to request a token for its ServiceAccount."""
    if agent.spec.oidc:
        raise ManageError(
            f"Only {agent.spec.oidc.issuer} can issue a token for McpAgent {agent.name}. "
            f"To see what its rules grant, run: kubectl mcp can-i --as {agent.name} SERVER TOOL"
        )
    if not agent.spec.service_account:
        return await stored_token(kube, agent.namespace, names.agent_secret(agent.name))
    path = SERVICE_ACCOUNTS.path(agent.namespace, agent.spec.service_account, "token")
    wanted = {"audiences": [agent.audience], "expirationSeconds": SHORTEST_TOKEN_SECONDS}
    return str((await kube.request("POST", path, {"spec": wanted}))["status"]["token"])


def _as_manage_error(error: BaseException, profile: McpProfile, action: str) -> ManageError:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    if isinstance(error, ManageError | ApiError):
        return ManageError(str(error))
    if isinstance(error, MCPError | RuntimeError | ValidationError):  # the last two: the SDK finds the result malformed
        return ManageError(f"{action} failed: {error}")
    where = "" if runs_in_pods(profile) else " Is `mcp-operator run --runner local` running, and on this machine?"
    return ManageError(f"No answer from the gateway at {gateway_url(profile)} ({str(error) or 'timed out'}).{where}")
