"""OpenCode's `opencode.json`: servers under `mcp` or `mcp.servers`, and rules for tools beside them."""

import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from typing import Any

from mcp_operator.importing import dialects
from mcp_operator.importing.draft import Draft, Entry, Found, list_at, lookup, map_at, plain, shown
from mcp_operator.importing.readers.entries import is_server, read_entry
from mcp_operator.importing.readers.tool_filters import allow_only, deny, limit_shared_rules

Rule = tuple[str, str]  # a pattern, and `allow`, `ask` or `deny`

_LONGEST_NAME = 256


def read(data: Any, file_name: str) -> Found | None:
    """None when the data isn't OpenCode's. VS Code has `mcp.servers` too, and Gemini CLI has other keys in `mcp`."""
    mcp = lookup(data, "mcp")
    if not isinstance(mcp, Mapping) or lookup(data, "mcpServers") is not None:
        return None
    nested = lookup(mcp, "servers")
    if nested is None or is_server(nested):
        is_gemini = any(isinstance(lookup(mcp, key), list) for key in ("allowed", "excluded"))
        return None if is_gemini else _found(mcp, data)
    servers = map_at(mcp, "servers")
    is_named = "opencode" in file_name.lower() + plain(lookup(data, "$schema"))
    if not (is_named or any(lookup(settings, "type") in ("local", "remote") for settings in servers.values())):
        return None
    return _found({name: settings for name, settings in mcp.items() if is_server(settings)} | dict(servers), data)


def _found(servers: Mapping[str, Any], data: object) -> Found:
    rules = list(_rules(data))
    agents = {**map_at(data, "agent"), **map_at(data, "agents")}
    agent_rules = [(agent, rule) for agent, settings in agents.items() for rule in _rules(settings)]
    limit_shared_rules(len(rules) + len(agent_rules), len(servers))
    timeouts = {} if "timeout" in servers else map_at(data, "mcp", "timeout")
    drafts = [_draft(name, settings, timeouts) for name, settings in servers.items()]
    for draft in drafts:
        _apply_rules(draft, _rules_for(draft.name, rules))
        for agent, rule in agent_rules:
            if _rules_for(draft.name, [rule]):
                draft.note(f"The agent {shown(agent)} has its own rules for these tools, which are left out.")
    return Found(drafts)


def _draft(name: str, settings: object, default_timeouts: Mapping[str, Any]) -> Draft:
    entry = Entry(name, settings, dialects.opencode)
    own = entry.mapping("timeout") if isinstance(entry.peek("timeout"), Mapping) else {}
    timeouts = entry.nested({**default_timeouts, **own})
    entry.set(startupTimeoutMs=timeouts.number("startup"), toolCallTimeoutMs=timeouts.number("request"))
    timeouts.finish()
    return read_entry(entry, "milliseconds")


def _rules_for(server: str, rules: list[Rule]) -> list[Rule]:
    """The rules that reach this server, in order, with patterns for its tools' own names."""
    prefix = re.sub(r"[^A-Za-z0-9_-]", "_", server[:_LONGEST_NAME]) + "_"
    return [(glob, effect) for pattern, effect in rules for glob in _after_prefix(pattern[:_LONGEST_NAME], prefix)]


def _rules(holder: object) -> Iterator[Rule]:
    for pattern, is_on in map_at(holder, "tools").items():
        yield pattern, "allow" if is_on is True else "deny"
    permission = lookup(holder, "permission")
    for pattern, effect in ({"*": permission} if isinstance(permission, str) else map_at(holder, "permission")).items():
        if effect := plain(lookup(effect, "*") or effect):
            yield pattern, effect
    for rule in list_at(holder, "permissions"):
        if lookup(rule, "resource") in ("*", None):
            yield plain(lookup(rule, "action")), plain(lookup(rule, "effect"))


def _after_prefix(pattern: str, prefix: str) -> list[str]:
    """The globs for what may follow `prefix` in a name that the pattern matches. Only `*` and `?` are wildcards."""
    rests = {re.sub(r"\*+", "*", pattern)}
    for character in prefix:
        starred = {rest for rest in rests if rest.startswith("*")}
        rests = starred | {
            rest.removeprefix("*")[1:] for rest in rests if rest.removeprefix("*")[:1] in (character, "?")
        }
    return ["*"] if "*" in rests else sorted(rest.replace("[", "[[]") for rest in rests if rest)


def _apply_rules(draft: Draft, rules: list[Rule]) -> None:
    """In OpenCode the last matching rule wins. In a spec deny wins, so an exception to a denial may be lost."""
    allowed: list[str] | None = None
    denied: list[str] = []
    for glob, effect in rules:
        admits = effect in ("allow", "ask")
        if effect == "ask":
            draft.note("OpenCode asks before it calls some of its tools. Set that in the agent's own settings.")
        if glob == "*":
            allowed, denied = None if admits else [], []
        elif admits:
            allowed = None if allowed is None else [*allowed, glob]
            denied = [each for each in denied if each != glob]
            if any(fnmatchcase(glob, each) or fnmatchcase(each, glob) for each in denied):
                draft.note(f"{shown(glob)} is allowed after a denial that overlaps it. Deny wins: check tools.deny.")
        else:
            denied.append(glob)
    if allowed is not None:
        allow_only(draft, allowed)
    deny(draft, denied)
    if any("_" in glob for glob in denied):
        draft.note("OpenCode writes _ for a dot in a tool's name. If a denied tool has a dot, correct tools.deny.")
