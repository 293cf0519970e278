"""A row of either layer as the two interfaces list it. Every stored value passes through the masks here."""

import re
from collections import Counter
from dataclasses import dataclass
from typing import Literal

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.credentials import credentials_in_args, is_reference, looks_like_credential
from mcp_operator.api.profile import FILE_NAMES, ExternalRow
from mcp_operator.manage.editing import overrides
from mcp_operator.manage.editing.errors import Code
from mcp_operator.manage.editing.snapshot import Snapshot, StoredServer
from mcp_operator.panel.dsh.masks import shown_text
from mcp_operator.panel.dsh.settings import Settings
from mcp_operator.panel.health import Health, external_health, server_health


@dataclass(frozen=True)
class ListedRow:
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
            "toolCount": None if self.health.tools_unknown else self.tool_count or 0,
            "overridden": self.overridden,
        }


def rows_of(snapshot: Snapshot) -> list[ListedRow]:
    managed = [managed_row(row_id, stored) for row_id, stored in snapshot.managed.items()]
    return managed + [_external_row(snapshot, row) for row in snapshot.external]


def managed_row(row_id: str, stored: StoredServer) -> ListedRow:
    settings, health = Settings.of(stored.fields), server_health(stored.server)
    # The operator's redactor knows what is in Secrets. A server may also print a literal from its spec.
    literals = _masked_literals(settings) if health.state != "ok" else []
    shown = health.with_texts(lambda text: shown_text(text, literals))
    return ListedRow(row_id, "managed", settings.masked(), shown, stored.server.status.tool_count)


def counts_of(rows: list[ListedRow]) -> Body:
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


def _masked_literals(settings: Settings) -> list[str]:
    """Longest first. Short ones count only if they look like credentials, as they also occur by chance."""
    pairs = [(name, value or "") for name, value in (*settings.env.items(), *settings.headers.items())]
    pairs += [(name, value.rpartition(" ")[2]) for name, value in pairs]  # a token without its `Bearer`
    pairs += [("", part) for part in re.split("[?&#]", re.sub(r"^.*?://[^/?#]*", "", settings.url))]
    values = {value for name, value in pairs if len(value) >= 8 or looks_like_credential(name, value)}
    values |= {settings.args[position][start:] for position, start in credentials_in_args(settings.args).items()}
    return sorted((value for value in values if not is_reference(value)), key=len, reverse=True)


def _external_row(snapshot: Snapshot, row: ExternalRow) -> ListedRow:
    health = external_health(snapshot, row).with_texts(shown_text)
    overridden = bool(overrides.override_of(snapshot, row).config) or row.problem == Code.ROW_VANISHED
    settings = Settings.of(overrides.fields_of(snapshot, row))
    return ListedRow(row.id, "external", settings.masked(), health, overridden=overridden)
