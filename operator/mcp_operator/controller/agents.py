"""Getting changed files to the agents that use them."""

import logging

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.controller.ownership import annotations_of
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.kinds import DEPLOYMENTS, PODS, STATEFUL_SETS, Kind

log = logging.getLogger(__name__)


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
