"""The ConfigMap `<server>-mcp-tools`: the approved tools, the ones last listed, and the difference."""

import base64
import gzip
import json
import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

from pydantic import TypeAdapter

from mcp_operator.api.base import Body, Model
from mcp_operator.api.conditions import name_some
from mcp_operator.api.digests import short_digest, tools_digest
from mcp_operator.api.server import Tools
from mcp_operator.api.tool_policy import ToolPolicy, ToolState
from mcp_operator.redaction.redactor import REDACTED

DIGESTS_KEY = "digests.json"
DEFINITIONS_KEY = "definitions.json.gz"
PACKED_DIGESTS_KEY = "digests.json.gz"  # in place of DIGESTS_KEY, for a list too long for that
MAX_DEFINITION_BYTES = 700_000
MAX_CONFIG_MAP_BYTES = 1_000_000  # Kubernetes allows 1 MiB

# By name, a tool's entries in `baseline`, `current` and `masked`. Side by side, two equal digests compress to one.
_PACKED_ROWS = TypeAdapter(dict[str, tuple[str | None, str | None, bool | None]])


@dataclass(frozen=True)
class ToolChanges:
    added: tuple[str, ...] = ()
    removed: tuple[str, ...] = ()
    changed: tuple[str, ...] = ()

    @classmethod
    def between(
        cls, old: dict[str, str], new: dict[str, str], tools: Tools, masked: Mapping[str, bool] | None = None
    ) -> Self:
        """Tools that `allow` and `deny` keep from agents can't mislead them, so they don't count.

        Tools are compared by digest, which covers the real name. So a change of redaction alone is no change.
        """
        policy, unchanged = tool_policy(tools, None), set(old.values()) & set(new.values())
        old, new = ({name: digest for name, digest in each.items() if digest not in unchanged} for each in (old, new))
        differing = sorted(name for name in {*old, *new} if _allowed(name, policy, masked or {}))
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


class ToolRecord(Model):
    """Each tool's digest by name. Names are redacted, like everything that a gateway reports."""

    baseline: dict[str, str]
    current: dict[str, str]
    # A name with a secret's value in it can't be matched here, so this holds whether the gateway found it allowed.
    masked: dict[str, bool] = {}

    @classmethod
    def from_config_map(cls, config_map: Body) -> Self:
        """Raises ValidationError if the record is missing or damaged."""
        if PACKED_DIGESTS_KEY not in config_map.get("binaryData", {}):
            return cls.model_validate_json(config_map.get("data", {}).get(DIGESTS_KEY, ""))
        rows = _PACKED_ROWS.validate_json(_unpack(config_map, PACKED_DIGESTS_KEY)).items()
        return cls(
            baseline={name: digest for name, (digest, _, _) in rows if digest},
            current={name: digest for name, (_, digest, _) in rows if digest},
            masked={name: allowed for name, (_, _, allowed) in rows if allowed is not None},
        )

    @property
    def digest(self) -> str:
        return tools_digest(self.current)

    def approved(self, tools: Tools) -> dict[str, str]:
        return tools.approved or self.baseline

    def changes(self, tools: Tools) -> ToolChanges:
        return ToolChanges.between(self.approved(tools), self.current, tools, self.masked)

    def states(self, tools: Tools) -> dict[str, ToolState]:
        """What the gateway does with each current tool, sorted by name."""
        policy = tool_policy(tools, self)
        return {
            name: policy.state(_allowed(name, policy, self.masked), digest)
            for name, digest in sorted(self.current.items())
        }

    def with_verdicts(self, allowed: Mapping[str, bool], earlier: "ToolRecord | None") -> Self:
        """`allowed` is the gateway's verdict on each current name. A tool that is gone keeps its last one."""
        known = (earlier.masked if earlier else {}) | dict(allowed)
        names = sorted(name for name in {*self.baseline, *self.current} if REDACTED in name and name in known)
        return self.model_copy(update={"masked": {name: known[name] for name in names}})

    def contents(self, definitions: dict[str, Body]) -> Body:
        """The ConfigMap's data. Definitions only serve people's review, so they are left out when they don't fit."""
        data, binary = {DIGESTS_KEY: self.model_dump_json(exclude_defaults=True)}, {}
        used = len(data[DIGESTS_KEY].encode())
        if used > MAX_CONFIG_MAP_BYTES:
            columns = self.baseline, self.current, self.masked
            rows = {name: [column.get(name) for column in columns] for name in self.baseline | self.current}
            data, binary = {}, {PACKED_DIGESTS_KEY: _pack(rows)}
            used = len(binary[PACKED_DIGESTS_KEY])
        packed = _pack(definitions)
        if len(packed) <= min(MAX_DEFINITION_BYTES, MAX_CONFIG_MAP_BYTES - used):
            binary[DEFINITIONS_KEY] = packed
        return {"data": data, "binaryData": {key: base64.b64encode(value).decode() for key, value in binary.items()}}


def tool_policy(tools: Tools, record: ToolRecord | None) -> ToolPolicy:
    """Under `Withhold`, nothing is approved before there is a baseline."""
    digests = record.approved(tools) if record else tools.approved
    approved = tuple(sorted(map(short_digest, digests.values()))) if tools.policy == "Withhold" else None
    return ToolPolicy(
        allow=tools.allow,
        deny=tools.deny,
        approved=approved,
        names=tools.new_names,
        descriptions=tools.new_descriptions,
    )


def _allowed(name: str, policy: ToolPolicy, masked: Mapping[str, bool]) -> bool:
    """Without a verdict, a redacted name counts as allowed, so that its changes are reported."""
    return masked.get(name, True) if REDACTED in name else policy.allows(name)


def stored_definitions(config_map: Body) -> dict[str, Body]:
    """The redacted definitions of the approved and the current tools, by digest."""
    definitions: dict[str, Body] = json.loads(_unpack(config_map, DEFINITIONS_KEY) or b"{}")
    return definitions


def _pack(value: object) -> bytes:
    return gzip.compress(json.dumps(value, sort_keys=True).encode(), mtime=0)


def _unpack(config_map: Body, key: str) -> bytes:
    """Empty if the key is missing or damaged."""
    try:
        return gzip.decompress(base64.b64decode(config_map.get("binaryData", {}).get(key, "")))
    except (gzip.BadGzipFile, EOFError, zlib.error):
        return b""
