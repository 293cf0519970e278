"""What the pod of a stdio or hosted server says about its connection."""

import time
from functools import partial

from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import BridgeTarget, StdioTarget, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.controller.runtime.pods.stderr_tail import stderr_tail
from mcp_operator.kube.client import KubeClient
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.workloads.workload import RELAY_PORT, Workload

MAX_DETAIL = 1500
REACH_SECONDS = 20
OUT_OF_REACH = (
    "The pod is ready, but the gateway can't use it. Check the cluster's DNS, and any NetworkPolicy of yours."
)
NOT_LISTENING = (
    "The pod runs, but isn't ready on port {port}. Check spec.port, and that the server listens on 0.0.0.0 "
    "(or :: for IPv6), not on localhost."
)


def workload_at(server: McpServer, upstream: Upstream) -> Workload:
    """The slot that `upstream` reaches, with the port of the version that runs there."""
    assert not isinstance(upstream.target, StdioTarget)
    url = URL(upstream.target.url)
    first = Workload(server, "server", url.port or RELAY_PORT)
    return first.other_slot if url.host == first.other_slot.host else first


class ServerPods:
    """Reports on pods that don't serve yet."""

    def __init__(self, kube: KubeClient, workloads: WorkloadCache) -> None:
        self._kube = kube
        self._workloads = workloads
        self._stderr_tails: dict[str, tuple[ObservedPod, str]] = {}  # by the pod's uid, and redacted

    def tie_to_pod(self, workload: Workload, upstream: Upstream) -> Upstream:
        """A new pod needs a new handshake: a report about an earlier one doesn't apply to it."""
        if isinstance(upstream.target, BridgeTarget):
            deployment = self._workloads.deployment(workload)
            return upstream.but(restart=f"{upstream.restart} {deployment.pod_revision if deployment else ''}")
        # A hosted server's new process also gets a budget that the wait for its image hasn't spent.
        serving = self._serving(workload)
        return upstream.but(restart=f"{serving.uid} {serving.restarts}" if serving else "")

    def report(self, server: McpServer, upstream: Upstream, reported: Report | None) -> Report | None:
        """Until the pod serves, its own status explains more than the gateway's failure to reach it."""
        workload, bridged = workload_at(server, upstream), isinstance(upstream.target, BridgeTarget)
        pods = self._workloads.current_pods(workload)
        pod_report = partial(Report, revision=upstream.revision)
        if bridged and (ready := [pod for pod in pods if pod.ready]):
            if not reported or reported.reason != Reason.POD_NOT_READY:
                return reported
            if self._is_overdue(workload, ready, REACH_SECONDS):
                return pod_report(reason=Reason.POD_NOT_READY, message=OUT_OF_REACH, failure=reported.failure)
        elif self._serving(workload):
            return reported
        elif problem := self._workloads.problem(workload):
            tail = "".join(self._stderr_tails[pod.uid][1] for pod in pods if pod.uid in self._stderr_tails)
            failure = Redactor(upstream.secrets)(problem.detail)[:MAX_DETAIL] or tail
            return pod_report(reason=Reason.POD_NOT_READY, message=problem.message, failure=failure)
        elif not bridged and self._is_overdue(
            workload, [p for p in pods if not p.ready], upstream.startup_timeout_ms / 1000
        ):
            return pod_report(reason=Reason.TIMEOUT, message=NOT_LISTENING.format(port=workload.port))
        deployment = self._workloads.deployment(workload)
        is_stopped = upstream.idle and deployment and not deployment.replicas
        if reported and (reported.reason == Reason.IDLE or is_stopped):
            return reported
        return pod_report(reason=Reason.CONNECTING)

    def _is_overdue(self, workload: Workload, pods: list[ObservedPod], seconds: float) -> bool:
        """Whether a pod has been in its state for that long. If none has yet, the server is requeued for then."""
        since = min((pod.since for pod in pods if pod.since), default=None)
        if since is None:
            return False
        if (left := since + seconds - time.time()) > 0:
            self._workloads.recheck(workload, left)
        return left <= 0

    def _serving(self, workload: Workload) -> ObservedPod | None:
        deployment = self._workloads.deployment(workload)
        ready = (pod for pod in self._workloads.current_pods(workload) if pod.ready)
        # A call may be waiting for a server that wakes, so its gateways retry in place of the wait for its Service.
        can_wake = isinstance(workload.owner, McpServer) and workload.owner.spec.idle_seconds
        return next(ready, None) if deployment and (deployment.available or can_wake) else None

    async def read_crash_logs(self, workload: Workload, secrets: tuple[str, ...]) -> None:
        for pod in self._workloads.current_pods(workload):
            earlier, earlier_tail = self._stderr_tails.get(pod.uid, (None, ""))
            if pod.crash and not (earlier and earlier.crash == pod.crash):
                tail = Redactor(secrets)(await stderr_tail(self._kube, pod)).strip()
                self._forget_gone_pods()
                self._stderr_tails[pod.uid] = pod, tail[-MAX_DETAIL:] or earlier_tail

    def _forget_gone_pods(self) -> None:
        pods = self._workloads.all_pods
        self._stderr_tails = {
            uid: kept for uid, kept in self._stderr_tails.items() if pods.get(kept[0].workload[0], kept[0].name)
        }
