"""The first step: plan a namespace, and wake the profiles and servers whose lot has changed."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from mcp_operator.api import names
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import McpProfile
from mcp_operator.controller.context import ControllerContext, Key
from mcp_operator.controller.files.disk import DiskPaths
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.state import LoadedLayer, StateStore
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import config_map_data
from mcp_operator.kube.kinds import CONFIG_MAPS, PROFILES
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import Refusal, plan_namespace
from mcp_operator.render.files import profile_context, row_size
from mcp_operator.render.handwritten import Layer, read_layer

log = logging.getLogger(__name__)

T = TypeVar("T")


class NamespaceReconciler:
    def __init__(self, context: ControllerContext, memory: StateStore, runner: Runner, disk: DiskPaths) -> None:
        self._context = context
        self._memory = memory
        self._runner = runner
        self._disk = disk

    async def __call__(self, key: Key) -> None:
        context, namespace = self._context, key.namespace
        known = self._memory[namespace]
        await self._provide_default_profile(namespace)

        profiles = [p for p in context.profiles.in_namespace(namespace).values() if not p.metadata.deletion_timestamp]
        with context.reference_cache.reading(key, namespace) as objects:
            layers = {p.name: await self._hand_written(p, objects, known.hand_written.get(p.name)) for p in profiles}
        sites = [profile_context(p, self._runner.gateway_url(p), layers[p.name].layer) for p in profiles]
        servers = [s for s in context.servers.in_namespace(namespace).values() if not s.metadata.deletion_timestamp]
        plan = plan_namespace(servers, sites, row_size, known.plan)

        for name in _differing(known.plan.admissions, plan.admissions):
            context.enqueue_server(namespace, name)
        for name in {*_differing(known.plan.profiles, plan.profiles), *_differing(known.hand_written, layers)}:
            context.enqueue_profile(namespace, name)
        known.plan, known.hand_written = plan, layers

    async def _provide_default_profile(self, namespace: str) -> None:
        """By server-side apply of nothing, so that a user's own can be applied over it without a conflict."""
        context = self._context
        servers = context.servers.in_namespace(namespace).values()
        if context.profiles.get(namespace, names.DEFAULT_PROFILE) or not any(
            names.DEFAULT_PROFILE in server.spec.profiles for server in servers
        ):
            return
        empty = {"metadata": {"name": names.DEFAULT_PROFILE, "namespace": namespace}, "spec": {}}
        try:
            context.profiles.put(await context.kube.apply(PROFILES, empty), notify=False)
        except ApiError as error:
            if error.transient:
                raise
            log.warning("can't create the profile %s/%s: %s", namespace, names.DEFAULT_PROFILE, error)
            context.enqueue(Key("namespace", namespace), delay=5)

    async def _hand_written(
        self, profile: McpProfile, objects: NamespacedObjects, last: LoadedLayer | None
    ) -> LoadedLayer:
        try:
            content = await self._hand_written_content(profile, objects)
            return LoadedLayer(read_layer(content) if content is not None else Layer())
        except ReasonedError as error:
            message = f"The hand-written file of profile {profile.name} can't be read. {error.message}"
            return LoadedLayer(last.layer if last else Layer(), Refusal(error.reason, message))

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


def _differing(old: Mapping[str, T], new: Mapping[str, T]) -> list[str]:
    return [name for name in {**old, **new} if old.get(name) != new.get(name)]
