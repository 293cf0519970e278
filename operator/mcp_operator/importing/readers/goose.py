"""Goose's `config.yaml` and recipes, in which MCP servers are some of the `extensions`."""

import re
from collections.abc import Mapping
from typing import Any

from mcp_operator.api.references import VARIABLE_NAME, Template
from mcp_operator.importing import dialects
from mcp_operator.importing.draft import Draft, Entry, Found, head, list_at, lookup, map_at, plain, shown
from mcp_operator.importing.readers.entries import named_variable, transport_of
from mcp_operator.importing.readers.tool_filters import allow_only, tool_names

_INSIDE_GOOSE = ("builtin", "platform", "frontend", "inline_python")
_VARIABLE = re.compile(rf"\$\{{\s*({VARIABLE_NAME})\s*\}}|\$({VARIABLE_NAME})")


def read(data: Any, file_name: str) -> Found | None:
    """None when the data isn't Goose's."""
    extensions = [*map_at(data, "extensions").items()]
    extensions += [(plain(lookup(each, "name")) or "server", each) for each in list_at(data, "extensions")]
    if not any(isinstance(each, Mapping) and "type" in each for _, each in extensions):
        return None
    own = [shown(name) for name, each in extensions if lookup(each, "type") in _INSIDE_GOOSE]
    return Found(
        [_draft(name, each) for name, each in extensions if lookup(each, "type") not in _INSIDE_GOOSE],
        [f"These extensions run inside Goose, and are left out: {', '.join(own)}."] if own else [],
    )


def _draft(name: str, settings: object) -> Draft:
    entry = Entry(name, settings, dialects.literal)
    draft = entry.draft
    for label in ("name", "display_name", "bundled"):
        entry.take(label)
    draft.enabled = entry.switch("enabled") is not False
    draft.description = entry.text("description")
    draft.transport = transport_of(entry, "type")
    entry.read_process(command_key="cmd")
    from_keyring = {plain(key): named_variable(draft, "env_keys", key) for key in entry.items("env_keys")}
    variables = from_keyring | entry.templates("envs")
    draft.url = _expanded(entry.template("url", entry.take("uri")), variables)
    draft.headers = {header: _expanded(value, variables) for header, value in entry.templates("headers").items()}
    if not draft.url:
        draft.env |= variables
    if names := tool_names(entry, "available_tools"):  # in Goose an empty list admits all
        allow_only(draft, names)
    entry.set(toolCallTimeoutMs=entry.number("timeout", 1000))
    return entry.finish()


def _expanded(text: Template, variables: Mapping[str, Template]) -> Template:
    """Goose fills in only the extension's own variables, and leaves any other `$NAME` as it is."""
    return dialects.substituted(_VARIABLE, head(text), lambda found: variables.get(found[1] or found[2], (found[0],)))
