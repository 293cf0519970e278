"""`/api/mcp/servers`: a profile's servers as one list, in the shape of DSH's `settings.yaml`."""

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.manage.editing.errors import Code, EditError
from mcp_operator.panel.dsh import edits
from mcp_operator.panel.dsh.rows import managed_row
from mcp_operator.panel.exchange import Input, editor_for, failure, json_body, reply
from mcp_operator.panel.health import Health

PATH = "/api/mcp/servers"

routes = web.RouteTableDef()


class Replacement(Input):
    servers: list[object]
    rev: str | None = None
    status: object = None  # so that GET's reply can be posted back as it is


@routes.get(PATH)
async def read(request: web.Request) -> web.Response:
    snapshot = await editor_for(request).read_installed()
    rows = [managed_row(name, stored) for name, stored in snapshot.holders.items()]
    return reply(
        {
            "rev": snapshot.revision,
            "servers": [row.settings.in_full() for row in rows],
            "status": {row.settings.server_name: _status(row.health) for row in rows},
        }
    )


@routes.post(PATH)
async def replace(request: web.Request) -> web.Response:
    wanted = Replacement.read(await json_body(request))
    try:
        revision = await edits.replace_all(editor_for(request), wanted.servers, wanted.rev or "")
    except EditError as error:
        if error.code != Code.STALE_REVISION:
            raise
        return failure(error, 409, code="conflict", rev=error.details["revision"])
    return reply({"ok": True, "rev": revision})


def _status(health: Health) -> Body:
    causes = {"preflight": health.preflight, "failure": health.failure}
    given = {key: text for key, text in causes.items() if text}
    return {"state": health.state, "message": health.message, "detail": health.reason, **given}
