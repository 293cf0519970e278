"""Servers that have a pod: stdio ones behind a bridge, and hosted HTTP ones."""

import time
from dataclasses import replace
from functools import partial

from mcp_operator.api.conditions import Reason
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import CONFIG_FILE, BridgeConfig, BridgeTarget, ToolPolicy, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.pods.applier import WorkloadApplier
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.observed import ObservedPod
from mcp_operator.controller.runtime.pods.stderr_tail import stderr_tail
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.workloads.bridge import bridge_pod
from mcp_operator.workloads.deployment import fingerprint
from mcp_operator.workloads.hosted import HostedCommand, hosted_pod
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload

MAX_DETAIL = 1500
REACH_SECONDS = 20
OUT_OF_REACH = (
    "The pod is ready, but the gateway can't use it. Check the cluster's DNS, and any NetworkPolicy of yours."
)
NOT_LISTENING = (
    "The pod runs, but isn't ready on port {port}. Check spec.port, and that the server listens on 0.0.0.0 "
    "(or :: for IPv6), not on localhost."
)


class ServerWorkloads:
    """Applies servers' workloads, and reports on pods that don't serve yet."""

    def __init__(
        self, kube: KubeClient, workloads: WorkloadCache, applier: WorkloadApplier, settings: PodSettings
    ) -> None:
        self._kube = kube
        self._workloads = workloads
        self._applier = applier
        self._settings = settings
        self._stderr_tails: dict[str, tuple[ObservedPod, str]] = {}  # by the pod's uid, and redacted

    async def bridged(self, resolved: ResolvedServer, objects: NamespacedObjects) -> Upstream:
        workload = Workload.of_server(resolved.server)
        token = await self._applier.token(workload, objects)
        pod = bridge_pod(resolved.server, self._settings)
        # What only the gateway applies is left out, so that a change to it leaves the process alone.
        process = resolved.upstream(resolved.stdio_target()).but(tools=ToolPolicy(), tool_call_timeout_ms=60_000)
        config = BridgeConfig(upstream=process, token=token)
        await self._applier.apply(workload, objects, token, {CONFIG_FILE: config.pack()}, pod)
        await self._read_crash_logs(workload, resolved)
        # A new pod needs a new handshake: a report about the earlier one doesn't apply to it.
        restarted = replace(resolved, restart=f"{resolved.restart} {fingerprint(pod)}")
        return restarted.upstream(
            BridgeTarget(kind="bridge", url=workload.origin, token=token, revision=process.revision)
        )

    async def hosted(self, resolved: ResolvedServer, objects: NamespacedObjects) -> Upstream:
        server = resolved.server
        workload = Workload.of_server(server)
        token = await self._applier.token(workload, objects)
        command = HostedCommand.of(server, resolved.args, resolved.env, resolved.restart)
        pod = hosted_pod(server, self._settings, command, token)
        await self._applier.apply(workload, objects, token, command.secret_values, pod)
        await self._read_crash_logs(workload, resolved)
        # A new process gets a new connection, with a budget that the wait for its image hasn't spent.
        serving = self._serving(workload)
        restarted = replace(resolved, restart=f"{serving.uid} {serving.restarts}" if serving else "")
        return restarted.upstream(resolved.http_target(hosted_at=workload.origin + server.spec.path))

    def report(self, server: McpServer, upstream: Upstream, reported: Report | None) -> Report | None:
        """Until the pod serves, its own status explains more than the gateway's failure to reach it."""
        workload = Workload.of_server(server)
        pods = self._workloads.current_pods(workload)
        pod_report = partial(Report, revision=upstream.revision)
        if server.spec.is_stdio and (ready := [pod for pod in pods if pod.ready]):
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
        elif server.spec.port and self._is_overdue(
            workload, [p for p in pods if not p.ready], upstream.startup_timeout_ms / 1000
        ):
            return pod_report(reason=Reason.TIMEOUT, message=NOT_LISTENING.format(port=server.spec.port))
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
        return next(ready, None) if deployment and deployment.available else None

    async def _read_crash_logs(self, workload: Workload, resolved: ResolvedServer) -> None:
        for pod in self._workloads.current_pods(workload):
            earlier, earlier_tail = self._stderr_tails.get(pod.uid, (None, ""))
            if pod.crash and not (earlier and earlier.crash == pod.crash):
                tail = Redactor(resolved.secrets)(await stderr_tail(self._kube, pod)).strip()
                self._forget_gone_pods()
                self._stderr_tails[pod.uid] = pod, tail[-MAX_DETAIL:] or earlier_tail

    def _forget_gone_pods(self) -> None:
        pods = self._workloads.all_pods
        self._stderr_tails = {
            uid: kept for uid, kept in self._stderr_tails.items() if pods.get(kept[0].workload[0], kept[0].name)
        }
