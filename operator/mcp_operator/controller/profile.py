"""The step for one McpProfile: heal, configure its gateway, keep its files, and say how it fares."""

import hashlib
from time import monotonic

from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import McpProfile, McpProfileStatus
from mcp_operator.contract.config import ProfileConfig, Token, Upstream
from mcp_operator.controller.agents import refresh_pods, restart_workloads
from mcp_operator.controller.context import ControllerContext, Key
from mcp_operator.controller.files.reconciler import RETRY_WRITE_SECONDS, FileReconciler
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.runtime.pods.refresher import REPEAT_SECONDS
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.state import ProfileState, StateStore
from mcp_operator.controller.status.profile import profile_status
from mcp_operator.controller.status.write import write_status
from mcp_operator.controller.tokens import provide_tokens, share_credentials
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import ProfilePlan
from mcp_operator.render.handwritten import Layer

# While many servers come up, their profile's counts are written now and then, and not for each.
RECOUNT_SECONDS_PER_SERVER = 0.005
MAX_RECOUNT_SECONDS = 5.0

STARTING = Condition.of(ConditionType.GATEWAY_READY, None, Reason.CONNECTING, "The gateway is starting.")


class ProfileReconciler:
    def __init__(
        self, context: ControllerContext, memory: StateStore, runner: Runner, healer: Healer, files: FileReconciler
    ) -> None:
        self._context = context
        self._memory = memory
        self._runner = runner
        self._healer = healer
        self._files = files

    async def __call__(self, key: Key) -> None:
        context, known = self._context, self._memory[key.namespace]
        profile, plan = context.profiles.get(key.namespace, key.name), known.plan.profiles.get(key.name)
        with context.reference_cache.reading(key, key.namespace) as objects:
            if not profile or not plan:
                known.profiles.pop(key.name, None)
                self._runner.forget_gateway(key.namespace, key.name)
                return
            planned = plan.site.profile.metadata
            if (planned.uid, planned.generation) != (profile.metadata.uid, profile.metadata.generation):
                return  # the namespace step wakes it again
            layer = known.hand_written[key.name].layer

            profile, heals = await self._healer.handle(profile, context.profiles, objects)
            # The gateway goes first, so that it knows a route before an agent reads of it.
            gateway_ready = await self._serve(profile, plan, layer, objects)
            files = await self._files.keep(profile, objects)

        memory = self._files.memory_of(profile)
        await self._tell_agents(profile, memory)

        everyone = context.servers.in_namespace(key.namespace)
        servers = [everyone[name] for name in (*(m.name for m in plan.members), *plan.refused) if name in everyone]
        status = profile_status(profile, heals, servers, files, layer, plan.site.gateway_url, gateway_ready)
        await self._report(profile, status, memory)
        if profile.status.reconnected_at != memory.reconnected_at:
            memory.reconnected_at = profile.status.reconnected_at
            for server in servers:
                context.enqueue_server(key.namespace, server.name)
        await self._healer.clear(profile, context.profiles)

    async def _serve(
        self, profile: McpProfile, plan: ProfilePlan, layer: Layer, objects: NamespacedObjects
    ) -> Condition:
        """Returns GatewayReady."""
        try:
            ready = await self._run_gateway(profile, plan, await provide_tokens(profile, objects), objects)
            self._note_agent_environment(profile, await share_credentials(profile, plan, layer, objects))
        except ApiError as error:
            if error.transient:
                raise
            self._context.enqueue_profile(profile.namespace, profile.name, RETRY_WRITE_SECONDS)
            message = f"Can't set up the gateway and its Secret, and will try again: {error.message}"
            return Condition.of(ConditionType.GATEWAY_READY, False, Reason.WRITE_FAILED, message)
        return ready or profile.status.condition(ConditionType.GATEWAY_READY) or STARTING

    async def _run_gateway(
        self, profile: McpProfile, plan: ProfilePlan, tokens: tuple[Token, ...], objects: NamespacedObjects
    ) -> Condition | None:
        upstreams_by_server = self._memory[profile.namespace].upstreams_by_server
        routes, stopped, upstreams = {}, {}, {}
        for server in plan.members:
            upstream_state = upstreams_by_server.get(server.name)
            if isinstance(upstream_state, Upstream):
                routes[server.server_name], upstreams[server.name] = server.name, upstream_state
            elif upstream_state is None and profile.name in server.status.profiles:
                return None  # the operator has just started: half a configuration would cut off running servers
            elif not server.spec.in_agent:
                stopped[server.server_name] = upstream_state.message if upstream_state else "It is starting."
        served = ProfileConfig(name=profile.name, tokens=tokens, servers=routes, stopped=stopped)
        return await self._runner.run_gateway(profile, served, upstreams, objects)

    def _note_agent_environment(self, profile: McpProfile, environment: bytes) -> None:
        memory, digest = self._files.memory_of(profile), hashlib.sha256(environment).digest()
        memory.agents_behind |= memory.environment_digest not in (None, digest)
        memory.environment_digest = digest

    async def _tell_agents(self, profile: McpProfile, memory: ProfileState) -> None:
        """Pods are changed twice: the kubelet may hear of the first change before it hears of the new file."""
        kube = self._context.kube
        if memory.agents_behind:
            await refresh_pods(profile, kube)
            await restart_workloads(profile, kube)
            memory.agents_behind, memory.refresh_again_at = False, monotonic() + REPEAT_SECONDS
        if (wait := memory.refresh_again_at - monotonic()) > 0:
            self._context.enqueue_profile(profile.namespace, profile.name, wait)
        elif memory.refresh_again_at:
            await refresh_pods(profile, kube)
            memory.refresh_again_at = 0

    async def _report(self, profile: McpProfile, status: McpProfileStatus, memory: ProfileState) -> None:
        if status == profile.status:
            return
        only_counts = status.model_copy(update={"counts": profile.status.counts}) == profile.status
        rest = min(RECOUNT_SECONDS_PER_SERVER * len(memory.rendered), MAX_RECOUNT_SECONDS)
        if only_counts and (wait := memory.reported_at + rest - monotonic()) > 0:
            self._context.enqueue_profile_behind_servers(profile.namespace, profile.name, wait)
            return
        await self._announce(profile, status)
        await write_status(self._context.kube, self._context.profiles, profile, status)
        memory.reported_at = monotonic()

    async def _announce(self, profile: McpProfile, status: McpProfileStatus) -> None:
        events = self._context.events
        before, now = (s.condition(ConditionType.DRIFTED) for s in (profile.status, status))
        if now and now.holds and (not before or before.message != now.message):
            await events.warning(profile, Reason.DRIFT_DETECTED, now.message)
        before, now = (s.condition(ConditionType.RENDERED) for s in (profile.status, status))
        explained = (Reason.RENDERED, Reason.DRIFT_DETECTED, Reason.FORGOTTEN)
        if now and now.reason not in explained and (not before or before.reason != now.reason):
            await events.warning(profile, now.reason, now.message)
