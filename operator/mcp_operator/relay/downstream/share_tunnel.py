"""The owner's end of a tunnel from a consumer's gateway. It carries one client's session, or one caller's requests.

A bridge trusts its gateways. Here the other end may be anyone who can read the consumer's Secrets, so every frame is
validated, passes the whole pipeline, and counts against the consumer's limits.
"""

import hashlib
from collections import defaultdict

from aiohttp import web

from mcp_operator.api.names import DNS_SUBDOMAIN
from mcp_operator.relay import limits
from mcp_operator.relay.downstream import validation
from mcp_operator.relay.downstream.auth import Unauthenticated
from mcp_operator.relay.downstream.callers import Caller, Principal
from mcp_operator.relay.downstream.endpoint import Endpoint
from mcp_operator.relay.downstream.profiles import ServedProfile
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.downstream.replies import Reply, source_of
from mcp_operator.relay.downstream.routes import Route
from mcp_operator.relay.downstream.server_requests import OWNER_TICKET_PREFIX, SHARE_PREFIX, TICKET_PREFIX
from mcp_operator.relay.downstream.sessions import ClientSession, new_session_id
from mcp_operator.relay.downstream.shares import NOT_SHARED
from mcp_operator.relay.downstream.tunnel import Tunnel, TunnelReply
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, member
from mcp_operator.relay.transports import wire


class _ShareReply(TunnelReply):
    __slots__ = ()

    to_gateway = False  # it gets what a client gets
    _tunnel: "ShareTunnel"

    @property
    def source(self) -> str | None:
        return self._tunnel.source

    def finish(self, frame: Json | None, status: int = 200) -> None:
        result = member(frame or {}, "result")
        if type(state := result.get("requestState")) is str and state.startswith(TICKET_PREFIX):
            result["requestState"] = SHARE_PREFIX + state
        super().finish(frame, status)


class ShareTunnel(Tunnel):
    """A tunnel whose other end is not trusted."""

    _reply = _ShareReply

    def __init__(
        self,
        endpoint: Endpoint,
        route: Route,
        caller: Caller,
        socket: web.WebSocketResponse,
        request: web.BaseRequest,
        siblings: set["ShareTunnel"],
    ) -> None:
        """`siblings` are all tunnels of this consumer to this server."""
        super().__init__(endpoint, route, caller, socket, modern=False)
        self.wire.parse, self.wire.has_room = validation.parse, self._has_room
        self.request = request
        self.source = source_of(request)
        self._siblings = siblings
        self._versions = route.versions()
        self._session: ClientSession | None = None
        self._large: dict[Reply, int] = {}  # the bytes of open requests past SMALL_BYTES

    async def serve(self) -> None:
        try:
            await super().serve()
        except (RpcError, ValueError):
            pass  # no gateway sends such a frame
        finally:
            if self._session:
                self._session.end()

    def review(self, route: Route) -> None:
        """`route` is what the tunnel's request would be admitted to now."""
        if route is not self._route or self._caller.is_cut_off:
            self.close()
        elif route.versions() != self._versions:
            self.ask_to_reconnect()

    def ask_to_reconnect(self) -> None:
        self.wire.send(None, frames.message(wire.RECONNECT))

    def close(self) -> None:
        self.wire.has_ended = True
        self._tasks.start(self.wire.close())

    def _receive(self, session: str | None, frame: Json) -> None:
        method = frame.get("method")
        if method is not None and "id" in frame:
            is_listing = method == "subscriptions/listen"
            streams = sum(call.reply.is_stream for call in self.calls.values()) if is_listing else 0
            if (
                frame["id"] in self.calls
                or len(self.calls) > limits.CALLS_PER_TUNNEL
                or streams >= limits.TUNNEL_STREAMS
            ):
                raise RpcError(frames.INVALID_REQUEST, "The id is in use, or too many requests are open.")
            if method == "tools/list" and not _has_tools(self._route):  # an empty list would look like drift
                self.close()
                return
        elif method is not None and method != wire.LISTEN and not method.startswith("notifications/"):
            raise RpcError(frames.INVALID_REQUEST, "A request needs an id.")
        super()._receive(session, frame)

    def _client(self, session: str | None, frame: Json) -> ClientSession:
        params = member(frame, "params")
        if validation.is_modern(frame, None):
            if type(state := params.get("requestState")) is str and state.startswith(OWNER_TICKET_PREFIX):
                params["requestState"] = state.removeprefix(SHARE_PREFIX)
            return self._modern_client(frame)
        if not self._session and frame["method"] == "initialize":
            capabilities = member(params, "capabilities")
            self._session = ClientSession(self._caller, new_session_id(self._caller, capabilities), {})
            self._session.route = self._route
        if not self._session:
            raise RpcError(frames.INVALID_REQUEST, "Start a session with `initialize`.")
        return self._session

    def _call(self, client: ClientSession, frame: Json) -> None:
        request_id, size = frame["id"], self.wire.last_size
        if size > limits.SMALL_BYTES and not self._has_room(size):
            raise RpcError(frames.INTERNAL_ERROR, "This namespace has too many large calls open. Try again.")
        super()._call(client, frame)
        if size > limits.SMALL_BYTES and (call := self.calls.get(request_id)):
            self._large[call.reply] = size

    def _has_room(self, size: int) -> bool:
        return size + sum(each._held() for each in self._siblings) <= limits.CONSUMER_BYTES

    def _held(self) -> int:
        self._large = {reply: size for reply, size in self._large.items() if not reply.done}
        return self.wire.held + sum(self._large.values())


