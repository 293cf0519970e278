"""The local runner: one relay inside the operator serves every profile, and stdio servers are its children."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from prometheus_client import REGISTRY
from yarl import URL

from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Body, Condition
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.names import server_of_key
from mcp_operator.api.profile import GatewayStatus, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import AgentConfig, GatewayConfig, ProfileConfig, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.login.gateways import LocalTokenHolder
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.local_versions import forget_version, verified_versions
from mcp_operator.controller.runtime.versions import Versions
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.relay.gateway import Relay

# What a child inherits: enough to find programs, caches, proxies and CAs, and none of the operator's credentials.
INHERITED = (
    *("PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "TMPDIR", "TZ", "LANG", "LC_*", "XDG_*_HOME"),
    *("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "SSL_CERT_*", "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE"),
    *("NPM_CONFIG_REGISTRY", "NPM_CONFIG_CACHE", "UV_DEFAULT_INDEX", "UV_CACHE_DIR", "UV_NATIVE_TLS", "PIP_INDEX_URL"),
)


class LocalRunner:
    """The `Runner` for `--runner local`."""

    informers: Sequence[Informer[Any]] = ()

    def __init__(self, context: ControllerContext, host: str, port: int) -> None:
        self.environment: Mapping[str, str] = os.environ
        self._context = context
        self._host, self._port = host, port
        inherited = {
            name: value for name, value in os.environ.items() if any(fnmatchcase(name.upper(), p) for p in INHERITED)
        }
        self._gateway = Relay(on_report=self._reported, environment=inherited)
        self._served: defaultdict[str, dict[str, tuple[ProfileConfig, dict[str, Upstream]]]] = defaultdict(dict)
        self._reports: defaultdict[str, dict[str, Report]] = defaultdict(dict)
        self._issuer_keys: dict[str, dict[str, Body]] = {}  # by namespace, as last configured

    async def start(self) -> None:
        self._gateway.export_spans()
        await self._gateway.start(self._host, self._port)
        REGISTRY.register(self._gateway.usage_metrics)

    async def close(self) -> None:
        await self._gateway.close()

    def gateway_status(self, profile: McpProfile) -> GatewayStatus:
        origin = URL.build(scheme="http", host=self._host, port=self._gateway.port)
        return GatewayStatus(url=f"{origin}{_prefix(profile.namespace, profile.name)}")

    async def run_server(self, resolved: ResolvedServer, objects: NamespacedObjects) -> Versions:
        server, spec = resolved.server, resolved.server.spec
        if spec.image:
            message = "The local runner can't run an image. Remove spec.image, or use an operator with --runner pods."
            raise ReasonedError(Reason.INVALID_INPUT, message)
        current = resolved.upstream(resolved.stdio_target() if spec.is_stdio else resolved.http_target())
        if spec.update_strategy != "Verified":
            await forget_version(server, objects)
            return Versions(current)
        known = self._context.state.namespace(server.namespace).upstreams.get(server.name)
        serving = known if isinstance(known, Upstream) else None
        report = self._report(server.namespace, server.name, serving) if serving else None
        return await verified_versions(server, current, serving, report, objects)

    async def stop_server(self, server: McpServer, objects: NamespacedObjects) -> None:
        """A process ends when the last of its profiles is configured without it."""
        await forget_version(server, objects)

    async def stored_upstream(self, server: McpServer, objects: NamespacedObjects) -> Upstream | None:
        return None  # its gateway ended with the last operator

    async def run_gateway(
        self, profile: McpProfile, routes: ProfileConfig, upstreams: dict[str, Upstream], objects: NamespacedObjects
    ) -> Condition:
        served = self._served[profile.namespace]
        keys = self._context.state.issuer_keys(each for each, _ in served.values())
        if served.get(profile.name) != (routes, upstreams) or keys != self._issuer_keys.get(profile.namespace):
            # The newest goes last, so that its view of a shared server wins.
            earlier, before = served.pop(profile.name, (None, {}))
            served[profile.name] = routes, upstreams
            self._configure(profile.namespace)
            # A server that is already up for another profile sends no new report.
            joined = (upstreams.keys() - before.keys()) & self._reports[profile.namespace].keys()
            self._context.state.connections_changed(profile.namespace, map(server_of_key, joined))
            had = earlier.agents if earlier else {}
            loaded = (name for name, agent in routes.agents.items() if had.get(name) is not agent)
            self._context.state.agents_changed(profile.namespace, loaded)
        self._context.state.set_routed(profile.namespace, profile.name, routes.servers.values())
        return Condition.of(ConditionType.GATEWAY_READY, True, Reason.READY)

    def forget_gateway(self, namespace: str, profile: str) -> None:
        if self._served[namespace].pop(profile, None):
            self._configure(namespace)

    def report(self, server: McpServer, profile: str, upstream: Upstream, key: str) -> Report | None:
        _, upstreams = self._served[server.namespace].get(profile, (None, {}))
        return self._report(server.namespace, key, upstream) if key in upstreams else None

    def replica_reports(self, server: McpServer, profile: str) -> list[Report | None]:
        return [self._reports[server.namespace].get(server.name)]

    def may_connect(self, server: McpServer, upstream: Upstream) -> bool:
        return True

    def _report(self, namespace: str, key: str, upstream: Upstream) -> Report | None:
        report = self._reports[namespace].get(key)
        return report if report and report.revision == upstream.revision else None

    def token_holders(self, namespace: str, profiles: Collection[str] | None = None) -> list[LocalTokenHolder]:
        return [LocalTokenHolder(self._gateway.logins, namespace)]

    def agent_report(self, agent: McpAgent, config: AgentConfig) -> Report | None:
        routes, _ = self._served[agent.namespace].get(agent.spec.profile, (None, {}))
        loaded = routes and routes.agents.get(agent.name) == config
        return Report(revision=config.revision, reason=Reason.CONNECTED) if loaded else None

    def _configure(self, namespace: str) -> None:
        profiles, upstreams = {}, {}
        for name, (routes, its_upstreams) in self._served[namespace].items():
            profiles[_prefix(namespace, name)] = routes
            upstreams.update(its_upstreams)
        reports = self._reports[namespace]
        for gone in reports.keys() - upstreams.keys():
            del reports[gone]
        keys = self._issuer_keys[namespace] = self._context.state.issuer_keys(profiles.values())
        self._gateway.configure(namespace, GatewayConfig(upstreams=upstreams, profiles=profiles, issuer_keys=keys))

    def _reported(self, namespace: str, key: str, report: Report) -> None:
        self._reports[namespace][key] = report
        if report.reason != Reason.CONNECTING or report.preflight or report.wants_token:
            self._context.state.connections_changed(namespace, [server_of_key(key)])


def _prefix(namespace: str, profile: str) -> str:
    return f"/{namespace}/{profile}"
