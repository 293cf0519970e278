"""Gemini CLI's `settings.json`."""

import re

from mcp_operator.plan.rows import Row
from mcp_operator.render.formats.base import JsonFormat, Variables, chosen_timeout_ms, transport_type

# It also expands a bare $NAME, and drops a backslash in front of a dollar sign.
_VARIABLES = Variables("Gemini CLI", "${NAME}", re.compile(r"\$[{\w]|\\\$", re.ASCII))


def _entry(row: Row) -> dict[str, object]:
    opening = _VARIABLES.process(row) if row.command else {"type": transport_type(row), **_VARIABLES.remote(row)}
    return {**opening, "timeout": chosen_timeout_ms(row)}


FORMAT = JsonFormat("mcpServers", _entry)
