"""The relay as a whole: the servers of its configuration on one side, and one HTTP port for clients on the other."""

import asyncio
import contextlib
import resource
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from aiohttp import web

from mcp_operator.contract.config import BridgeTarget, GatewayConfig, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.relay.downstream import telemetry
from mcp_operator.relay.downstream.audit import record_call
from mcp_operator.relay.downstream.auth import Caller
from mcp_operator.relay.downstream.endpoint import Endpoint
from mcp_operator.relay.downstream.per_client import PerClientSessions
from mcp_operator.relay.downstream.profiles import ServedProfile
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.downstream.routes import Route
from mcp_operator.relay.downstream.validation import names_loopback
from mcp_operator.relay.transports.dialer import is_loopback
from mcp_operator.relay.upstream.bridged import BridgeSupervisor
from mcp_operator.relay.upstream.runtime import RelayRuntime
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor

Page = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_TICK_SECONDS = 7.0


class Gateway:
    def __init__(self, on_report: Callable[[str, str, Report], None], environment: Mapping[str, str]) -> None:
        """`environment` is all that stdio servers inherit."""
        self.port = 0
        self.pages: dict[str, Page] = {}  # other paths to serve
        self._on_report = on_report
        self._runtime = RelayRuntime(environment)
        self._call_log = telemetry.CallLog()
        self._endpoint = Endpoint(self._runtime.dialer, [partial(record_call, self._call_log)])
        self._per_client = PerClientSessions(self._endpoint.server_requests)
        self._servers: dict[str, dict[str, UpstreamSupervisor]] = {}  # by scope and key
        self._prefixes: dict[str, set[str]] = {}  # by scope
        self._profiles: dict[str, ServedProfile] = {}  # by prefix
        self._on_loopback = True
        self._http: web.Server | None = None
        self._listener: asyncio.Server | None = None
        self._ticker: asyncio.TimerHandle | None = None
        self._closed = False

    async def start(self, host: str, port: int) -> None:
        """An empty host means every address, of both families. Raises OSError if the port is taken."""
        _allow_many_sockets()
        self._on_loopback = is_loopback(host)
        self._http = web.Server(self._handle, access_log=None, handler_cancellation=True, auto_decompress=False)
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, dualstack_ipv6=both)
        self.port = listening.getsockname()[1]
        self._listener = await asyncio.get_running_loop().create_server(self._http, sock=listening, backlog=4096)
        telemetry.OPEN_CALLS.set_function(lambda: self.open_calls)
        telemetry.SESSIONS.set_function(lambda: len(self._endpoint.sessions))
        self._tick()

    def configure(self, scope: str, config: GatewayConfig) -> None:
        """Replaces what `scope` had. Servers that didn't change keep their connections and their calls."""
        if self._closed:
            return
        servers = self._servers.setdefault(scope, {})
        for key in servers.keys() - config.upstreams.keys():
            servers.pop(key).stop()
        for key, upstream in config.upstreams.items():
            server = servers.get(key)
            if server is None or server.upstream is not upstream:
                servers[key] = self._apply(scope, key, upstream, server)

        for prefix in self._prefixes.get(scope, set()) - config.profiles.keys():
            self._profiles.pop(prefix).close()
        self._prefixes[scope] = set(config.profiles)
        for prefix, profile in config.profiles.items():
            if prefix not in self._profiles:
                self._profiles[prefix] = ServedProfile(profile, self._per_client)
            self._profiles[prefix].update(profile, servers)

        if not config.upstreams and not config.profiles:
            del self._servers[scope], self._prefixes[scope]
        if config.state_token:
            self._endpoint.server_requests.key = config.state_token
        self._per_client.sweep()
        self._end_streams_of_old_tokens()

    @property
    def open_calls(self) -> int:
        return len(self._endpoint.outbox.calls)

    @property
    def closing(self) -> bool:
        return self._endpoint.outbox.closing

    def begin_draining(self) -> None:
        """From now on each reply closes its connection."""
        self._endpoint.outbox.closing = True

    async def close(self, drain_seconds: float = 5.0) -> None:
        """Lets open calls finish, and returns once every child has ended."""
        self.begin_draining()
        deadline = time.monotonic() + drain_seconds
        while self.open_calls and time.monotonic() < deadline:
            await asyncio.sleep(0.02)  # still listening: a call may be waiting for its client's answer
        if self._listener and self._http:
            self._listener.close()
            self._http.pre_shutdown()
        self._end_streams()
        for scope in list(self._servers):
            self.configure(scope, GatewayConfig())
        self._closed = True
        if self._ticker:
            self._ticker.cancel()
        await self._runtime.close()
        if self._http:
            await self._http.shutdown(timeout=1)
        self._call_log.flush()

    def _apply(self, scope: str, key: str, upstream: Upstream, server: UpstreamSupervisor | None) -> UpstreamSupervisor:
        kind = BridgeSupervisor if isinstance(upstream.target, BridgeTarget) else UpstreamSupervisor
        if server and type(server) is kind:
            server.update(upstream)
            return server
        if server:
            server.stop()
        return kind(f"{scope}/{key}" if scope else key, upstream, self._runtime, partial(self._on_report, scope, key))

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        try:
            self._check_origin(request)
            if page := self.pages.get(request.path):
                return await page(request)
            response = await self._endpoint.serve(*self._admit(request), request)
        except Rejection as rejection:
            telemetry.REJECTED.labels(rejection.status).inc()
            response = rejection.response()
        if self.closing:
            response.force_close()
        return response

    def _check_origin(self, request: web.BaseRequest) -> None:
        sent = request.headers
        if "Origin" in sent and not names_loopback(sent["Origin"]):
            raise Rejection(403, "Requests from a web page of another origin are refused.")
        if self._on_loopback and not names_loopback(sent.get("Host", "localhost")):
            raise Rejection(403, "On loopback the Host must be localhost or a loopback address.")
        server_requests = self._endpoint.server_requests
        if server_requests.key and not server_requests.address and request.transport:
            # The address at which it was reached is one at which other replicas can reach it.
            host = request.transport.get_extra_info("sockname")[0].removeprefix("::ffff:")
            if self._on_loopback or not is_loopback(host):
                server_requests.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def _admit(self, request: web.BaseRequest) -> tuple[Route, Caller]:
        """Raises Rejection."""
        profile, server_name = self._locate(request.path)
        if not profile:
            raise Rejection(404, "There is no profile here. Use status.gateway.url of the McpProfile, then /mcp.")
        if not (caller := self._authenticate(profile, request)):
            raise Rejection(401, "Send this profile's token, as Authorization: Bearer $MCP_GATEWAY_TOKEN.")
        if not (route := profile.route(server_name)):
            raise Rejection(404, "This profile has no server of that serverName.")
        return route, caller

    def _locate(self, path: str) -> tuple[ServedProfile | None, str | None]:
        base, found, rest = path.rpartition("/mcp")
        if not found or rest not in ("", "/"):
            return None, None
        prefix, found, server_name = base.rpartition("/servers/")
        if found and prefix in self._profiles:
            return self._profiles[prefix], server_name
        return self._profiles.get(base), None

    def _authenticate(self, profile: ServedProfile, request: web.BaseRequest) -> Caller | None:
        return profile.authenticator.authenticate(request.headers.get("Authorization", ""))

    def _end_streams(self) -> None:
        for reply in list(self._endpoint.outbox.streams):
            reply.finish(None)

    def _end_streams_of_old_tokens(self) -> None:
        for reply, request in self._endpoint.streams.items():
            profile, _ = self._locate(request.path)
            if not profile or not self._authenticate(profile, request):
                reply.finish(None)

    def _tick(self) -> None:
        self._ticker = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        self._endpoint.outbox.keep_alive()
        self._endpoint.sessions.forget_idle()
        self._per_client.sweep()
        self._end_streams_of_old_tokens()


def _allow_many_sockets() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses the hard limit that it reports
        soft = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, resource.getrlimit(resource.RLIMIT_NOFILE)[0]), hard))
