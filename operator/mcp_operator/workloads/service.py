"""The Service of a workload."""

from mcp_operator.api.base import Body
from mcp_operator.workloads.workload import Workload


def service(workload: Workload, selector: dict[str, str] | None = None) -> Body:
    port = {"name": "mcp", "appProtocol": "http", "port": workload.port, "targetPort": workload.port}
    # Any gateway replica serves any agent, but only the one that has a call can cancel it.
    affinity = "ClientIP" if workload.component == "gateway" else "None"
    return {
        "metadata": workload.metadata,
        "spec": {"selector": selector or workload.pod_labels, "ports": [port], "sessionAffinity": affinity},
    }
