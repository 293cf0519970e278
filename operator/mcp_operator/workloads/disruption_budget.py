"""The PodDisruptionBudget of a gateway, so that draining nodes never evicts all of its replicas at once."""

from mcp_operator.api.base import Body
from mcp_operator.workloads.workload import Workload


def disruption_budget(workload: Workload, replicas: int) -> Body | None:
    """None for a single replica, which a budget could protect only by blocking the drain."""
    if replicas < 2:
        return None
    return {
        "metadata": workload.metadata,
        "spec": {
            "selector": {"matchLabels": workload.labels},
            "maxUnavailable": 1,
            "unhealthyPodEvictionPolicy": "AlwaysAllow",
        },
    }
