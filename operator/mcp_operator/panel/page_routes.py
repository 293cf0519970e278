"""`/api/panel/`: what the page needs beyond the two interfaces for scripts. These shapes may change with the page."""

import asyncio
import json

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.api.server import McpServer
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import NAMESPACES, PROFILES, SERVERS, Kind
from mcp_operator.manage.editing.masks import shown_text
from mcp_operator.manage.editing.pasting import Pasted
from mcp_operator.manage.editing.settings import Input, Settings
from mcp_operator.manage.editing.snapshot import Stored
from mcp_operator.manage.files import diff_profile
from mcp_operator.manage.heal import request_heal
from mcp_operator.manage.resources import read_body
from mcp_operator.manage.review import Tool, accept_tools, review_tools
from mcp_operator.manage.text import visible
from mcp_operator.panel.capabilities import standing_of
from mcp_operator.panel.exchange import CLOSING, KUBE, editor_for, json_body, reply
from mcp_operator.panel.manifest import manifest_text
from mcp_operator.panel.overview import overview_of, target_of, wait_for_change
from mcp_operator.panel.rpc import HEAL_SECONDS

routes = web.RouteTableDef()


class Named(Input):
    """An McpServer by its own name. Finding it by its row's id would take a listing of the whole namespace."""

    server: str


class Acceptance(Named):
    digest: str


class ImportRequest(Input):
    text: str
    apply: bool = False


@routes.get("/api/panel/scope")
async def scope(request: web.Request) -> web.Response:
    editor = editor_for(request)
    return reply(
        {
            "namespace": editor.namespace,
            "namespaces": await _names(editor.kube, NAMESPACES),
            "profile": editor.profile,
            "profiles": await _names(editor.kube, PROFILES, editor.namespace),
        }
    )


@routes.get("/api/panel/overview")
async def overview(request: web.Request) -> web.Response:
    editor = editor_for(request)
    if cursor := request.query.get("after"):
        await wait_for_change(editor.kube, editor.namespace, cursor, request.app[CLOSING])
    response = reply(overview_of(await standing_of(editor.kube, await editor.read())))
    response.enable_compression()
    return response


@routes.get("/api/panel/drift")
async def drift(request: web.Request) -> web.Response:
    editor = editor_for(request)
    found = await diff_profile(editor.kube, editor.namespace, editor.profile)
    files = [{"name": file.name, "lines": file.lines} for file in found.files if file.verdict != "ok"]
    return reply({"files": files, "note": " ".join(found.notes)})


@routes.get("/api/panel/manifest")
async def manifest(request: web.Request) -> web.Response:
    return reply({"yaml": manifest_text(await _server(request, request.query.get("server", "")))})


@routes.get("/api/panel/tools")
async def tools(request: web.Request) -> web.Response:
    review = await review_tools(request[KUBE], editor_for(request).namespace, request.query.get("server", ""))
    changes = [
        {"name": visible(each.name), "kind": each.change, "lines": each.lines, "note": each.note}
        for each in review.changes
    ]
    listed = [_tool(tool) for tool in review.tools if tool.state != "denied"]
    pinned = bool(review.server.spec.tools.approved)
    return reply({"digest": review.digest, "pinned": pinned, "tools": listed, "changes": changes})


@routes.post("/api/panel/accept-tools")
async def accept(request: web.Request) -> web.Response:
    shown = Acceptance.read(await json_body(request))
    await accept_tools(request[KUBE], editor_for(request).namespace, shown.server, shown.digest, HEAL_SECONDS)
    return reply({"ok": True})


@routes.post("/api/panel/reconnect")
async def reconnect(request: web.Request) -> web.Response:
    stored = await _server(request, Named.read(await json_body(request)).server)
    await request_heal(request[KUBE], stored.server, Heal(HealMode.RECONNECT))
    return reply({"ok": True})


@routes.post("/api/panel/import")
async def import_text(request: web.Request) -> web.Response:
    wish, editor = ImportRequest.read(await json_body(request)), editor_for(request)
    pasted = await asyncio.to_thread(Pasted.read, wish.text, await editor.read_installed())
    applied = (await editor.edit(pasted.plan)).applied if wish.apply else None
    found = [Settings.of(each.spec.to_body(), each.server_name).masked() for each in pasted.servers]
    servers = [{"serverName": each.server_name, "target": target_of(each), "enabled": each.enabled} for each in found]
    return reply({"servers": servers, "warnings": [shown_text(each) for each in pasted.warnings], "applied": applied})


async def _server(request: web.Request, name: str) -> Stored:
    body = await read_body(request[KUBE], SERVERS, editor_for(request).namespace, name)
    return Stored(body, McpServer.read(body))


async def _names(kube: KubeClient, kind: Kind, namespace: str = "") -> list[str] | None:
    """None if the caller can't list them."""
    try:
        return [each["metadata"]["name"] for each in await kube.list_all(kind, namespace, metadata_only=True)]
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return None


def _tool(tool: Tool) -> Body:
    def seen(text: str) -> str:
        return "\n".join(map(visible, text.split("\n")))

    schemas = {key: value for key, value in tool.definition.items() if key.endswith("Schema")}
    return {
        "name": visible(tool.name),
        "description": seen(str(tool.definition.get("description") or "")),
        "schema": seen(json.dumps(schemas, indent=2, ensure_ascii=False)),
        "withheld": tool.state == "withheld",
    }
