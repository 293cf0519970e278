"""Why a pod isn't running, in plain words.

A status is written from these, so they leave out what changes at each retry: pod names, counts and back-off times.
"""

import re
from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.workloads.entrypoint import ENTRYPOINT_CONTAINER

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}
_START_FAILURES = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
_POLICY_DENIAL = re.compile(r"admission webhook \S+ denied the request|ValidatingAdmissionPolicy .* denied request")
_PULL_PREAMBLE = re.compile(r'^(Back-off pulling image "[^"]*"(: )?)?(ErrImagePull: )?')


@dataclass(frozen=True)
class PodProblem:
    message: str  # what is wrong, and what to do
    detail: str = ""  # Kubernetes' own words


@dataclass(frozen=True)
class Crash:
    """Where to ask for the log of a container that exited."""

    container: str
    container_id: str
    previous: bool


def deployment_problem(deployment: Body) -> PodProblem | None:
    """Of its current spec. Its conditions go on describing an earlier one for a while."""
    status = deployment.get("status", {})
    if status.get("observedGeneration") != deployment["metadata"].get("generation"):
        return None
    conditions = {each["type"]: each for each in status.get("conditions") or []}
    if conditions.get("ReplicaFailure", {}).get("status") == "True":
        return refusal("The pod", conditions["ReplicaFailure"].get("message", ""), has_template=True)
    progress = conditions.get("Progressing", {})
    # With Recreate, a ReplicaSet's timeout stays until its pod has stopped and the next ReplicaSet is made.
    is_outdated = progress.get("message", "").startswith("ReplicaSet") and not status.get("updatedReplicas")
    if progress.get("reason") == "ProgressDeadlineExceeded" and not is_outdated:
        return PodProblem(
            "The pod hasn't become ready in five minutes. `kubectl describe pod` shows what it waits for."
        )
    return None


def is_policy_denial(message: str) -> bool:
    """An admission policy chooses its own HTTP status, so only the message tells its denial from an invalid object."""
    return bool(_POLICY_DENIAL.search(message))


def refusal(what: str, message: str, *, has_template: bool) -> PodProblem:
    """Why the API server didn't admit an object. `has_template` says whether the podTemplate goes into it."""
    detail = re.sub(r'^\S+ "[^"]*" is forbidden: ', "", message)
    or_template = ", or change the podTemplate" if has_template else ""
    if "because it is being terminated" in detail:
        why = "can't be created, because its namespace is being deleted."
    elif re.match(r'User "[^"]*" cannot ', detail):
        why = "can't be written with the operator's role. Give it the rules that the chart has."
    elif "violates PodSecurity" in detail:
        why = "breaks the namespace's Pod Security level. Correct the podTemplate."
    elif re.search(r"(exceeded|failed|insufficient) quota", detail):
        why = f"doesn't fit the namespace's quota. Raise it{or_template}."
    else:
        why = f"was refused by the API server. Correct the policy at fault{or_template}."
    return PodProblem(f"{what} {why}", detail)


def pod_problem(pod: Body) -> PodProblem | None:
    for condition in pod.get("status", {}).get("conditions", []):
        if condition.get("reason") == "Unschedulable":
            return _scheduling_problem(condition.get("message", "").partition(". ")[0])
    return next(filter(None, map(_container_problem, _unready_containers(pod))), None)


def event_problem(event: Body) -> PodProblem | None:
    detail = event.get("message", "")
    if event.get("reason") in ("FailedMount", "FailedAttachVolume", "FailedMapVolume"):
        message = "A volume of the pod can't be mounted. Create what it refers to, or correct the podTemplate."
        return PodProblem(message, detail)
    if event.get("reason") == "FailedCreatePodSandBox":
        message = "The node can't set the pod up. Check its network plugin, and the podTemplate's runtimeClassName."
        return PodProblem(message, re.sub(r' "[0-9a-f]{64}"', "", detail))
    return None


def last_crash(pod: Body) -> Crash | None:
    for container in _unready_containers(pod):
        if ending := _ending(container):
            return Crash(container["name"], ending.get("containerID", ""), "terminated" not in container["state"])
    return None


def _scheduling_problem(detail: str) -> PodProblem:
    if re.search(r"(?i)persistentvolumeclaim", detail):
        message = (
            "A PersistentVolumeClaim of the pod is missing, unbound or in use. "
            "Check it, and its claimName in the podTemplate."
        )
    elif "volume" in detail.lower():
        message = "No node can run the pod with its volumes. Check their zones, and the podTemplate's scheduling."
    elif "Insufficient" in detail:
        message = "No node can run the pod. Lower its resources or loosen its scheduling in the podTemplate."
    elif "Too many pods" in detail:
        message = "No node can run the pod: each that suits it is full. Add a node, or remove pods."
    elif "free ports" in detail:
        message = "No node can run the pod: its hostPort is taken. Change that in the podTemplate, or add a node."
    else:
        message = "No node can run the pod. Check the podTemplate's nodeSelector, affinity and tolerations."
    return PodProblem(message, detail)


def _unready_containers(pod: Body) -> list[Body]:
    status = pod.get("status", {})
    containers = [*status.get("initContainerStatuses", []), *status.get("containerStatuses", [])]
    return [container for container in containers if not container["ready"]]


def _ending(container: Body) -> Body | None:
    return container["state"].get("terminated") or container.get("lastState", {}).get("terminated") or None


def _container_problem(container: Body) -> PodProblem | None:
    name, waiting, ending = container["name"], container["state"].get("waiting", {}), _ending(container) or {}
    if waiting.get("reason") in _PULL_FAILURES:
        message = f"The image {container['image']} can't be pulled. Check its name, and the pod's imagePullSecrets."
        return PodProblem(message, _PULL_PREAMBLE.sub("", waiting.get("message", "")))
    if waiting.get("reason") in _START_FAILURES or ending.get("reason") == "StartError":
        message = f"The container {name} can't be started. Check the command, the image and the podTemplate."
        return PodProblem(message, ending.get("message") or waiting.get("message", ""))
    if ending.get("reason") == "OOMKilled":
        return PodProblem(
            f"The container {name} ran out of memory. Raise its resources.limits.memory in the podTemplate."
        )
    if ending.get("exitCode") and name == ENTRYPOINT_CONTAINER:
        return PodProblem(
            "The image's entrypoint can't be read from its registry. "
            "Set spec.command, or check spec.image and the podTemplate's imagePullSecrets."
        )
    if ending:
        return PodProblem(f"The container {name} keeps exiting, with code {ending['exitCode']}. Its log says why.")
    return None
