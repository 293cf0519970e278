"""What a list of access rules grants. Rules add up, and one that is invalid grants nothing."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from mcp_operator.access.cel import Expression, InvalidExpressionError, compiled
from mcp_operator.api.access import AccessRule, Grant
from mcp_operator.api.globs import matches, uri_passes
from mcp_operator.api.sharing import ShareRule, rules_for

_REMEMBERED_TOOLS, _REMEMBERED_LENGTH = 256, 128  # names come from clients

ReadArguments = Callable[[Expression], Mapping[str, Any]]
"""Returns the arguments that an expression reads. It is called only for a rule with a `when`."""


class Decision(NamedTuple):
    granted: bool
    rule: str  # the one that grants, such as `access[1]`; empty for a refusal
    problem: str = ""  # for a refusal: what is missing, in words that a model can act on


@dataclass(frozen=True, slots=True)
class NamedGrant:
    """A grant, with the path of its rule in the manifest."""

    path: str
    grant: Grant


class ServerAccess:
    """What one caller may do on one server."""

    def __init__(self, server: str, grants: Sequence[NamedGrant]) -> None:
        self.server = server
        self._grants = [each for each in grants if not _problem(each.grant)]
        self.whole = next((each.path for each in self._grants if each.grant.is_whole), "")
        """The rule that grants all of the server, if there is one."""
        self._by_tool: dict[str, list[NamedGrant]] = {}
        self.reads_definitions = not self.whole and any(each.grant.read_only for each in self._grants)

    @property
    def grants_anything(self) -> bool:
        return bool(self._grants)

    @property
    def grants_tools(self) -> bool:
        return bool(self.whole) or any(each.grant.tool_globs for each in self._grants)

    @property
    def grants_resources(self) -> bool:
        return bool(self.whole) or any(each.grant.resources for each in self._grants)

    @property
    def grants_prompts(self) -> bool:
        return bool(self.whole) or any(each.grant.prompts for each in self._grants)

    def names_tool(self, name: str) -> bool:
        """Whether a rule may grant the tool, depending on its definition and arguments."""
        return bool(self.whole or self._naming(name))

    def lists_tool(self, name: str, definition: Mapping[str, Any]) -> bool:
        """Whether some call to the tool may be granted."""
        return bool(self.whole) or any(
            not each.grant.read_only or is_read_only(definition) for each in self._naming(name)
        )

    def judge_tool(
        self, name: str, definition: Mapping[str, Any], arguments: ReadArguments, claims: Mapping[str, Any]
    ) -> Decision:
        """`definition` is empty for a tool that the server doesn't list, which is then not read-only."""
        if self.whole:
            return Decision(True, self.whole)
        problems = []
        for each in self._naming(name):
            if each.grant.read_only and not is_read_only(definition):
                problems.append(f"{each.path} grants only read-only tools")
            elif each.grant.when and not self._holds(compiled(each.grant.when), name, arguments, claims):
                problems.append(f"{each.path} grants it only when {each.grant.when}")
            else:
                return Decision(True, each.path)
        return Decision(False, "", "; ".join(problems) or f"no rule grants the tool {name[:200]!r} of {self.server}")

    def allows_resource(self, uri: str) -> bool:
        return bool(self.whole) or any(
            each.grant.resources and uri_passes(uri, each.grant.resources) for each in self._grants
        )

    def allows_prompt(self, name: str) -> bool:
        return bool(self.whole) or any(matches(name, each.grant.prompts or ()) for each in self._grants)

    def _naming(self, tool: str) -> list[NamedGrant]:
        if (found := self._by_tool.get(tool)) is None:
            found = [each for each in self._grants if matches(tool, each.grant.tool_globs)]
            if len(self._by_tool) < _REMEMBERED_TOOLS and len(tool) <= _REMEMBERED_LENGTH:
                self._by_tool[tool] = found
        return found

    def _holds(self, when: Expression, tool: str, arguments: ReadArguments, claims: Mapping[str, Any]) -> bool:
        variables: dict[str, Any] = {"args": arguments(when)}
        for name, value in (("tool", tool), ("server", self.server), ("claims", claims)):
            if name in when.names:  # the library converts every variable that it is given
                variables[name] = value
        return when.holds(variables)


def server_access(rules: Sequence[AccessRule], server: str) -> ServerAccess:
    """What an McpAgent's `access` grants on the server with this serverName."""
    return ServerAccess(server, grants_on(dict(enumerate(rules)), server))


def grants_on(rules: Mapping[int, AccessRule], server: str) -> list[NamedGrant]:
    """The rules that name the server. Each is keyed by its position in `access`."""
    return [NamedGrant(f"access[{i}]", rule) for i, rule in rules.items() if matches(server, rule.servers)]


def is_shared_with(rules: Sequence[ShareRule], namespace: str) -> bool:
    """Whether an McpServer's `share` has a valid rule for the namespace."""
    return any(not _problem(rule) for rule in rules_for(namespace, rules).values())


def rule_problems(field: str, grants: Sequence[Grant]) -> list[str]:
    """What is wrong with each rule that doesn't compile. `field` names the list in the manifest."""
    return [f"{field}[{i}].when: {problem}" for i, grant in enumerate(grants) if (problem := _problem(grant))]


def is_read_only(definition: Mapping[str, Any]) -> bool:
    annotations = definition.get("annotations")
    return isinstance(annotations, dict) and annotations.get("readOnlyHint") is True


def _problem(grant: Grant) -> str:
    try:
        if grant.when:
            compiled(grant.when)
    except InvalidExpressionError as error:
        return str(error)
    return ""
