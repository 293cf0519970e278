"""A gateway's link to a bridge. Told each agent's session, the bridge keeps agents apart whichever replica they use."""

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import BridgeTarget
from mcp_operator.relay.protocol.frames import Json, message
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports import wire
from mcp_operator.relay.transports.base import Transport, UpstreamError, is_agents_request
from mcp_operator.relay.transports.dialer import Dialer


class TunnelTransport(Transport):
    def __init__(self, target: BridgeTarget, dialer: Dialer, modern: bool, agent_session: str) -> None:
        """With `agent_session`, everything on the link is that agent's."""
        self.speaks_modern = modern
        self._target = target
        self._dialer = dialer
        self._agent_session = agent_session
        self._wire: wire.Wire | None = None
        self._tasks = Tasks()

    async def open(self) -> None:
        try:
            socket = await self._dialer.http.ws_connect(
                self._target.url + wire.PATH,
                params={"era": "modern" if self.speaks_modern else "legacy"},
                headers={"Authorization": f"Bearer {self._target.token}"},
                timeout=aiohttp.ClientWSTimeout(ws_close=1),
                heartbeat=wire.HEARTBEAT_SECONDS,
            )
        except (aiohttp.ClientError, OSError) as error:
            raise UpstreamError(
                Reason.POD_NOT_READY, f"The server's pod can't be reached ({type(error).__name__})."
            ) from None
        self._wire = wire.Wire(socket)
        self._tasks.start(self._read(self._wire))

    def send(self, frame: Json, session: str | None = None) -> None:
        opened = self._wire
        has_room = opened and not (opened.congested and is_agents_request(frame, session))
        sent = opened and has_room and opened.send(self._agent_session or session, frame)
        if not sent and "method" in frame and "id" in frame:
            self.receiver.fail(
                frame["id"], UpstreamError(Reason.TIMEOUT, "The server's pod can't take this request now.")
            )

    def listen(self) -> None:
        self.send(message(wire.LISTEN))

    def end_session(self) -> None:
        self.send(message(wire.END_SESSION))

    async def close(self) -> None:
        if self._wire:
            await self._wire.close()
        await self._tasks.cancel()

    async def _read(self, opened: wire.Wire) -> None:
        try:
            await opened.run(lambda origin, frame: self.receiver.receive(frame, origin))
        finally:
            self.receiver.on_disconnect(
                UpstreamError(Reason.POD_NOT_READY, "The connection to the server's pod was lost.")
            )
