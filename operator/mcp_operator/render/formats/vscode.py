"""VS Code's `mcp.json`."""

import re

from mcp_operator.plan.rows import Row
from mcp_operator.render.formats.base import JsonFormat, Variables, transport_type

_VARIABLES = Variables("VS Code", "${env:NAME}", re.compile(r"\$\{"))


def _entry(row: Row) -> dict[str, object]:
    return {"type": transport_type(row), **_VARIABLES.process(row), **_VARIABLES.remote(row)}


FORMAT = JsonFormat("servers", _entry)
