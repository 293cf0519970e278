"""The profiles' gateways in a cluster: their workloads, and what they know of each server."""

from dataclasses import replace
from functools import lru_cache

import aiohttp

from mcp_operator.api import names
from mcp_operator.api.base import Body, Condition
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import CONFIG_FILE, UNPACK_ERRORS, GatewayConfig, ProfileConfig, Upstream
from mcp_operator.contract.report import AGENT_PREFIX, Report
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.runtime.pods.applier import WorkloadApplier
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.pacer import UpdatePacer
from mcp_operator.controller.runtime.pods.replicas import GatewayReplicas
from mcp_operator.controller.runtime.pods.stopping import PolicySender
from mcp_operator.kube.data import is_own, secret_data
from mcp_operator.kube.kinds import DISRUPTION_BUDGETS, SECRETS, SERVICES
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.workloads.deployment import fingerprint
from mcp_operator.workloads.disruption_budget import disruption_budget
from mcp_operator.workloads.gateway import gateway_pod
from mcp_operator.workloads.gateway_config import ACCESS_TOO_LARGE, TOO_LARGE, gateway_config
from mcp_operator.workloads.service import headless_service
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload


class GatewayWorkload:
    """One profile's gateway: applies its objects, and follows the reports of its replicas."""

    def __init__(
        self,
        profile: McpProfile,
        context: ControllerContext,
        workloads: WorkloadCache,
        http: aiohttp.ClientSession,
        pacer: UpdatePacer,
    ) -> None:
        self._pacer = pacer
        self.state_token = ""
        self._context = context
        self._workloads = workloads
        self._workload = Workload.of_gateway(profile)
        self._replicas = GatewayReplicas(http, self._reported, self._replicas_changed)
        self._stopping = GatewayReplicas(http, self._reported, lambda: None)  # their last calls may wake a server
        self._policy_sender = PolicySender(http)
        self._members: frozenset[str] = frozenset()
        self._left_out: frozenset[str] = frozenset()
        self._agents: frozenset[str] = frozenset()
        self._without_access: frozenset[str] = frozenset()
        self._condition: Condition | None = None
        self._has_served = False
        self._is_changing = True  # a pod is starting, unready or terminating, and may have calls

    async def run(
        self,
        profile: McpProfile,
        routes: ProfileConfig,
        upstreams: dict[str, Upstream],
        objects: NamespacedObjects,
        applier: WorkloadApplier,
        settings: PodSettings,
    ) -> Condition:
        workload = self._workload = replace(Workload.of_gateway(profile), consumers=self._consumers(profile, routes))
        before = self._condition, self._left_out, self._without_access, self._is_changing
        self._members, refused, configured = frozenset(upstreams), None, False
        joined, self._agents = routes.agents.keys() - self._agents, frozenset(routes.agents)
        try:
            token = self.state_token = await applier.token(workload, objects)
            config = gateway_config(routes, upstreams, token, self._context.state.issuer_keys([routes]))
            fitted = config.profiles[""].agents
            self._without_access = frozenset(name for name, each in routes.agents.items() if fitted[name] is not each)
            self._left_out = self._members - config.upstreams.keys()
            self._follow_replicas(config)
            files, replicas = {CONFIG_FILE: config.pack()}, profile.spec.gateway.replicas
            if profile.invalid or self._workloads.deployment(workload):  # whatever is wrong with its next pod
                await applier.configure(workload, objects, token, files)
            configured = True
            self._context.state.set_routed(profile.namespace, profile.name, routes.servers.values())
            if not profile.invalid:  # the field that can't be read may be its replicas or its podTemplate
                if await self._may_update(pod := gateway_pod(profile, settings)):
                    await applier.apply(workload, objects, token, files, pod, replicas)
                else:
                    await applier.hold(workload, replicas)
                await applier.apply_object(workload, DISRUPTION_BUDGETS, disruption_budget(workload, replicas))
            headless = replace(workload, headless=True)
            await applier.apply_object(headless, SERVICES, headless_service(headless) if settings.istio else None)
        except ReasonedError as error:
            refused = _not_ready(error.reason, error.message)
            if not configured:
                self._context.state.set_routes_stuck(profile)
        self._condition = refused or self._readiness()
        await self._tell_pacer(self._condition)
        self._has_served |= self._condition.holds
        terminating = self._workloads.terminating_pods(workload)
        started = [pod for pod in self._workloads.pods(workload) if pod.address]
        self._is_changing = len(started) > len(self._replicas) or bool(terminating)
        if before != (self._condition, self._left_out, self._without_access, self._is_changing):
            self._members_changed()
        self._context.state.agents_changed(profile.namespace, joined)
        return self._condition

    def report(self, server: str, upstream: Upstream) -> Report | None:
        if server in self._left_out:
            return Report(revision=upstream.revision, reason=Reason.PROFILE_TOO_LARGE, message=TOO_LARGE)
        return self._report(server, upstream.revision)

    def replica_reports(self, server: str) -> list[Report | None]:
        followed = self._replicas.each_report(server) + self._stopping.each_report(server)
        return [] if server in self._left_out else followed + [None] * self._is_changing

    def agent_report(self, agent: str, revision: str) -> Report | None:
        if agent in self._without_access:
            return Report(revision=revision, reason=Reason.PROFILE_TOO_LARGE, message=ACCESS_TOO_LARGE)
        return self._report(AGENT_PREFIX + agent, revision)

    def _report(self, key: str, revision: str) -> Report | None:
        if self._replicas and not self._replicas.problem:
            return self._replicas.report(key, revision)
        if not self._condition or self._condition.holds:
            return None
        if self._condition.reason == Reason.CONNECTING and not self._has_served:
            return None
        message = f"The gateway of profile {self._workload.owner.name} isn't available. {self._condition.message}"
        return Report(revision=revision, reason=Reason.GATEWAY_UNAVAILABLE, message=message)

    def has_drained(self, server: str, revision: str) -> bool:
        """A terminating replica may still have open calls."""
        return self._replicas.have_drained(server, revision) and not self._workloads.terminating_pods(self._workload)

    def close(self) -> None:
        self._replicas.close()
        self._stopping.close()
        self._policy_sender.close()
        self._pacer.forget(self._workload)

    def _follow_replicas(self, config: GatewayConfig) -> None:
        token, agents = config.state_token, config.profiles[""].agents
        self._replicas.keep_only({*config.upstreams, *(AGENT_PREFIX + name for name in agents)})
        self._replicas.follow([pod for pod in self._workloads.pods(self._workload) if pod.ready], token)
        stopping = [pod for pod in self._workloads.terminating_pods(self._workload) if pod.address]
        self._stopping.follow(stopping, token)
        self._policy_sender.send(stopping, config)

    def _consumers(self, profile: McpProfile, routes: ProfileConfig) -> tuple[str, ...]:
        state = self._context.state
        servers = state.servers.in_namespace(profile.namespace).values() if routes.shares else ()
        return state.shares.consumers_of_gateway(profile.name, servers)

    async def _may_update(self, pod: Body) -> bool:
        workload = self._workload
        running = self._workloads.deployment(workload)
        if not running or running.pod_revision == fingerprint(pod) or running.is_edited_by(workload):
            return True
        return await self._pacer.admit(workload, works=any(each.ready for each in self._workloads.pods(workload)))

    async def _tell_pacer(self, ready: Condition) -> None:
        pods, current = self._workloads.pods(self._workload), self._workloads.current_pods(self._workload)
        proven = ready.holds and pods == current and all(pod.ready for pod in pods)
        failure = "" if ready.holds or ready.reason == Reason.CONNECTING else ready.message
        await self._pacer.observe(self._workload, proven=proven, failure=failure)

    def _readiness(self) -> Condition:
        if problem := self._workloads.problem(self._workload):
            return _not_ready(Reason.POD_NOT_READY, f"{problem.message} {problem.detail}".strip())
        if stream_error := self._replicas.problem:
            fix = f"Let the operator's pods reach it on port {self._workload.port}, in any NetworkPolicy or mesh."
            return _not_ready(Reason.GATEWAY_UNAVAILABLE, f"The operator can't follow its pod: {stream_error}. {fix}")
        if not any(pod.ready for pod in self._workloads.current_pods(self._workload)):
            return _not_ready(Reason.CONNECTING, "Its pod is starting.")
        return Condition.of(ConditionType.GATEWAY_READY, True, Reason.READY)

    def _reported(self, key: str) -> None:
        if key.startswith(AGENT_PREFIX):
            self._context.state.agents_changed(self._workload.namespace, [key.removeprefix(AGENT_PREFIX)])
        else:
            self._context.state.connections_changed(self._workload.namespace, [names.server_of_key(key)])

    def _replicas_changed(self) -> None:
        self._context.state.outputs_changed(self._workload.namespace, self._workload.owner.name)
        self._members_changed()

    def _members_changed(self) -> None:
        self._context.state.connections_changed(self._workload.namespace, map(names.server_of_key, self._members))
        self._context.state.agents_changed(self._workload.namespace, self._agents)


