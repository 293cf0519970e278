"""The page's search: the names of all tools in a namespace, and the tools that best fit a query."""

from contextlib import suppress

from aiohttp import web

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.api.tools import ToolRecord
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.manage.resources import read_servers
from mcp_operator.manage.search import read_tool_records, search_tools
from mcp_operator.manage.text import visible
from mcp_operator.panel.exchange import editor_for, reply
from mcp_operator.search.worker import SearchWorker

routes = web.RouteTableDef()

_RANKED_TOOLS = 10
_worker = SearchWorker()  # shared by all callers: each search first makes it hold just what its caller has read


@routes.get("/api/panel/search-tools")
async def ranked_tools(request: web.Request) -> web.Response:
    editor, query = editor_for(request), request.query.get("query", "")
    found = await search_tools(editor.kube, editor.namespace, editor.profile, query, _RANKED_TOOLS, _worker)
    tools = [
        {
            "serverName": tool.server_name,
            "name": visible(tool.definition["name"]),
            "description": visible(tool.summary),
        }
        for tool in found.tools
    ]
    return reply({"tools": tools})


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
    own_names = dict.fromkeys([*server.status.tools, *(recorded or ())])
    new_names = [new for own, new in server.spec.tools.new_names.items() if own in own_names]
    return {
        "id": server.metadata.uid,
        "serverName": server.server_name,
        "profiles": server.spec.profiles,
        "tools": list(dict.fromkeys([*own_names, *new_names])),
        "complete": recorded is not None or _lists_all_tools(server),
    }


async def _recorded_tools(kube: KubeClient, namespace: str) -> dict[str, list[str]]:
    """The tools that each server last listed, by the name of its ConfigMap. Empty if the caller may not list those."""
    recorded = {}
    try:
        for name, config_map in (await read_tool_records(kube, namespace)).items():
            with suppress(ValueError):  # edited by hand
                recorded[name] = list(ToolRecord.from_config_map(config_map).current)
    except ApiError as error:
        if error.status != 403:
            raise
    return recorded
