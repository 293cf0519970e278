"""The least access rules that cover the calls an agent has made. They never grant what its rules don't grant now."""

import glob
from collections import defaultdict
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass

from mcp_operator.access.policy import is_read_only
from mcp_operator.api.access import AccessRule
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body
from mcp_operator.api.globs import matches
from mcp_operator.api.server import McpServer
from mcp_operator.contract.usage import GRANTED_BY, OTHER, CallCount
from mcp_operator.kube.client import KubeClient
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.resources import read_servers
from mcp_operator.manage.review import review_tools
from mcp_operator.manage.usage import subject_of

EVERYTHING = (AccessRule(servers=("*",)),)  # what the shared token may use
_GLOBS_IN_A_RULE = 256

_Condition = tuple[bool, str]  # a rule's readOnly and when
_UNCONDITIONAL = (False, "")


@dataclass(frozen=True)
class Suggestion:
    """Access rules for an McpAgent, derived from the calls that were counted."""

    access: list[Body]
    notes: list[str]  # what was left out, or could not be narrowed


async def suggest_access(kube: KubeClient, agent: McpAgent | None, counts: Sequence[CallCount]) -> Suggestion:
    """For the shared token if there is no `agent`."""
    if not agent:
        return least_access(counts, EVERYTHING)
    writing = set()
    if any(rule.read_only for rule in agent.spec.access):
        called = {count.server for count in counts}
        for server in await read_servers(kube, agent.namespace):
            if server.server_name in called and agent.spec.profile in server.spec.profiles:
                writing |= {(server.server_name, tool) for tool in await _writing_tools(kube, server)}
    return least_access(counts, agent.spec.access, writing)


async def _writing_tools(kube: KubeClient, server: McpServer) -> list[str]:
    try:
        tools = (await review_tools(kube, server.namespace, server.name)).tools
    except ManageError:  # it has not listed its tools
        return []
    return [tool.name for tool in tools if tool.definition and not is_read_only(tool.definition)]


def least_access(
    counts: Iterable[CallCount], current: Sequence[AccessRule], writing: Container[tuple[str, str]] = ()
) -> Suggestion:
    """Arguments aren't recorded, so a tool keeps the `when` and `readOnly` of each rule that may have granted it.

    `writing` has the servers and tools that are known not to be read-only.
    """
    granted: defaultdict[tuple[str, _Condition], defaultdict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    whole, notes = set(), set()
    for count in counts:
        server, field = count.server, GRANTED_BY.get(count.method)
        rules = [rule for rule in current if matches(server, rule.servers)]
        called = f"{subject_of(count.method, count.name)} of {server}"
        if count.name == OTHER and count.outcome != "ok":  # the server doesn't have it
            continue
        if count.outcome == "refused":
            notes.update([f"No rule is added for refused calls: {called}."] if field else [])
        elif count.method == OTHER and count.outcome == "ok" and any(rule.is_whole for rule in rules):
            whole.add(server)
            notes.add(f"All of {server} is granted, because a method was used that no narrower rule can name.")
        elif field:
            writes = field == "tools" and (server, count.name) in writing
            found = [each for r in rules if not (writes and r.read_only) for each in _narrowed(r, field, count.name)]
            if not found:
                notes.add(f"No rule grants this any more, so it is left out: {called}.")
            elif count.name == OTHER:
                notes.add(f"The {field} of {server} stay as granted now, because not all their names were kept.")
            plain = {pattern for condition, pattern in found if condition == _UNCONDITIONAL}
            for condition, pattern in found:
                if condition == _UNCONDITIONAL or pattern not in plain:
                    granted[server, condition][field].add(pattern)
    access: list[Body] = [{"servers": [server]} for server in sorted(whole)]
    for (server, condition), fields in sorted(granted.items()):
        access += [] if server in whole else _rules(server, condition, fields)
    return Suggestion(access, sorted(notes))


def _narrowed(rule: AccessRule, field: str, name: str) -> list[tuple[_Condition, str]]:
    """The globs that cover `name` as far as this rule grants it, each with the rule's condition."""
    globs = ("*",) if rule.is_whole else rule.tool_globs if field == "tools" else getattr(rule, field) or ()
    condition = (rule.read_only, rule.when or "") if field == "tools" else _UNCONDITIONAL
    if name == OTHER:
        return [(condition, each) for each in globs]
    if field == "resources" and name.endswith("?"):  # its query wasn't kept
        if matches(name, [each for each in globs if each.endswith("*")]):
            return [(condition, glob.escape(name) + "*")]
        return [(condition, each) for each in globs if each.replace("[?]", "?").startswith(name)]
    return [(condition, glob.escape(name))] if matches(name, globs) else []


def _rules(server: str, condition: _Condition, fields: dict[str, set[str]]) -> list[Body]:
    narrowing = {key: value for key, value in zip(("readOnly", "when"), condition, strict=True) if value}
    rules = []
    for start in range(0, max(map(len, fields.values())), _GLOBS_IN_A_RULE):
        lists = {key: sorted(fields.get(key, ()))[start : start + _GLOBS_IN_A_RULE] for key in GRANTED_BY.values()}
        rules.append({"servers": [server]} | {key: globs for key, globs in lists.items() if globs} | narrowing)
    return rules
