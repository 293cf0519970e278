"""Gets a changed Secret into running gateways and bridges.

The kubelet takes up to a minute to refresh a volume, unless its pod changes. It sees the Secret and the pod
on two watches, sometimes in the wrong order, so each pod is changed a second time a little later.
"""

import logging
from time import monotonic

from mcp_operator.api import names
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import PODS
from mcp_operator.workloads.workload import Workload

log = logging.getLogger(__name__)

REPEAT_SECONDS = 2.0


class VolumeRefresher:
    def __init__(self, kube: KubeClient, workloads: WorkloadCache) -> None:
        self._kube = kube
        self._workloads = workloads
        self._repeat_at: dict[str, float] = {}  # by the pod's uid

    async def refresh(self, workload: Workload, version: str) -> None:
        first, second = version, f"{version}-again"
        self._repeat_at = {uid: due for uid, due in self._repeat_at.items() if due > monotonic()}
        for pod in self._workloads.pods(workload):
            if pod.refreshed not in (first, second):
                if await self._annotate(workload, pod, first):
                    self._repeat_at[pod.uid] = monotonic() + REPEAT_SECONDS
            elif pod.refreshed == first and pod.uid not in self._repeat_at:
                await self._annotate(workload, pod, second)
            if due := self._repeat_at.get(pod.uid):
                self._workloads.recheck(workload, max(due - monotonic(), 0.01))

    async def _annotate(self, workload: Workload, pod: ObservedPod, value: str) -> bool:
        patch = {"metadata": {"annotations": {names.CONFIGURED: value}}}
        try:
            self._workloads.all_pods.put(await self._kube.patch(PODS, workload.namespace, pod.name, patch))
        except ApiError as error:
            if error.transient:
                raise
            # The pod is gone, or a policy forbids this: the kubelet's periodic refresh still follows.
            log.info("can't annotate the pod %s/%s: %s", workload.namespace, pod.name, error)
            return False
        return True
