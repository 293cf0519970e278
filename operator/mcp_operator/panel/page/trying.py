"""Calling a tool from the page, through the gateway, with a token that the caller may read or request."""

import json
import time

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.resources import read_agent, read_server
from mcp_operator.manage.text import harmless
from mcp_operator.manage.tool_values import content_text
from mcp_operator.panel.exchange import Input, editor_for, json_body, reply

SHOWN_CHARACTERS = 100_000

routes = web.RouteTableDef()


class ToolCall(Input):
    server: str
    tool: str
    agent: str = ""  # empty for the shared token
    arguments: str  # JSON text, because a browser would round large numbers


@routes.post("/api/panel/call")
async def call(request: web.Request) -> web.Response:
    from mcp_operator.manage.calling import call_tool, callable_profile  # the SDK is slow to import

    editor, asked = editor_for(request), ToolCall.read(await json_body(request))
    arguments, kube = _parse(asked.arguments), editor.kube
    server = await read_server(kube, editor.namespace, asked.server)
    agent = await read_agent(kube, editor.namespace, asked.agent) if asked.agent else None
    if agent and agent.spec.profile != editor.profile:
        raise EditError(Code.BAD_REQUEST, f"McpAgent {agent.name} is not in profile {editor.profile}.")
    began = time.monotonic()
    result = await call_tool(kube, server, callable_profile(server, editor.profile), asked.tool, arguments, agent)
    body = result.model_dump(by_alias=True, exclude_none=True)
    text = "\n".join(content_text(part, "not shown here") for part in body["content"])
    if not text and "structuredContent" in body:
        text = json.dumps(body["structuredContent"], indent=2, ensure_ascii=False)
    shown = {"text": harmless(text[:SHOWN_CHARACTERS]), "leftOut": max(len(text) - SHOWN_CHARACTERS, 0)}
    return reply(shown | {"isError": bool(result.is_error), "seconds": time.monotonic() - began})


def _parse(text: str) -> Body:
    try:
        arguments = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise EditError(Code.BAD_REQUEST, f"The arguments aren't JSON: {error}") from None
    if not isinstance(arguments, dict):
        raise EditError(Code.BAD_REQUEST, "The arguments must be a JSON object.")
    return arguments
