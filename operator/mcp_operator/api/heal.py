"""The values of the heal annotation."""

import re
from dataclasses import dataclass
from enum import StrEnum
from typing import TYPE_CHECKING

from mcp_operator.api import names

if TYPE_CHECKING:  # `--help` imports this module, and the models are slow to load
    from mcp_operator.api.base import Resource, Status


class HealMode(StrEnum):
    OVERWRITE = "overwrite"
    FORGET = "forget"
    RECONNECT = "reconnect"
    ACCEPT_TOOLS = "accept-tools"
    ROTATE_TOKEN = "rotate-token"


def modes_for(kind: str) -> list[HealMode]:
    if kind == "McpAgent":
        return [HealMode.ROTATE_TOKEN]
    return [mode for mode in HealMode if kind == "McpProfile" or mode != HealMode.ROTATE_TOKEN]


def heal_value(resource: "Resource") -> str:
    return resource.metadata.annotations.get(names.HEAL, "")


def is_due(value: str, status: "Status") -> bool:
    handled = (status.last_handled_heal, status.handled_bare_heal)
    return bool(value) and value not in handled and names.short_hash(value) not in status.earlier_heals


@dataclass(frozen=True)
class Heal:
    mode: HealMode
    token: str = ""  # empty for a bare value

    @classmethod
    def parse(cls, value: str, kind: str) -> "Heal | None":
        mode, _, token = value.strip().partition("@")
        return cls(HealMode(mode.lower()), token) if mode.lower() in modes_for(kind) else None

    @property
    def reviewed_digest(self) -> str:
        """`accept-tools@<toolsDigest>`, with anything after it, approves that list and no later one."""
        match = re.match(r"sha256:[0-9a-f]{64}", self.token)
        return match[0] if match else ""

    @property
    def reviewed_files(self) -> str:
        """`overwrite@files:<digest>`, or the same for `forget`, applies only while the files have that digest."""
        match = re.match(r"files:([0-9a-f]{64})", self.token)
        return match[1] if match else ""

    def __str__(self) -> str:
        return f"{self.mode}@{self.token}" if self.token else self.mode