class GatewayWorkloads(dict[tuple[str, str], GatewayWorkload]):
    """By the profile's namespace and name."""

    def report(self, namespace: str, profile: str, key: str, upstream: Upstream) -> Report | None:
        gateway = self.get((namespace, profile))
        return gateway.report(key, upstream) if gateway else None

    def has_drained(self, server: McpServer, profile: str, serving: Upstream) -> bool:
        gateway = self.get((server.namespace, profile))
        return gateway is not None and gateway.has_drained(server.name, serving.revision)

    async def stored_upstream(self, server: McpServer, objects: NamespacedObjects) -> Upstream | None:
        """What an earlier operator last gave the server's gateways."""
        for profile in server.status.profiles:
            secret = await objects.get(SECRETS, names.gateway_workload(profile))
            packed = secret_data(secret).get(CONFIG_FILE) if secret and is_own(secret) else None
            if packed and (upstream := _stored_upstreams(packed).get(server.name)):
                return upstream
        return None


@lru_cache(maxsize=16)  # at a start, each of a profile's servers asks
def _stored_upstreams(packed: bytes) -> dict[str, Upstream]:
    try:
        return GatewayConfig.unpack(packed).upstreams
    except UNPACK_ERRORS:
        return {}


def _not_ready(reason: Reason, message: str) -> Condition:
    return Condition.of(ConditionType.GATEWAY_READY, False, reason, message)
