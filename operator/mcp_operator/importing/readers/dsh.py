"""DSH's own `cordis.patch.yml`, and the lists that its two manager plugins keep."""

import re
from typing import Any

from mcp_operator.importing import dialects
from mcp_operator.importing.draft import Draft, Entry, Found, lookup, plain, shown
from mcp_operator.importing.readers.entries import transport_of
from mcp_operator.render.cordis import JsExpression
from mcp_operator.render.layer import HandWrittenRow, layer_of

# What the operator itself writes to switch a row off while its url's variables are unset.
_URL_GUARD = re.compile(r"!process\.env\.\w+( \|\| !process\.env\.\w+)*")


def read_manager_list(data: Any, file_name: str) -> Found | None:
    """`mcp.servers` of `settings.yaml`, or `servers` of `servers.json`. None when the data has neither."""
    for servers in (lookup(data, "mcp", "servers"), lookup(data, "servers")):
        if isinstance(servers, list):
            return Found([_listed(number, settings) for number, settings in enumerate(servers, 1)])
    return None


def read_patches(patches: list[Any]) -> Found:
    """The MCP rows, and a warning about whatever else the file holds."""
    layer = layer_of(patches)
    named = layer.ids | {patch["id"] for patch in patches if isinstance(patch.get("id"), str)}
    others = ", ".join(map(shown, sorted(named - {row.id for row in layer.rows})))
    warning = f"These ids aren't MCP rows of this file: {others}. Keep them in a hand-written cordis.patch.yml."
    return Found([_row(row) for row in layer.rows], [warning] if others else [])


def _listed(number: int, settings: object) -> Draft:
    name = plain(lookup(settings, "serverName") or lookup(settings, "id")) or f"server-{number}"
    entry = Entry(name, settings, dialects.dsh_manager)
    for bookkeeping in ("id", "addedAt", "updatedAt"):
        entry.take(bookkeeping)
    entry.draft.enabled = not any([entry.switch("disabled"), entry.switch("enabled") is False])
    entry.draft.ca_file = entry.text("tlsCaFile")
    entry.set(
        reconnectEnabled=entry.switch("reconnectEnabled"),
        reconnectMaxAttempts=entry.number("reconnectMaxAttempts"),
        tlsInsecure=entry.switch("tlsInsecure"),
    )
    return _config(entry)


def _row(row: HandWrittenRow) -> Draft:
    entry = Entry(row.server_name or row.id or "server", row.config, dialects.literal)
    entry.draft.enabled = row.enabled
    if isinstance(row.disabled, JsExpression) and not _URL_GUARD.fullmatch(row.disabled.source):
        entry.draft.block("Whether it is disabled is JavaScript that only DSH can run. Decide that in spec.enabled.")
    return _config(entry)


def _config(entry: Entry) -> Draft:
    draft = entry.draft
    entry.text("serverName")
    draft.transport = transport_of(entry, "transport")
    entry.read_process()
    draft.url = entry.template("url", entry.take("url"))
    draft.headers = entry.templates("headers")

    reconnect = entry.nested(entry.mapping("reconnect"))
    if any([reconnect.take("initialDelayMs"), reconnect.take("maxDelayMs")]):
        draft.note("Its reconnect delays are left out: the gateway waits 0.5 s at first, and 30 s at most.")
    entry.set(
        toolCallTimeoutMs=entry.number("toolCallTimeoutMs"),
        failOnStartupError=entry.switch("failOnStartupError"),
        reconnectEnabled=reconnect.switch("enabled"),
        reconnectMaxAttempts=reconnect.number("maxAttempts"),
    )
    reconnect.finish()
    return entry.finish()
