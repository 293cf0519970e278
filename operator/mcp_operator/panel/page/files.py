"""A profile's files: their diff, a heal of what that diff showed, and the backups that an overwrite leaves."""

from dataclasses import asdict
from typing import Literal

from aiohttp import web

from mcp_operator.api.heal import HealMode
from mcp_operator.manage.backups import list_backups, read_backup
from mcp_operator.manage.errors import StillWaitingError
from mcp_operator.manage.files import diff_profile, heal_reviewed_files
from mcp_operator.manage.operator_state import operator_state
from mcp_operator.manage.resources import read_profile
from mcp_operator.panel.exchange import HEAL_SECONDS, Input, editor_for, json_body, reply

routes = web.RouteTableDef()


class FileHealRequest(Input):
    mode: Literal["overwrite", "forget"]
    digest: str  # of the diff that was shown


@routes.get("/api/panel/drift")
async def drift(request: web.Request) -> web.Response:
    editor = editor_for(request)
    found = await diff_profile(editor.kube, editor.namespace, editor.profile)
    files = [{"name": file.name, "lines": file.lines} for file in found.files]
    return reply({"files": files, "note": " ".join(found.notes), "digest": found.digest})


@routes.post("/api/panel/heal")
async def heal(request: web.Request) -> web.Response:
    wanted, editor = FileHealRequest.read(await json_body(request)), editor_for(request)
    kube, profile = editor.kube, await read_profile(editor.kube, editor.namespace, editor.profile)
    stopped = (await operator_state(kube, editor.namespace, [profile])).state == "stopped"
    earlier = await list_backups(kube, editor.namespace, editor.profile) or []
    try:
        healed = await heal_reviewed_files(
            kube, profile, HealMode(wanted.mode), wanted.digest, 0 if stopped else HEAL_SECONDS
        )
    except StillWaitingError:
        return reply({"queued": True})
    backups = await list_backups(kube, editor.namespace, editor.profile) or []
    return reply({"message": healed.message, "backups": [asdict(each) for each in backups if each not in earlier]})


@routes.get("/api/panel/backups")
async def backups(request: web.Request) -> web.Response:
    editor = editor_for(request)
    found = await list_backups(editor.kube, editor.namespace, editor.profile)
    return reply({"backups": None if found is None else [asdict(each) for each in found]})


@routes.get("/api/panel/backup")
async def backup(request: web.Request) -> web.Response:
    editor = editor_for(request)
    return reply(
        {"files": await read_backup(editor.kube, editor.namespace, editor.profile, request.query.get("name", ""))}
    )
