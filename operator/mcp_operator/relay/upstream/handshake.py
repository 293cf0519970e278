"""Finds out which era a server speaks, greets it, and reads its paginated lists."""

import asyncio
from dataclasses import dataclass
from typing import Any

from mcp_operator.relay import limits
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import UpstreamRefusal
from mcp_operator.relay.upstream.catalog import BadList
from mcp_operator.relay.upstream.multiplexer import IDENTITY, Multiplexer, OwnRequest, own_envelope

# A shared legacy server is greeted once, so it is promised whatever one of its agents might be able to do.
ANY_AGENT: Json = {"sampling": {}, "elicitation": {"form": {}, "url": {}}, "roots": {}}


@dataclass(frozen=True, slots=True)
class ServerDescription:
    version: str
    info: Json
    capabilities: Json
    extras: Json  # instructions, and members that the relay doesn't know

    @classmethod
    def of(cls, version: str, info: Json, result: Json) -> "ServerDescription":
        known = ("protocolVersion", "supportedVersions", "serverInfo", "capabilities", "resultType", "ttlMs")
        extras = {key: value for key, value in result.items() if key not in (*known, "cacheScope", "_meta")}
        return cls(version, info, member(result, "capabilities"), extras)


async def handshake(connection: Multiplexer, capabilities: Json, patience: float) -> ServerDescription:
    """Some legacy servers ignore `server/discover`, so after `patience` seconds `initialize` is sent beside it."""
    offer = {"protocolVersion": frames.LEGACY_VERSIONS[-1], "capabilities": capabilities, "clientInfo": IDENTITY}
    if not connection.transport.speaks_modern:
        return await _initialized(connection, connection.begin("initialize", offer))
    discover = connection.begin("server/discover", {"_meta": own_envelope()})
    try:
        await asyncio.wait([discover.outcome], timeout=patience)
        if discover.outcome.done() and (description := await _discovered(connection, discover)):
            return description
        initialize = connection.begin("initialize", offer)
        await asyncio.wait([discover.outcome, initialize.outcome], return_when=asyncio.FIRST_COMPLETED)
        if discover.outcome.done() and (description := await _discovered(connection, discover)):
            connection.pending.pop(initialize.id, None)
            return description
        try:
            return await _initialized(connection, initialize)
        except RpcError as error:
            if error.code == frames.UNSUPPORTED_VERSION and (description := await _discovered(connection, discover)):
                return description
            raise
    finally:
        connection.pending.pop(discover.id, None)


async def _discovered(connection: Multiplexer, request: OwnRequest) -> ServerDescription | None:
    try:
        result = await request.result()
    except (RpcError, UpstreamRefusal):
        return None
    versions = result.get("supportedVersions")
    if not isinstance(versions, list) or frames.MODERN_VERSION not in versions:
        return None
    connection.modern, connection.transport.version = True, frames.MODERN_VERSION
    info = member(member(result, "_meta"), frames.SERVER_INFO_KEY) or member(result, "serverInfo")
    return ServerDescription.of(frames.MODERN_VERSION, info, result)


async def _initialized(connection: Multiplexer, request: OwnRequest) -> ServerDescription:
    result = await request.result()
    version = result.get("protocolVersion")
    if version not in frames.LEGACY_VERSIONS:
        raise RpcError(frames.UNSUPPORTED_VERSION, f"It answered with the unknown protocol version {version!r}")
    connection.transport.version = version
    await connection.transport.deliver(frames.message("notifications/initialized"))
    return ServerDescription.of(version, member(result, "serverInfo"), result)


async def read_list(connection: Multiplexer, method: str, key: str) -> tuple[list[Any], Json]:
    """All items of all pages, and the other members of the last page."""
    items: list[Any] = []
    cursors: set[str] = set()
    params: Json = {}
    size = 0
    while True:
        page = await connection.request(method, params)
        listed, cursor = page.pop(key, None), page.pop("nextCursor", None)
        if not isinstance(listed, list):
            raise BadList(f"The server's answer to {method} holds no list.")
        items += listed
        if not isinstance(cursor, str) or not cursor:
            return items, page
        size += len(frames.encode(listed)) + len(cursor)
        if cursor in cursors or len(cursors) + 1 >= limits.LIST_PAGES or size > limits.LIST_BYTES:
            raise BadList(
                f"The server's {method} does not end: it repeats a cursor, or goes past {limits.LIST_PAGES} pages or "
                f"{limits.LIST_BYTES // limits.MIB} MiB."
            )
        cursors.add(cursor)
        params = {"cursor": cursor}
