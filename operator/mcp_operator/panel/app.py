"""The panel's routes, behind the checks on callers. Each request reads the cluster afresh."""

import asyncio
import logging
from pathlib import Path

from aiohttp import hdrs, web
from aiohttp.typedefs import Handler

from mcp_operator.kube.client import ApiError
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.manage.errors import ManageError
from mcp_operator.panel import dsh, page
from mcp_operator.panel.exchange import ACCESS, CLOSING, KUBE, MAX_BODY_BYTES, UNEXPECTED, api_status, failure, reply
from mcp_operator.panel.guard import Access
from mcp_operator.panel.page.login import PENDING_LOGINS, end_pending_logins

STATIC = Path(__file__).with_name("static")
HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
    "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


def create_app(access: Access) -> web.Application:
    app = web.Application(middlewares=[dsh.hide_home_paths, _errors_as_json, _checked], client_max_size=MAX_BODY_BYTES)
    app[ACCESS], app[CLOSING] = access, asyncio.Event()
    app[PENDING_LOGINS] = {}
    app.add_routes([web.get("/", _page), web.get("/healthz", _health), web.static("/static", STATIC)])
    app.add_routes([*dsh.ROUTES, *page.ROUTES])
    app.on_response_prepare.append(_add_headers)
    app.on_shutdown.extend([_end_waiting, end_pending_logins])
    return app


@web.middleware
async def _checked(request: web.Request, handler: Handler) -> web.StreamResponse:
    """The page's own files hold no data, and a browser asks for them before it can send a token."""
    if request.path == "/healthz":
        return await handler(request)
    request.app[ACCESS].check_origin(request)
    if request.path == "/" or isinstance(request.match_info.route.resource, web.StaticResource):
        return await handler(request)
    async with request.app[ACCESS].as_caller(request) as request[KUBE]:
        return await handler(request)


@web.middleware
async def _errors_as_json(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except web.HTTPError as error:
        return _http_failure(error)
    except (ApiError, ManageError) as error:
        access, status = request.app[ACCESS], api_status(error)
        if status == 401 and access.in_cluster:
            return _http_failure(access.unauthorized())
        more = {"code": error.code, "details": error.details} if isinstance(error, EditError) else {}
        return failure(error, _status_for(status), **more)
    except Exception:
        log.exception("%s %s failed", request.method, request.path)
        return reply({"error": UNEXPECTED, "code": Code.HANDLER_FAILED}, 500)


def _status_for(api_server_status: int | None) -> int:
    """A 401 here is about the kubeconfig, and passing it on would blame the caller's token."""
    if api_server_status in (None, 400, 404, 409, 413, 422):
        return 400
    return 403 if api_server_status == 403 else 502


def _http_failure(error: web.HTTPError) -> web.Response:
    response = reply({"error": "The body is over 1 MiB." if error.status == 413 else error.text}, error.status)
    response.headers.update(
        {name: error.headers[name] for name in (hdrs.ALLOW, hdrs.WWW_AUTHENTICATE) if name in error.headers}
    )
    return response


async def _page(_: web.Request) -> web.FileResponse:
    return web.FileResponse(STATIC / "index.html")


async def _health(_: web.Request) -> web.Response:
    return web.Response(text="ok")


async def _add_headers(_: web.Request, response: web.StreamResponse) -> None:
    response.headers.update(HEADERS)


async def _end_waiting(app: web.Application) -> None:
    app[CLOSING].set()
