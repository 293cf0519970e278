"""The settings of one server, as most clients spell them."""

import re
from typing import Literal

from mcp_operator.api.references import VARIABLE_NAME, Template, Variable
from mcp_operator.importing.draft import PLACEHOLDER, Draft, Entry, lookup, plain, shown
from mcp_operator.importing.readers.oauth import read_oauth
from mcp_operator.importing.readers.tool_filters import read_tool_lists

TimeoutUnit = Literal["seconds", "milliseconds", "unknown"]

URL_KEYS = ("httpUrl", "url", "serverUrl")

_TRANSPORTS = {
    "stdio": "stdio",
    "local": "stdio",
    "http": "streamable-http",
    "streamablehttp": "streamable-http",
    "sse": "sse",
    "remote": "",
    "": "",
}
_CLIENT_PREFERENCES = (
    *("autoApprove", "alwaysAllow", "alwaysLoad", "trust", "dev", "gallery", "version", "name", "icon"),
    *("default_tools_approval_mode", "supports_parallel_tool_calls", "watchPaths"),
)
_MOST_SECONDS = 3600  # Roo Code's limit


def read_entry(entry: Entry, timeout_unit: TimeoutUnit) -> Draft:
    """Reads the common settings and finishes the entry. A client's own settings must have been taken before."""
    draft = entry.draft
    if any([entry.switch("disabled"), entry.switch("enabled") is False]):
        draft.enabled = False
    if entry.peek("name") == draft.name:
        entry.take("name")
    draft.description = entry.text("description")
    draft.transport = transport_of(entry, "type", "transport", "transportType")
    if entry.peek("httpUrl"):
        draft.transport = "streamable-http"
    entry.read_process()
    draft.url = entry.template("url", entry.take(*URL_KEYS))
    draft.headers |= entry.templates("headers", "http_headers")
    _read_codex_variables(entry)
    read_tool_lists(entry)
    entry.set(
        toolCallTimeoutMs=entry.number("tool_timeout_sec", 1000) or _timeout_ms(entry, timeout_unit),
        startupTimeoutMs=entry.number("startup_timeout_sec", 1000) or entry.number("startup_timeout_ms"),
        failOnStartupError=entry.switch("required"),
    )
    if entry.take("envFile"):
        draft.block(
            "Its envFile isn't read. Make a Secret of it (kubectl create secret generic --from-env-file) for envFrom."
        )
    if (is_sandboxed := entry.switch("sandboxEnabled")) is not None:
        entry.take("sandbox")
    if is_sandboxed:
        draft.block("Its sandbox isn't carried over. Limit it with podTemplate and a NetworkPolicy.")
    read_oauth(entry)
    return entry.finish(_CLIENT_PREFERENCES)


def is_server(settings: object) -> bool:
    return any(isinstance(lookup(settings, key), str | list) for key in ("command", *URL_KEYS))


def transport_of(entry: Entry, *keys: str) -> str:
    given = entry.text(*keys)
    transport = _TRANSPORTS.get(re.sub(r"[-_\s]", "", given.lower()))
    if transport is None:
        entry.draft.block(f"The transport {shown(given)} isn't supported. Use stdio, streamable-http or sse.")
    return transport or ""


def named_variable(draft: Draft, where: str, name: object) -> Template:
    """For a setting whose value is the name of an environment variable."""
    if isinstance(name, str) and re.fullmatch(VARIABLE_NAME, name):
        return (Variable(name),)
    draft.block(f"{where} doesn't name a variable. Put a reference in place of {PLACEHOLDER}.")
    return (PLACEHOLDER,)


def _read_codex_variables(entry: Entry) -> None:
    draft = entry.draft
    for item in entry.items("env_vars"):
        name = plain(lookup(item, "name") or item)
        draft.env.setdefault(name, named_variable(draft, "env_vars", name))
    for header, name in entry.mapping("env_http_headers").items():
        draft.headers[header] = named_variable(draft, "env_http_headers", name)
    if token := entry.text("bearer_token"):
        draft.headers["Authorization"] = (f"Bearer {token}",)
    if name := entry.text("bearer_token_env_var"):
        draft.headers["Authorization"] = ("Bearer ", *named_variable(draft, "bearer_token_env_var", name))


def _timeout_ms(entry: Entry, unit: TimeoutUnit) -> int | None:
    """Clients disagree on the unit of `timeout`. Where the file doesn't settle it, the size does, with a warning."""
    if not (as_seconds := entry.number("timeout", 1000)) or unit == "seconds":
        return as_seconds
    given = as_seconds // 1000
    is_seconds = given < 1000 or (unit == "unknown" and given <= _MOST_SECONDS)
    if is_seconds or (unit == "unknown" and given < 10_000):
        guess = "seconds" if is_seconds else "milliseconds"
        entry.draft.note(f"Clients differ in the unit of timeout. It was read as {guess}: check toolCallTimeoutMs.")
    return as_seconds if is_seconds else given
