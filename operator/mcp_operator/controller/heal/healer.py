"""What each mode of the heal annotation does."""

from mcp_operator.api import names
from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Status
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.heal import Heal, HealMode, heal_value, is_due, modes_for
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.controller.baselines import Baseline
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.files.reconciler import FileReconciler
from mcp_operator.controller.heal.annotation import as_handled
from mcp_operator.controller.request import R, ReconcileRequest
from mcp_operator.controller.state import Applied
from mcp_operator.controller.tokens import rotate_agent_token, rotate_token
from mcp_operator.kube.client import ApiError, StaleReadError
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.reference_cache import NamespacedObjects


class Healer:
    """Carries out the heal annotation of any kind, as a step of that kind's reconcile."""

    def __init__(self, context: ControllerContext, files: FileReconciler) -> None:
        self._context = context
        self._state = context.state
        self._files = files

    async def handle(self, request: ReconcileRequest[R], informer: Informer[R]) -> None:
        """Acts on a heal that is due, and records that in the request."""
        cached = request.resource
        if not is_due(heal_value(cached), cached.status):
            return
        # A cache that is behind would make a heal act twice, so the resource is read again.
        if fresh := await self._context.kube.get(informer.kind, cached.namespace, cached.name):
            informer.put(fresh)
        current = informer.get(cached.namespace, cached.name)
        if not fresh or not current or current.metadata.generation != cached.metadata.generation:
            raise StaleReadError(f"{cached.kind} {cached.name} has changed")
        request.resource, request.heals = current, current.status
        if not is_due(value := heal_value(current), current.status):
            return
        try:
            request.heals = await self._handle(current, value, request.objects)
        except ApiError as error:
            if error.transient:
                raise
            request.heal_error = error  # the rest of the reconcile goes on: it may have to cut off a server
            message = f"{value[:80]} failed, and will be tried again: {error.message}"
            await self._context.events.warning(current, "HealFailed", message, occasion=message)

    async def _handle(self, resource: Applied, value: str, objects: NamespacedObjects) -> Status:
        events = self._context.events
        heal = Heal.parse(value, resource.kind)
        if not heal:
            valid = ", ".join(modes_for(resource.kind))
            message = f"{names.HEAL}: {value[:80]!r} is unknown. Use one of {valid}; bare, or as <mode>@<token>."
            await events.warning(resource, "HealRefused", message, occasion=value)
            return resource.status

        handled = as_handled(resource.status, heal, value)
        if heal.token and value == self._state.restored_heal(resource):
            return handled
        occasion = "" if heal.token else resource.metadata.resource_version
        receipt = names.short_hash("\n".join([resource.metadata.uid, value, occasion]), 12)
        try:
            done = await self._act(resource, heal, receipt, objects)
        except ReasonedError as error:
            await events.warning(resource, "HealRefused", f"{heal.mode}: {error.message}", occasion=receipt)
            return handled
        message = f"{heal.mode}: {done or 'There was nothing to heal.'}"
        await events.normal(resource, "Healed", message, occasion=receipt)
        if heal.mode == HealMode.RECONNECT:  # this time is part of the upstream's configuration, which restarts it
            return handled.model_copy(update={"reconnected_at": timestamp(precise=True)})
        return handled

    async def _act(self, resource: Applied, heal: Heal, receipt: str, objects: NamespacedObjects) -> str:
        try:
            match heal.mode, resource:
                case HealMode.RECONNECT, _:
                    return "The connection restarts with a fresh budget."
                case HealMode.ROTATE_TOKEN, McpProfile() as profile:
                    return await rotate_token(profile, profile.spec.gateway, receipt, objects)
                case _, McpAgent() as agent:  # rotate-token is its only mode
                    if not (its_profile := self._state.profiles.get(agent.namespace, agent.spec.profile)):
                        raise StaleReadError(f"McpProfile {agent.spec.profile} is gone")
                    return await rotate_agent_token(agent, its_profile, receipt, objects)
                case HealMode.ACCEPT_TOOLS, McpServer() as server:
                    return await (await Baseline.read(server, objects)).accept(heal.reviewed_digest, receipt)
                case HealMode.ACCEPT_TOOLS, McpProfile() as profile:
                    return await self._accept_all(profile, receipt, objects)
                case _:
                    assert not isinstance(resource, McpAgent)
                    return await self._heal_files(resource, heal, receipt, objects)
        except OSError as error:
            raise ReasonedError(Reason.WRITE_FAILED, f"{error.strerror} in the --files folder.") from error
        except ApiError as error:
            if error.status not in (413, 422):  # for these two, a retry would never succeed
                raise
            raise ReasonedError(Reason.WRITE_FAILED, error.message) from error

    async def _heal_files(
        self, resource: McpServer | McpProfile, heal: Heal, receipt: str, objects: NamespacedObjects
    ) -> str:
        if isinstance(resource, McpProfile):
            return await self._files.heal(resource, heal, receipt, objects, always=True)
        profiles = self._state.profiles_named(resource.namespace, resource.spec.profiles)
        done = [await self._files.heal(profile, heal, receipt, objects, always=False) for profile in profiles]
        return " ".join(filter(None, done))

    async def _accept_all(self, profile: McpProfile, receipt: str, objects: NamespacedObjects) -> str:
        plan = self._state.namespace(profile.namespace).plan.profiles.get(profile.name)
        done, failures = [], []
        for server in plan.members if plan else ():
            try:
                done.append(await (await Baseline.read(server, objects)).accept("", receipt))
            except ReasonedError as error:
                if error.reason == Reason.WRITE_FAILED:  # otherwise its tools are pinned, or not listed yet
                    failures.append(f"The tools of {server.name} were not approved. {error.message}")
            self._state.connections_changed(server.namespace, [server.name])
        if failures:
            raise ReasonedError(Reason.WRITE_FAILED, " ".join(filter(None, [*failures, *done])))
        return " ".join(filter(None, done))
