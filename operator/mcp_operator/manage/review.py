"""Reviewing a server's tools: what was approved against what it lists now. It needs no gateway."""

import glob
import json
import re
import secrets
import zlib
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cached_property
from typing import Literal

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.digests import tools_digest
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.api.server import McpServer
from mcp_operator.api.tool_policy import ToolPolicy, ToolState
from mcp_operator.api.tools import ToolRecord, stored_definitions, tool_policy
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.heal import Healed, HealRefusedError, heal
from mcp_operator.manage.resources import headline, read_server
from mcp_operator.manage.text import diff_lines
from mcp_operator.redaction.redactor import REDACTED

Change = Literal["changed", "added", "removed"]


@dataclass(frozen=True)
class Tool:
    """The name and the definition are as the server gave them: pass them through `visible` for people."""

    name: str
    digest: str
    definition: Body  # redacted; empty if the definitions were too large to store
    state: ToolState

    @property
    def parameters(self) -> Body:
        """Each argument's schema, by name."""
        properties = self._schema("properties")
        return properties if isinstance(properties, dict) else {}

    @property
    def required(self) -> list[object]:
        required = self._schema("required")
        return required if isinstance(required, list) else []

    def _schema(self, keyword: str) -> object:
        schema = self.definition.get("inputSchema")
        return schema.get(keyword) if isinstance(schema, dict) else None


@dataclass(frozen=True)
class ToolDiff:
    name: str
    change: Change
    lines: tuple[str, ...]  # a unified diff's hunks, with invisible characters made visible
    note: str  # why the lines don't tell everything, if they don't


@dataclass(frozen=True)
class Review:
    """A server's tools, and how they differ from the approved ones."""

    server: McpServer
    digest: str  # names exactly this list of tools, for `accept_tools`
    tools: tuple[Tool, ...]
    changes: tuple[ToolDiff, ...]

    def find(self, name: str) -> Tool | None:
        """The tool that a call to this name reaches. A stored name may be redacted, and any text fits its mask."""
        name = self._policy.own_name(name, self._names)
        fitting = [tool for tool in self.tools if tool.name == name] or [
            tool for tool in self.tools if REDACTED in tool.name and _fits(name, tool.name)
        ]
        return min(fitting, key=lambda tool: tool.state != "served", default=None)

    def shown_name(self, tool: Tool) -> str | None:
        """What agents call it. None if `tools.overrides` has given its name to another tool."""
        return self._policy.shown_name(tool.name, self._names)

    def pins(self) -> dict[str, str]:
        """The value of `tools.approved` that approves this list."""
        return {tool.name: tool.digest for tool in self.tools if tool.state != "denied"}

    @cached_property
    def _policy(self) -> ToolPolicy:
        return tool_policy(self.server.spec.tools, None)

    @cached_property
    def _names(self) -> set[str]:
        return {tool.name for tool in self.tools}


async def review_tools(kube: KubeClient, namespace: str, name: str) -> Review:
    server = await read_server(kube, namespace, name)
    if server.spec.in_agent:
        raise ManageError(f"{name} has runIn: Agent, so only the agent connects to it and knows its tools.")
    return _review(server, *await _stored(kube, server))


async def accept_tools(kube: KubeClient, namespace: str, name: str, digest: str, seconds: float = 60) -> Healed:
    """Approves the list with this `Review.digest`. The operator checks it again, so no later change slips in."""
    review = await review_tools(kube, namespace, name)
    if review.server.spec.tools.approved:
        raise HealRefusedError(
            f"The tools of {name} are pinned in spec.tools.approved, so they are approved there. "
            f"For the new block, run: kubectl mcp tools {name} --pin"
        )
    if review.digest != digest:
        raise _changed_again(name)
    healed = await heal(kube, review.server, Heal(HealMode.ACCEPT_TOOLS, f"{digest}.{secrets.token_hex(4)}"), seconds)
    # The operator's refusal is an Event, which may be lost, or not the caller's to read.
    if not healed.took_effect and tools_digest((await _stored(kube, review.server))[0].baseline) != digest:
        raise _changed_again(name)
    return healed


async def _stored(kube: KubeClient, server: McpServer) -> tuple[ToolRecord, dict[str, Body]]:
    name = names.tools_config_map(server.name)
    config_map = await kube.get(CONFIG_MAPS, server.namespace, name)
    if config_map is None:
        raise ManageError(f"{server.name} has not listed its tools yet. {headline(server)[1]}")
    try:
        return ToolRecord.from_config_map(config_map), stored_definitions(config_map)
    except (ValueError, OSError, EOFError, zlib.error) as error:
        raise ManageError(f"The ConfigMap {name} is not as the operator wrote it. Undo the edit to it.") from error


def _fits(name: str, redacted: str) -> bool:
    """Names that redact to the same text are told apart by a number after it."""
    unnumbered = re.sub(r" \(\d+\)$", "", redacted)
    return fnmatchcase(name, "?*".join(map(glob.escape, unnumbered.split(REDACTED))))


def _changed_again(name: str) -> HealRefusedError:
    return HealRefusedError(
        f"The tools of {name} are no longer the ones that were reviewed, so nothing was approved. Review them again."
    )


def _review(server: McpServer, record: ToolRecord, definitions: dict[str, Body]) -> Review:
    policy = server.spec.tools
    approved, changes = record.approved(policy), record.changes(policy)
    tools = tuple(
        Tool(name, record.current[name], definitions.get(record.current[name], {}), state)
        for name, state in record.states(policy).items()
    )
    groups: dict[Change, tuple[str, ...]] = {
        "changed": changes.changed,
        "added": changes.added,
        "removed": changes.removed,
    }
    diffs = tuple(
        _diff(name, change, approved.get(name), record.current.get(name), definitions)
        for change, group in groups.items()
        for name in group
    )
    return Review(server, record.digest, tools, diffs)


def _diff(name: str, change: Change, old: str | None, new: str | None, definitions: dict[str, Body]) -> ToolDiff:
    lines = diff_lines(_outline(definitions.get(old or "")), _outline(definitions.get(new or "")))
    note = ""
    if new and new not in definitions:
        note = "The new definition was too large to store, so it can't be shown."
    elif old and old not in definitions:
        note = "The approved definition is known only by its digest."
    elif not lines:
        note = "The two differ only in text that is redacted."
    return ToolDiff(name, change, lines, note)


def _outline(definition: Body | None) -> list[str]:
    """JSON, so that no two definitions look alike, but broken after each `\\n`, so that long texts compare by line."""
    if definition is None:
        return []
    approved_part = {key: value for key, value in definition.items() if key != "_meta"}
    lines = []
    for line in json.dumps(approved_part, indent=2, sort_keys=True, ensure_ascii=False).split("\n"):
        first, *rest = re.findall(r"(?:[^\\]|\\[^n])*(?:\\n|$)", line)
        indent = " " * (len(line) - len(line.lstrip(" ")) + 4)
        lines += [first, *(indent + part for part in rest if part)]
    return lines
