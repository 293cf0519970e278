"""The names of all tools in a namespace, for the page's search. A status lists only some of them."""

from contextlib import suppress

from aiohttp import web

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.api.tools import ToolRecord
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.manage.resources import read_servers
from mcp_operator.panel.exchange import editor_for, reply

routes = web.RouteTableDef()


@routes.get("/api/panel/tool-names")
async def tool_names(request: web.Request) -> web.Response:
    editor = editor_for(request)
    servers = await read_servers(editor.kube, editor.namespace)
    recorded = {} if all(map(_lists_all_tools, servers)) else await _recorded_tools(editor.kube, editor.namespace)
    response = reply({"servers": [_entry(each, recorded.get(names.tools_config_map(each.name))) for each in servers]})
    response.enable_compression()
    return response


def _lists_all_tools(server: McpServer) -> bool:
    return server.status.state == "ok" and server.status.tool_count == len(server.status.tools)


def _entry(server: McpServer, recorded: list[str] | None) -> Body:
    return {
        "id": server.metadata.uid,
        "serverName": server.server_name,
        "profiles": server.spec.profiles,
        "tools": list(dict.fromkeys([*server.status.tools, *(recorded or ())])),
        "complete": recorded is not None or _lists_all_tools(server),
    }


async def _recorded_tools(kube: KubeClient, namespace: str) -> dict[str, list[str]]:
    """The tools that each server last listed, by the name of its ConfigMap. Empty if the caller may not list those."""
    labels = names.selector({names.MANAGED_BY: names.MANAGER, names.COMPONENT: "tools"})
    recorded = {}
    try:
        async for page in kube.pages(CONFIG_MAPS, namespace, labels=labels):
            for config_map in page.items:
                with suppress(ValueError):  # edited by hand
                    recorded[config_map["metadata"]["name"]] = list(ToolRecord.from_config_map(config_map).current)
    except ApiError as error:
        if error.status != 403:
            raise
    return recorded
