"""Codex's `config.toml`. Codex expands nothing in text; separate settings take a whole value from a variable."""

from collections.abc import Sequence

import tomli_w

from mcp_operator.api.references import Variable
from mcp_operator.plan.rows import Row, Text
from mcp_operator.render.formats.base import CannotHoldError, chosen_timeout_ms, without_empty


class Codex:
    def piece(self, row: Row) -> str:
        if row.transport == "sse":
            raise CannotHoldError("Codex doesn't speak the transport sse")
        entry = {
            **(_process(row) if row.command else _remote(row)),
            "startup_timeout_sec": _seconds(row.startup_timeout_ms),
            "tool_timeout_sec": _seconds(chosen_timeout_ms(row)),
            "required": row.fail_on_startup_error or None,
            "enabled": None if row.enabled else False,
        }
        return "\n" + tomli_w.dumps({"mcp_servers": {row.server_name: without_empty(entry)}})

    def body(self, pieces: Sequence[str]) -> str:
        return "".join(pieces) or "\n[mcp_servers]\n"


def _process(row: Row) -> dict[str, object]:
    passed_on = [name for name, value in row.env if value == (Variable(name),)]
    return {
        "command": row.command,
        "args": [_literal(f"args[{i}]", argument) for i, argument in enumerate(row.args)],
        "env": {name: _literal(f"env.{name}", value) for name, value in row.env if name not in passed_on},
        "env_vars": passed_on,
        "cwd": row.cwd,
    }


def _remote(row: Row) -> dict[str, object]:
    bearer, from_env, literal = None, {}, {}
    for name, value in row.headers:
        match value:
            case ("Bearer ", Variable(variable)) if name.lower() == "authorization" and not bearer:
                bearer = variable
            case (Variable(variable),):
                from_env[name] = variable
            case _:
                literal[name] = _literal(f"headers.{name}", value)
    url = _literal("url", row.url)
    return {"url": url, "bearer_token_env_var": bearer, "env_http_headers": from_env, "http_headers": literal}


def _literal(field: str, text: Text) -> str:
    if not all(isinstance(part, str) for part in text):
        raise CannotHoldError(
            f"Codex can't fill in the reference in {field}: it takes only `NAME: env:NAME` in env, "
            "and a whole header or a bearer token"
        )
    return "".join(map(str, text))


def _seconds(milliseconds: int | None) -> float | None:
    return None if milliseconds is None else milliseconds / 1000


FORMAT = Codex()
