"""Notifies agents that their files or their environment have changed: pods are refreshed, and workloads restarted."""

import json
import logging
from collections.abc import Iterator, Set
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
    # The gateway's URL is in the files too. An earlier release's Secret lacks it, and adding it must restart no agent.
    data = {key: value for key, value in (env_secret or {}).get("data", {}).items() if key != names.URL_VARIABLE}
    return names.short_hash(f"{files_revision} {json.dumps(data, sort_keys=True)}", 16) if files_revision else ""


def environment_revision(agent_secret: Body | None) -> str:
    """A hash of an McpAgent's Secret. Its uid salts it, as there may be no token to do that."""
    secret = agent_secret or {"metadata": {}}
    return names.short_hash(json.dumps([secret["metadata"].get("uid"), secret.get("data")], sort_keys=True), 16)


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


async def restart_workloads(profile: McpProfile, kube: KubeClient, secrets: Set[str] = frozenset()) -> None:
    """Those that follow the profile. With `secrets`, only those among them that use one of these."""
    for kind in (DEPLOYMENTS, STATEFUL_SETS):
        for workload in await _list(kube, kind, profile, whole=bool(secrets)):
            followed = annotations_of(workload).get(names.RESTART_ON_CHANGE, "").replace(",", " ").split()
            if profile.name in followed and (not secrets or not secrets.isdisjoint(_secrets_used(workload))):
                await _patch(kube, kind, workload, {"spec": {"template": _bump()}})


def _secrets_used(workload: Body) -> Iterator[str]:
    pod = workload["spec"]["template"]["spec"]
    for container in (*pod.get("initContainers", ()), *pod["containers"]):
        yield from (source.get("secretRef", {}).get("name") for source in container.get("envFrom", ()))
        yield from (each.get("valueFrom", {}).get("secretKeyRef", {}).get("name") for each in container.get("env", ()))
    for volume in pod.get("volumes", ()):
        yield volume.get("secret", {}).get("secretName")
        yield from (source.get("secret", {}).get("name") for source in volume.get("projected", {}).get("sources") or ())


def _bump() -> Body:
    return {"metadata": {"annotations": {names.CHANGED_AT: timestamp(precise=True)}}}


async def _list(
    kube: KubeClient, kind: Kind, profile: McpProfile, labels: str = "", *, whole: bool = False
) -> list[Body]:
    try:
        return await kube.list_all(kind, profile.namespace, labels=labels, metadata_only=not whole)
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
