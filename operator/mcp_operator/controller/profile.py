"""The reconciler of an McpProfile: it heals, configures the gateway, writes the files, and notifies agents."""

from dataclasses import dataclass
from time import monotonic

from mcp_operator.api import names
from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import McpProfile, McpProfileStatus
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import ProfileConfig, Upstream
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.files.reconciler import FileReconciler
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.keys import Key
from mcp_operator.controller.notifications import AgentNotifier, agents_revision, restart_workloads
from mcp_operator.controller.reconciler import Reconciler
from mcp_operator.controller.request import ReconcileRequest
from mcp_operator.controller.result import WAITING_FOR_PLAN, Done, Requeue, Result, Stalled
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.state import LoadedLayer
from mcp_operator.controller.status.profile import profile_status
from mcp_operator.controller.tokens import provide_credentials, provide_shared_token, provide_usage_token, read_tokens
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.kube.workqueue import Priority
from mcp_operator.plan.namespace import ProfilePlan, invalid_profile
from mcp_operator.workloads.gateway_config import server_filters

RETRY_WRITE_SECONDS = 3.0
# While many servers come up, their profile's counts are written at intervals, and not once for each.
RECOUNT_SECONDS_PER_SERVER = 0.005
MAX_RECOUNT_SECONDS = 5.0

STARTING = Condition.of(ConditionType.GATEWAY_READY, None, Reason.CONNECTING, "The gateway is starting.")


@dataclass
class _ProfileHistory:
    """What this reconciler remembers of one profile between passes."""

    uid: str
    notifier: AgentNotifier
    status_written_at: float = 0


