"""The end of the log of a container that crashed.

The kubelet could copy it into the pod's status, but there a secret that the server printed would stay unredacted.
"""

from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import PODS

LINES = 10
MAX_BYTES = 2**16


async def stderr_tail(kube: KubeClient, pod: ObservedPod) -> str:
    """Empty if the pod hasn't crashed, or its log can't be read."""
    if not pod.crash:
        return ""
    query = {
        "container": pod.crash.container,
        "previous": str(pod.crash.previous).lower(),
        "tailLines": str(LINES),
        "limitBytes": str(MAX_BYTES),
    }
    try:
        path = PODS.path(pod.workload[0], pod.name, "log")
        async with kube.open("GET", path, query=query, accept="*/*", seconds=5) as reply:
            log = await reply.read()
    except ApiError:
        return ""
    whole_lines = log if len(log) < MAX_BYTES else log.rpartition(b"\n")[0]  # half a secret isn't recognised
    return whole_lines.decode(errors="replace")
