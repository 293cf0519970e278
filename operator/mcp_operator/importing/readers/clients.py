"""Files that map a server's name to the common settings: Claude's, Cline, Codex, Cursor, Gemini CLI and VS Code."""

import glob
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from mcp_operator.importing import dialects
from mcp_operator.importing.draft import Dialect, Draft, Entry, Found, list_at, lookup, map_at, plain
from mcp_operator.importing.readers.entries import TimeoutUnit, is_server, read_entry
from mcp_operator.importing.readers.tool_filters import deny, limit_shared_rules


@dataclass(frozen=True)
class _Client:
    """What differs between clients whose files have the same shape."""

    dialect: Dialect = dialects.braced
    timeout_unit: TimeoutUnit = "unknown"
    url_transport: str = ""  # of a url without a type


_CLAUDE_CODE = _Client(timeout_unit="milliseconds")
_GEMINI = _Client(dialects.gemini, "milliseconds")
_EDITOR = _Client(dialects.editor)
_BY_FILE_NAME = {
    r"claude_desktop[^/]*$": _Client(dialects.claude_desktop),
    r"cline_mcp_settings[^/]*$": _Client(timeout_unit="seconds", url_transport="sse"),
    r"mcp_settings\.json$|\.(roo|kilocode)/[^/]*$": _Client(timeout_unit="seconds"),
    r"\.cursor/[^/]*$": _EDITOR,
    r"\.claude/settings[^/]*$": _CLAUDE_CODE,
    r"\.gemini/|gemini[^/]*$|settings\.json$": _GEMINI,
    r"\.(mcp|claude)\.json$": _CLAUDE_CODE,
}
_GEMINI_KEYS = ("httpUrl", "trust", "includeTools", "excludeTools")


def read(data: Any, file_name: str) -> Found | None:
    """None when the data has none of these shapes."""
    maps = [(data, *_server_map(data, file_name))]
    # In ~/.claude.json, each project has its own servers and switches.
    maps += [(project, lookup(project, "mcpServers"), _CLAUDE_CODE) for project in map_at(data, "projects").values()]
    if not any(isinstance(servers, Mapping) for _, servers, _ in maps):
        return None
    found = Found()
    for holder, servers, client in maps:
        if isinstance(servers, Mapping):
            found.drafts += _drafts(servers, client, holder)
    return found


def _server_map(data: Any, file_name: str) -> tuple[object, _Client]:
    if not isinstance(data, Mapping):
        return None, _Client()
    if "mcp_servers" in data:
        return data["mcp_servers"], _Client(dialects.literal)
    if (servers := lookup(data, "mcpServers")) is not None:
        return servers, _client_of(map_at(data, "mcpServers"), file_name.lower().replace("\\", "/"))
    for servers in (data.get("mcp.servers"), lookup(data, "servers"), lookup(data, "mcp", "servers")):
        if servers is not None:
            return servers, _EDITOR
    if is_server(data):
        return {plain(lookup(data, "name")) or "server": data}, _Client()
    return data if any(map(is_server, data.values())) else None, _Client()


def _client_of(servers: Mapping[str, Any], file_name: str) -> _Client:
    """Many clients use `mcpServers`. Only Gemini CLI expands a bare `$NAME`, which elsewhere may be in a password."""
    for pattern, client in _BY_FILE_NAME.items():
        if re.search(pattern, file_name):
            return client
    is_gemini = any(lookup(entry, key) is not None for entry in servers.values() for key in _GEMINI_KEYS)
    return _GEMINI if is_gemini else _Client()


def _drafts(servers: Mapping[str, Any], client: _Client, holder: object) -> Iterator[Draft]:
    """`holder` is the file or the project, whose own lists may switch off a server or some of its tools."""
    allowed = _names(holder, "mcp", "allowed") or _names(holder, "allowMCPServers")
    off = _names(holder, "mcp", "excluded") | _names(holder, "excludeMCPServers") | _names(holder, "disabledMcpServers")
    excluded = sorted(_names(holder, "tools", "exclude") | _names(holder, "excludeTools"))
    denied = sorted(_names(holder, "permissions", "deny"))
    all_off = lookup(holder, "chat.mcp.access") == "none" or lookup(holder, "chat.mcp.enabled") is False
    limit_shared_rules(len(excluded) + len(denied), len(servers))
    for name, settings in servers.items():
        draft = read_entry(Entry(name, settings, client.dialect), client.timeout_unit)
        if draft.url and not (draft.command or draft.transport):
            draft.transport = client.url_transport
        if all_off or (allowed and name not in allowed) or name in off:
            draft.enabled = False
        deny(draft, [*_excluded_tools(name, excluded), *_denied_tools(name, denied)])
        yield draft


def _names(holder: object, *path: str) -> set[str]:
    return set(map(plain, list_at(holder, *path)))


def _denied_tools(server: str, denied: list[str]) -> Iterator[str]:
    """Claude Code's rules name a whole server as `mcp__server`, and a tool as `mcp__server__tool`."""
    for rule in denied:
        if rule in ("mcp__*", f"mcp__{server}"):
            yield "*"
        elif (tool := rule.removeprefix(f"mcp__{server}__")) not in ("", rule):
            yield tool


def _excluded_tools(server: str, excluded: list[str]) -> Iterator[str]:
    """Gemini CLI matches these with and without the server's name. One with parentheses limits a built-in tool."""
    for tool in excluded:
        if tool.startswith(prefixes := (f"{server}__", f"mcp_{server}_")):
            name = tool.removeprefix(next(filter(tool.startswith, prefixes)))
            yield from ["*" if name == "*" else glob.escape(name)] if name else ()
        elif tool and not re.search(r"\(|__|^mcp_", tool):
            yield glob.escape(tool)
