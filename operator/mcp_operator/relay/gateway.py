"""The relay as a whole: the servers of its configuration on one side, and one HTTP port for clients on the other."""

import asyncio
import contextlib
import resource
import secrets
import socket
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial

from aiohttp import web

from mcp_operator.api.base import Body
from mcp_operator.api.names import SEARCH_PATH, server_of_key
from mcp_operator.contract import usage
from mcp_operator.contract.config import BridgeTarget, GatewayConfig, HttpTarget, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.contract.sharing import SHARES_PATH
from mcp_operator.relay import limits
from mcp_operator.relay.downstream import resource_metadata, telemetry
from mcp_operator.relay.downstream.audit import RejectionLog, record_call
from mcp_operator.relay.downstream.auth import Unauthenticated, bearer_matches
from mcp_operator.relay.downstream.callers import Caller, Principal
from mcp_operator.relay.downstream.endpoint import Endpoint
from mcp_operator.relay.downstream.issuers import Issuers
from mcp_operator.relay.downstream.per_client import PerClientSessions
from mcp_operator.relay.downstream.profiles import ServedProfile
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.downstream.replies import source_of, unmapped
from mcp_operator.relay.downstream.routes import Route
from mcp_operator.relay.downstream.share_tunnel import ShareTunnels, admit_consumer, consumer_caller
from mcp_operator.relay.downstream.spans import end_span, start_span
from mcp_operator.relay.downstream.usage import usage_report
from mcp_operator.relay.downstream.usage_metrics import UsageCollector
from mcp_operator.relay.downstream.validation import host_of, names_loopback
from mcp_operator.relay.handover import Handovers
from mcp_operator.relay.transports.http_pool import is_loopback
from mcp_operator.relay.upstream.borrowed import ShareSupervisor
from mcp_operator.relay.upstream.bridged import BridgeSupervisor
from mcp_operator.relay.upstream.runtime import RelayRuntime
from mcp_operator.relay.upstream.supervisor import UpstreamSupervisor
from mcp_operator.tracing import SpanExporter

Page = Callable[[web.BaseRequest], Awaitable[web.StreamResponse]]

_TICK_SECONDS = 7.0


