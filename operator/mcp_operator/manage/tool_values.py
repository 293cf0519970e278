"""What a tool's parameter takes, and a part of its result as text, for the CLI and the panel."""

from typing import Any


def schema_types(schema: object) -> set[str]:
    if isinstance(schema, list):
        return {name for each in schema for name in schema_types(each)}
    if isinstance(schema, dict):
        return schema_types([schema.get(keyword) for keyword in ("type", "anyOf", "oneOf")])
    return {schema} if isinstance(schema, str) else set()


def content_text(part: dict[str, Any], advice: str = "use -o json for its data") -> str:
    inner = part.get("resource", part)
    if "text" in inner:
        return str(inner["text"])
    about = ", ".join(filter(None, [part["type"], inner.get("mimeType"), inner.get("uri")]))
    return f"[{about}: {advice}]"
