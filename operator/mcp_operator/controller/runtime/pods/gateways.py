"""A profile's gateway in a cluster: its workload, and what it knows of each server."""

import aiohttp

from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.contract.config import CONFIG_FILE, ProfileConfig, Upstream
from mcp_operator.contract.report import AGENT_PREFIX, Report
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.runtime.pods.applier import WorkloadApplier
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.replicas import GatewayReplicas
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.workloads.gateway import gateway_pod
from mcp_operator.workloads.gateway_config import ACCESS_TOO_LARGE, TOO_LARGE, gateway_config
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload


class GatewayWorkload:
    def __init__(
        self, profile: McpProfile, context: ControllerContext, workloads: WorkloadCache, http: aiohttp.ClientSession
    ) -> None:
        self._context = context
        self._workloads = workloads
        self._workload = Workload.of_gateway(profile)
        self._replicas = GatewayReplicas(http, self._reported, self._replicas_changed)
        self._members: frozenset[str] = frozenset()
        self._left_out: frozenset[str] = frozenset()
        self._agents: frozenset[str] = frozenset()
        self._without_access: frozenset[str] = frozenset()
        self._condition: Condition | None = None
        self._has_served = False

    async def run(
        self,
        profile: McpProfile,
        routes: ProfileConfig,
        upstreams: dict[str, Upstream],
        objects: NamespacedObjects,
        applier: WorkloadApplier,
        settings: PodSettings,
    ) -> Condition:
        workload = self._workload = Workload.of_gateway(profile)
        before = self._condition, self._left_out, self._without_access
        self._members, refused = frozenset(upstreams), None
        joined, self._agents = routes.agents.keys() - self._agents, frozenset(routes.agents)
        try:
            token = await applier.token(workload, objects)
            config = gateway_config(routes, upstreams, token, self._context.state.issuer_keys([routes]))
            fitted = config.profiles[""].agents
            self._without_access = frozenset(name for name, each in routes.agents.items() if fitted[name] is not each)
            self._left_out = self._members - config.upstreams.keys()
            self._replicas.keep_only({*config.upstreams, *(AGENT_PREFIX + name for name in fitted)})
            self._replicas.follow([pod for pod in self._workloads.pods(workload) if pod.ready], token)
            files = {CONFIG_FILE: config.pack()}
            if profile.invalid:  # the field that can't be read may be its replicas or its podTemplate
                await applier.configure(workload, objects, token, files)
            else:
                pod, replicas = gateway_pod(profile, settings), profile.spec.gateway.replicas
                await applier.apply(workload, objects, token, files, pod, replicas)
        except ReasonedError as error:
            refused = _not_ready(error.reason, error.message)
        self._condition = refused or self._readiness()
        self._has_served |= self._condition.holds
        if before != (self._condition, self._left_out, self._without_access):
            self._members_changed()
        self._context.state.agents_changed(profile.namespace, joined)
        return self._condition

    def report(self, server: str, upstream: Upstream) -> Report | None:
        if server in self._left_out:
            return Report(revision=upstream.revision, reason=Reason.PROFILE_TOO_LARGE, message=TOO_LARGE)
        return self._report(server, upstream.revision)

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

    def close(self) -> None:
        self._replicas.close()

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
            self._context.state.connections_changed(self._workload.namespace, [key])

    def _replicas_changed(self) -> None:
        self._context.state.outputs_changed(self._workload.namespace, self._workload.owner.name)
        self._members_changed()

    def _members_changed(self) -> None:
        self._context.state.connections_changed(self._workload.namespace, self._members)
        self._context.state.agents_changed(self._workload.namespace, self._agents)


def _not_ready(reason: Reason, message: str) -> Condition:
    return Condition.of(ConditionType.GATEWAY_READY, False, reason, message)
