"""Rewrites a request or its reply where the client and the server are of different eras."""

from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.codec import is_object
from mcp_operator.relay.protocol.frames import Json, ensure, member
from mcp_operator.relay.upstream.multiplexer import IDENTITY

_ENVELOPE = (frames.VERSION_KEY, frames.CAPABILITIES_KEY, frames.CLIENT_INFO_KEY, frames.LOG_LEVEL_KEY)
_CACHEABLE = frozenset(
    ("server/discover", "tools/list", "prompts/list", "resources/list", "resources/templates/list", "resources/read")
)


def request_for_modern(request: Json, client: ClientSession) -> None:
    meta = ensure(ensure(request, "params"), "_meta")
    meta[frames.VERSION_KEY] = frames.MODERN_VERSION
    meta[frames.CAPABILITIES_KEY] = client.capabilities
    meta[frames.CLIENT_INFO_KEY] = IDENTITY
    if client.level:
        meta[frames.LOG_LEVEL_KEY] = client.level


def request_for_legacy(request: Json) -> None:
    params = request["params"]
    for key in _ENVELOPE:
        params["_meta"].pop(key, None)
    if not params["_meta"]:
        del params["_meta"]


def reply_for_modern(reply: Json, method: str) -> None:
    if type(result := reply.get("result")) is dict:
        result.setdefault("resultType", "complete")
        if method in _CACHEABLE:
            result.setdefault("ttlMs", 0)
            result.setdefault("cacheScope", "private")
    elif (error := member(reply, "error")).get("code") == frames.RESOURCE_NOT_FOUND:
        error["code"] = frames.INVALID_PARAMS


def reply_for_legacy(reply: Json) -> None:
    """Strict legacy clients refuse members that they don't know in an empty result."""
    result = member(reply, "result")
    for key in ("resultType", "ttlMs", "cacheScope"):
        result.pop(key, None)
    if not is_object(result.get("structuredContent", {})):
        del result["structuredContent"]  # it had to be an object then; `content` says the same


def tool_for_legacy(tool: Json) -> Json:
    """A strict legacy client would refuse the whole list over one result that isn't an object."""
    if member(tool, "outputSchema").get("type") == "object" or "outputSchema" not in tool:
        return tool
    return {key: value for key, value in tool.items() if key != "outputSchema"}


def status_for_modern(reply: Json) -> int:
    code = member(reply, "error").get("code")
    if code in (frames.HEADER_MISMATCH, frames.MISSING_CAPABILITY, frames.UNSUPPORTED_VERSION):
        return 400
    return 404 if code == frames.METHOD_NOT_FOUND else 200
