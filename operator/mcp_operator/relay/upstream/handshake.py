"""The MCP handshake in either era: agrees on a protocol version, and learns what the server offers."""

import asyncio
import re
from dataclasses import dataclass
from http import HTTPStatus

from mcp_operator.api.conditions import Reason
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports.base import UpstreamError, UpstreamRefusal
from mcp_operator.relay.upstream.multiplexer import IDENTITY, Multiplexer, OwnRequest, own_envelope

# A shared legacy server gets one handshake, so it is promised whatever one of its clients might be able to do.
ANY_AGENT: Json = {"sampling": {}, "elicitation": {"form": {}, "url": {}}, "roots": {}}

_ACCEPTED_VERSIONS = (frames.OLDEST_VERSION, *frames.LEGACY_VERSIONS)  # oldest first
_VERSION = re.compile(r"\d{4}-\d\d-\d\d")
_WRONG_ERA = (frames.METHOD_NOT_FOUND, frames.UNSUPPORTED_VERSION)


@dataclass(frozen=True, slots=True)
class Offer:
    """What the relay proposes to a server."""

    capabilities: Json
    version: str = frames.MODERN_VERSION  # tried first
    pinned: bool = False  # no other version is accepted


@dataclass(frozen=True, slots=True)
class ServerDescription:
    """A server's answer to the handshake."""

    version: str
    info: Json
    capabilities: Json
    extras: Json  # instructions, and members that the relay doesn't know

    @classmethod
    def of(cls, version: str, info: Json, result: Json) -> "ServerDescription":
        known = ("protocolVersion", "supportedVersions", "serverInfo", "capabilities", "resultType", "ttlMs")
        extras = {key: value for key, value in result.items() if key not in (*known, "cacheScope", "_meta")}
        return cls(version, info, member(result, "capabilities"), extras)


async def handshake(session: Multiplexer, offer: Offer, discover_seconds: float) -> ServerDescription:
    """Tries the offer's era, then the other. Raises RpcError or UpstreamError."""
    if offer.version != frames.MODERN_VERSION or not session.transport.speaks_modern:
        return await _legacy_first(session, offer)
    if not offer.pinned:
        return await _modern_first(session, offer, discover_seconds)
    if description := await _discovered(session, _discover(session), pinned=True):
        return description
    raise _not_pinned_version(offer.version, "It does not list that version")


async def _legacy_first(session: Multiplexer, offer: Offer) -> ServerDescription:
    try:
        return await _initialized(session, offer, _initialize(session, _legacy_version(offer), offer.capabilities))
    except (RpcError, UpstreamRefusal) as refusal:
        may_discover = session.transport.speaks_modern and not offer.pinned and _is_about_request(refusal)
        if may_discover and (description := await _discovered(session, _discover(session))):
            return description
        if offer.pinned and isinstance(refusal, RpcError) and refusal.code in _WRONG_ERA:
            raise _not_pinned_version(offer.version, "It refused initialize") from None
        raise


async def _modern_first(session: Multiplexer, offer: Offer, discover_seconds: float) -> ServerDescription:
    """Some legacy servers ignore `server/discover`, so after `discover_seconds` `initialize` is sent beside it."""
    discover = _discover(session)
    try:
        await asyncio.wait([discover.outcome], timeout=discover_seconds)
        if discover.outcome.done() and (description := await _discovered(session, discover)):
            return description
        initialize = _initialize(session, _legacy_version(offer), offer.capabilities)
        await asyncio.wait([discover.outcome, initialize.outcome], return_when=asyncio.FIRST_COMPLETED)
        if discover.outcome.done() and (description := await _discovered(session, discover)):
            session.pending.pop(initialize.id, None)
            return description
        try:
            return await _initialized(session, offer, initialize)
        except RpcError as error:
            if error.code == frames.UNSUPPORTED_VERSION and (description := await _discovered(session, discover)):
                return description
            raise
    finally:
        session.pending.pop(discover.id, None)


def _discover(session: Multiplexer) -> OwnRequest:
    return session.begin("server/discover", {"_meta": own_envelope(session.capabilities)})


