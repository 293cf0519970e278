"""What a server sends, read as leniently as either official SDK's client reads it."""

import asyncio
import math
import re
from typing import Any

from mcp_operator.api.conditions import Reason
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json, decode, encode, member
from mcp_operator.relay.transports.base import Receiver, UpstreamError, UpstreamRefusal

NOT_JSON = "The server's reply is not valid JSON."

_EDGE = 200
_ID = rb'"id"\s*:\s*"?(\d{1,15})"?\s*'
_VERSION = rb'"jsonrpc"\s*:\s*"2\.0"\s*'
_REPLY_START = re.compile(rb'[^{]*\{\s*(?:(?:%b|%b),\s*)*"(?:result|error)"' % (_VERSION, _ID))
_TRAILING_ID = re.compile(rb"%b(?:,\s*%b)?\}\s*$" % (_ID, _VERSION))
_GRACE_SECONDS = 1.0


def read_frames(data: bytes) -> list[Json]:
    """The frames in a line, an event or a body: one, or a batch. Raises ValueError if it is not JSON."""
    value = decode(data)
    if type(value) is dict:
        return [_normalized(value)]
    return [_normalized(item) for item in value if type(item) is dict] if type(value) is list else []


def is_reply(frame: Json) -> bool:
    return frame.get("method") is None and ("result" in frame or "error" in frame)


def error_reply(body: bytes) -> Json | None:
    """The JSON-RPC error in the body of an HTTP error, if it has one. Many APIs have an `error` of another shape."""
    try:
        frames = read_frames(body)
    except ValueError:
        return None
    for frame in frames:
        error = frame.get("error")
        is_error = type(error) is dict and type(error.get("code")) is int and type(error.get("message")) is str
        if is_error and ("jsonrpc" in frame or "id" in frame):
            return frame
    return None


def masked_error(reply: Json, redact: Redactor) -> Json:
    """An error that came under an HTTP error status may quote the request's credentials."""
    error = member(reply, "error")
    masked: Json = {"code": error["code"], "message": redact.values_only(error["message"])}
    if "data" in error and redact.values_only(data := encode(error["data"]).decode()) == data:
        masked["data"] = error["data"]
    return {"jsonrpc": "2.0", "error": masked}


def reply_id(text: bytes) -> int | None:
    """Which request a reply that can't be parsed was for. Serializers put the id first or last.

    Text that only quotes a request, as a server's log does, has none.
    """
    start = _REPLY_START.match(text[:_EDGE])
    found = start and (start if start[1] else _TRAILING_ID.search(text[-_EDGE:]))
    return int(found[1]) if found else None


def fail_unless_answered(receiver: Receiver, text: bytes) -> None:
    """For text that is not JSON. If it looks like a reply it may be a log of one, so the real one gets a moment."""
    if (request_id := reply_id(text)) is not None and receiver.awaits(request_id):
        failure = UpstreamRefusal(Reason.PROTOCOL_ERROR, NOT_JSON)
        asyncio.get_running_loop().call_later(_GRACE_SECONDS, receiver.fail, request_id, failure)


def fail_oversized(receiver: Receiver, ends: bytes) -> None:
    """For the two ends of a message that was past the limit."""
    if (request_id := reply_id(ends)) is not None:
        receiver.fail(request_id, UpstreamError(Reason.PROTOCOL_ERROR, limits.too_large("The server's reply")))


def _normalized(frame: Json) -> Json:
    if not is_reply(frame):
        return frame
    if "result" in frame and "error" in frame:  # serializers of typed languages write the unset member as null
        del frame["error" if frame["error"] is None else "result"]
    if type(frame.get("id")) is not int and "id" in frame:
        frame["id"] = _as_integer(frame["id"])
    if "id" in frame:
        frame["jsonrpc"] = "2.0"
    frame.pop("method", None)
    return frame


def _as_integer(request_id: Any) -> Any:
    """The relay's ids are integers. Some servers send them back as strings, or as floats."""
    if type(request_id) is str and request_id.isdecimal() and len(request_id) < 20:
        return int(request_id)
    is_whole = isinstance(request_id, float) and math.isfinite(request_id) and request_id.is_integer()
    return int(request_id) if is_whole else request_id
