"""A tool's arguments, as they are written on the command line."""

import json
from collections.abc import Mapping
from typing import Any

import click

from mcp_operator.manage.tool_values import schema_types


def tool_arguments(words: tuple[str, ...], parameters: Mapping[str, object]) -> dict[str, Any]:
    """`parameters` has the schema of each argument, as far as that is known."""
    arguments: dict[str, Any] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if word.lstrip().startswith("{"):
            arguments |= json_object(word)
        elif key and equals:
            arguments[key] = _value(key, text, schema_types(parameters.get(key)))
        else:
            raise click.UsageError("Write each argument as KEY=VALUE, or all of them as one JSON object.")
    return arguments


def _value(key: str, text: str, types: set[str]) -> object:
    if "string" in types:
        return text
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        if types:
            raise click.UsageError(f"{key} takes {' or '.join(sorted(types))}: write it as JSON.") from None
        return text


def json_object(text: str | bytes, what: str = "arguments") -> dict[str, Any]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise click.UsageError(f"The {what} aren't valid JSON: {error}") from None
    if not isinstance(value, dict):
        raise click.UsageError(f'The {what} must be a JSON object, such as {{"key": "value"}}.')
    return value
