"""The serving end of a gateway's tunnel: the same calls and sessions as over HTTP, without a request for each."""

from collections.abc import Awaitable
from typing import ClassVar

from aiohttp import web

from mcp_operator.relay.downstream.call import Call
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.endpoint import Endpoint
from mcp_operator.relay.downstream.listeners import Listener
from mcp_operator.relay.downstream.replies import Outbox, Reply
from mcp_operator.relay.downstream.routes import Route
from mcp_operator.relay.downstream.sessions import ClientSession
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports import wire
from mcp_operator.relay.upstream.handshake import ANY_AGENT


class TunnelReply(Reply):
    """A reply that is written to the tunnel's WebSocket."""

    __slots__ = ("_origin", "_tunnel")

    to_gateway: ClassVar = True

    def __init__(self, outbox: Outbox, tunnel: "Tunnel", origin: object, is_stream: bool) -> None:
        super().__init__(outbox, is_stream)
        self._tunnel = tunnel
        self._origin = origin

    def send(self, frame: Json) -> bool:
        transport = self._tunnel.wire
        return not self.done and (self.is_stream or not transport.congested) and transport.send(self._origin, frame)

    def finish(self, frame: Json | None, status: int = 200) -> None:
        if self.done:
            return
        if frame is not None and not self._tunnel.wire.send(self._origin, frame):
            problem = "The result was dropped: the gateway is too far behind. Try again."
            self._tunnel.wire.send(self._origin, RpcError(frames.INTERNAL_ERROR, problem).frame(self._origin))
        self._tunnel.calls.pop(self._origin, None)
        self.drop()


class Tunnel:
    """A bridge's end of a tunnel. It trusts the gateway at the other end."""

    _reply: ClassVar = TunnelReply

    def __init__(
        self, endpoint: Endpoint, route: Route, caller: Caller, socket: web.WebSocketResponse, modern: bool
    ) -> None:
        self.wire = wire.Wire(socket)
        self.calls: dict[object, Call] = {}
        self._endpoint = endpoint
        self._route = route
        self._caller = caller
        self._modern = modern
        self._gateway = ClientSession(self._caller, "gateway", ANY_AGENT)
        self._level: str | None = None
        self._stream: Reply | None = None
        self._tasks = Tasks()

    async def serve(self) -> None:
        try:
            await self.wire.run(self._receive)
        finally:
            for request_id in list(self.calls):
                self._cancel(request_id)
            if self._stream:
                self._stream.finish(None)
            await self._tasks.cancel()
            self._gateway.end()

    def _receive(self, session: str | None, frame: Json) -> None:
        method = frame.get("method")
        try:
            if method is None:
                self._endpoint.server_requests.answer(str(frame["id"]), frame, self._caller)
            elif "id" in frame:
                self._call(self._client(session, frame), frame)
            elif method == frames.CANCELLED:
                self._cancel(member(frame, "params").get("requestId"))
            else:
                self._notify(self._client(session, frame), frame)
        except RpcError as error:
            if "id" in frame:
                self.wire.send(frame["id"], error.frame(frame["id"]))

    def _client(self, session: str | None, frame: Json) -> ClientSession:
        if self._modern:
            return self._modern_client(frame)
        if not session:
            return self._gateway if session is None else ClientSession(self._caller, "", ANY_AGENT)
        if client := self._endpoint.sessions.find(self._route, self._caller, session, owner_checked=True):
            return client
        raise RpcError(frames.INVALID_REQUEST, "The session has ended. Start a new one with `initialize`.")

    def _modern_client(self, frame: Json) -> ClientSession:
        meta = member(member(frame, "params"), "_meta")
        capabilities = member(meta, frames.CAPABILITIES_KEY)
        client = ClientSession(self._caller, "", capabilities, True, meta.get(frames.LOG_LEVEL_KEY))
        client.tunnel = self._gateway
        return client

    def _call(self, client: ClientSession, frame: Json) -> None:
        # A gateway asks once, for the most verbose of its clients, and filters for each of them itself.
        if client is self._gateway and frame["method"] == "logging/setLevel":
            self._level = member(frame, "params").get("level")
        elif self._level:
            client.level = self._level
        reply = self._reply(self._endpoint.outbox, self, frame["id"], frame["method"] == "subscriptions/listen")
        call = self.calls[frame["id"]] = self._endpoint.pipeline.open_call(frame, client, reply)
        if rest := self._endpoint.pipeline.submit(self._route, call):
            self._tasks.start(self._finish(call, rest))

    async def _finish(self, call: Call, rest: Awaitable[None]) -> None:
        await rest
        if call.done and not call.client.id:  # cancelled while it was subscribing
            call.client.unsubscribe_all()

    def _cancel(self, request_id: object) -> None:
        if frames.is_id(request_id) and (call := self.calls.get(request_id)):
            call.client.calls.get(request_id, call).cancel()  # an earlier call may have taken this request over
            if not call.client.id:
                call.client.unsubscribe_all()

    def _notify(self, client: ClientSession, frame: Json) -> None:
        if frame["method"] == wire.END_SESSION:
            self._endpoint.sessions.end(self._route, client)
        elif frame["method"] != wire.LISTEN:
            self._route.notify(client, frame)
        elif not self._stream or self._stream.done:
            self._stream = self._reply(self._endpoint.outbox, self, None, True)
            Listener(self._route.listeners, client, self._stream)
