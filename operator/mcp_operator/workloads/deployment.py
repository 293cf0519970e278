"""The Deployment of a workload."""

import orjson

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import SLOTS, Workload

SETTLE_SECONDS = 3  # for a Service's route to a new pod to reach every node, and for a gateway to try it
START_SECONDS = 300

# Where a server's versions may overlap, each has its own Deployment. A gateway must never be missing.
_STRATEGIES = {
    "server": {"type": "Recreate"},
    "gateway": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
}


def deployment(workload: Workload, pod: Body, replicas: int, annotations: dict[str, str]) -> Body:
    # A selector is immutable, and the first slot's was made without the slot label.
    selector = workload.labels if workload.slot == SLOTS[0] else workload.slot_labels
    return {
        "metadata": workload.metadata | {"annotations": annotations},
        "spec": {
            "replicas": replicas,
            "revisionHistoryLimit": 1,
            "minReadySeconds": SETTLE_SECONDS,
            "progressDeadlineSeconds": START_SECONDS,
            "selector": {"matchLabels": selector},
            "strategy": _STRATEGIES[workload.component],
            "template": merge(pod, {"metadata": {"annotations": {names.REVISION: fingerprint(pod)}}}),
        },
    }


def pod_spec_fingerprint(workload: Workload) -> str:
    """Of what the resource itself asks of the pod. While that stays, a changed pod is the install's doing."""
    owner = workload.owner
    if isinstance(owner, McpProfile):
        return fingerprint(owner.spec.gateway.model_dump(include={"pod_template"}, exclude_defaults=True))
    assert isinstance(owner, McpServer)
    asked = owner.spec.model_dump(include={"image", "port", "pod_template"}, exclude_defaults=True)
    return fingerprint(asked | ({"entrypoint": True} if owner.spec.is_stdio and not owner.spec.command else {}))


def install_fingerprint(settings: PodSettings) -> str:
    """Of the install's settings that reach a pod."""
    return fingerprint(settings.model_dump(exclude={"max_concurrent_updates", "network_policies", "istio"}))


def process_fingerprint(pod: Body) -> str:
    """Of what a hosted server's pod runs. It is the same for a pod template as built and as stored."""
    main: Body = next((each for each in pod["spec"]["containers"] if each["name"] == "server"), {})
    values = pod["metadata"].get("annotations", {}).get(names.VALUES)
    return fingerprint({"values": values, **{field: main.get(field) for field in ("command", "args", "workingDir")}})


def fingerprint(body: Body) -> str:
    return names.short_hash(orjson.dumps(body, option=orjson.OPT_SORT_KEYS).decode(), 16)
