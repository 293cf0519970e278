"""An McpServer's spec as a plain mapping with its defaults filled in, which is the form that edits work on.

The model can't serve for this, because a stored spec may be invalid, and an edit is how it gets repaired.
"""

from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServerSpec

DEFAULTS: Body = McpServerSpec.model_construct().model_dump(mode="json")
MAPS = ("env", "headers")


def with_defaults(spec: Body) -> Body:
    given = {field: value for field, value in spec.items() if value not in (None, "")}
    return DEFAULTS | given | {"transport": transport_of(spec)}


def with_changes(spec: Body, changes: Body) -> Body:
    """The spec to store. A change to a default or to the implied transport is left out, as a person would leave it."""
    edited = {key: value for key, value in (spec | changes).items() if key not in changes or value != DEFAULTS.get(key)}
    if changes.get("transport") == transport_of(edited | {"transport": ""}):
        del edited["transport"]
    return edited


def transport_of(spec: Body) -> str:
    is_stdio = (spec.get("command") or spec.get("image")) and not spec.get("port")
    return spec.get("transport") or ("stdio" if is_stdio else "streamable-http")


def texts_of(fields: Body) -> dict[str, str]:
    """Each text that may hold a credential or a reference, by its path, such as `args.0` or `env.TOKEN`."""
    return {
        "url": fields["url"],
        **{f"args.{position}": argument for position, argument in enumerate(fields["args"])},
        **{f"{field}.{key}": value for field in MAPS for key, value in fields[field].items()},
    }
