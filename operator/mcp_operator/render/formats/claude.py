"""Claude Code's `.mcp.json`."""

import re

from mcp_operator.plan.rows import Row
from mcp_operator.render.formats.base import CannotHoldError, JsonFormat, Variables, transport_type

_VARIABLES = Variables("Claude Code", "${NAME}", re.compile(r"\$\{"))


def _entry(row: Row) -> dict[str, object]:
    if row.cwd:
        raise CannotHoldError("Claude Code has no setting for cwd")
    return {"type": transport_type(row), **_VARIABLES.process(row), **_VARIABLES.remote(row)}


FORMAT = JsonFormat("mcpServers", _entry)
