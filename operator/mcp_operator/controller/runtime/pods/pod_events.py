"""Why the kubelet can't set a pod up. For a missing Secret or volume, only the pod's Events say so.

They are polled, and only for pods that wait: a watch would bring the operator every Event in the cluster.
"""

import asyncio
import logging
from collections.abc import Callable

from mcp_operator.controller.runtime.pods.diagnosis import PodProblem, event_problem
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.informer import version_of
from mcp_operator.kube.kinds import EVENTS

log = logging.getLogger(__name__)

FIRST_POLL_SECONDS = 5.0  # most pods are running by then
LONGEST_POLL_SECONDS = 30.0


class PodEventPoller:
    """Keeps the problem that each waiting pod's latest Event describes."""

    def __init__(self, kube: KubeClient, on_change: Callable[[ObservedPod], None]) -> None:
        self._kube = kube
        self._on_change = on_change
        self._polls: dict[str, asyncio.Task[None]] = {}  # by the pod's uid
        self._problems: dict[str, PodProblem | None] = {}

    def problem(self, pod: ObservedPod) -> PodProblem | None:
        return self._problems.get(pod.uid)

    def pod_changed(self, old: ObservedPod | None, new: ObservedPod | None) -> None:
        waiting = new if new and new.creating and not new.leaving else None
        if old and old.uid in self._polls and not (waiting and waiting.uid == old.uid):
            self._polls.pop(old.uid).cancel()
            self._problems.pop(old.uid, None)
        if waiting and waiting.uid not in self._polls:
            self._polls[waiting.uid] = asyncio.create_task(self._poll(waiting))

    def close(self) -> None:
        for poll in self._polls.values():
            poll.cancel()

    async def _poll(self, pod: ObservedPod) -> None:
        namespace, seconds = pod.workload[0], FIRST_POLL_SECONDS
        while True:
            await asyncio.sleep(seconds)
            seconds = min(1.5 * seconds, LONGEST_POLL_SECONDS)
            try:
                events = await self._kube.list_all(EVENTS, namespace, fields=f"involvedObject.uid={pod.uid}")
            except ApiError as error:
                log.info("can't read the Events of the pod %s/%s: %s", namespace, pod.name, error)
                continue
            # The scheduler's Event may be stored after the kubelet's first.
            later = (event for event in events if event.get("reason") != "Scheduled")
            problem = event_problem(max(later, key=version_of, default={}))
            if problem != self.problem(pod):
                self._problems[pod.uid] = problem
                self._on_change(pod)
