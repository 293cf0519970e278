"""Since 2026-07-28, HTTP headers repeat parts of a request's body. The relay checks them inbound and writes them anew
outbound, because it may have renamed the tool or changed the era in between.
"""

import base64
import re
from collections.abc import Iterator

from mcp_operator.relay.protocol.frames import Json, member
from mcp_operator.relay.protocol.schemas import subschemas

VERSION = "MCP-Protocol-Version"
SESSION = "Mcp-Session-Id"
METHOD = "Mcp-Method"
NAME = "Mcp-Name"
TRACE = ("traceparent", "tracestate", "baggage")

# Method -> the parameter that Mcp-Name repeats.
NAMED_BY = {
    "tools/call": "name",
    "prompts/get": "name",
    "resources/read": "uri",
    "tasks/get": "taskId",
    "tasks/update": "taskId",
    "tasks/cancel": "taskId",
}

_ANNOTATION = "x-mcp-header"
_TOKEN = re.compile(r"[!#$%&'*+.^_`|~0-9A-Za-z-]+")

# Each Mcp-Param-* header of a tool, with the path to the argument that it repeats.
Mirrors = tuple[tuple[str, tuple[str, ...]], ...]


def wrap(value: str) -> str:
    if value.isascii() and value.isprintable() and value == value.strip() and not _is_wrapped(value):
        return value
    return f"=?base64?{base64.b64encode(value.encode(errors='replace')).decode()}?="


def unwrap(value: str | None) -> str | None:
    if value is None or not _is_wrapped(value):
        return value
    try:
        return base64.b64decode(value[9:-2], validate=True).decode()
    except ValueError:
        return None


def find_mirrors(schema: Json, path: tuple[str, ...] = ()) -> Iterator[tuple[str, tuple[str, ...]]]:
    properties = member(schema, "properties")
    for name in properties:
        child = member(properties, name)
        if isinstance(token := child.get(_ANNOTATION), str) and _TOKEN.fullmatch(token):
            yield f"Mcp-Param-{token}", (*path, name)
        yield from find_mirrors(child, (*path, name))


def mirror_problem(input_schema: object) -> str:
    """Why a client of 2026-07-28 must leave out the tool with this parsed schema, or "" if it need not."""
    taken = set()
    for schema, is_direct in subschemas(input_schema):
        if _ANNOTATION in schema:
            token = schema[_ANNOTATION]
            if not is_direct or schema is input_schema:
                return f"{_ANNOTATION} is not on a property that only `properties` lead to"
            if not isinstance(token, str) or not _TOKEN.fullmatch(token):
                return f"{_ANNOTATION} is not a header name"
            if schema.get("type") not in ("string", "integer", "boolean"):
                return f"{_ANNOTATION} is on a property that is not a string, an integer or a boolean"
            if token.lower() in taken:
                return f"two properties have the same {_ANNOTATION}"
            taken.add(token.lower())
    return ""


def mirrored(arguments: Json, path: tuple[str, ...]) -> str | None:
    """An argument as its header spells it, or None if it has no header."""
    for key in path[:-1]:
        arguments = member(arguments, key)
    value = arguments.get(path[-1])
    if isinstance(value, bool):
        return str(value).lower()
    return str(value) if isinstance(value, str | int | float) else None


def _is_wrapped(value: str) -> bool:
    return value.startswith("=?base64?") and value.endswith("?=")
