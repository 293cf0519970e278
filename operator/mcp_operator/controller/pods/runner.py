"""The runner for clusters: a pod for each stdio or hosted server, and a gateway for each profile."""

from collections.abc import Mapping, Sequence
from typing import Any

import aiohttp

from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.controller.pods.fleet import Fleet
from mcp_operator.controller.pods.gateways import Gateway
from mcp_operator.controller.pods.keeper import Keeper
from mcp_operator.controller.pods.servers import Servers
from mcp_operator.controller.resolve import Resolved
from mcp_operator.controller.services import Services
from mcp_operator.kube.lookups import Objects
from mcp_operator.kube.mirror import Mirror
from mcp_operator.relay.config import Profile, Upstream
from mcp_operator.relay.report import Report
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload


class PodsRunner:
    environment: Mapping[str, str] = {}  # the operator's own is none of a namespace's business

    def __init__(self, services: Services, settings: PodSettings) -> None:
        self._services = services
        self._settings = settings
        self._fleet = Fleet(services)
        self._keeper = Keeper(services, self._fleet, settings)
        self._servers = Servers(services.kube, self._fleet, self._keeper, settings)
        self._gateways: dict[tuple[str, str], Gateway] = {}
        self._http = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0))
        self.mirrors: Sequence[Mirror[Any]] = [*self._fleet.objects.values(), self._fleet.all_pods]

    async def start(self) -> None:
        """The pods run whether the operator does or not."""

    async def close(self) -> None:
        for gateway in self._gateways.values():
            gateway.close()
        await self._http.close()

    def gateway_url(self, profile: McpProfile) -> str:
        return Workload.of_gateway(profile).origin

    async def run_server(self, resolved: Resolved, objects: Objects) -> Upstream:
        spec = resolved.server.spec
        if spec.tls_ca_file:
            message = (
                "tlsCaFile is a path on the operator's machine. In a cluster, put the CA in a ConfigMap and set tlsCa."
            )
            raise ReasonedError(Reason.INVALID_INPUT, message)
        if spec.url:
            await self.stop_server(resolved.server, objects)  # it may have had a command before
            return resolved.upstream(resolved.http_target())
        return await (self._servers.bridged if spec.is_stdio else self._servers.hosted)(resolved, objects)

    async def stop_server(self, server: McpServer, objects: Objects) -> None:
        await self._keeper.remove(Workload.of_server(server), objects)

    async def run_gateway(
        self, profile: McpProfile, routes: Profile, upstreams: dict[str, Upstream], objects: Objects
    ) -> Condition:
        key = profile.namespace, profile.name
        if key not in self._gateways:
            self._gateways[key] = Gateway(profile, self._services, self._fleet, self._http)
        return await self._gateways[key].run(profile, routes, upstreams, objects, self._keeper, self._settings)

    def forget_gateway(self, namespace: str, profile: str) -> None:
        if gateway := self._gateways.pop((namespace, profile), None):
            gateway.close()

    def report(self, server: McpServer, profile: str, upstream: Upstream) -> Report | None:
        gateway = self._gateways.get((server.namespace, profile))
        heard = gateway.report(server.name, upstream) if gateway else None
        return heard if server.spec.url else self._servers.report(server, upstream, heard)
