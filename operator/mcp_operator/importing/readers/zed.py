"""Zed's `settings.json`: servers under `context_servers`, and their tools' switches in the agent's profiles."""

import glob
from collections.abc import Mapping
from typing import Any

from mcp_operator.importing import dialects
from mcp_operator.importing.draft import Draft, Entry, Found, lookup, map_at, plain, shown
from mcp_operator.importing.readers.entries import is_server, read_entry
from mcp_operator.importing.readers.tool_filters import allow_only, deny, limit_shared_rules

_DEFAULT_PROFILE = "write"  # the only built-in profile that admits MCP tools


def read(data: Any, file_name: str) -> Found | None:
    """None when the data isn't Zed's."""
    if not isinstance(servers := lookup(data, "context_servers"), Mapping):
        return None
    agent = lookup(data, "agent")
    limit_shared_rules(len(map_at(agent, "profiles")), len(servers))
    found = Found()
    for name, given in servers.items():
        settings = _flattened(given)
        if isinstance(settings, Mapping) and not is_server(settings):
            found.warnings.append(f"{shown(name)} is left out: a Zed extension starts it, and the file has no command.")
            continue
        entry = Entry(name, settings, dialects.literal)
        for only_for_zed in ("source", "remote"):
            entry.take(only_for_zed)
        draft = read_entry(entry, "seconds")
        _apply_profiles(draft, agent)
        found.drafts.append(draft)
    return found


def _flattened(settings: Any) -> Any:
    """Older files have `command: {path, args, env}`."""
    if not (command := map_at(settings, "command")):
        return settings
    return {**settings, **{"command" if key == "path" else key: value for key, value in command.items()}}


def _apply_profiles(draft: Draft, agent: object) -> None:
    """The default profile's switches become the server's filter. A spec has only one."""
    default = plain(lookup(agent, "default_profile")) or _DEFAULT_PROFILE
    profiles = map_at(agent, "profiles")
    switches = {
        name: map_at(map_at(profile, "context_servers").get(draft.name), "tools") for name, profile in profiles.items()
    }
    tools = switches.pop(default, {})
    admits_all = lookup(profiles.get(default), "enable_all_context_servers")
    if admits_all is True or (admits_all is None and default == _DEFAULT_PROFILE):
        deny(draft, [glob.escape(tool) for tool, is_on in tools.items() if is_on is not True])
    else:
        allow_only(draft, [glob.escape(tool) for tool, is_on in tools.items() if is_on is True])
    for name in filter(switches.get, switches):
        draft.note(f"The switches of Zed's profile {shown(name)} are left out. Only {shown(default)} is read.")
