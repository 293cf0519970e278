"""The heal annotation: whether it is due, what it does, and how it is marked as handled."""

from contextlib import suppress

from mcp_operator.api import names
from mcp_operator.api.base import Status
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.heal import Heal, HealMode, modes_for
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.controller.baselines import Baseline
from mcp_operator.controller.context import ControllerContext, R
from mcp_operator.controller.files.reconciler import FileReconciler
from mcp_operator.controller.state import StateStore
from mcp_operator.controller.tokens import rotate_token
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.reference_cache import NamespacedObjects

EARLIER_HEALS_KEPT = 20


class Healer:
    def __init__(self, context: ControllerContext, memory: StateStore, files: FileReconciler) -> None:
        self._context = context
        self._memory = memory
        self._files = files

    async def handle(self, resource: R, informer: Informer[R], objects: NamespacedObjects) -> tuple[R, Status]:
        """Acts on a heal that is due. Returns the resource as it now is, and the fields for its next status."""
        if not _due(resource):
            return resource, resource.status
        # Whether a heal was handled already is too important to take from a cache.
        if fresh := await self._context.kube.get(informer.kind, resource.namespace, resource.name):
            informer.put(fresh)
        current = informer.get(resource.namespace, resource.name)
        if not fresh or not current or current.metadata.generation != resource.metadata.generation:
            raise ApiError(409, f"{resource.kind} {resource.name} has changed")
        value = _due(current)
        return current, await self._handle(current, value, objects) if value else current.status

    async def clear(self, resource: R, informer: Informer[R]) -> None:
        """Removes a bare value, once its effect and the status are written, so that it can be given again."""
        value = resource.metadata.annotations.get(names.HEAL, "")
        heal = Heal.parse(value, resource.kind)
        if not heal or heal.token:
            return
        path = "/metadata/annotations/" + names.HEAL.replace("/", "~1")
        patch = [{"op": "test", "path": path, "value": value}, {"op": "remove", "path": path}]
        try:
            informer.put(await self._context.kube.patch(informer.kind, resource.namespace, resource.name, patch))
        except ApiError as error:
            if error.status not in (404, 422):  # it is gone, or has another value by now
                raise

    async def _handle(self, resource: McpServer | McpProfile, value: str, objects: NamespacedObjects) -> Status:
        events, status = self._context.events, resource.status
        heal = Heal.parse(value, resource.kind)
        if not heal:
            valid = ", ".join(modes_for(resource.kind))
            message = f"{names.HEAL}: {value[:80]!r} is unknown. Use one of {valid}; bare, or as <mode>@<token>."
            await events.warning(resource, "HealRefused", message, occasion=value)
            return status

        handled = _with_token(status, value) if heal.token else status
        if heal.token and value == self._context.restored_heal(resource):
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
        if heal.mode == HealMode.RECONNECT:  # the runner restarts what this time is part of
            return handled.model_copy(update={"reconnected_at": timestamp(precise=True)})
        return handled

    async def _act(self, resource: McpServer | McpProfile, heal: Heal, receipt: str, objects: NamespacedObjects) -> str:
        try:
            match heal.mode, resource:
                case HealMode.RECONNECT, _:
                    return "The connection restarts with a fresh budget."
                case HealMode.ROTATE_TOKEN, McpProfile() as profile:
                    return await rotate_token(profile, receipt, objects)
                case HealMode.ACCEPT_TOOLS, McpServer() as server:
                    return await (await Baseline.read(server, objects)).accept(heal.reviewed_digest, receipt)
                case HealMode.ACCEPT_TOOLS, McpProfile() as profile:
                    return await self._accept_all(profile, receipt, objects)
                case _:
                    return await self._heal_files(resource, heal.mode, receipt, objects)
        except OSError as error:
            raise ReasonedError(Reason.WRITE_FAILED, f"{error.strerror} in the --files folder.") from error
        except ApiError as error:
            if error.status not in (413, 422):  # trying again would never help, and would hold up the status
                raise
            raise ReasonedError(Reason.WRITE_FAILED, error.message) from error

    async def _heal_files(
        self, resource: McpServer | McpProfile, mode: HealMode, receipt: str, objects: NamespacedObjects
    ) -> str:
        if isinstance(resource, McpProfile):
            return await self._files.heal(resource, mode, receipt, objects, always=True)
        profiles = filter(None, (self._context.profiles.get(resource.namespace, p) for p in resource.spec.profiles))
        done = [await self._files.heal(profile, mode, receipt, objects, always=False) for profile in profiles]
        return " ".join(filter(None, done))

    async def _accept_all(self, profile: McpProfile, receipt: str, objects: NamespacedObjects) -> str:
        plan = self._memory[profile.namespace].plan.profiles.get(profile.name)
        done = []
        for server in plan.members if plan else ():
            with suppress(ReasonedError):  # pinned, or with no list yet
                done.append(await (await Baseline.read(server, objects)).accept("", receipt))
            self._context.enqueue_server(server.namespace, server.name)
        return " ".join(filter(None, done))


def _due(resource: McpServer | McpProfile) -> str:
    value, status = resource.metadata.annotations.get(names.HEAL, ""), resource.status
    handled = not value or value == status.last_handled_heal or names.short_hash(value) in status.earlier_heals
    return "" if handled else value


def _with_token(status: Status, value: str) -> Status:
    last = [names.short_hash(status.last_handled_heal)] if status.last_handled_heal else []
    earlier = (*status.earlier_heals, *last)[-EARLIER_HEALS_KEPT:]
    return status.model_copy(update={"last_handled_heal": value, "earlier_heals": earlier})