class ShareTunnels:
    """All consumers' tunnels to one gateway."""

    def __init__(self, endpoint: Endpoint) -> None:
        self._endpoint = endpoint
        self._open: defaultdict[Principal, set[ShareTunnel]] = defaultdict(set)

    def all(self) -> list[ShareTunnel]:
        return [tunnel for tunnels in self._open.values() for tunnel in tunnels]

    async def serve(self, route: Route, caller: Caller, request: web.BaseRequest) -> web.StreamResponse:
        """Raises Rejection."""
        principal = caller.principal
        socket = web.WebSocketResponse(heartbeat=wire.HEARTBEAT_SECONDS, compress=False, timeout=1)
        if not socket.can_prepare(request).ok:
            raise Rejection(400, "This path is for a gateway. Use an McpServer with serverRef.")
        if self._endpoint.outbox.closing:
            raise Rejection(503, "This replica is stopping. Try again.")
        if not _has_tools(route):
            raise Rejection(502, "The server is not serving.")
        held = len(self._open.get(principal, ()))
        if held >= limits.SHARE_TUNNELS - sum(map(len, self._open.values())):
            raise Rejection(429, f"The limit of {held} sessions for {principal} is reached.")
        tunnels = self._open[principal]
        tunnels.add(tunnel := ShareTunnel(self._endpoint, route, caller, socket, request, tunnels))
        try:
            await socket.prepare(request)
            await tunnel.serve()
        finally:
            tunnels.discard(tunnel)
            if not tunnels:
                del self._open[principal]
        return socket


def admit_consumer(
    profile: ServedProfile | None, server_name: str, request: web.BaseRequest
) -> tuple[Route, Principal]:
    """Raises Unauthenticated."""
    principal = profile and profile.shares.authenticate(server_name, request.headers.get("Authorization", ""))
    if not (profile and principal and (route := profile.route(server_name))):
        raise Unauthenticated(NOT_SHARED)
    return route, principal


def consumer_caller(principal: Principal, request: web.BaseRequest) -> Caller:
    """The consumer says who is calling. That keeps its callers apart and names them in the log, and grants nothing."""
    digest = hashlib.sha256(request.query.get("caller", "").encode(errors="replace")).hexdigest()[:16]
    agent = request.query.get("agent", "")[:DNS_SUBDOMAIN]
    return Caller(principal, f"share:{digest}", principal.consumer, {"namespace": principal.consumer}, agent)


def _has_tools(route: Route) -> bool:
    return route.backends[0].catalog(None) is not None
