"""Writes a workload's objects, and reverts edits to them.

Comparing fields can't tell an edit from a default or from a webhook's change, and rewrites for ever. So each object
carries two fingerprints: of what was asked for, and of what was then stored. While both hold, nothing is written.
"""

import re
import secrets
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.contract.config import CONFIG_FILE
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.diagnosis import is_policy_denial, refusal
from mcp_operator.controller.runtime.pods.observed import (
    RESTARTED_AT,
    TEMPLATE_HASH,
    ObservedObject,
    pod_annotations,
    workload_key,
)
from mcp_operator.controller.runtime.pods.refresher import VolumeRefresher
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import encode_data, secret_data
from mcp_operator.kube.kinds import DEPLOYMENTS, NETWORK_POLICIES, SECRETS, SERVICES, Kind
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.workloads.deployment import deployment, fingerprint, install_fingerprint, pod_spec_fingerprint
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.network_policy import network_policy
from mcp_operator.workloads.service import service
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload

TOKEN_KEY = "token"
RETRY_SECONDS = 10  # for changes that no watch reports, such as a freed quota or a deleted foreign object
# Without it the API server would drop a mistyped field of a podTemplate in silence.
STRICT_VALIDATION = {"fieldManager": names.MANAGER, "fieldValidation": "Strict"}
# Where an invalid field of each kind comes from.
_SOURCES = {
    DEPLOYMENTS: "the spec, its podTemplate or the install's pod settings",
    NETWORK_POLICIES: "the install's pods.networkPolicies",
}


