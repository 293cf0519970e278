"""Scaling an idle server's Deployment to zero and back."""

from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import BridgeTarget, Upstream
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.servers import workload_at
from mcp_operator.controller.runtime.pods.version import ServerVersion
from mcp_operator.workloads.pod import can_overlap


def wanted_replicas(workloads: WorkloadCache, resolved: ResolvedServer, version: ServerVersion) -> int:
    """A scale-down is never taken back: until its pod is terminating, it isn't known whether that pod will stay."""
    spec, workload = resolved.server.spec, version.workload
    deployment = workloads.deployment(workload)
    if resolved.running is None:
        return 1 if deployment and deployment.replicas else 0
    if resolved.running and spec.idle_seconds and deployment and not deployment.replicas:
        may_overlap = spec.update_strategy != "Recreate" and can_overlap(version.pod)
        return 0 if workloads.pods(workload) or (workloads.terminating_pods(workload) and not may_overlap) else 1
    return int(resolved.running)


def may_connect(workloads: WorkloadCache, server: McpServer, upstream: Upstream) -> bool:
    """A Service with no ready pod routes to a terminating one, and may still do so just after the next is ready.

    A gateway may dial a bridge early, which saves the time that its configuration takes to arrive. A hosted server's
    connection is tied to its pod, and would be made twice.
    """
    workload = workload_at(server, upstream)
    deployment = workloads.deployment(workload)
    if not deployment or not deployment.replicas:
        return False
    if workloads.terminating_pods(workload) and not deployment.available:
        return False
    if any(pod.ready for pod in workloads.current_pods(workload)):
        return True
    outdated = workloads.pods(workload) != workloads.current_pods(workload)
    return isinstance(upstream.target, BridgeTarget) and not outdated and not workloads.terminating_pods(workload)
