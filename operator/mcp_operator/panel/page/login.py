"""Signing in to a server from the page. It works only on the person's machine, where the browser's redirect arrives."""

from aiohttp import web

from mcp_operator.api.server import McpServer
from mcp_operator.kube.client import ApiError
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.login.sign_in import PendingLogin, begin_login
from mcp_operator.manage.login.sign_out import log_out
from mcp_operator.manage.resources import read_server
from mcp_operator.panel.exchange import ACCESS, KUBE, Input, editor_for, json_body, reply

routes = web.RouteTableDef()
PENDING_LOGINS = web.AppKey("pending_logins", dict[tuple[str, str], PendingLogin])


class LoginRequest(Input):
    server: str  # an McpServer's name


@routes.post("/api/panel/login")
async def begin(request: web.Request) -> web.Response:
    namespace, name = key = await _server_of(request)
    if request.app[ACCESS].in_cluster:
        raise ManageError(f"Sign in from your own machine, with: kubectl mcp login {name} -n {namespace}")
    logins, kube = request.app[PENDING_LOGINS], request[KUBE]
    if key in logins:
        logins.pop(key).redirect.close()
    pending = logins[key] = await begin_login(kube, await read_server(kube, namespace, name))
    return reply({"url": pending.url, "issuer": pending.issuer, "scopes": pending.scopes})


@routes.post("/api/panel/finish-login")
async def finish(request: web.Request) -> web.Response:
    """Answers once the person has signed in."""
    logins, key = request.app[PENDING_LOGINS], await _server_of(request)
    if pending := logins.get(key):
        await pending.redirect.address()
    if not pending or logins.get(key) is not pending:  # a code that is used twice ends its grant
        raise ManageError("No login is under way for this server. Begin again.")
    await logins.pop(key).finish(request[KUBE])
    return reply({"ok": True})


async def end_pending_logins(app: web.Application) -> None:
    for pending in app[PENDING_LOGINS].values():
        pending.redirect.close()


async def revoke_login(request: web.Request, server: McpServer) -> str:
    """For a deleted server. Returns what is left for the person to do. A panel in a cluster dials no provider."""
    if request.app[ACCESS].in_cluster:
        return f"Its login stays. To revoke it, run: kubectl mcp logout {server.name} -n {server.namespace}"
    try:
        done = await log_out(request[KUBE], server.namespace, server.name)
    except (ApiError, ManageError) as error:
        return str(error)
    return done.caveat if done else ""


async def _server_of(request: web.Request) -> tuple[str, str]:
    return editor_for(request).namespace, LoginRequest.read(await json_body(request)).server
