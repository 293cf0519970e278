"""Coding agents' files: a map from a server's name to its settings, under a key that depends on the client."""

import glob
import re
from collections.abc import Mapping
from typing import Any

from mcp_operator.api.references import VARIABLE_NAME, Template, Variable
from mcp_operator.importing import dialects
from mcp_operator.importing.draft import PLACEHOLDER, Dialect, Draft, Entry, lookup, plain, shown

_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "streamable-http",
    "streamablehttp": "streamable-http",
    "sse": "sse",
    "remote": "",
    "": "",
}
_URL_KEYS = ("httpUrl", "url", "serverUrl")
_GEMINI_KEYS = ("httpUrl", "trust", "includeTools", "excludeTools")
_CLIENT_PREFERENCES = (
    *("autoApprove", "alwaysAllow", "alwaysLoad", "trust", "dev", "gallery", "version", "name", "icon"),
    *("default_tools_approval_mode", "supports_parallel_tool_calls"),
)


def read(data: Any, file_name: str) -> list[Draft] | None:
    """None when the data has none of these shapes."""
    projects = lookup(data, "projects")  # in ~/.claude.json, each has servers and switches of its own
    maps = [(data, *_server_map(data, file_name))]
    for project in projects.values() if isinstance(projects, Mapping) else ():
        maps.append((project, lookup(project, "mcpServers"), dialects.braced))
    if not any(isinstance(servers, Mapping) for _, servers, _ in maps):
        return None
    return [
        _draft(name, settings, dialect, _is_listed_as_on(name, holder))
        for holder, servers, dialect in maps
        if isinstance(servers, Mapping)
        for name, settings in servers.items()
    ]


def transport_of(entry: Entry, *keys: str) -> str:
    given = entry.text(*keys)
    transport = _TRANSPORTS.get(re.sub(r"[-_\s]", "", given.lower()))
    if transport is None:
        entry.draft.block(f"The transport {shown(given)} isn't supported. Use stdio, streamable-http or sse.")
    return transport or ""


def _server_map(data: Any, file_name: str) -> tuple[object, Dialect]:
    if not isinstance(data, Mapping):
        return None, dialects.literal
    if "mcp_servers" in data:
        return data["mcp_servers"], dialects.literal
    if (servers := lookup(data, "mcpServers")) is not None:
        return servers, _mcp_servers_dialect(servers, file_name.lower())
    if (servers := data.get("mcp.servers", lookup(data, "servers"))) is not None:
        return servers, dialects.braced
    mcp = lookup(data, "mcp")
    if (servers := lookup(mcp, "servers")) is not None and not _is_server(servers):
        return servers, dialects.braced
    if mcp is not None and not any(isinstance(lookup(mcp, key), list) for key in ("allowed", "excluded")):
        return mcp, dialects.opencode
    if _is_server(data):
        return {plain(lookup(data, "name")) or "server": data}, dialects.braced
    return data if any(map(_is_server, data.values())) else None, dialects.braced


def _is_listed_as_on(name: str, holder: object) -> bool:
    """Gemini CLI and Claude Code switch servers in lists of their own."""
    allowed = lookup(holder, "mcp", "allowed")
    off = lookup(holder, "mcp", "excluded") or lookup(holder, "disabledMcpServers")
    return not (isinstance(allowed, list) and allowed and name not in allowed) and not (
        isinstance(off, list) and name in off
    )


def _is_server(settings: object) -> bool:
    return any(isinstance(lookup(settings, key), str | list) for key in ("command", *_URL_KEYS))


def _mcp_servers_dialect(servers: object, file_name: str) -> Dialect:
    """Four clients share this key. Only Gemini CLI expands a bare `$NAME`, which elsewhere may be in a password."""
    entries = list(servers.values()) if isinstance(servers, Mapping) else []
    if "claude_desktop" in file_name:
        return dialects.claude_desktop
    named = "gemini" in file_name or file_name.endswith("settings.json")
    marked = any(lookup(entry, key) is not None for entry in entries for key in _GEMINI_KEYS)
    return dialects.gemini if named or marked else dialects.braced


def _draft(name: str, settings: object, dialect: Dialect, listed_as_on: bool) -> Draft:
    entry = Entry(name, settings, dialect)
    draft = entry.draft
    draft.enabled = listed_as_on and not any([entry.switch("disabled"), entry.switch("enabled") is False])
    if lookup(settings, "name") == name:
        entry.take("name")
    draft.description = entry.text("description")
    draft.transport = transport_of(entry, "type", "transport", "transportType")
    if lookup(settings, "httpUrl"):
        draft.transport = "streamable-http"
    entry.read_process()
    draft.url = entry.template("url", entry.take(*_URL_KEYS))
    draft.headers = entry.templates("headers", "http_headers")
    _read_codex_variables(entry)
    _read_limits(entry)
    if entry.take("envFile"):
        draft.block(
            "Its envFile isn't read. Make a Secret of it (kubectl create secret generic --from-env-file) for envFrom."
        )
    if (cluster_config := entry.take("oauth", "auth")) and lookup(cluster_config, "enabled") is not False:
        draft.block("The gateway can't log in through a browser. Set spec.oauth (client credentials) or a header.")
    return entry.finish(_CLIENT_PREFERENCES)


def _read_codex_variables(entry: Entry) -> None:
    def named(where: str, name: object) -> Template:
        if isinstance(name, str) and re.fullmatch(VARIABLE_NAME, name):
            return (Variable(name),)
        entry.draft.block(f"{where} doesn't name a variable. Put a reference in place of {PLACEHOLDER}.")
        return (PLACEHOLDER,)

    draft = entry.draft
    for item in entry.items("env_vars"):
        name = plain(lookup(item, "name") or item)
        draft.env.setdefault(name, named("env_vars", name))
    for header, name in entry.mapping("env_http_headers").items():
        draft.headers[header] = named("env_http_headers", name)
    if token := entry.text("bearer_token"):
        draft.headers["Authorization"] = (f"Bearer {token}",)
    if name := entry.text("bearer_token_env_var"):
        draft.headers["Authorization"] = ("Bearer ", *named("bearer_token_env_var", name))


def _read_limits(entry: Entry) -> None:
    timeout = entry.number("timeout")
    if timeout and timeout < 1000:
        entry.draft.note("Its timeout is below 1000, so it was read as seconds. Check toolCallTimeoutMs.")
        timeout *= 1000
    allow, deny = entry.items("enabled_tools", "includeTools"), entry.items("disabled_tools", "excludeTools")
    if isinstance(listed := entry.take("tools"), list):  # Copilot's allowlist
        allow += [tool for tool in listed if "*" not in listed]
    elif listed:
        entry.draft.note("tools is left out: set approvals in the agent's own settings.")
    tools = {key: [glob.escape(plain(tool)) for tool in names] for key, names in (("allow", allow), ("deny", deny))}
    entry.set(
        toolCallTimeoutMs=entry.number("tool_timeout_sec", 1000) or timeout,
        startupTimeoutMs=entry.number("startup_timeout_sec", 1000) or entry.number("startup_timeout_ms"),
        failOnStartupError=entry.switch("required"),
        tools=tools if allow or deny else None,
    )
