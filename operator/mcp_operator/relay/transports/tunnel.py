"""Transports over a tunnel, and the one from a gateway to a bridge."""

from abc import abstractmethod
from typing import ClassVar

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import BridgeTarget
from mcp_operator.relay.protocol.frames import Json, message
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports import wire
from mcp_operator.relay.transports.base import Transport, UpstreamError, is_agents_request
from mcp_operator.relay.transports.http_pool import HttpPool


class WireTransport(Transport):
    """Frames to another relay, over one WebSocket."""

    _peer: ClassVar[str]  # as messages name the other end
    _lost: ClassVar[Reason]

    def __init__(self, agent_session: str = "") -> None:
        """With `agent_session`, everything on the link is that agent's."""
        self._agent_session = agent_session
        self._wire: wire.Wire | None = None
        self._tasks = Tasks()

    @abstractmethod
    async def _connect(self) -> aiohttp.ClientWebSocketResponse:
        """Raises UpstreamError."""

    async def open(self) -> None:
        self._wire = wire.Wire(await self._connect())
        self._tasks.start(self._read(self._wire))

    def send(self, frame: Json, session: str | None = None) -> None:
        opened = self._wire
        has_room = opened and not (opened.congested and is_agents_request(frame, session))
        sent = opened and has_room and opened.send(self._agent_session or session, frame)
        if not sent and "method" in frame and "id" in frame:
            problem = f"{self._peer.capitalize()} can't take this request now."
            self.receiver.fail(frame["id"], UpstreamError(Reason.TIMEOUT, problem))

    def listen(self) -> None:
        self.send(message(wire.LISTEN))

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()
        await self._tasks.cancel()

    def _receive(self, origin: int | None, frame: Json) -> None:
        self.receiver.receive(frame, origin)

    async def _read(self, opened: wire.Wire) -> None:
        try:
            await opened.run(self._receive)
        finally:
            self.receiver.on_disconnect(UpstreamError(self._lost, f"The connection to {self._peer} was lost."))


class TunnelTransport(WireTransport):
    """Told each agent's session, a bridge keeps agents apart whichever replica they use."""

    _peer = "the server's pod"
    _lost = Reason.POD_NOT_READY

    def __init__(self, target: BridgeTarget, pool: HttpPool, modern: bool, agent_session: str) -> None:
        super().__init__(agent_session)
        self.speaks_modern = modern
        self._target = target
        self._pool = pool

    async def _connect(self) -> aiohttp.ClientWebSocketResponse:
        query = {"era": "modern" if self.speaks_modern else "legacy"}
        headers = {"Authorization": f"Bearer {self._target.token}"}
        try:
            return await wire.connect(self._pool.http, self._target.url + wire.PATH, query, headers)
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(
                Reason.POD_NOT_READY, f"The server's pod can't be reached ({type(error).__name__})."
            ) from None

    def end_session(self) -> None:
        self.send(message(wire.END_SESSION))
