"""The little that the relay knows of JSON Schema."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

from mcp_operator.relay.protocol.frames import Json

# The keywords of JSON Schema 2020-12, apart from `properties`, that hold schemas: one or a list, and a map.
_SUBSCHEMAS = (
    *("items", "prefixItems", "contains", "unevaluatedItems", "additionalProperties", "unevaluatedProperties"),
    *("propertyNames", "contentSchema", "not", "if", "then", "else", "allOf", "anyOf", "oneOf"),
)
_SCHEMA_MAPS = ("patternProperties", "dependentSchemas", "$defs", "definitions")

_TYPES = ("object", "array", "string", "number", "integer", "boolean", "null")
_NUMERIC = (
    *("minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum", "multipleOf"),
    *("minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties"),
)
_KEYWORD_TYPES: dict[str, Any] = {
    **dict.fromkeys(_NUMERIC, int | float),
    **dict.fromkeys(("required", "enum", "allOf", "anyOf", "oneOf"), list),
    **dict.fromkeys(("properties", "patternProperties"), dict),
    **dict.fromkeys(("$ref", "pattern", "format"), str),
    **dict.fromkeys(("additionalProperties", "not"), dict | bool),
    "items": dict | list | bool,
    "uniqueItems": bool,
}
# What other languages' patterns have and JavaScript refuses in Unicode mode: (?P<name>, (?i), \A, \Z, \_ and the like.
_FOREIGN_PATTERN = re.compile(r"(?<!\\)(?:\\\\)*(?:\(\?[^:=!<]|\\[^-^$\\.*+?()[\]{}|/0-9bBcdDfknpPrsStuvwWx])")


def subschemas(root: object) -> Iterator[tuple[Json, bool]]:
    """Each schema in a parsed one, itself included, with whether only `properties` lead to it."""
    unvisited: list[tuple[object, bool]] = [(root, True)]
    while unvisited:
        schema, is_direct = unvisited.pop()
        if not isinstance(schema, dict):
            continue
        yield schema, is_direct
        for keyword, value in schema.items():
            if keyword in _SUBSCHEMAS:
                unvisited += ((child, False) for child in (value if isinstance(value, list) else [value]))
            elif isinstance(value, dict) and keyword in ("properties", *_SCHEMA_MAPS):
                unvisited += ((child, is_direct and keyword == "properties") for child in value.values())


def fails_to_compile(root: Json) -> bool:
    """Whether it has one of the usual mistakes for which Ajv, the TypeScript SDK's validator, refuses a schema."""
    schemas = [schema for schema, _ in subschemas(root)]
    ids = [schema["$id"] for schema in schemas if "$id" in schema]
    anchors = [f"#{schema['$anchor']}" for schema in schemas if "$anchor" in schema]
    return any(
        _is_malformed(schema) or not _resolves(schema.get("$ref", "#"), root, ids, anchors) for schema in schemas
    )


def _is_malformed(schema: Json) -> bool:
    if not all(isinstance(value, _KEYWORD_TYPES.get(keyword, object)) for keyword, value in schema.items()):
        return True
    types = schema.get("type", [])
    patterns = (schema.get("pattern", ""), *schema.get("patternProperties", ()))
    return (
        any(name not in _TYPES for name in (types if isinstance(types, list) else [types]))
        or any(isinstance(schema.get(keyword), bool) for keyword in _NUMERIC)
        or any(map(_FOREIGN_PATTERN.search, patterns))
        or schema.get("enum") == []
        or ("nullable" in schema and not types)
        or "id" in schema
    )


def _resolves(reference: str, root: Json, ids: list[object], anchors: list[str]) -> bool:
    address, _, pointer = reference.partition("#")
    if address:
        return address in ids or "//json-schema.org/draft-07/" in address
    if pointer and not pointer.startswith("/"):
        return reference in ids or reference in anchors
    found: object = root
    for step in unquote(pointer).split("/")[1:]:
        members = {str(index): item for index, item in enumerate(found)} if isinstance(found, list) else found
        found = members.get(step.replace("~1", "/").replace("~0", "~")) if isinstance(members, dict) else None
    return found is not None