class WorkloadApplier:
    """Creates, updates and removes the generated objects. It never takes over an object that isn't the operator's."""

    def __init__(self, context: ControllerContext, workloads: WorkloadCache, settings: PodSettings) -> None:
        self._kube = context.kube
        self._events = context.events
        self._workloads = workloads
        self._settings = settings
        self._install = install_fingerprint(settings)
        self._refresher = VolumeRefresher(context.kube, workloads)

    async def token(self, workload: Workload, objects: NamespacedObjects) -> str:
        """The token in the workload's Secret, or a new one."""
        found = await objects.get(SECRETS, workload.name)
        self._check_ours(workload, SECRETS, found)
        kept = secret_data(found).get(TOKEN_KEY, b"")
        return kept.decode() if re.fullmatch(rb"[0-9a-f]{64}", kept) else secrets.token_hex(32)

    async def apply(
        self,
        workload: Workload,
        objects: NamespacedObjects,
        token: str,
        files: Mapping[str, bytes],
        pod: Body,
        replicas: int = 1,
        annotations: Mapping[str, str] | None = None,
    ) -> None:
        """Creates or updates all of the workload's objects, or raises ReasonedError."""
        sources = {names.POD_SPEC: pod_spec_fingerprint(workload), names.INSTALL: self._install}
        wanted = await self._network_objects(workload)
        wanted[DEPLOYMENTS] = deployment(workload, pod, replicas, {**sources, **(annotations or {})})
        stale = await self._stale(workload, wanted)
        # First, so that running pods get the new configuration even if a write fails.
        await self.configure(workload, objects, token, files)
        await self._write_all(workload, stale, wanted)

    async def configure(
        self, workload: Workload, objects: NamespacedObjects, token: str, files: Mapping[str, bytes]
    ) -> None:
        """Writes the workload's Secret, and gets it into the pods that run."""
        version = await self._apply_secret(workload, objects, {TOKEN_KEY: token.encode(), **files})
        if CONFIG_FILE in files:
            await self._refresher.refresh(workload, version)

    async def hold(self, workload: Workload, replicas: int = 1) -> None:
        """Leaves the Deployment's pod template as it is, and keeps its replicas, Service and NetworkPolicy current."""
        known = self._workloads.deployment(workload)
        patch: Body = {}
        if known and known.replicas != replicas:
            patch["spec"] = {"replicas": replicas}
        if known and not known.pod_spec:
            source = "outdated" if known.is_edited_by(workload) else pod_spec_fingerprint(workload)
            patch["metadata"] = {"annotations": {names.POD_SPEC: source}}
        if patch:
            written = await self._kube.patch(DEPLOYMENTS, workload.namespace, workload.name, patch)
            self._workloads.objects[DEPLOYMENTS].put(written, notify=False)
        wanted = await self._network_objects(workload)
        await self._write_all(workload, await self._stale(workload, wanted), wanted)

    async def _network_objects(self, workload: Workload) -> dict[Kind, Body]:
        wanted = {SERVICES: service(workload, self._selector(workload))}
        if self._settings.network_policies.enabled:
            return {NETWORK_POLICIES: network_policy(workload, self._settings), **wanted}
        await self._remove(workload, NETWORK_POLICIES)
        return wanted

    def _selector(self, workload: Workload) -> dict[str, str]:
        """A pod from before there were slots has only its ReplicaSet's label to tell it from the other slot's."""
        known = self._workloads.deployment(workload)
        if workload.component == "server" and known and not known.has_slot_label:
            for pod in self._workloads.current_pods(workload):
                return workload.labels | {TEMPLATE_HASH: pod.template_hash}
        return workload.slot_labels

    async def _stale(self, workload: Workload, wanted: Mapping[Kind, Body]) -> dict[Kind, Body | None]:
        return {
            kind: await self._fetch(workload, kind) for kind in wanted if not self._is_current(workload, kind, wanted)
        }

    async def _write_all(
        self, workload: Workload, stale: Mapping[Kind, Body | None], wanted: Mapping[Kind, Body]
    ) -> None:
        for kind, found in stale.items():
            with self._as_reasoned_error(workload, kind):
                await self._write(workload, kind, found, wanted[kind])

    async def apply_object(self, workload: Workload, kind: Kind, wanted: Body | None) -> None:
        """An object that only some workloads have. None removes it."""
        if wanted is None:
            await self._remove(workload, kind)
        elif not self._is_current(workload, kind, {kind: wanted}):
            with self._as_reasoned_error(workload, kind):
                await self._write(workload, kind, await self._fetch(workload, kind), wanted)

    async def remove(self, workload: Workload, objects: NamespacedObjects) -> None:
        """The Secret goes first: the watched objects are all that tells a restarted operator to look for it."""
        if not any(informer.get(workload.namespace, workload.name) for informer in self._workloads.objects.values()):
            return
        secret = await objects.get(SECRETS, workload.name)
        if secret and _is_ours(workload, secret):
            await objects.delete(SECRETS, secret)
        for kind in reversed(self._workloads.objects):
            await self._remove(workload, kind)

    async def _remove(self, workload: Workload, kind: Kind) -> None:
        """One that was restored from a backup has no owner, so garbage collection would never remove it."""
        known = self._workloads.objects[kind].get(workload.namespace, workload.name)
        if not known:
            return
        is_labelled = known.workload == workload_key(workload.namespace, workload.labels)
        if workload.owner.metadata.uid in known.owners or (is_labelled and not known.owners):
            await self._kube.delete(kind, workload.namespace, workload.name, preconditions={"uid": known.uid})

    def _is_current(self, workload: Workload, kind: Kind, wanted: Mapping[Kind, Body]) -> bool:
        known = self._workloads.objects[kind].get(workload.namespace, workload.name)
        return known is not None and known.wanted == fingerprint(wanted[kind]) and known.actual == known.stored

    async def _fetch(self, workload: Workload, kind: Kind) -> Body | None:
        """The watch shows neither a foreign object nor one of ours whose labels were stripped."""
        found = await self._kube.get(kind, workload.namespace, workload.name)
        self._check_ours(workload, kind, found)
        return found

    async def _apply_secret(self, workload: Workload, objects: NamespacedObjects, data: Mapping[str, bytes]) -> str:
        found = await objects.get(SECRETS, workload.name)
        self._check_ours(workload, SECRETS, found)
        labels = (found["metadata"].get("labels", {}) if found else {}) | workload.slot_labels
        wanted = {"metadata": workload.metadata | {"labels": labels}, "data": encode_data(data)}
        with self._as_reasoned_error(workload, SECRETS):
            await objects.save(SECRETS, found, wanted)
        saved = await objects.get(SECRETS, workload.name)
        return str(saved["metadata"]["resourceVersion"]) if saved else ""

    async def _write(self, workload: Workload, kind: Kind, found: Body | None, wanted: Body) -> None:
        body = {"apiVersion": kind.api_version, "kind": kind.name, **(_updated(found, wanted) if found else wanted)}
        path = kind.path(workload.namespace, workload.name if found else "")
        written = await self._kube.request("PUT" if found else "POST", path, body, query=STRICT_VALIDATION)

        after = ObservedObject.parse(written)
        marks = {names.WANTED: fingerprint(wanted), names.STORED: after.actual}
        if (after.wanted, after.stored) != tuple(marks.values()):
            patch = {"metadata": {"uid": after.uid, "annotations": marks}}
            written = await self._kube.patch(kind, workload.namespace, workload.name, patch)
        self._workloads.objects[kind].put(written, notify=False)

        if found and after.wanted == marks[names.WANTED] and ObservedObject.parse(found).actual != after.actual:
            message = f"The {kind.name} {workload.name} was edited, and has been put back. Edit this resource instead."
            occasion = found["metadata"]["resourceVersion"]
            await self._events.warning(workload.owner, "WorkloadRestored", message, occasion=occasion)

    def _check_ours(self, workload: Workload, kind: Kind, found: Body | None) -> None:
        if found and not _is_ours(workload, found):
            self._workloads.recheck(workload, RETRY_SECONDS)
            raise ReasonedError(
                Reason.POD_NOT_READY,
                f"There is a {kind.name} {workload.name} that isn't the operator's, and it is never taken over. "
                f"Remove it, or give this {workload.owner.kind} another name.",
            )

    @contextmanager
    def _as_reasoned_error(self, workload: Workload, kind: Kind) -> Iterator[None]:
        try:
            yield
        except ApiError as error:
            if error.status == 403 or is_policy_denial(error.message):
                self._workloads.recheck(workload, RETRY_SECONDS)
                problem = refusal(f"The {kind.name} {workload.name}", error.message, has_template=kind == DEPLOYMENTS)
                raise ReasonedError(Reason.POD_NOT_READY, f"{problem.message} ({problem.detail})") from error
            if error.status in (400, 413, 422):
                message = f"The API server refuses the {kind.name}. Correct {_SOURCES.get(kind, 'the spec')}: {error}"
                raise ReasonedError(Reason.INVALID_INPUT, message) from error
            raise


