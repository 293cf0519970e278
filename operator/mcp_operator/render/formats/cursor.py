"""Cursor's `mcp.json`. Cursor finds out by itself which transport a URL speaks."""

import re

from mcp_operator.plan.rows import Row
from mcp_operator.render.formats.base import CannotHoldError, JsonFormat, Variables

_VARIABLES = Variables("Cursor", "${env:NAME}", re.compile(r"\$\{"))


def _entry(row: Row) -> dict[str, object]:
    if row.cwd:
        raise CannotHoldError("Cursor has no setting for cwd")
    return {"type": "stdio", **_VARIABLES.process(row)} if row.command else _VARIABLES.remote(row)


FORMAT = JsonFormat("mcpServers", _entry)
