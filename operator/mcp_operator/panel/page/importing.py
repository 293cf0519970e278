"""Importing a pasted config file: a preview, and then the entries that were chosen from it."""

import asyncio

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.manage.editing.fields import with_defaults
from mcp_operator.manage.editing.pasting import PastedEntry, add_pasted, read_pasted
from mcp_operator.panel.exchange import Input, editor_for, json_body, reply
from mcp_operator.panel.page.editing import outcome
from mcp_operator.panel.page.form import RowForm

routes = web.RouteTableDef()


class ImportRequest(Input):
    text: str
    chosen: tuple[str, ...] | None = None  # serverNames from the preview; None asks for the preview


@routes.post("/api/panel/import")
async def import_text(request: web.Request) -> web.Response:
    """A chosen name that has been taken since the preview is skipped, so a repeated request adds nothing."""
    wanted, editor = ImportRequest.read(await json_body(request)), editor_for(request)
    entries, warnings = await asyncio.to_thread(read_pasted, wanted.text, await editor.read_installed())
    if wanted.chosen is None:
        return reply({"servers": [_preview(entry) for entry in entries], "warnings": warnings})
    chosen = [entry for entry in entries if entry.server.server_name in wanted.chosen]
    edited = await editor.edit(lambda plan, snapshot: add_pasted(plan, snapshot, chosen))
    return outcome(edited, imported=[entry.server.server_name for entry in chosen])


def _preview(entry: PastedEntry) -> Body:
    server = entry.server
    return {
        "serverName": server.server_name,
        "target": RowForm.of_fields(with_defaults(server.spec.to_body())).target,
        "enabled": server.spec.enabled,
        "repeats": entry.repeats,
        "notes": entry.imported.notes,
    }
