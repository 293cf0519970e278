"""A server's tools, and the review of those that changed."""

import json

from aiohttp import web

from mcp_operator.access.policy import is_read_only
from mcp_operator.api.base import Body
from mcp_operator.manage.review import Tool, accept_tools, review_tools
from mcp_operator.manage.text import visible
from mcp_operator.manage.tool_values import schema_types
from mcp_operator.panel.exchange import HEAL_SECONDS, KUBE, editor_for, json_body, reply
from mcp_operator.panel.page.editing import ServerRequest

routes = web.RouteTableDef()


class Acceptance(ServerRequest):
    digest: str


@routes.get("/api/panel/tools")
async def tools(request: web.Request) -> web.Response:
    review = await review_tools(request[KUBE], editor_for(request).namespace, request.query.get("server", ""))
    changes = [
        {"name": visible(each.name), "kind": each.change, "lines": each.lines, "note": each.note}
        for each in review.changes
    ]
    listed = [_tool(tool, review.shown_name(tool)) for tool in review.tools if tool.state != "denied"]
    pinned = bool(review.server.spec.tools.approved)
    return reply({"digest": review.digest, "pinned": pinned, "tools": listed, "changes": changes})


@routes.post("/api/panel/accept-tools")
async def accept(request: web.Request) -> web.Response:
    shown = Acceptance.read(await json_body(request))
    await accept_tools(request[KUBE], editor_for(request).namespace, shown.server, shown.digest, HEAL_SECONDS)
    return reply({"ok": True})


def _tool(tool: Tool, shown_name: str | None) -> Body:
    def seen(text: str) -> str:
        return "\n".join(map(visible, text.split("\n")))

    schemas = {key: value for key, value in tool.definition.items() if key.endswith("Schema")}
    return {
        "name": visible(tool.name),
        "description": seen(str(tool.definition.get("description") or "")),
        "schema": seen(json.dumps(schemas, indent=2, ensure_ascii=False)),
        "withheld": tool.state == "withheld",
        "calledAs": shown_name,
        "readOnly": is_read_only(tool.definition),
        "parameters": [_parameter(name, schema, name in tool.required) for name, schema in tool.parameters.items()],
    }


def _parameter(name: str, schema: object, required: bool) -> Body:
    about, types = schema if isinstance(schema, dict) else {}, schema_types(schema)
    values = [True, False] if types - {"null"} == {"boolean"} else about.get("enum")
    options = (
        [(json.dumps(v), visible(v) if isinstance(v, str) else json.dumps(v)) for v in values]
        if isinstance(values, list)
        else []
    )
    description = visible(" ".join(str(about.get("description") or "").split()))
    return {
        "name": name,
        "description": description,
        "required": required,
        "takesText": "string" in types,
        "options": options,
    }
