"""The fields that are cached of each generated object and pod. A change to any other field enqueues nothing."""

from dataclasses import dataclass
from datetime import datetime
from typing import Self

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.controller.runtime.pods.diagnosis import (
    Crash,
    PodProblem,
    deployment_problem,
    last_crash,
    pod_problem,
)
from mcp_operator.workloads.deployment import fingerprint, pod_spec_fingerprint, process_fingerprint
from mcp_operator.workloads.workload import SLOTS, Workload

RESTARTED_AT = "kubectl.kubernetes.io/restartedAt"
TEMPLATE_HASH = "pod-template-hash"

WorkloadKey = tuple[str, str, str]  # the namespace, component and owner label that a workload's objects and pods share


def workload_key(namespace: str, labels: dict[str, str]) -> WorkloadKey:
    return namespace, labels.get(names.COMPONENT, ""), labels.get(names.OWNER, "")


@dataclass(frozen=True, slots=True)
class ObservedObject:
    """A Deployment, Service, NetworkPolicy or PodDisruptionBudget."""

    workload: WorkloadKey
    name: str
    uid: str
    owners: tuple[str, ...]
    wanted: str  # the fingerprint of what the operator last asked for
    stored: str  # and of what the API server made of that, with its defaults and its webhooks' changes
    actual: str
    pod_revision: str
    available: bool
    problem: PodProblem | None
    replicas: int
    has_slot_label: bool  # false for the pods of a Deployment from before there were slots
    process: str
    # The operator's labels and annotations of these names.
    pod_spec: str
    install: str
    replaces: str
    update: str
    update_to: str

    @classmethod
    def parse(cls, body: Body) -> Self:
        metadata = body["metadata"]
        annotations, template = metadata.get("annotations", {}), body["spec"].get("template")
        return cls(
            workload=workload_key(metadata["namespace"], metadata.get("labels", {})),
            name=metadata["name"],
            uid=metadata["uid"],
            owners=tuple(owner["uid"] for owner in metadata.get("ownerReferences", [])),
            wanted=annotations.get(names.WANTED, ""),
            stored=annotations.get(names.STORED, ""),
            actual=_fingerprint_as_stored(body),
            pod_revision=pod_annotations(body).get(names.REVISION, ""),
            available=bool(body.get("status", {}).get("availableReplicas")),
            problem=deployment_problem(body),
            replicas=body["spec"].get("replicas", 0),
            has_slot_label=bool(template) and names.SLOT in template["metadata"].get("labels", {}),
            process=process_fingerprint(template) if template else "",
            pod_spec=annotations.get(names.POD_SPEC, ""),
            install=annotations.get(names.INSTALL, ""),
            replaces=annotations.get(names.REPLACES, ""),
            update=metadata.get("labels", {}).get(names.UPDATE, ""),
            update_to=annotations.get(names.UPDATE_TO, ""),
        )

    def is_edited_by(self, workload: Workload) -> bool:
        """Whether the workload's resource asks for another pod than when this Deployment was written."""
        if self.pod_spec:
            return self.pod_spec != pod_spec_fingerprint(workload)
        owner = workload.owner  # an earlier release wrote it, from the spec that the status describes
        assert isinstance(owner, McpServer | McpProfile)
        return owner.status.observed_generation != owner.metadata.generation


@dataclass(frozen=True, slots=True)
class ObservedPod:
    """A pod of a gateway or a server."""

    workload: WorkloadKey
    name: str
    uid: str
    slot: str
    template_hash: str
    revision: str
    refreshed: str
    address: str
    ready: bool
    since: float | None  # when it became ready, or if it isn't, when its containers started
    restarts: int
    creating: bool  # it has a node, and none of its containers has started
    leaving: bool
    terminating: bool  # it is leaving, and its containers may still run
    problem: PodProblem | None
    crash: Crash | None

    @classmethod
    def parse(cls, body: Body) -> Self:
        metadata, status = body["metadata"], body.get("status", {})
        annotations = metadata.get("annotations", {})
        readiness: Body = next((each for each in status.get("conditions", []) if each["type"] == "Ready"), {})
        ready = readiness.get("status") == "True"
        deleted, finished = "deletionTimestamp" in metadata, status.get("phase") in ("Failed", "Succeeded")
        return cls(
            workload=workload_key(metadata["namespace"], metadata["labels"]),
            name=metadata["name"],
            uid=metadata["uid"],
            slot=metadata["labels"].get(names.SLOT, SLOTS[0]),
            template_hash=metadata["labels"].get(TEMPLATE_HASH, ""),
            revision=annotations.get(names.REVISION, ""),
            refreshed=annotations.get(names.CONFIGURED, ""),
            address=status.get("podIP", ""),
            ready=ready,
            since=_latest([readiness.get("lastTransitionTime")] if ready else _starts(status)),
            restarts=sum(each["restartCount"] for each in status.get("containerStatuses", [])),
            creating=bool(body["spec"].get("nodeName")) and not _has_containers(status),
            leaving=deleted or finished,
            terminating=deleted and not finished,
            problem=None if ready else pod_problem(body),
            crash=None if ready else last_crash(body),
        )


def pod_annotations(deployment: Body) -> dict[str, str]:
    annotations: dict[str, str] = deployment["spec"].get("template", {}).get("metadata", {}).get("annotations", {})
    return annotations


def _has_containers(status: Body) -> bool:
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    return any(each.get("containerID") for each in containers)


def _starts(status: Body) -> list[str | None]:
    return [each["state"].get("running", {}).get("startedAt") for each in status.get("containerStatuses", [])]


def _latest(times: list[str | None]) -> float | None:
    return datetime.fromisoformat(max(filter(None, times))).timestamp() if times and all(times) else None


def _fingerprint_as_stored(body: Body) -> str:
    """`kubectl rollout restart` is not an edit, and neither is another tool's label."""
    metadata, spec = body["metadata"], body["spec"]
    if template := spec.get("template"):
        annotations = {key: value for key, value in pod_annotations(body).items() if key != RESTARTED_AT}
        spec = spec | {"template": template | {"metadata": template["metadata"] | {"annotations": annotations}}}
    labels = [metadata.get("labels", {}).get(label) for label in (names.MANAGED_BY, names.COMPONENT, names.OWNER)]
    return fingerprint({"spec": spec, "labels": labels, "owners": metadata.get("ownerReferences")})