class Relay:
    """The core of a gateway and of a bridge. The local runner embeds one, and `programs` runs one as a process."""

    def __init__(self, on_report: Callable[[str, str, Report], None], environment: Mapping[str, str]) -> None:
        """`environment` is all that stdio servers inherit."""
        self.port = 0
        self.pages: dict[str, Page] = {}  # other paths to serve
        self._runtime = RelayRuntime(environment)
        self.logins = self._runtime.logins
        self._call_log = telemetry.CallLog()
        self._endpoint = Endpoint(self._runtime.http_pool, [partial(record_call, self._call_log)])
        self._consumers = ShareTunnels(self._endpoint)
        self._rejections = RejectionLog(self._call_log)
        self._issuers = Issuers(self._runtime)
        self._issuer_keys: dict[str, dict[str, Body]] = {}  # by scope
        self._own_key = secrets.token_hex(32)  # for a gateway that has no replicas
        self._per_client = PerClientSessions(self._endpoint.server_requests)
        self._handovers = Handovers(on_report, self._per_client)
        self._servers: dict[str, dict[str, UpstreamSupervisor]] = {}  # by scope and key
        self._prefixes: dict[str, set[str]] = {}  # by scope
        self._profiles: dict[str, ServedProfile] = {}  # by prefix
        self.usage_metrics = UsageCollector(self._profiles.values())
        self._spans: SpanExporter | None = None
        self._on_loopback = True
        self._http: web.Server | None = None
        self._listener: asyncio.Server | None = None
        self._ticker: asyncio.TimerHandle | None = None
        self._closed = False

    async def start(self, host: str, port: int) -> None:
        """An empty host means every address, of both families. Raises OSError if the port is taken."""
        _allow_many_sockets()
        self._on_loopback = is_loopback(host)
        self._http = web.Server(
            self._handle,
            access_log=None,
            handler_cancellation=True,
            auto_decompress=False,
            max_field_size=limits.HEADER_BYTES,
        )
        both = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if both or ":" in host else socket.AF_INET
        listening = socket.create_server((host, port), family=family, dualstack_ipv6=both)
        self.port = listening.getsockname()[1]
        self._listener = await asyncio.get_running_loop().create_server(self._http, sock=listening, backlog=4096)
        telemetry.OPEN_CALLS.set_function(lambda: self.open_calls)
        telemetry.SESSIONS.set_function(lambda: len(self._endpoint.sessions))
        self._tick()

    def export_spans(self) -> None:
        """Traces each call from now on, if the environment names an OTLP endpoint."""
        if spans := SpanExporter.from_environment():
            self._spans, self._endpoint.pipeline.on_open = spans, partial(start_span, spans)
            self._endpoint.pipeline.add_exit_hook(partial(end_span, spans))

    def configure(self, scope: str, config: GatewayConfig) -> None:
        """Replaces what `scope` had. Servers that didn't change keep their connections and their calls."""
        if self._closed:
            return
        servers = self._servers.setdefault(scope, {})
        for key, upstream in config.upstreams.items():
            self._handovers.promote(scope, key, servers, upstream)
        for key in servers.keys() - config.upstreams.keys():
            servers.pop(key).stop()
        for key, upstream in config.upstreams.items():
            server = servers.get(key)
            if server is None or server.upstream is not upstream:
                servers[key] = self._apply(scope, key, upstream, server)

        self._set_issuer_keys(scope, config.issuer_keys)
        if self._update_profiles(scope, config, servers):
            self._endpoint.pipeline.review()
            self._endpoint.sessions.end_cut_off()
        if not config.upstreams and not config.profiles:
            del self._servers[scope], self._prefixes[scope]
        if config.state_token:
            self._endpoint.server_requests.key = config.state_token
        self._per_client.sweep()
        self._end_streams_of_old_tokens()
        self._review_consumers(scope)

    @property
    def open_calls(self) -> int:
        return len(self._endpoint.outbox.calls)

    @property
    def closing(self) -> bool:
        return self._endpoint.outbox.closing

    def begin_draining(self) -> None:
        """From now on each reply closes its connection."""
        self._endpoint.outbox.closing = self.logins.closing = True
        for tunnel in self._consumers.all():
            tunnel.ask_to_reconnect()
        self._runtime.is_draining = True
        for servers in self._servers.values():
            for server in servers.values():
                server.idle.start_unasked()

    async def close(self, drain_seconds: float = 5.0) -> None:
        """Lets open calls finish and the operator store refreshed logins, and returns once every child has ended."""
        self.begin_draining()
        pipeline, deadline = self._endpoint.pipeline, time.monotonic() + drain_seconds
        while (self.open_calls or pipeline.awaits_retry or self.logins.unstored) and time.monotonic() < deadline:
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
        if self._spans:
            await asyncio.to_thread(self._spans.close)

    def _set_issuer_keys(self, scope: str, keys: dict[str, Body]) -> None:
        before = self._issuer_keys.pop(scope, {})
        if keys:
            self._issuer_keys[scope] = keys  # last, so that the newest keys of an issuer win
        if keys != before:
            self._issuers.set_given_keys({k: v for each in self._issuer_keys.values() for k, v in each.items()})

    def _update_profiles(self, scope: str, config: GatewayConfig, servers: Mapping[str, UpstreamSupervisor]) -> bool:
        """Returns whether anyone's access has changed."""
        removed = self._prefixes.get(scope, set()) - config.profiles.keys()
        for prefix in removed:
            self._profiles.pop(prefix).close()
        self._prefixes[scope] = set(config.profiles)
        changed, key = bool(removed), (config.state_token or self._own_key).encode()
        for prefix, profile in config.profiles.items():
            if prefix not in self._profiles:
                self._profiles[prefix] = ServedProfile(profile, self._per_client, self._issuers)
            changed |= self._profiles[prefix].update(profile, servers, key)
        return changed

    def _apply(self, scope: str, key: str, upstream: Upstream, server: UpstreamSupervisor | None) -> UpstreamSupervisor:
        kind = _supervisor_for(upstream)
        if server and type(server) is kind:
            server.update(upstream)
            return server
        if server:
            server.stop()
        name = f"{scope}/{key}" if scope else key
        if server_of_key(key) != key:  # a promoted candidate keeps the lock of its name, so the next needs another
            name += f"-{secrets.token_hex(2)}"
        server = kind(name, upstream, self._runtime, partial(self._handovers.report, scope, key))
        if isinstance(server, ShareSupervisor):
            server.on_restart = self._per_client.sweep
        return server

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        caller = None
        try:
            self._check_origin(request)
            self._learn_own_address(request)
            if page := self.pages.get(request.path):
                return await page(request)
            if SHARES_PATH in request.path and self._locate(request.path)[0] is None:
                route, principal = self._admit_consumer(request)
                caller = consumer_caller(principal, request)
                return await self._consumers.serve(route, caller, request)
            try:
                route, caller = self._admit(request)
            except Unauthenticated as error:
                route, caller = await self._admit_with_new_keys(request, error)
            response = await self._endpoint.serve(route, caller, request)
        except Rejection as rejection:
            other = self._describe_resource(request) or (rejection.status != 403 and self._report_usage(request))
            response = other or self._reject(request, rejection, caller)
        if self.closing:
            response.force_close()
        return response

    def _check_origin(self, request: web.BaseRequest) -> None:
        sent = request.headers
        if "Origin" in sent and not names_loopback(sent["Origin"]):
            raise Rejection(403, "Requests from a web page of another origin are refused.")
        if self._on_loopback and not names_loopback(host := sent.get("Host", "localhost")):
            external = (each.config.external_url for each in self._profiles.values())
            if not host_of(host) or host_of(host) not in map(host_of, filter(None, external)):
                raise Rejection(403, "On loopback the Host must be a loopback one, or that of gateway.externalUrl.")

    def _learn_own_address(self, request: web.BaseRequest) -> None:
        """The address at which a client reached this replica is one at which other replicas can reach it."""
        server_requests = self._endpoint.server_requests
        if server_requests.key and not server_requests.address and request.transport:
            host = unmapped(request.transport.get_extra_info("sockname")[0])
            if self._on_loopback or not is_loopback(host):
                server_requests.address = f"[{host}]:{self.port}" if ":" in host else f"{host}:{self.port}"

    def _admit(self, request: web.BaseRequest) -> tuple[Route, Caller]:
        """Raises Rejection."""
        profile, server_name = self._locate(request.path)
        if not profile:
            raise Rejection(404, "There is no profile here. Use status.gateway.url of the McpProfile, then /mcp.")
        caller = self._authenticate(profile, request)
        if not (route := profile.route(server_name)):
            raise Rejection(404, "This profile has no server of that serverName.", caller=caller)
        return route, caller

    def _admit_consumer(self, request: web.BaseRequest) -> tuple[Route, Principal]:
        """Raises Unauthenticated."""
        prefix, _, server_name = request.path.rpartition(SHARES_PATH)
        return admit_consumer(self._profiles.get(prefix), server_name, request)

    def _review_consumers(self, scope: str) -> None:
        """Closes the tunnels that would not be admitted any more."""
        for tunnel in self._consumers.all():
            if not scope or tunnel.request.path.startswith(f"/{scope}/"):
                try:
                    tunnel.review(self._admit_consumer(tunnel.request)[0])
                except Unauthenticated:
                    tunnel.close()

    async def _admit_with_new_keys(self, request: web.BaseRequest, error: Unauthenticated) -> tuple[Route, Caller]:
        if not (keys := error.fetch):
            raise error
        await self._issuers.fetch(keys)
        if keys.problem:  # a 401 would make the client discard a token that may be good
            raise Rejection(503, "The gateway can't fetch the keys of the token's issuer. Its log says why. Try again.")
        return self._admit(request)

    def _reject(self, request: web.BaseRequest, rejection: Rejection, caller: Caller | None) -> web.Response:
        profile, _ = self._locate(request.path)
        caller = caller or rejection.caller
        if rejection.status == 401 and profile and self._oidc_issuers(profile):
            prefix = next(at for at, each in self._profiles.items() if each is profile)
            rejection.challenge = resource_metadata.challenge(profile.config, request.path.removeprefix(prefix))
        telemetry.REJECTED.labels(rejection.status).inc()
        self._rejections.record(rejection, profile.config.name if profile else None, caller, source_of(request))
        return rejection.response()

    def _describe_resource(self, request: web.BaseRequest) -> web.Response | None:
        """For a request that no route has taken. The document is public, so it doesn't tell which servers exist."""
        if request.method != "GET" or resource_metadata.PATH not in request.path:
            return None
        prefix, _, described = request.path.partition(resource_metadata.PATH)
        for at, profile in self._profiles.items():
            issuers = self._oidc_issuers(profile) if prefix in ("", at) else []
            if issuers and (document := resource_metadata.document(profile.config, issuers, described)):
                return web.json_response(document)
        return None

    def _report_usage(self, request: web.BaseRequest) -> web.Response | None:
        """For a request that no route has taken."""
        prefix, found, rest = request.path.rpartition(usage.PATH)
        if request.method != "GET" or not found or rest or not (profile := self._profiles.get(prefix)):
            return None
        if not bearer_matches(request.headers.get("Authorization", ""), profile.config.usage_token):
            problem = "This needs the token in the Secret <profile>-mcp-usage. An agent's token does not open it."
            return self._reject(request, Rejection(401, problem), None)
        report = usage_report(profile.since, profile.principals(), profile.server_usage)
        return web.json_response(text=report.model_dump_json())

    def _oidc_issuers(self, profile: ServedProfile) -> list[str]:
        issuers = profile.authenticator.issuers if profile.config.external_url else []
        return sorted(each for each in issuers if not self._issuers.is_given(each))

    def _locate(self, path: str) -> tuple[ServedProfile | None, str | None]:
        base, found, rest = path.rpartition("/mcp")
        if not found or rest not in ("", "/"):
            return None, None
        prefix, found, server_name = base.rpartition("/servers/")
        if found and prefix in self._profiles:
            return self._profiles[prefix], server_name
        if base not in self._profiles and base.endswith(SEARCH_PATH):  # locally, a profile may be called search
            return self._profiles.get(base.removesuffix(SEARCH_PATH)), SEARCH_PATH
        return self._profiles.get(base), None

    def _authenticate(self, profile: ServedProfile, request: web.BaseRequest) -> Caller:
        """Raises Unauthenticated."""
        return profile.authenticator.authenticate(request.headers.get("Authorization", ""))

    def _end_streams(self) -> None:
        for reply in list(self._endpoint.outbox.streams):
            reply.finish(None)
        for tunnel in self._consumers.all():
            tunnel.close()

    def _end_streams_of_old_tokens(self) -> None:
        for reply, (request, caller) in self._endpoint.streams.items():
            profile, _ = self._locate(request.path)
            try:
                if not profile or self._authenticate(profile, request) != caller:
                    reply.finish(None)
            except Unauthenticated:
                reply.finish(None)

    def _tick(self) -> None:
        self._ticker = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick)
        self._endpoint.outbox.keep_alive()
        self._endpoint.sessions.forget_idle()
        self._issuers.refresh({issuer for each in self._profiles.values() for issuer in each.authenticator.issuers})
        self._per_client.sweep()
        self._end_streams_of_old_tokens()


def _supervisor_for(upstream: Upstream) -> type[UpstreamSupervisor]:
    if isinstance(upstream.target, HttpTarget) and upstream.target.is_share:
        return ShareSupervisor
    return BridgeSupervisor if isinstance(upstream.target, BridgeTarget) else UpstreamSupervisor


def _allow_many_sockets() -> None:
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with contextlib.suppress(ValueError):  # macOS refuses the hard limit that it reports
        soft = 65536 if hard == resource.RLIM_INFINITY else min(hard, 65536)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, resource.getrlimit(resource.RLIMIT_NOFILE)[0]), hard))
