"""An agent's view of a gateway or bridge, through the official SDK's client."""

import asyncio
import functools
import ssl
from contextlib import asynccontextmanager
from dataclasses import dataclass

import httpx2
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client

from tests.support.waiting import eventually


@functools.cache
def _tls():
    """Shared, because every client otherwise spends 30 ms on one of its own, even for plain HTTP."""
    return ssl.create_default_context()


@asynccontextmanager
async def connect(url, token="", **options):
    """`options` go to the SDK's Client: mode="legacy" speaks 2025-11-25, and the default prefers 2026-07-28."""
    headers = {"Authorization": f"Bearer {token}"} if token else {}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, verify=_tls(), trust_env=False) as http,
        Client(streamable_http_client(url, http_client=http, max_sse_event_size=None), cache=None, **options) as client,
    ):
        yield client


def with_client(url, token, use, **options):
    """The result of `await use(client)`, in a session of its own. Its error is raised bare, not in a group."""

    async def session():
        async with connect(url, token, **options) as client:
            return await use(client)

    try:
        return asyncio.run(session())
    except ExceptionGroup as group:
        error = group
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        raise error from None


async def all_tools(client):
    page = await client.list_tools()
    tools = list(page.tools)
    while page.next_cursor:
        page = await client.list_tools(cursor=page.next_cursor)
        tools += page.tools
    return tools


@dataclass(frozen=True)
class Gateway:
    """In every method, a `server` of None means the aggregate route."""

    url: str
    token: str

    @classmethod
    def of(cls, kube, profile="default"):
        url = eventually(lambda: kube.get("McpProfile", profile)["status"]["gateway"]["url"])
        return cls(url, eventually(lambda: kube.secret_values(f"{profile}-mcp-env")["MCP_GATEWAY_TOKEN"]))

    @classmethod
    def of_agent(cls, kube, agent):
        """With what an McpAgent's pod gets from its Secret."""
        values = eventually(lambda: kube.secret_values(f"{agent}-mcp-agent"))
        return cls(values["MCP_GATEWAY_URL"], values.get("MCP_GATEWAY_TOKEN", ""))

    def route(self, server=None):
        return f"{self.url}/servers/{server}/mcp" if server else f"{self.url}/mcp"

    def tools(self, server=None, **options):
        return with_client(self.route(server), self.token, all_tools, **options)

    def tool_names(self, server=None, **options):
        return sorted(tool.name for tool in self.tools(server, **options))

    def call(self, server, tool, arguments=None, **options):
        return with_client(self.route(server), self.token, lambda client: client.call_tool(tool, arguments), **options)

    def text(self, server, tool, arguments=None, **options):
        """The text of a call that succeeded."""
        result = self.call(server, tool, arguments, **options)
        assert not result.is_error, result
        return "".join(part.text for part in result.content)

    def answers(self, server, tool, arguments=None):
        """Like `text`, but None while the server is between two connections, or the gateway between two processes."""
        try:
            return self.text(server, tool, arguments)
        except (MCPError, AssertionError, httpx2.TransportError):
            return None
