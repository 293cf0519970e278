"""DSH's `cordis.patch.yml`. DSH refuses to boot on a row that fails its schema, so no value here can be undefined."""

import json
from collections.abc import Sequence

from mcp_operator.api.references import Variable
from mcp_operator.plan.rows import DEFAULT_RECONNECT_ATTEMPTS, Row, Text
from mcp_operator.render import cordis
from mcp_operator.render.cordis import JsExpression, Value
from mcp_operator.render.formats.base import CannotHoldError, chosen_timeout_ms

PLUGIN = "@deepseek-ai/dsh-mcp-client"

# `process.env` inherits these from Object, so they are never undefined and never text.
_INHERITED = frozenset(
    {"constructor", "hasOwnProperty", "isPrototypeOf", "propertyIsEnumerable", "toLocaleString", "toString", "valueOf"}
    | {"__proto__", "__defineGetter__", "__defineSetter__", "__lookupGetter__", "__lookupSetter__"}
)


class Dsh:
    def piece(self, row: Row) -> str:
        if row.transport == "sse":
            raise CannotHoldError("DSH doesn't speak the transport sse")
        switch = with_url_guard(not row.enabled, row.url)
        entry = {"id": row.id, **({"disabled": switch} if switch else {}), "name": PLUGIN, "config": _config(row)}
        return cordis.dump([entry], "    ")

    def body(self, pieces: Sequence[str], patches: str = "") -> str:
        """DSH doesn't boot on a file that holds only comments."""
        return (("- insert:\n" + "".join(pieces) if pieces else "") + patches) or "[]\n"


def value_of(text: Text) -> str | JsExpression:
    if all(isinstance(part, str) for part in text):
        return "".join(map(str, text))
    if len(text) == 1 and isinstance(text[0], Variable):
        return JsExpression(f"{_lookup(text[0])} ?? ''")
    return JsExpression(
        " + ".join(_string(part) if isinstance(part, str) else f"({_lookup(part)} ?? '')" for part in text)
    )


def with_url_guard(disabled: bool | JsExpression, url: Text) -> bool | JsExpression:
    """A row's `disabled`, which also holds while a variable in its URL is unset.

    Without its variable, `https://${env:HOST}/mcp` would send the row's headers to a host named `mcp`.
    """
    tests = [f"!{_lookup(part)}" for part in dict.fromkeys(url) if isinstance(part, Variable)]
    if disabled is True or not tests:
        return disabled
    if disabled:
        tests.append(f"eval({_string(disabled.source)})")  # as DSH runs it: it may have statements or a comment
    return JsExpression(" || ".join(tests))


def _config(row: Row) -> dict[str, Value]:
    reconnect: dict[str, Value] = {} if row.reconnect_enabled else {"enabled": False}
    if row.reconnect_max_attempts != DEFAULT_RECONNECT_ATTEMPTS:
        reconnect["maxAttempts"] = row.reconnect_max_attempts
    config: dict[str, Value] = {
        "serverName": row.server_name,
        "transport": row.transport,
        "command": row.command,
        "args": [value_of(argument) for argument in row.args],
        "env": {name: value_of(value) for name, value in row.env},
        "cwd": row.cwd,
        "url": value_of(row.url),
        "headers": {name: value_of(value) for name, value in row.headers},
        "toolCallTimeoutMs": chosen_timeout_ms(row),
        "failOnStartupError": row.fail_on_startup_error,
        "reconnect": reconnect,
    }
    return {key: value for key, value in config.items() if value}


def _lookup(variable: Variable) -> str:
    if variable.name in _INHERITED:
        raise CannotHoldError(f"DSH can't read a variable named {variable.name}")
    return f"process.env.{variable.name}"


def _string(text: str) -> str:
    escaped = json.dumps(text)[1:-1].replace("'", "\\'")
    return f"'{escaped}'"


FORMAT = Dsh()
