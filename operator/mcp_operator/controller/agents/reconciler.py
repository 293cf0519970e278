"""The reconciler of an McpAgent: it heals, provides the Secret, and reports what the gateway has loaded.

The profile's reconciler configures the gateway, from the spec and from the tokens that this one stores.
"""

from mcp_operator.access.policy import rule_problems, server_access
from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent, McpAgentStatus
from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.secret_usage import credentials_of
from mcp_operator.contract.config import Token
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.keys import Key
from mcp_operator.controller.notifications import environment_revision
from mcp_operator.controller.reconciler import WAITING_GRACE_SECONDS, Reconciler
from mcp_operator.controller.request import ReconcileRequest
from mcp_operator.controller.result import WAITING_FOR_PLAN, Done, Requeue, Result, Waiting
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.status.conditions import dated, summarize
from mcp_operator.controller.tokens import provide_agent_secret, read_tokens
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.plan.namespace import ProfilePlan

RETRY_WRITE_SECONDS = 10.0


class AgentReconciler(Reconciler[McpAgent]):
    """An McpAgent is Ready once every replica of its gateway has loaded its current configuration."""

    def __init__(self, context: ControllerContext, runner: Runner, healer: Healer) -> None:
        super().__init__(context, context.state.agents)
        self._runner = runner
        self._healer = healer

    async def reconcile(self, request: ReconcileRequest[McpAgent]) -> Result:
        agent = request.resource
        profile = self._state.profiles.get(agent.namespace, agent.spec.profile)
        if not profile or profile.metadata.deletion_timestamp:
            message = f"There is no McpProfile {agent.spec.profile} here. Create it, or correct spec.profile."
            return Done(self._status(agent, _not_ready(Reason.NO_SUCH_PROFILE, message)))
        if not (plan := self._state.profile_plan(profile)):
            return WAITING_FOR_PLAN

        await self._healer.handle(request, self._informer)
        agent, url = request.resource, plan.context.gateway_url
        if unwritten := await self._provide_secret(request, plan):
            return Requeue(self._status(agent, unwritten, url), RETRY_WRITE_SECONDS)
        ready = self._problem(agent) or self._readiness(agent)
        if not ready:
            awaited = f"the gateway of profile {profile.name} to load it"
            ready = _not_ready(Reason.PROGRESSING, f"Waiting for {awaited}.")
            status = self._status(agent, ready, url)
            if status != agent.status and self._context.debouncer.within_grace(
                request.key, awaited, WAITING_GRACE_SECONDS
            ):
                return Waiting(awaited)
        return Done(self._status(agent, ready, url))

    def forget(self, key: Key) -> None:
        self._state.forget_agent(key.namespace, key.name)

    def unfinished(self, resource: McpAgent, reason: Reason, message: str) -> Status:
        # After a restart its profile waits for every agent's tokens. One that fails must not keep it waiting.
        if reason == Reason.RECONCILE_FAILED and self._state.agent_record(resource).tokens is None:
            self._state.set_agent_tokens(resource, ())
        return super().unfinished(resource, reason, message)

    async def announce(self, request: ReconcileRequest[McpAgent], status: Status) -> None:
        agent, events = request.resource, self._context.events
        before, now = (each.condition(ConditionType.READY) for each in (agent.status, status))
        if not now or (before and before.reason == now.reason):
            return
        if now.reason == Reason.DISABLED:
            await events.normal(agent, now.reason, now.message)
        elif meaning_of(now.reason).failed and not meaning_of(now.reason).during_start:
            await events.warning(agent, now.reason, now.message)

    async def _provide_secret(self, request: ReconcileRequest[McpAgent], plan: ProfilePlan) -> Condition | None:
        """Returns why it can't be written, if so. A token that is already in it goes on working."""
        agent, objects, problem = request.resource, request.objects, None
        name = names.agent_secret(agent.name)
        granted = [
            credentials_of(server.spec)
            for server in plan.members
            if server.spec.in_agent and server.spec.enabled and agent.spec.enabled
            if server_access(agent.spec.access, server.server_name).whole
        ]
        try:
            await provide_agent_secret(agent, plan.context.gateway_url, set().union(*granted), objects)
            self._state.set_agent_secret(agent, environment_revision(await objects.get(SECRETS, name)))
        except ApiError as error:
            if error.transient:
                raise
            problem = _not_ready(Reason.WRITE_FAILED, f"Can't write the Secret {name}, and will try again: {error}")
        tokens: tuple[Token, ...] = ()
        try:
            if agent.spec.has_generated_token:
                tokens = await read_tokens(agent, objects, self._context.events)
        except ApiError as error:
            if error.transient:
                raise
            problem = problem or _not_ready(Reason.WRITE_FAILED, f"Can't read its tokens, and will try again: {error}")
        self._state.set_agent_tokens(agent, tokens)
        return problem

    def _problem(self, agent: McpAgent) -> Condition | None:
        if agent.invalid:
            return _not_ready(Reason.INVALID_INPUT, f"Correct the spec. {agent.invalid}. Until then it grants nothing.")
        if problems := rule_problems("spec.access", agent.spec.access):
            message = f"Correct the spec. {'; '.join(problems)[:2000]}. A rule that doesn't compile grants nothing."
            return _not_ready(Reason.INVALID_INPUT, message)
        issuer = self._state.issuer
        if agent.spec.service_account and issuer and issuer.problem:
            message = (
                f"The operator can't read the keys that sign ServiceAccount tokens: {issuer.problem}. "
                "Bind its user to the ClusterRole system:service-account-issuer-discovery."
            )
            return _not_ready(Reason.ISSUER_UNAVAILABLE, message)
        return None

    def _readiness(self, agent: McpAgent) -> Condition | None:
        """Ready by the gateway's report on exactly this configuration, or None while there is no such report."""
        config = self._state.agent_config(agent)
        report = self._runner.agent_report(agent, config) if config else None
        if not report:
            return None
        if report.reason != Reason.CONNECTED:
            return _not_ready(report.reason, report.message)
        if not agent.spec.enabled:
            return Condition.of(ConditionType.READY, True, Reason.DISABLED, "The gateway refuses its tokens.")
        return Condition.of(ConditionType.READY, True, Reason.READY, "The gateway has loaded it.")

    def _status(self, agent: McpAgent, ready: Condition, url: str = "") -> McpAgentStatus:
        notified = self._state.agent_record(agent).notified_revision or agent.status.notified_revision
        return agent.status.model_copy(
            update={
                "observed_generation": agent.metadata.generation,
                "conditions": dated(summarize([ready], ready), agent.status, agent.metadata.generation),
                "profile": agent.spec.profile,
                "authentication": agent.spec.authentication,
                "secret_name": names.agent_secret(agent.name) if notified else "",
                "audience": agent.audience,
                "url": url,
                "notified_revision": notified,
            }
        )


def _not_ready(reason: Reason, message: str) -> Condition:
    return Condition.of(ConditionType.READY, False, reason, message)
