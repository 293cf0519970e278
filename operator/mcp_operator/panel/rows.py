"""A row of either layer as callers see it. Every stored value passes through the masks here."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.credentials import credentials_in_args, is_reference, looks_like_credential
from mcp_operator.api.profile import FILE_NAMES, ExternalRow
from mcp_operator.manage.editing import overrides
from mcp_operator.manage.editing.errors import Code
from mcp_operator.manage.editing.masks import shown_text
from mcp_operator.manage.editing.settings import Settings
from mcp_operator.manage.editing.snapshot import Snapshot, Stored
from mcp_operator.manage.resources import is_current

_PROBLEMS: dict[str, str] = {
    Code.ROW_VANISHED: "The hand-written file no longer has this row. Revert drops its override.",
    Code.ROW_NOT_EDITABLE: "The row's config is an expression, so its override isn't applied.",
    Code.DUPLICATE_SERVER_NAME: "Another enabled row has this serverName, so this one stays disabled.",
}


@dataclass(frozen=True)
class Health:
    state: str  # an McpServer's, or `unknown` for a row that only the agent connects to
    message: str = ""
    reason: str = ""
    preflight: str = ""
    failure: str = ""


@dataclass(frozen=True)
class Row:
    id: str
    origin: Literal["managed", "external"]
    settings: Settings  # masked
    health: Health
    tool_count: int | None = None
    overridden: bool = False

    def listed(self) -> Body:
        settings = self.settings.in_full()
        env = settings.pop("env")
        return {
            "id": self.id,
            "origin": self.origin,
            **settings,
            "envKeys": sorted(env),
            "envSet": bool(env),
            "state": self.health.state,
            "toolCount": self.tool_count or 0,
            "overridden": self.overridden,
        }


def rows_of(snapshot: Snapshot) -> list[Row]:
    managed = [managed_row(row_id, stored) for row_id, stored in snapshot.managed.items()]
    return managed + [_external_row(snapshot, row) for row in snapshot.external]


def managed_row(row_id: str, stored: Stored) -> Row:
    settings = stored.settings
    return Row(row_id, "managed", settings.masked(), _health(stored, settings), stored.server.status.tool_count)


def counts_of(rows: list[Row]) -> Body:
    states = Counter(row.health.state for row in rows)
    return {
        "servers": len(rows),
        "enabled": sum(row.settings.enabled for row in rows),
        **{state: states[state] for state in ("ok", "connecting", "error", "disabled")},
        "tools": sum(row.tool_count or 0 for row in rows),
    }


def drift_of(snapshot: Snapshot) -> Body:
    drift = snapshot.profile.status.drift
    return {"detected": snapshot.drifted, "reason": drift.reason if drift else "absent"}


def paths_of(snapshot: Snapshot) -> Body:
    profile = snapshot.profile
    source = profile.spec.hand_written.config_map_key_ref
    return {
        "configMap": f"{profile.namespace}/{names.files_config_map(profile.name)}",
        "files": [FILE_NAMES[each] for each in profile.spec.formats],
        "handWritten": f"{profile.namespace}/{source.name}/{source.key}" if source else None,
    }


def _health(stored: Stored, settings: Settings) -> Health:
    server, status = stored.server, stored.server.status
    connected = status.condition(ConditionType.CONNECTED)
    if not (is_current(server) and status.state and connected):
        state, reason = ("connecting", Reason.CONNECTING) if settings.enabled else ("disabled", Reason.DISABLED)
        return Health(state, "The operator hasn't seen this spec yet.", reason)
    # The operator's redactor knows what is in Secrets. A server may also print a literal from its spec.
    literals = _masked_literals(settings) if status.state != "ok" else []
    message, preflight, failure = (
        shown_text(text, literals) for text in (status.message, status.preflight, status.failure)
    )
    return Health(status.state, message, connected.reason, preflight, failure)


def _masked_literals(settings: Settings) -> list[str]:
    """Longest first. Short ones count only if they look like credentials, as they also occur by chance."""
    pairs = [(name, value or "") for name, value in (*settings.env.items(), *settings.headers.items())]
    pairs += [(name, value.rpartition(" ")[2]) for name, value in pairs]  # a token without its `Bearer`
    pairs += [("", part) for part in re.split("[?&#]", re.sub(r"^.*?://[^/?#]*", "", settings.url))]
    values = {value for name, value in pairs if len(value) >= 8 or looks_like_credential(name, value)}
    values |= {settings.args[position][start:] for position, start in credentials_in_args(settings.args).items()}
    return sorted((value for value in values if not is_reference(value)), key=len, reverse=True)


def _external_row(snapshot: Snapshot, row: ExternalRow) -> Row:
    code, _, what = row.problem.partition(": ")
    health = Health("unknown" if row.enabled else "disabled", "Only the agent connects to a hand-written row.")
    if code:
        health = Health("error", _PROBLEMS.get(code) or f"Its override isn't applied: {shown_text(what)}.", code)
    overridden = any(
        each.id == row.id and (each.config or code == Code.ROW_VANISHED) for each in snapshot.profile.spec.overrides
    )
    return Row(row.id, "external", overrides.settings_of(snapshot, row).masked(), health, overridden=overridden)
