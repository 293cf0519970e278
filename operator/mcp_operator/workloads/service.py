"""The Service of a workload."""

from mcp_operator.api.base import Body
from mcp_operator.workloads.workload import Workload


def service(workload: Workload, selector: dict[str, str] | None = None) -> Body:
    port = {"name": "mcp", "appProtocol": "http", "port": workload.port, "targetPort": workload.port}
    # Any gateway replica serves any agent, but only the one that has a call can cancel it.
    affinity = "ClientIP" if workload.component == "gateway" else "None"
    return {
        "metadata": workload.metadata,
        "spec": {"selector": selector or workload.slot_labels, "ports": [port], "sessionAffinity": affinity},
    }


def headless_service(workload: Workload) -> Body:
    """Nothing dials it. Istio's sidecars use mTLS for a pod's own address only if a headless Service lists the pod.

    The port has no `appProtocol`, because Istio would then match requests by their Host and not by that address.
    """
    spec = {
        "clusterIP": "None",
        "selector": workload.labels,
        "ports": [{"name": "mcp", "port": workload.port}],
        "publishNotReadyAddresses": True,  # a replica that is draining still gets answers from the others
    }
    return {"metadata": workload.metadata, "spec": spec}
