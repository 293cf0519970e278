"""The two HTTP interfaces of DSH's plugins, which scripts already call. Their shapes and their masks are fixed."""

from aiohttp import web
from aiohttp.typedefs import Handler

from mcp_operator.panel.dsh import rpc, settings_routes
from mcp_operator.panel.dsh.masks import symbolic

ROUTES = [*settings_routes.routes, *rpc.routes]


@web.middleware
async def hide_home_paths(request: web.Request, handler: Handler) -> web.StreamResponse:
    """A path in the home folder can turn up in any text, so every reply of these interfaces passes through here."""
    response = await handler(request)
    if request.path in (settings_routes.PATH, rpc.PATH) and isinstance(response, web.Response) and response.text:
        response.text = symbolic(response.text)
    return response
