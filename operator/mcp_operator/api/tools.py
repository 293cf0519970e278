"""The ConfigMap `<server>-mcp-tools`: the approved tools, the ones last listed, and the difference."""

import base64
import gzip
import json
from dataclasses import dataclass
from typing import Self

from mcp_operator.api.base import Body, Model
from mcp_operator.api.digests import tools_digest
from mcp_operator.api.server import Tools

DIGESTS_KEY = "digests.json"
DEFINITIONS_KEY = "definitions.json.gz"
MAX_DEFINITION_BYTES = 700_000


@dataclass(frozen=True)
class ToolChanges:
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()

    @classmethod
    def between(cls, old: dict[str, str], new: dict[str, str], tools: Tools) -> Self:
        """Tools that `allow` and `deny` keep from agents can't mislead them, so they don't count."""
        differing = sorted(name for name in {*old, *new} if old.get(name) != new.get(name) and tools.allows(name))
        return cls(
            added=tuple(name for name in differing if name not in old),
            removed=tuple(name for name in differing if name not in new),
            changed=tuple(name for name in differing if name in old and name in new),
        )

    def __bool__(self) -> bool:
        return bool(self.added or self.removed or self.changed)

    def __str__(self) -> str:
        groups = {"changed": self.changed, "added": self.added, "removed": self.removed}
        return "; ".join(f"{verb}: {name_some(group)}" for verb, group in groups.items() if group)


def name_some(names: tuple[str, ...], most: int = 20) -> str:
    shown = ", ".join(name[:128] for name in names[:most])
    return f"{shown} and {len(names) - most} more" if len(names) > most else shown


class ToolRecord(Model):
    """Each tool's digest by name."""

    baseline: dict[str, str]
    current: dict[str, str]

    @classmethod
    def from_config_map(cls, config_map: Body) -> Self:
        return cls.model_validate_json(config_map.get("data", {}).get(DIGESTS_KEY, ""))

    @property
    def digest(self) -> str:
        return tools_digest(self.current)

    def approved(self, tools: Tools) -> dict[str, str]:
        return tools.approved or self.baseline

    def changes(self, tools: Tools) -> ToolChanges:
        return ToolChanges.between(self.approved(tools), self.current, tools)

    def contents(self, definitions: dict[str, Body]) -> Body:
        """The ConfigMap's data. Definitions only serve people's review, so they are left out when they don't fit."""
        packed = gzip.compress(json.dumps(definitions, sort_keys=True).encode(), mtime=0)
        fitting = {DEFINITIONS_KEY: base64.b64encode(packed).decode()} if len(packed) <= MAX_DEFINITION_BYTES else {}
        return {"data": {DIGESTS_KEY: self.model_dump_json()}, "binaryData": fitting}


def stored_definitions(config_map: Body) -> dict[str, Body]:
    """The redacted definitions of the approved and the current tools, by digest."""
    packed = config_map.get("binaryData", {}).get(DEFINITIONS_KEY)
    return json.loads(gzip.decompress(base64.b64decode(packed))) if packed else {}
