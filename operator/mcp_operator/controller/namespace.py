"""The reconciler of a namespace: it plans which server gets which row in which profile."""

import logging
from pathlib import Path

from mcp_operator.api import names
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.files.disk import DiskPaths
from mcp_operator.controller.keys import Key
from mcp_operator.controller.result import Done, Requeue, Result
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.state import LoadedLayer
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import config_map_data
from mcp_operator.kube.kinds import CONFIG_MAPS, PROFILES
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import Refusal, plan_namespace
from mcp_operator.render.files import profile_context, row_size
from mcp_operator.render.handwritten import Layer, read_layer

log = logging.getLogger(__name__)

RETRY_SECONDS = 5.0


class NamespaceReconciler:
    def __init__(self, context: ControllerContext, runner: Runner, disk: DiskPaths) -> None:
        self._context = context
        self._state = context.state
        self._runner = runner
        self._disk = disk

    async def __call__(self, key: Key) -> Result:
        state, namespace = self._state, key.namespace
        known = state.namespace(namespace)
        has_default = await self._provide_default_profile(namespace)

        profiles = [p for p in state.profiles.in_namespace(namespace).values() if not p.metadata.deletion_timestamp]
        with self._context.reference_cache.reading(key, namespace) as objects:
            layers = {p.name: await self._hand_written(p, objects, known.layers.get(p.name)) for p in profiles}
        contexts = [profile_context(p, self._runner.gateway_status(p).url, layers[p.name].layer) for p in profiles]
        servers = [s for s in state.servers.in_namespace(namespace).values() if not s.metadata.deletion_timestamp]
        state.set_plan(namespace, plan_namespace(servers, contexts, row_size, known.plan), layers)
        unread = any(each.fault and each.fault.reason == Reason.RECONCILE_FAILED for each in layers.values())
        return Requeue(after=RETRY_SECONDS) if unread or not has_default else Done()

    async def _provide_default_profile(self, namespace: str) -> bool:
        """Creates the default profile if a server needs it. False if that was refused.

        It is a server-side apply of no fields, so that a user's own can be applied over it without a conflict.
        """
        state = self._state
        servers = state.servers.in_namespace(namespace).values()
        if state.profiles.get(namespace, names.DEFAULT_PROFILE) or not any(
            names.DEFAULT_PROFILE in each.spec.profiles and not each.metadata.deletion_timestamp for each in servers
        ):
            return True
        empty = {"metadata": {"name": names.DEFAULT_PROFILE, "namespace": namespace}, "spec": {}}
        try:
            state.profiles.put(await self._context.kube.apply(PROFILES, empty), notify=False)
        except ApiError as error:
            if error.namespace_terminating:  # it is planned all the same, so that its deleted servers are stopped
                return False
            if error.transient:
                raise
            log.warning("can't create the profile %s/%s: %s", namespace, names.DEFAULT_PROFILE, error)
            return False
        return True

    async def _hand_written(
        self, profile: McpProfile, objects: NamespacedObjects, last: LoadedLayer | None
    ) -> LoadedLayer:
        try:
            content = await self._hand_written_content(profile, objects)
            return LoadedLayer(read_layer(content) if content is not None else Layer())
        except ReasonedError as error:
            reason, cause = error.reason, error.message
        except ApiError as error:  # it concerns this profile, and must not leave the namespace without a plan
            if error.transient:
                raise
            reason, cause = Reason.RECONCILE_FAILED, error.message
        message = f"The hand-written file of profile {profile.name} can't be read. {cause}"
        return LoadedLayer(last.layer if last else Layer(), Refusal(reason, message))

    async def _hand_written_content(self, profile: McpProfile, objects: NamespacedObjects) -> bytes | None:
        if path := self._disk.hand_written.get((profile.namespace, profile.name)):
            return _read_file(path)
        reference = profile.spec.hand_written.config_map_key_ref
        if not reference:
            return None
        content = config_map_data(await objects.get(CONFIG_MAPS, reference.name)).get(reference.key)
        if content is None:
            fault = f"There is no ConfigMap {reference.name} with the key {reference.key}."
            raise ReasonedError(Reason.UNRESOLVED_REFERENCE, f"{fault} Create it, or correct spec.handWritten.")
        return content


def _read_file(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        message = f"{path.name}: {error.strerror}. Restore the file, or correct --hand-written."
        raise ReasonedError(Reason.UNRESOLVED_REFERENCE, message) from error