def _is_ours(workload: Workload, found: Body) -> bool:
    """By its owner, or by its labels: a restore from backup gives the owner another uid."""
    metadata, owner = found["metadata"], workload.owner
    if controllers := [each for each in metadata.get("ownerReferences", []) if each.get("controller")]:
        # Other operators have a kind named McpServer too.
        group = controllers[0]["apiVersion"].partition("/")[0]
        return [group, controllers[0]["kind"], controllers[0]["name"]] == [names.GROUP, owner.kind, owner.name]
    return bool(workload.labels.items() <= metadata.get("labels", {}).items())


def _updated(found: Body, wanted: Body) -> Body:
    """Keeps other tools' labels and annotations, and a `kubectl rollout restart`, whose loss would restart it again."""
    labels = found["metadata"].get("labels", {}) | wanted["metadata"]["labels"]
    annotations = found["metadata"].get("annotations", {}) | wanted["metadata"].get("annotations", {})
    spec = wanted["spec"]
    if restarted := pod_annotations(found).get(RESTARTED_AT):
        spec = spec | {"template": merge(spec["template"], {"metadata": {"annotations": {RESTARTED_AT: restarted}}})}
    return {
        "metadata": found["metadata"] | wanted["metadata"] | {"labels": labels, "annotations": annotations},
        "spec": spec,
    }
