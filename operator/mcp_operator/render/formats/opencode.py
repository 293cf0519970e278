"""OpenCode's `opencode.json`."""

import re

from mcp_operator.plan.rows import Row
from mcp_operator.render.formats.base import JsonFormat, Variables

_VARIABLES = Variables("OpenCode", "{env:NAME}", re.compile(r"\{(env|file):"))


def _entry(row: Row) -> dict[str, object]:
    opening: dict[str, object]
    if row.command:
        opening = {
            "type": "local",
            "command": [_VARIABLES.text("command or args", word) for word in ((row.command,), *row.args)],
            "environment": _VARIABLES.pairs("env", row.env),
            "cwd": _VARIABLES.text("cwd", (row.cwd,)),
        }
    else:
        # Left to itself, OpenCode answers a 401 by starting an OAuth login, although the row brings its own header.
        opening = {"type": "remote", **_VARIABLES.remote(row), "oauth": False if row.headers else None}
    # OpenCode's own default is shorter than ours, so the timeout is always written.
    return {**opening, "timeout": row.tool_call_timeout_ms, "enabled": None if row.enabled else False}


# OpenCode adds `$schema` to a file that lacks it, which would count as drift.
FORMAT = JsonFormat("mcp", _entry, can_disable=True, schema="https://opencode.ai/config.json")
