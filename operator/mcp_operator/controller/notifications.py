"""Notifies agents that their files or their environment have changed: pods are refreshed, and workloads restarted."""

import json
import logging
from dataclasses import dataclass
from time import monotonic

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.controller.ownership import annotations_of
from mcp_operator.controller.runtime.pods.refresher import REPEAT_SECONDS
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.kinds import DEPLOYMENTS, PODS, STATEFUL_SETS, Kind

log = logging.getLogger(__name__)


def agents_revision(files_revision: str, env_secret: Body | None) -> str:
    """One hash of all that agents read, or "" before the first write. The gateway's token in the Secret salts it."""
    environment = json.dumps((env_secret or {}).get("data", {}), sort_keys=True)
    return names.short_hash(f"{files_revision} {environment}", 16) if files_revision else ""


@dataclass
class AgentNotifier:
    """For one profile. `revision` is kept in its status, so a change made while the operator was down is noticed."""

    revision: str
    rewrites: int = 0  # an overwritten edit changes what agents read, though not the revision
    repeat_at: float = 0

    async def notify(self, kube: KubeClient, profile: McpProfile, revision: str, rewrites: int) -> float | None:
        """Returns the seconds until it must be called again, if it must.

        Pods are changed twice, because the kubelet may see the first change before it sees the new file.
        """
        if self.revision and (revision, rewrites) != (self.revision, self.rewrites):
            await refresh_pods(profile, kube)
            await restart_workloads(profile, kube)
            self.repeat_at = monotonic() + REPEAT_SECONDS
        self.revision, self.rewrites = revision, rewrites
        if (wait := self.repeat_at - monotonic()) > 0:
            return wait
        if self.repeat_at:
            await refresh_pods(profile, kube)
            self.repeat_at = 0
        return None


async def refresh_pods(profile: McpProfile, kube: KubeClient) -> None:
    """Any change to a pod makes the kubelet refresh its volumes at once, where it would take up to a minute."""
    for pod in await _list(kube, PODS, profile, labels=names.selector({names.PROFILE: profile.name})):
        await _patch(kube, PODS, pod, _bump())


async def restart_workloads(profile: McpProfile, kube: KubeClient) -> None:
    for kind in (DEPLOYMENTS, STATEFUL_SETS):
        for workload in await _list(kube, kind, profile):
            followed = annotations_of(workload).get(names.RESTART_ON_CHANGE, "").replace(",", " ").split()
            if profile.name in followed:
                await _patch(kube, kind, workload, {"spec": {"template": _bump()}})


def _bump() -> Body:
    return {"metadata": {"annotations": {names.CHANGED_AT: timestamp(precise=True)}}}


async def _list(kube: KubeClient, kind: Kind, profile: McpProfile, labels: str = "") -> list[Body]:
    try:
        return await kube.list_all(kind, profile.namespace, labels=labels, metadata_only=True)
    except ApiError as error:
        _unless_transient(error, f"{kind.plural} in {profile.namespace}")
        return []


async def _patch(kube: KubeClient, kind: Kind, found: Body, patch: Body) -> None:
    namespace, name = found["metadata"]["namespace"], found["metadata"]["name"]
    try:
        await kube.patch(kind, namespace, name, patch)
    except ApiError as error:
        if error.status != 404:
            _unless_transient(error, f"{kind.name} {namespace}/{name}")


def _unless_transient(error: ApiError, whom: str) -> None:
    """An agent that can't be told still gets its file from the kubelet, so that must not hold up the profile."""
    if error.transient:
        raise error
    log.warning("can't tell %s that the files changed: %s", whom, error)
