"""`mcp-operator bridge`: a gateway of one stdio server, alone on a laptop or in that server's pod."""

from aiohttp import web

from mcp_operator.contract.config import (
    BridgeConfig,
    Entrypoint,
    GatewayConfig,
    ProfileConfig,
    StdioTarget,
    Token,
    ToolPolicy,
    Upstream,
)
from mcp_operator.contract.policy_update import POLICY_PATH
from mcp_operator.contract.report import Report
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.profiles import ServedProfile
from mcp_operator.relay.downstream.tunnel import Tunnel
from mcp_operator.relay.programs import Program
from mcp_operator.relay.transports import wire

_BRIDGED = "server"
_NO_TIMEOUT_MS = 7 * 24 * 3600 * 1000


class Bridge(Program):
    """Serves it at /mcp, and to gateways through a tunnel. Alone and without a token it is open."""

    def __init__(self, entrypoint: Entrypoint | None = None) -> None:
        super().__init__()
        self._entrypoint = entrypoint
        self.pages[wire.PATH] = self._tunnel
        del self.pages[POLICY_PATH]  # policy is the gateway's job
        self._revision = ""
        self._open = False
        self._tunnels: set[Tunnel] = set()

    def load_bridged(self, config: BridgeConfig) -> None:
        """The gateway enforces the timeout and the policy, and has to see withheld tools to report them."""
        before, self._revision = self._revision, config.upstream.revision
        upstream = config.upstream.but(tools=ToolPolicy(), tool_call_timeout_ms=_NO_TIMEOUT_MS)
        if self._entrypoint and isinstance(upstream.target, StdioTarget):
            upstream = upstream.but(target=self._entrypoint.complete(upstream.target))
        unchanged = self._config is not None and self._config.upstreams[_BRIDGED] == upstream
        self._serve(upstream, config.token)
        if unchanged and before != self._revision and (report := self._feed.reports.get(_BRIDGED)):
            self._reported("", _BRIDGED, report)

    def load_alone(self, upstream: Upstream, token: str) -> None:
        if self._config is None:
            self._open = not token
            self._serve(upstream, token)

    def _serve(self, upstream: Upstream, token: str) -> None:
        profile = ProfileConfig(name="bridge", tokens=(Token(value=token),), servers={_BRIDGED: _BRIDGED})
        self.load(GatewayConfig(upstreams={_BRIDGED: upstream}, profiles={"": profile}, state_token=token))
        self._endpoint.server_requests.key = ""  # it has no replicas

    def _reported(self, scope: str, key: str, report: Report) -> None:
        super()._reported(scope, key, report.model_copy(update={"revision": self._revision or report.revision}))

    def _is_ready(self) -> bool:
        """In a pod, even with its process down: only a ready pod's report gets to the gateway."""
        return bool(self._revision) or super()._is_ready()

    async def _tunnel(self, request: web.BaseRequest) -> web.StreamResponse:
        route, caller = self._admit(request)
        socket = web.WebSocketResponse(heartbeat=wire.HEARTBEAT_SECONDS, compress=False, timeout=1)
        await socket.prepare(request)
        self._tunnels.add(tunnel := Tunnel(self._endpoint, route, caller, socket, request.query.get("era") == "modern"))
        try:
            await tunnel.serve()
        finally:
            self._tunnels.discard(tunnel)
        return socket

    def _end_streams(self) -> None:
        super()._end_streams()
        for tunnel in self._tunnels:
            self._runtime.tasks.start(tunnel.wire.close())

    def _locate(self, path: str) -> tuple[ServedProfile | None, str | None]:
        return self._profiles.get("") if path in ("/mcp", "/mcp/", wire.PATH) else None, _BRIDGED

    def _authenticate(self, profile: ServedProfile, request: web.BaseRequest) -> Caller:
        return profile.authenticator.shared if self._open else super()._authenticate(profile, request)
