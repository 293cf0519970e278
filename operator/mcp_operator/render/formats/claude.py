"""Claude Code's `.mcp.json`."""

import re

from mcp_operator.plan.rows import Row
from mcp_operator.render.formats.base import CannotHoldError, JsonFormat, Variables, chosen_timeout_ms, transport_type

_VARIABLES = Variables("Claude Code", "${NAME}", re.compile(r"\$\{"))


def _entry(row: Row) -> dict[str, object]:
    if row.cwd:
        raise CannotHoldError("Claude Code has no setting for cwd")
    opening = _VARIABLES.process(row) if row.command else _VARIABLES.remote(row)
    return {"type": transport_type(row), **opening, "timeout": chosen_timeout_ms(row)}


FORMAT = JsonFormat("mcpServers", _entry)
