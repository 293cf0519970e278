"""A consumer's tunnel to the gateway of the namespace that shares a server."""

import asyncio
import hashlib
from collections.abc import Callable
from http import HTTPStatus

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget
from mcp_operator.relay.protocol.frames import Json, encode
from mcp_operator.relay.transports import wire
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.transports.http_pool import HttpPool
from mcp_operator.relay.transports.tunnel import WireTransport

_CONNECT_SECONDS = 3  # a NetworkPolicy drops packets, and one that was just widened has to be tried again
_TRIES, _RETRY_SECONDS = 10, 0.2  # while a Service still leads to a replica that is stopping

_REFUSALS: dict[int, tuple[Reason, str]] = {
    HTTPStatus.UNAUTHORIZED: (Reason.UNAUTHORIZED, "The owner's gateway does not accept this namespace's token yet."),
    HTTPStatus.NOT_FOUND: (
        Reason.UNREACHABLE,
        "The owner's gateway has yet to start, or to be updated.",
    ),
    HTTPStatus.TOO_MANY_REQUESTS: (Reason.UNREACHABLE, "The owner's gateway has no room for another session."),
    HTTPStatus.BAD_GATEWAY: (Reason.UNREACHABLE, "The server is not serving in its own namespace. Ask its owner."),
}
_UNREACHABLE = (
    Reason.UNREACHABLE,
    "The owner's gateway can't be reached. If that lasts, check the NetworkPolicies of both namespaces.",
)


class ShareTransport(WireTransport):
    _peer = "the owner's gateway"
    _lost = Reason.UNREACHABLE

    def __init__(
        self, target: HttpTarget, pool: HttpPool, on_reconnect: Callable[[], None], agent: str, caller: tuple[str, ...]
    ) -> None:
        """`caller` tells this gateway's callers apart. The owner gets only a digest of it."""
        super().__init__()
        self._target = target
        self._pool = pool
        self._on_reconnect = on_reconnect
        self._query = {"agent": agent, "caller": hashlib.sha256(encode(caller)).hexdigest()}

    async def _connect(self) -> aiohttp.ClientWebSocketResponse:
        status = 0
        for _ in range(_TRIES):
            try:
                async with asyncio.timeout(_CONNECT_SECONDS):
                    return await wire.connect(self._pool.http, self._target.url, self._query, self._target.headers)
            except (aiohttp.ClientError, OSError) as error:
                status = error.status if isinstance(error, aiohttp.ClientResponseError) else 0
            if status != HTTPStatus.SERVICE_UNAVAILABLE:
                break
            await asyncio.sleep(_RETRY_SECONDS)
        failure = UpstreamError(*_REFUSALS.get(status, _UNREACHABLE))
        failure.status = status
        raise failure

    def _receive(self, origin: int | None, frame: Json) -> None:
        if origin is None and frame.get("method") == wire.RECONNECT:
            self._on_reconnect()
        else:
            super()._receive(origin, frame)
