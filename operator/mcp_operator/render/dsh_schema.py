"""The checks that DSH's MCP client makes on a row's config at boot, where one failure stops the whole agent."""

import re
from collections.abc import Callable, Mapping

from mcp_operator.api.server import SERVER_NAME
from mcp_operator.render.cordis import EXPRESSION_KEY, JsExpression, Value

Check = tuple[str, Callable[[Value], object]]

_LONGEST_TIMER_MS = 2**31 - 1


class InvalidConfigError(Exception):
    """A config that DSH would refuse. The message names the setting and never quotes its value."""


def _is_text(value: Value) -> bool:
    return isinstance(value, str | JsExpression)


def _is_text_map(value: Value) -> bool:
    return isinstance(value, Mapping) and EXPRESSION_KEY not in value and all(map(_is_text, value.values()))


def _is_within(value: Value, most: int) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and 1 <= value <= most


_TEXT: Check = ("text", _is_text)
_TEXT_MAP: Check = (f"a map of text without the key {EXPRESSION_KEY}", _is_text_map)
_SWITCH: Check = ("true or false", lambda value: isinstance(value, bool))
_DELAY: Check = (f"a number from 1 to {_LONGEST_TIMER_MS}", lambda value: _is_within(value, _LONGEST_TIMER_MS))
_RECONNECT: dict[str, Check] = {
    "enabled": _SWITCH,
    "initialDelayMs": _DELAY,
    "maxDelayMs": _DELAY,
    "maxAttempts": ("a whole number from 1", lambda value: isinstance(value, int) and _is_within(value, 2**53 - 1)),
}
_COMMON: dict[str, Check] = {
    "serverName": ("1 to 32 letters, digits, _ or -", lambda name: _is_text(name) and re.match(SERVER_NAME, str(name))),
    "toolCallTimeoutMs": _DELAY,
    "failOnStartupError": _SWITCH,
    "reconnect": (
        f"a map of {', '.join(_RECONNECT)}",
        lambda value: isinstance(value, Mapping) and value.keys() <= _RECONNECT.keys(),
    ),
}
SETTINGS: dict[str, dict[str, Check]] = {
    "stdio": {
        "command": _TEXT,
        "args": ("a list of text", lambda value: isinstance(value, list) and all(map(_is_text, value))),
        "env": _TEXT_MAP,
        "cwd": _TEXT,
        **_COMMON,
    },
    "streamable-http": {"url": _TEXT, "headers": _TEXT_MAP, **_COMMON},
}


def check_config(config: Mapping[str, Value]) -> None:
    """Raises InvalidConfigError if DSH would refuse the config. Expressions pass, as only DSH evaluates them."""
    transport = config.get("transport")
    if not isinstance(transport, str) or transport not in SETTINGS:
        raise InvalidConfigError(f"transport must be {' or '.join(SETTINGS)}")
    for key in ("serverName", "command" if transport == "stdio" else "url"):
        if config.get(key) is None:
            raise InvalidConfigError(f"{key} is missing")
    _check("", config, SETTINGS[transport])

    reconnect = config.get("reconnect")
    if isinstance(reconnect, Mapping):
        _check("reconnect.", reconnect, _RECONNECT)
        first, longest = reconnect.get("initialDelayMs") or 500, reconnect.get("maxDelayMs") or 30_000
        if isinstance(first, int | float) and isinstance(longest, int | float) and first > longest:
            raise InvalidConfigError("reconnect.initialDelayMs must not pass reconnect.maxDelayMs")


def _check(prefix: str, settings: Mapping[str, Value], checks: Mapping[str, Check]) -> None:
    for key, (wanted, holds) in checks.items():
        value = settings.get(key)
        if value is not None and not isinstance(value, JsExpression) and not holds(value):
            raise InvalidConfigError(f"{prefix}{key} must be {wanted}")
