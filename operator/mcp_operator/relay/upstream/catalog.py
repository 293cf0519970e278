"""One complete list of a server's tools. Clients are served from it, so they see nothing that wasn't checked."""

import hashlib
import itertools
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

from mcp_operator.api.conditions import Reason
from mcp_operator.api.digests import tool_digest
from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.contract.report import NAME_TAKEN, ListedTool
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.protocol.definitions import MendedTool, mend_tool
from mcp_operator.relay.protocol.frames import Json, encode, member
from mcp_operator.relay.protocol.headers import Mirrors, find_mirrors
from mcp_operator.relay.transports.base import UpstreamError

_DEEPEST = 100


class BadList(UpstreamError):
    """The server's list can't be used."""

    def __init__(self, problem: str) -> None:
        super().__init__(Reason.PROTOCOL_ERROR, f"{problem} Try another version of it, or tell its maintainers.")


class ShownTools(NamedTuple):
    """The served tools as clients are shown them: mended, and with their overrides."""

    own_names: dict[str, str]  # by the name that is shown. It includes tools that are left out of lists
    definitions: dict[str, Json]  # by the name that is shown
    in_order: tuple[Json, ...]


NO_TOOLS = ShownTools({}, {}, ())


class Catalog:
    """One complete tool list of a server."""

    def __init__(self, listed: list[Any], extras: Json) -> None:
        self.extras = extras  # the other members of the server's result
        self.fingerprint = hashlib.sha256(encode(listed)).digest()
        self.tools: dict[str, Json] = {}
        for tool in listed:
            if not isinstance(tool, dict) or not isinstance(tool.get("name"), str):
                raise BadList("The server lists a tool that has no name.")
            self.tools.setdefault(tool["name"], tool)  # a second of that name must not share the first one's approval
        self._policy: ToolPolicy | None = None
        self._served: dict[str, Json] = {}
        self._shown: ShownTools | None = None
        self._mirrors: dict[str, Mirrors] = {}

    @cached_property
    def digests(self) -> dict[str, str]:
        return {name: tool_digest(tool) for name, tool in self.tools.items()}

    @cached_property
    def _mended(self) -> dict[str, MendedTool]:
        return {name: mended for name, tool in self.tools.items() if (mended := mend_tool(tool))}

    def for_clients(self, name: str) -> Json | None:
        """The tool's definition, mended if need be, or None if it has to be left out of lists."""
        return self._mended[name].definition if name in self._mended else self.tools[name]

    def served(self, policy: ToolPolicy) -> dict[str, Json]:
        earlier, self._policy = self._policy, policy
        if policy is not earlier and policy != earlier:  # each new configuration brings an equal copy
            self._shown = None
            self._served = {
                name: tool
                for name, tool in self.tools.items()
                if not policy.restricts or policy.state(policy.allows(name), self.digests[name]) == "served"
            }
        return self._served

    def shown(self, policy: ToolPolicy) -> ShownTools:
        served = self.served(policy)
        if self._shown is None:
            shown_names = ((policy.shown_name(name, self.tools), name) for name in served)
            own_names = {shown: name for shown, name in shown_names if shown is not None}
            mended = ((shown, self.for_clients(name)) for shown, name in own_names.items())
            definitions = {shown: policy.overridden(tool) for shown, tool in mended if tool}
            self._shown = ShownTools(own_names, definitions, tuple(definitions.values()))
        return self._shown

    def mirrors(self, name: str) -> Mirrors:
        if name not in self._mirrors and name in self.tools:
            self._mirrors[name] = tuple(find_mirrors(member(self.tools[name], "inputSchema")))
        return self._mirrors.get(name, ())

    def listed(self, policy: ToolPolicy, redact: Redactor) -> tuple[ListedTool, ...]:
        shown = _redacted_names(self.tools, redact)
        return tuple(
            ListedTool(
                name=shown[name],
                digest=self.digests[name],
                definition=_redacted(tool, redact, 0),
                allowed=policy.allows(name),
                problem=self._problem(name, policy),
                left_out=self.for_clients(name) is None or policy.shown_name(name, self.tools) is None,
            )
            for name, tool in self.tools.items()
        )

    def _problem(self, name: str, policy: ToolPolicy) -> str:
        if policy.shown_name(name, self.tools) is None:
            return NAME_TAKEN
        return self._mended[name].problem if name in self._mended else ""


def _redacted_names(names: Iterable[str], redact: Redactor) -> dict[str, str]:
    """Names that redact to the same text get a number, as the operator keeps one digest for each name."""
    shown = {name: redact.values_only(name) for name in sorted(names)}
    taken = {name for name, text in shown.items() if name == text}
    for name, text in shown.items():
        if name != text:
            numbered = (f"{text} ({number})" for number in itertools.count(2))
            shown[name] = next(each for each in itertools.chain([text], numbered) if each not in taken)
            taken.add(shown[name])
    return shown


def _redacted(value: Any, redact: Redactor, depth: int) -> Any:
    """Parts that hold no secret are shared and not copied, as there may be 300,000 tools."""
    clean: Any = value
    if depth > _DEEPEST:
        return "…"
    if isinstance(value, str):
        clean = redact.values_only(value)
    elif isinstance(value, list):
        clean = [_redacted(item, redact, depth + 1) for item in value]
    elif isinstance(value, dict):
        clean = {redact.values_only(key): _redacted(item, redact, depth + 1) for key, item in value.items()}
    return value if clean == value else clean
