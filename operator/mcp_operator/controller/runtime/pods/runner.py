"""The runner for clusters: a pod for each stdio or hosted server, and a gateway for each profile."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import aiohttp

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import GatewayStatus, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import AgentConfig, ProfileConfig, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.login.gateways import PodTokenHolder
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.pods.applier import WorkloadApplier
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.gateways import GatewayWorkload, GatewayWorkloads
from mcp_operator.controller.runtime.pods.pacer import UpdatePacer
from mcp_operator.controller.runtime.pods.scaling import may_connect
from mcp_operator.controller.runtime.pods.updater import ServerUpdater
from mcp_operator.controller.runtime.versions import Versions
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload


class PodsRunner:
    """The `Runner` for `--runner pods`."""

    environment: Mapping[str, str] = {}  # a namespace must not read the operator's own variables

    def __init__(self, context: ControllerContext, settings: PodSettings) -> None:
        self._context = context
        self._settings = settings
        self._workloads = WorkloadCache(context)
        self._applier = WorkloadApplier(context, self._workloads, settings)
        self._pacer = UpdatePacer(context, self._workloads, settings)
        self._gateways = GatewayWorkloads()
        self._servers = ServerUpdater(context, self._workloads, self._applier, self._pacer, self._gateways, settings)
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self.informers: Sequence[Informer[Any]] = [*self._workloads.objects.values(), self._workloads.all_pods]

    async def start(self) -> None:
        self._pacer.load()

    async def close(self) -> None:
        for gateway in self._gateways.values():
            gateway.close()
        self._workloads.pod_events.close()
        await self._http.close()

    def gateway_status(self, profile: McpProfile) -> GatewayStatus:
        workload = Workload.of_gateway(profile)
        selector = names.selector(workload.labels)
        return GatewayStatus(url=workload.origin, replicas=len(self._workloads.pods(workload)), selector=selector)

    async def run_server(self, resolved: ResolvedServer, objects: NamespacedObjects) -> Versions:
        spec = resolved.server.spec
        if spec.tls_ca_file:
            message = (
                "tlsCaFile is a path on the operator's machine. In a cluster, put the CA in a ConfigMap and set tlsCa."
            )
            raise ReasonedError(Reason.INVALID_INPUT, message)
        if spec.is_remote:
            await self.stop_server(resolved.server, objects)  # it may have had a command before
            return Versions(resolved.upstream(resolved.http_target()))
        return await self._servers.run(resolved, objects)

    async def stop_server(self, server: McpServer, objects: NamespacedObjects) -> None:
        await self._servers.stop(server, objects)

    async def stored_upstream(self, server: McpServer, objects: NamespacedObjects) -> Upstream | None:
        return await self._gateways.stored_upstream(server, objects)

    async def run_gateway(
        self, profile: McpProfile, routes: ProfileConfig, upstreams: dict[str, Upstream], objects: NamespacedObjects
    ) -> Condition:
        key = profile.namespace, profile.name
        if key not in self._gateways:
            self._gateways[key] = GatewayWorkload(profile, self._context, self._workloads, self._http, self._pacer)
        return await self._gateways[key].run(profile, routes, upstreams, objects, self._applier, self._settings)

    def forget_gateway(self, namespace: str, profile: str) -> None:
        if gateway := self._gateways.pop((namespace, profile), None):
            gateway.close()

    def report(self, server: McpServer, profile: str, upstream: Upstream, key: str) -> Report | None:
        if server.spec.is_remote:
            return self._gateways.report(server.namespace, profile, key, upstream)
        return self._servers.report(server, profile, upstream, key)

    def token_holders(self, namespace: str, profiles: Collection[str] | None = None) -> list[PodTokenHolder]:
        holders = []
        for pod in self._workloads.all_pods.in_namespace(namespace).values():
            _, component, profile = pod.workload
            if component == "gateway" and (profiles is None or profile in profiles):
                gateway = self._gateways.get((namespace, profile))
                holders.append(PodTokenHolder(pod, gateway.state_token if gateway else "", self._http))
        return holders

    def replica_reports(self, server: McpServer, profile: str) -> list[Report | None]:
        gateway = self._gateways.get((server.namespace, profile))
        return gateway.replica_reports(server.name) if gateway else [None]

    def may_connect(self, server: McpServer, upstream: Upstream) -> bool:
        return may_connect(self._workloads, server, upstream)

    def agent_report(self, agent: McpAgent, config: AgentConfig) -> Report | None:
        gateway = self._gateways.get((agent.namespace, agent.spec.profile))
        return gateway.agent_report(agent.name, config.revision) if gateway else None
