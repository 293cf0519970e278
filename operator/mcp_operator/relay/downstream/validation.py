"""What a request has to satisfy before it is routed."""

from functools import lru_cache
from urllib.parse import urlsplit

from multidict import MultiMapping

from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames, headers
from mcp_operator.relay.protocol.codec import is_object
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.http_pool import is_loopback

_MEMBERS = frozenset(("jsonrpc", "id", "method", "params", "result", "error"))


@lru_cache(maxsize=64)
def names_loopback(authority: str) -> bool:
    """For a Host or an Origin. The relay serves no page, so any other Origin is someone else's."""
    return is_loopback(host_of(authority))


def host_of(authority: str) -> str:
    """The host of a URL or a Host header, in lower case. Empty if it has none."""
    try:
        return urlsplit(authority if "://" in authority else f"//{authority}").hostname or ""
    except ValueError:
        return ""


def parse(body: bytes) -> Json:
    try:
        frame = frames.decode(body)
    except ValueError:
        raise RpcError(frames.PARSE_ERROR, "The body is not valid JSON, or is nested too deeply.") from None
    if type(frame) is dict and frame.get("jsonrpc") == "2.0" and not frames.has_case_variant(frame, _MEMBERS):
        if "method" not in frame:
            if "id" in frame and ("result" in frame or "error" in frame):
                return frame
        elif type(frame["method"]) is str and ("id" not in frame or frames.is_id(frame["id"])):
            return frame
    raise RpcError(frames.INVALID_REQUEST, "The body must be one JSON-RPC 2.0 message. Batches are not supported.")


def is_modern(frame: Json, version: str | None) -> bool:
    if version is None:
        return frame["method"] != "initialize" and frames.VERSION_KEY in member(member(frame, "params"), "_meta")
    return version not in frames.LEGACY_VERSIONS


def modern_client(caller: Caller, request: Json, sent: MultiMapping[str]) -> ClientSession:
    """The checks of 2026-07-28, in the order in which it wants their errors."""
    params, method = member(request, "params"), request["method"]
    meta = member(params, "_meta")
    version, capabilities = meta.get(frames.VERSION_KEY), meta.get(frames.CAPABILITIES_KEY)
    if version is None or not is_object(capabilities):
        raise RpcError(
            frames.INVALID_PARAMS, f"params._meta must hold {frames.VERSION_KEY} and {frames.CAPABILITIES_KEY}."
        )
    _check_repeats(sent, headers.VERSION, version)
    _check_repeats(sent, headers.METHOD, method)
    if (name := params.get(headers.NAMED_BY.get(method, ""))) is not None:
        _check_repeats(sent, headers.NAME, name)
    if version != frames.MODERN_VERSION:
        data = {"supported": [frames.MODERN_VERSION], "requested": version}
        raise RpcError(frames.UNSUPPORTED_VERSION, "Unsupported protocol version", data)
    return ClientSession(caller, "", member(meta, frames.CAPABILITIES_KEY), True, meta.get(frames.LOG_LEVEL_KEY))


def check_mirrors(mirrors: headers.Mirrors, arguments: Json, sent: MultiMapping[str]) -> None:
    for header, path in mirrors:
        expected = headers.mirrored(arguments, path)
        if expected is not None or header in sent:
            is_number = (expected or "").removeprefix("-").isdigit()
            if not (is_number and sent.getall(header, []) == [f"{expected}.0"]):
                _check_repeats(sent, header, expected)


def _check_repeats(sent: MultiMapping[str], header: str, expected: object) -> None:
    values = sent.getall(header, ())
    if len(values) != 1 or expected is None or headers.unwrap(values[0].strip()) != expected:
        raise RpcError(frames.HEADER_MISMATCH, f"The {header} header must be sent once, and agree with the body.")
