"""Searching the tools that the operator has recorded, ranked as a gateway ranks them. It needs no gateway."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.api.tools import ToolRecord, stored_definitions, tool_policy
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.resources import read_servers
from mcp_operator.search.query import QueryTooLongError
from mcp_operator.search.worker import SearchWorker


@dataclass(frozen=True)
class FoundTool:
    """The definition is as the server gave it, apart from overrides: pass its texts through `visible` for people."""

    server: str  # the McpServer's metadata.name
    server_name: str
    definition: Body  # redacted; only the name if the definitions were too large to store

    @property
    def summary(self) -> str:
        """The first line of its description."""
        return str(self.definition.get("description") or "").strip().partition("\n")[0].strip()[:300]


@dataclass(frozen=True)
class SearchResult:
    tools: list[FoundTool]  # best first
    unsearched: list[str]  # the enabled McpServers whose tools aren't known


async def search_tools(
    kube: KubeClient, namespace: str, profile: str, query: str, limit: int, worker: SearchWorker
) -> SearchResult:
    """Searches the tools that the profile's servers last listed, leaving out those that are denied or withheld."""
    servers, records = await asyncio.gather(read_servers(kube, namespace), read_tool_records(kube, namespace))
    enabled = [server for server in servers if server.spec.enabled and profile in server.spec.profiles]
    admitted = {server.server_name: server for server in enabled if profile in server.status.profiles}
    tools = await asyncio.to_thread(_served_tools, admitted, records)
    try:
        matches = await worker.search(tools, query, limit)
    except QueryTooLongError as error:
        raise ManageError(str(error)) from None
    searched = {admitted[server_name].name for server_name in tools}
    return SearchResult(
        [FoundTool(admitted[match.server].name, match.server, dict(match.tool)) for match in matches],
        [server.name for server in enabled if server.name not in searched],
    )


async def read_tool_records(kube: KubeClient, namespace: str) -> dict[str, Body]:
    """Every `<server>-mcp-tools` ConfigMap, by its name."""
    labels = names.selector({names.MANAGED_BY: names.MANAGER, names.COMPONENT: "tools"})
    return {each["metadata"]["name"]: each for each in await kube.list_all(CONFIG_MAPS, namespace, labels=labels)}


def _served_tools(servers: dict[str, McpServer], records: dict[str, Body]) -> dict[str, list[Body]]:
    tools = {}
    for server_name, server in sorted(servers.items()):
        config_map = records.get(names.tools_config_map(server.name), {})
        with suppress(ValueError):  # missing, or edited by hand
            record, definitions = ToolRecord.from_config_map(config_map), stored_definitions(config_map)
            policy = tool_policy(server.spec.tools, record)
            tools[server_name] = [
                policy.overridden(definitions.get(record.current[name], {}) | {"name": name})
                for name, state in record.states(server.spec.tools).items()
                if state == "served" and policy.shown_name(name, record.current) is not None
            ]
    return tools