class ProfileReconciler(Reconciler[McpProfile]):
    def __init__(self, context: ControllerContext, runner: Runner, healer: Healer, files: FileReconciler) -> None:
        super().__init__(context, context.state.profiles)
        self._runner = runner
        self._healer = healer
        self._files = files
        self._histories: dict[Key, _ProfileHistory] = {}

    async def reconcile(self, request: ReconcileRequest[McpProfile]) -> Result:
        profile, objects = request.resource, request.objects
        plan = self._state.profile_plan(profile)
        if not plan:
            return WAITING_FOR_PLAN
        if profile.name not in self._state.namespace(profile.namespace).routed:  # a gateway outlasts an operator
            served = (each.name for each in plan.members if _may_be_served(each, profile))
            self._state.set_routed(profile.namespace, profile.name, served)
        if profile.invalid:  # acting on the rest of its spec could undo what the invalid field asks for
            refusal = invalid_profile(profile)
            self._files.hold(profile, plan, refusal)
            # Disabling an agent or a server must still reach the gateway.
            await self._run_gateway(profile, plan, objects)
            return Stalled(refusal.reason, refusal.message)
        hand_written = self._state.namespace(profile.namespace).layers[profile.name]
        history = await self._history(request)

        await self._healer.handle(request, self._informer)
        profile = request.resource
        # The gateway goes first, so that it knows a route before an agent reads of it.
        gateway_ready = await self._serve(profile, plan, hand_written, objects)
        files = await self._files.reconcile(profile, objects)
        revision = agents_revision(files.revision, await objects.get(SECRETS, names.env_secret(profile.name)))
        notify_again = await history.notifier.notify(
            self._context.kube, profile, revision, self._files.rewrites(profile)
        )
        await self._restart_for_agent_secrets(profile)

        everyone = self._state.servers.in_namespace(profile.namespace)
        servers = [everyone[name] for name in (*(m.name for m in plan.members), *plan.refused) if name in everyone]
        status = profile_status(
            profile,
            request.heals,
            servers,
            files,
            hand_written.layer,
            self._runner.gateway_status(profile),
            gateway_ready,
            revision,
        )
        write_failed = Reason.WRITE_FAILED in (gateway_ready.reason, files.rendered.reason)
        again = notify_again or (RETRY_WRITE_SECONDS if write_failed else None)
        if wait := _recount_delay(profile, status, history):
            return Requeue(profile.status, min(wait, again or wait), None if again else Priority.LOW)
        return Requeue(status, again) if again else Done(status)

    def forget(self, key: Key) -> None:
        self._histories.pop(key, None)
        self._state.set_routed(key.namespace, key.name, None)
        self._files.forget(key.namespace, key.name)
        self._runner.forget_gateway(key.namespace, key.name)

    async def announce(self, request: ReconcileRequest[McpProfile], status: Status) -> None:
        profile, events = request.resource, self._context.events
        if history := self._histories.get(request.key):
            history.status_written_at = monotonic()
        before, now = (s.condition(ConditionType.DRIFTED) for s in (profile.status, status))
        if now and now.holds and (not before or before.message != now.message):
            await events.warning(profile, Reason.DRIFT_DETECTED, now.message)
        before, now = (s.condition(ConditionType.RENDERED) for s in (profile.status, status))
        explained = (Reason.RENDERED, Reason.DRIFT_DETECTED, Reason.FORGOTTEN)
        if now and now.reason not in explained and (not before or before.reason != now.reason):
            await events.warning(profile, now.reason, now.message)

    async def _history(self, request: ReconcileRequest[McpProfile]) -> _ProfileHistory:
        profile, known = request.resource, self._histories.get(request.key)
        if not known or known.uid != profile.metadata.uid:
            # An earlier release stored no notifiedRevision. Its agents have the files and the Secret as they are.
            secret = await request.objects.get(SECRETS, names.env_secret(profile.name))
            notified = profile.status.notified_revision or agents_revision(profile.status.revision, secret)
            known = self._histories[request.key] = _ProfileHistory(profile.metadata.uid, AgentNotifier(notified))
        return known

    async def _restart_for_agent_secrets(self, profile: McpProfile) -> None:
        records = (
            (each, self._state.agent_record(each)) for each in self._state.agents_of(profile.namespace, profile.name)
        )
        changed = [(each, its.secret_revision) for each, its in records if its.secret_revision != its.notified_revision]
        if changed:
            await restart_workloads(profile, self._context.kube, {names.agent_secret(each.name) for each, _ in changed})
        for agent, revision in changed:
            self._state.set_agent_notified(agent, revision)

    async def _serve(
        self, profile: McpProfile, plan: ProfilePlan, hand_written: LoadedLayer, objects: NamespacedObjects
    ) -> Condition:
        """Sets up the agents' Secret and the gateway. Returns GatewayReady."""
        try:
            try:
                await provide_shared_token(profile, plan.context.gateway_url, objects)
            except ApiError:  # disabling an agent or a server must still reach the gateway
                await self._run_gateway(profile, plan, objects)
                raise
            ready = await self._run_gateway(profile, plan, objects)
            await provide_credentials(profile, plan, hand_written, objects)
        except ApiError as error:
            if error.transient:
                raise
            message = f"Can't set up the gateway and its Secret, and will try again: {error.message}"
            return Condition.of(ConditionType.GATEWAY_READY, False, Reason.WRITE_FAILED, message)
        return ready or profile.status.condition(ConditionType.GATEWAY_READY) or STARTING

    async def _run_gateway(
        self, profile: McpProfile, plan: ProfilePlan, objects: NamespacedObjects
    ) -> Condition | None:
        """Returns GatewayReady, or None while that isn't known."""
        try:
            return await self._configure_gateway(profile, plan, objects)
        except ApiError as error:
            if not error.transient:  # its servers' statuses can't wait for this
                self._state.set_routes_stuck(profile)
            raise

    async def _configure_gateway(
        self, profile: McpProfile, plan: ProfilePlan, objects: NamespacedObjects
    ) -> Condition | None:
        tokens = await read_tokens(profile, objects, self._context.events)
        known = self._state.namespace(profile.namespace).upstreams
        routes, stopped, upstreams = {}, {}, {}
        for server in plan.members:
            upstream = known.get(server.name)
            if isinstance(upstream, Upstream):
                routes[server.server_name], upstreams[server.name] = server.name, upstream
            elif upstream is None and profile.name in server.status.profiles:
                return None  # the operator has just started, and half a configuration would cut off running servers
            elif not server.spec.in_agent:
                stopped[server.server_name] = upstream.message if upstream else "It is starting."
        agents = {}
        for agent in sorted(self._state.agents_of(profile.namespace, profile.name), key=lambda each: each.name):
            if config := self._state.agent_config(agent):
                agents[agent.name] = config
            elif agent.status.url:
                return None  # likewise: it may be calling, and its Secret or the cluster's keys are about to be read
        served = ProfileConfig(
            name=profile.name,
            tokens=tokens if profile.spec.shared_token else (),
            servers=routes,
            stopped=stopped,
            agents=agents,
            namespace=profile.namespace,
            filters={each.server_name: found for each in plan.members if (found := server_filters(each)).restricts},
            usage_token=await provide_usage_token(profile, objects),
            external_url=profile.spec.gateway.external_url.rstrip("/"),
            shares=self._state.shares.configs(profile.name, plan.members),
            prefix_all_tools=profile.spec.tool_names.prefix == "Always",
            max_tool_name_length=profile.spec.tool_names.max_length,
        )
        candidates = self._state.namespace(profile.namespace).candidates
        unrouted = {names.candidate_key(name): candidates[name] for name in upstreams if name in candidates}
        return await self._runner.run_gateway(profile, served, upstreams | unrouted, objects)


def _may_be_served(server: McpServer, profile: McpProfile) -> bool:
    """By its stored status. That of the first release has no Serving."""
    status = server.status
    serving = status.condition(ConditionType.SERVING) or status.condition(ConditionType.CONNECTED)
    return profile.name in status.profiles and not server.spec.in_agent and bool(serving and serving.status != "False")


def _recount_delay(profile: McpProfile, status: McpProfileStatus, history: _ProfileHistory) -> float:
    """How long to hold back a status in which only the counts are new."""
    stored = profile.status
    if not status.counts or status == stored or status.model_copy(update={"counts": stored.counts}) != stored:
        return 0
    interval = min(RECOUNT_SECONDS_PER_SERVER * status.counts.servers, MAX_RECOUNT_SECONDS)
    return max(history.status_written_at + interval - monotonic(), 0)
