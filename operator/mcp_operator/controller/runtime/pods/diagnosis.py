"""Why a pod isn't running, in plain words.

A status is written from these, so they leave out what changes at each retry: pod names, counts and back-off times.
"""

import re
from dataclasses import dataclass

from mcp_operator.api.base import Body
from mcp_operator.workloads.entrypoint import ENTRYPOINT_CONTAINER

_PULL_FAILURES = {"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName", "ImageInspectError"}
_START_FAILURES = {"CreateContainerConfigError", "CreateContainerError", "RunContainerError"}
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
    conditions = {each["type"]: each for each in deployment.get("status", {}).get("conditions") or []}
    if conditions.get("ReplicaFailure", {}).get("status") == "True":
        return refusal("The pod", conditions["ReplicaFailure"].get("message", ""))
    if conditions.get("Progressing", {}).get("reason") == "ProgressDeadlineExceeded":
        return PodProblem(
            "The pod hasn't become ready in five minutes. `kubectl describe pod` shows what it waits for."
        )
    return None


def refusal(what: str, message: str) -> PodProblem:
    detail = re.sub(r'^\S+ "[^"]*" is forbidden: ', "", message)
    if "violates PodSecurity" in detail:
        return PodProblem(f"{what} breaks the namespace's Pod Security level. Correct the podTemplate.", detail)
    if "quota" in detail:
        return PodProblem(f"{what} doesn't fit the namespace's quota. Raise it, or change the podTemplate.", detail)
    return PodProblem(f"{what} was refused by the API server. Correct the podTemplate, or the policy at fault.", detail)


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
