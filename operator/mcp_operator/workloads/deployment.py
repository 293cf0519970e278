"""The Deployment of a workload."""

import orjson

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.workloads.merge import merge
from mcp_operator.workloads.workload import Workload

SETTLE_SECONDS = 3  # for a Service's route to a new pod to reach every node, and for a gateway to try it
START_SECONDS = 300

# A server may hold a volume or a login that two can't share. A gateway must never be missing.
_STRATEGIES = {
    "server": {"type": "Recreate"},
    "gateway": {"type": "RollingUpdate", "rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}},
}


def deployment(workload: Workload, pod: Body, replicas: int = 1) -> Body:
    return {
        "metadata": workload.metadata,
        "spec": {
            "replicas": replicas,
            "revisionHistoryLimit": 1,
            "minReadySeconds": SETTLE_SECONDS,
            "progressDeadlineSeconds": START_SECONDS,
            "selector": {"matchLabels": workload.labels},
            "strategy": _STRATEGIES[workload.component],
            "template": merge(pod, {"metadata": {"annotations": {names.REVISION: fingerprint(pod)}}}),
        },
    }


def fingerprint(body: Body) -> str:
    return names.short_hash(orjson.dumps(body, option=orjson.OPT_SORT_KEYS).decode(), 16)
