"""Mends the definitions of tools, prompts and resources that a client would reject.

The official clients check a whole list at once, so one bad definition would hide all others, on `/mcp` those of every
server. Only members that MCP defines are looked at, and a valid definition is never changed.
"""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.protocol.headers import mirror_problem
from mcp_operator.relay.protocol.schemas import fails_to_compile


class _Object(NamedTuple):
    members: dict[str, "_Shape"]
    required: tuple[str, ...] = ()


# A type, the allowed values, a check, an object, or a list with the shape of its items.
_Shape = type | frozenset[str] | Callable[[Any], object] | _Object | list["_Shape"]

_TIMESTAMP = re.compile(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d:\d\d)")
_ICON = _Object({"src": str, "mimeType": str, "sizes": [str], "theme": frozenset(("light", "dark"))}, ("src",))
_COMMON: dict[str, _Shape] = {"name": str, "title": str, "description": str, "icons": [_ICON], "_meta": dict}
_HINTS: dict[str, _Shape] = dict.fromkeys(("readOnlyHint", "destructiveHint", "idempotentHint", "openWorldHint"), bool)
_SCHEMA = _Object({"$schema": str, "properties": dict, "required": [str]})
_TOOL = _Object(
    {
        **_COMMON,
        "inputSchema": _SCHEMA,
        "outputSchema": _SCHEMA,
        "annotations": _Object({"title": str, **_HINTS}),
        "execution": _Object({"taskSupport": frozenset(("forbidden", "optional", "required"))}),
    }
)
_ANNOTATIONS = _Object(
    {
        "audience": [frozenset(("user", "assistant"))],
        "priority": lambda value: type(value) is not bool and isinstance(value, int | float) and 0 <= value <= 1,
        "lastModified": lambda value: isinstance(value, str) and _TIMESTAMP.fullmatch(value),
    }
)
_RESOURCE = _Object({**_COMMON, "mimeType": str, "size": lambda value: type(value) is int, "annotations": _ANNOTATIONS})
_PROMPT = _Object({**_COMMON, "arguments": [_Object({**_COMMON, "required": bool}, ("name",))]})
_INVALID = object()


class MendedTool(NamedTuple):
    definition: Json | None  # None if it has to be left out
    problem: str  # has no text of the server's, so it needs no redaction


def mend_tool(tool: Json) -> MendedTool | None:
    """None if the tool is fine as it is."""
    mended = _mend(tool, _TOOL)
    schema = mended["inputSchema"] = _with_object_properties({"type": "object"} | mended.get("inputSchema", {}))
    if isinstance(schema["type"], list) and "object" in schema["type"]:
        schema["type"] = "object"
    if schema["type"] != "object":
        return MendedTool(None, "inputSchema is not of the type object")
    if problem := mirror_problem(schema):
        return MendedTool(None, problem)
    if "outputSchema" in mended:
        mended["outputSchema"] = _with_object_properties(mended["outputSchema"])
        if fails_to_compile(mended["outputSchema"]):
            del mended["outputSchema"]
    changed = [key for key in _TOOL.members if mended.get(key, _INVALID) != tool.get(key, _INVALID)]
    return MendedTool(mended, f"invalid {', '.join(changed)}") if changed else None


def mend_prompt(prompt: Json) -> Json:
    return dict(_mend(prompt, _PROMPT))


def mend_resource(resource: Json, uri: str) -> Json:
    """Also for a template."""
    return {"name": uri, **_mend(resource, _RESOURCE)}


def _mend(value: Any, shape: _Shape) -> Any:
    """A copy without the members and items that don't fit, or _INVALID if the value itself doesn't."""
    if isinstance(shape, _Object):
        if not isinstance(value, dict):
            return _INVALID
        members = ((key, _mend(item, shape.members.get(key, object))) for key, item in value.items())
        kept = {key: item for key, item in members if item is not _INVALID}
        return kept if all(key in kept for key in shape.required) else _INVALID
    if isinstance(shape, list):
        if not isinstance(value, list):
            return _INVALID
        return [mended for item in value if (mended := _mend(item, shape[0])) is not _INVALID]
    if isinstance(shape, frozenset):
        return value if isinstance(value, str) and value in shape else _INVALID
    return value if (isinstance(value, shape) if isinstance(shape, type) else shape(value)) else _INVALID


def _with_object_properties(schema: Json) -> Json:
    """The TypeScript SDK refuses `true` and `false` as a property's schema. These objects mean the same."""
    if "properties" not in schema:
        return schema
    properties = {
        name: each if isinstance(each, dict) else {"not": {}} if each is False else {}
        for name, each in schema["properties"].items()
    }
    return schema | {"properties": properties}