async def _discovered(session: Multiplexer, request: OwnRequest, pinned: bool = False) -> ServerDescription | None:
    """None unless the server speaks the modern era."""
    try:
        result = await request.result()
    except (RpcError, UpstreamRefusal) as refusal:
        if pinned and _is_about_request(refusal):
            raise _not_pinned_version(frames.MODERN_VERSION, "It refused server/discover") from None
        if pinned or (isinstance(refusal, UpstreamRefusal) and asks_to_wait(refusal)):
            raise
        return None
    versions = result.get("supportedVersions")
    if not isinstance(versions, list) or frames.MODERN_VERSION not in versions:
        return None
    session.modern, session.transport.version = True, frames.MODERN_VERSION
    info = member(member(result, "_meta"), frames.SERVER_INFO_KEY) or member(result, "serverInfo")
    return ServerDescription.of(frames.MODERN_VERSION, info, result)


def _legacy_version(offer: Offer) -> str:
    return offer.version if offer.version in _ACCEPTED_VERSIONS else _ACCEPTED_VERSIONS[-1]


def _initialize(session: Multiplexer, version: str, capabilities: Json) -> OwnRequest:
    params = {"protocolVersion": version, "capabilities": capabilities, "clientInfo": IDENTITY}
    return session.begin("initialize", params)


async def _initialized(session: Multiplexer, offer: Offer, request: OwnRequest) -> ServerDescription:
    result = await _accepted_initialize(session, offer, request)
    version = result.get("protocolVersion")
    if version not in _ACCEPTED_VERSIONS:
        raise RpcError(frames.UNSUPPORTED_VERSION, f"It answered with the unknown protocol version {version!r}")
    if offer.pinned and version != offer.version:
        raise _not_pinned_version(offer.version, f"It answered with {version}")
    session.transport.version = version
    await session.transport.deliver(frames.message("notifications/initialized"))
    return ServerDescription.of(version, member(result, "serverInfo"), result)


async def _accepted_initialize(session: Multiplexer, offer: Offer, request: OwnRequest) -> Json:
    """After a refusal it asks again: with a version that the error names, or else with plainer capabilities."""
    tried = [_legacy_version(offer)]
    capabilities, *plainer = _capability_fallbacks(offer.capabilities)
    while True:
        try:
            return await request.result()
        except (RpcError, UpstreamRefusal) as refusal:
            if not _is_about_request(refusal):
                raise
            if named := [version for version in _versions_named(refusal) if version not in tried]:
                if offer.pinned:
                    raise _not_pinned_version(offer.version, f"It offers {', '.join(named)}") from None
                tried.append(named[-1])
            elif plainer and not (isinstance(refusal, RpcError) and refusal.code in _WRONG_ERA):
                capabilities = plainer.pop(0)
            else:
                raise
        request = _initialize(session, tried[-1], capabilities)


def _capability_fallbacks(capabilities: Json) -> list[Json]:
    """Servers on older Java SDKs refuse any member that they don't know, such as `elicitation.form`."""
    bare: Json = {name: {} for name in ANY_AGENT if name in capabilities}
    steps = [capabilities, bare, {name: {} for name in bare if name != "elicitation"}]
    return [step for position, step in enumerate(steps) if step not in steps[:position]]


def _versions_named(refusal: RpcError | UpstreamRefusal) -> list[str]:
    """Servers list their versions under several keys, or only in the text."""
    text = f"{refusal.message} {refusal.data}" if isinstance(refusal, RpcError) else refusal.detail
    named = _VERSION.findall(text)
    return [version for version in _ACCEPTED_VERSIONS if version in named]


def _is_about_request(refusal: RpcError | UpstreamRefusal) -> bool:
    """Whether another handshake might be accepted. It won't be without credentials, or while rate-limited."""
    return isinstance(refusal, RpcError) or (refusal.reason is not Reason.UNAUTHORIZED and not asks_to_wait(refusal))


def asks_to_wait(failure: UpstreamError) -> bool:
    return failure.status == HTTPStatus.TOO_MANY_REQUESTS or failure.retry_after is not None


def _not_pinned_version(version: str, detail: str) -> UpstreamError:
    message = f"The server does not speak protocol version {version}. Change or remove spec.protocolVersion."
    return UpstreamError(Reason.PROTOCOL_ERROR, message, detail)
