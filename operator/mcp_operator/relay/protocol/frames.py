"""JSON-RPC frames and the MCP names that the relay routes on.

Frames stay plain dictionaries: a model would drop or reshape the fields that it doesn't know, and importing the SDK
for these few constants would double the memory of the process.
"""

from typing import Any

from mcp_operator.relay.protocol.codec import Raw, opened, parsed
from mcp_operator.relay.protocol.codec import decode as decode
from mcp_operator.relay.protocol.codec import encode as encode

Json = dict[str, Any]

# The two eras: a handshake and a session up to 2025-11-25, self-contained requests since.
LEGACY_VERSIONS = ("2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25")
MODERN_VERSION = "2026-07-28"
OLDEST_VERSION = "2024-10-07"  # never offered, but the TypeScript SDK accepts it from a server

VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
CAPABILITIES_KEY = "io.modelcontextprotocol/clientCapabilities"
CLIENT_INFO_KEY = "io.modelcontextprotocol/clientInfo"
LOG_LEVEL_KEY = "io.modelcontextprotocol/logLevel"
SERVER_INFO_KEY = "io.modelcontextprotocol/serverInfo"
SUBSCRIPTION_KEY = "io.modelcontextprotocol/subscriptionId"
RELATED_TASK_KEY = "io.modelcontextprotocol/related-task"

TOOLS_CHANGED = "notifications/tools/list_changed"
RESOURCE_UPDATED = "notifications/resources/updated"
ACKNOWLEDGED = "notifications/subscriptions/acknowledged"
CANCELLED = "notifications/cancelled"
PROGRESS = "notifications/progress"
LOG_MESSAGE = "notifications/message"
TASK_STATUS = "notifications/tasks/status"
# Each with the key that asks for it in `subscriptions/listen`.
LIST_CHANGES = {
    TOOLS_CHANGED: "toolsListChanged",
    "notifications/prompts/list_changed": "promptsListChanged",
    "notifications/resources/list_changed": "resourcesListChanged",
}
LOG_LEVELS = ("debug", "info", "notice", "warning", "error", "critical", "alert", "emergency")

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
METHOD_NOT_FOUND = -32601
INVALID_PARAMS = -32602
INTERNAL_ERROR = -32603
REQUEST_TIMEOUT = -32001
RESOURCE_NOT_FOUND = -32002
HEADER_MISMATCH = -32020
MISSING_CAPABILITY = -32021
UNSUPPORTED_VERSION = -32022


class RpcError(Exception):
    """Ends one request, and leaves the connection alone."""

    def __init__(self, code: int, message: str, data: object = None) -> None:
        super().__init__(message)
        self.code = code
        self.message = message
        self.data = data

    def frame(self, request_id: object = None) -> Json:
        error: Json = {"code": self.code, "message": self.message}
        if self.data is not None:
            error["data"] = self.data
        return {"jsonrpc": "2.0", "id": request_id, "error": error}


def message(method: str, params: Json | None = None) -> Json:
    """A notification, or a request once it is given an id."""
    frame: Json = {"jsonrpc": "2.0", "method": method}
    if params is not None:
        frame["params"] = params
    return frame


def member(parent: Json, key: str) -> Json:
    """An object inside a frame, or an empty one where a peer sent anything else.

    A Raw object is parsed one level deep, and replaced in the frame. Raises RpcError if it is nested too deeply.
    """
    value = parent.get(key)
    if type(value) is Raw:
        try:
            value = parent[key] = opened(value)
        except ValueError:
            raise RpcError(INVALID_PARAMS, f"{key} is nested too deeply.") from None
    return value if type(value) is dict else {}


def array(parent: Json, key: str) -> list[Any]:
    """An array inside a frame, parsed, or an empty one where a peer sent anything else. Raises RpcError."""
    try:
        value = parsed(parent.get(key))
    except ValueError:
        raise RpcError(INVALID_PARAMS, f"{key} is nested too deeply.") from None
    return value if type(value) is list else []


def required(params: Json, key: str) -> str:
    if not isinstance(value := params.get(key), str):
        raise RpcError(INVALID_PARAMS, f"The parameter {key!r} is missing, or is not a string.")
    return value


def ensure(parent: Json, key: str) -> Json:
    """Like `member`, but what is written to it lands in the frame."""
    value = parent[key] = member(parent, key)
    return value


def has_case_variant(value: Json, keys: frozenset[str]) -> bool:
    """Go's parser ignores case, so a server might act on a "Name" after the relay has checked the "name"."""
    return not keys.issuperset(value) and any(key not in keys and fold_case(key) in keys for key in value)


def fold_case(key: str) -> str:
    """Through upper case, as Java and .NET compare keys: for them a dotless i equals an i."""
    return key.upper().casefold()


def is_id(value: object) -> bool:
    return type(value) is int or type(value) is str
