"""Servers that have a pod: stdio ones behind a bridge, and hosted HTTP ones."""

import time
from dataclasses import replace
from functools import partial

from mcp_operator.api.conditions import Reason
from mcp_operator.api.server import McpServer
from mcp_operator.controller.pods.fleet import Fleet
from mcp_operator.controller.pods.keeper import Keeper
from mcp_operator.controller.pods.last_words import last_words
from mcp_operator.controller.pods.observed import Pod
from mcp_operator.controller.resolve import Resolved
from mcp_operator.kube.client import Kube
from mcp_operator.kube.lookups import Objects
from mcp_operator.relay.config import CONFIG_FILE, BridgeConfig, BridgeTarget, ToolPolicy, Upstream
from mcp_operator.relay.redact import Redactor
from mcp_operator.relay.report import Report
from mcp_operator.workloads.bridge import bridge_pod
from mcp_operator.workloads.deployment import fingerprint
from mcp_operator.workloads.hosted import Launch, hosted_pod
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import Workload

MAX_DETAIL = 1500
REACH_SECONDS = 20
OUT_OF_REACH = (
    "The pod is ready, but the gateway can't use it. Check the cluster's DNS, and any NetworkPolicy of yours."
)
NOT_LISTENING = (
    "The pod runs, but isn't ready on port {port}. Check spec.port, and that the server listens on 0.0.0.0, "
    "not on localhost."
)


class Servers:
    def __init__(self, kube: Kube, fleet: Fleet, keeper: Keeper, settings: PodSettings) -> None:
        self._kube = kube
        self._fleet = fleet
        self._keeper = keeper
        self._settings = settings
        self._last_words: dict[str, tuple[Pod, str]] = {}  # by the pod's uid, and redacted

    async def bridged(self, resolved: Resolved, objects: Objects) -> Upstream:
        workload = Workload.of_server(resolved.server)
        token = await self._keeper.token(workload, objects)
        pod = bridge_pod(resolved.server, self._settings)
        # What only the gateway applies is left out, so that a change to it leaves the process alone.
        process = resolved.upstream(resolved.stdio_target()).but(tools=ToolPolicy(), tool_call_timeout_ms=60_000)
        config = BridgeConfig(upstream=process, token=token)
        await self._keeper.keep(workload, objects, token, {CONFIG_FILE: config.pack()}, pod)
        await self._hear_crashes(workload, resolved)
        # What a gateway found in an earlier pod proves nothing of this one.
        anew = replace(resolved, restart=f"{resolved.restart} {fingerprint(pod)}")
        return anew.upstream(BridgeTarget(kind="bridge", url=workload.origin, token=token, revision=process.revision))

    async def hosted(self, resolved: Resolved, objects: Objects) -> Upstream:
        server = resolved.server
        workload = Workload.of_server(server)
        token = await self._keeper.token(workload, objects)
        launch = Launch.of(server, resolved.args, resolved.env, resolved.restart)
        pod = hosted_pod(server, self._settings, launch, token)
        await self._keeper.keep(workload, objects, token, launch.secret_values, pod)
        await self._hear_crashes(workload, resolved)
        # A new process gets a new connection, with a budget that the wait for its image hasn't spent.
        serving = self._serving(workload)
        anew = replace(resolved, restart=f"{serving.uid} {serving.restarts}" if serving else "")
        return anew.upstream(resolved.http_target(hosted_at=workload.origin + server.spec.path))

    def report(self, server: McpServer, upstream: Upstream, heard: Report | None) -> Report | None:
        """Until the pod serves, its own state says more than the gateway's failure to reach it."""
        workload = Workload.of_server(server)
        pods = self._fleet.current_pods(workload)
        said = partial(Report, revision=upstream.revision)
        if server.spec.is_stdio and (ready := [pod for pod in pods if pod.ready]):
            if not heard or heard.reason != Reason.POD_NOT_READY:
                return heard
            if self._is_overdue(workload, ready, REACH_SECONDS):
                return said(reason=Reason.POD_NOT_READY, message=OUT_OF_REACH, failure=heard.failure)
        elif self._serving(workload):
            return heard
        elif trouble := self._fleet.trouble(workload):
            words = "".join(self._last_words[pod.uid][1] for pod in pods if pod.uid in self._last_words)
            failure = Redactor(upstream.secrets)(trouble.detail)[:MAX_DETAIL] or words
            return said(reason=Reason.POD_NOT_READY, message=trouble.message, failure=failure)
        elif server.spec.port and self._is_overdue(
            workload, [p for p in pods if not p.ready], upstream.startup_timeout_ms / 1000
        ):
            return said(reason=Reason.TIMEOUT, message=NOT_LISTENING.format(port=server.spec.port))
        return said(reason=Reason.CONNECTING)

    def _is_overdue(self, workload: Workload, pods: list[Pod], seconds: float) -> bool:
        """Whether a pod has been as it is for that long. If none has yet, the server is woken when one will have."""
        since = min((pod.since for pod in pods if pod.since), default=None)
        if since is None:
            return False
        if (left := since + seconds - time.time()) > 0:
            self._fleet.wake(workload, left)
        return left <= 0

    def _serving(self, workload: Workload) -> Pod | None:
        deployment = self._fleet.deployment(workload)
        ready = (pod for pod in self._fleet.current_pods(workload) if pod.ready)
        return next(ready, None) if deployment and deployment.available else None

    async def _hear_crashes(self, workload: Workload, resolved: Resolved) -> None:
        for pod in self._fleet.current_pods(workload):
            earlier, said = self._last_words.get(pod.uid, (None, ""))
            if pod.crash and not (earlier and earlier.crash == pod.crash):
                words = Redactor(resolved.secrets)(await last_words(self._kube, pod)).strip()
                self._forget_gone_pods()
                self._last_words[pod.uid] = pod, words[-MAX_DETAIL:] or said

    def _forget_gone_pods(self) -> None:
        pods = self._fleet.all_pods
        self._last_words = {
            uid: kept for uid, kept in self._last_words.items() if pods.get(kept[0].family[0], kept[0].name)
        }
