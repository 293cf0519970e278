"""Brings a server's workloads to its current spec, in place or beside the version that serves.

A server has two slots. One serves. The other is empty, or holds a candidate that gateways are proving, or holds the
version before, whose open calls are finishing. Which one serves is stored in the gateways' own configuration, and a
candidate names the Deployment that it is to replace, so a restarted operator goes on where the last one stopped.
"""

from time import monotonic

from yarl import URL

from mcp_operator.api import names
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.reasons import meaning_of
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import BridgeTarget, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.pods.applier import WorkloadApplier
from mcp_operator.controller.runtime.pods.cache import WorkloadCache
from mcp_operator.controller.runtime.pods.gateways import GatewayWorkloads
from mcp_operator.controller.runtime.pods.observed import ObservedObject
from mcp_operator.controller.runtime.pods.pacer import UpdatePacer
from mcp_operator.controller.runtime.pods.scaling import wanted_replicas
from mcp_operator.controller.runtime.pods.servers import ServerPods, workload_at
from mcp_operator.controller.runtime.pods.version import Change, ServerVersion
from mcp_operator.controller.runtime.versions import Versions, as_candidate, has_given_up, worst_report
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import Refusal
from mcp_operator.workloads.pod import can_overlap
from mcp_operator.workloads.settings import PodSettings
from mcp_operator.workloads.workload import SLOTS, Workload

DRAIN_POLL_SECONDS = 2
SWITCH_SECONDS = 90  # the longest that a kubelet takes to give a gateway its new configuration
NO_ROOM = "exceeded quota"  # the API server's words
DRAINING = Refusal(Reason.CONNECTING, "Waiting for the open calls of an earlier version to finish.")


class ServerUpdater:
    """Decides, in each reconcile of a server, which version runs in which slot."""

    def __init__(
        self,
        context: ControllerContext,
        workloads: WorkloadCache,
        applier: WorkloadApplier,
        pacer: UpdatePacer,
        gateways: GatewayWorkloads,
        settings: PodSettings,
    ) -> None:
        self._state = context.state
        self._workloads = workloads
        self._applier = applier
        self._pacer = pacer
        self._gateways = gateways
        self._settings = settings
        self._pods = ServerPods(context.kube, workloads)
        self._draining_since: dict[str, float] = {}  # by the Deployment's uid

    async def run(self, resolved: ResolvedServer, objects: NamespacedObjects) -> Versions:
        server = resolved.server
        serving = await self._serving(server, objects)
        here = self._slot_in_use(server, serving)
        running = self._workloads.deployment(here)
        try:
            if serving and running and workload_at(server, serving).slot == here.slot:
                versions = await self._update(resolved, here, running, serving, objects)
            else:
                versions = await self._replace(await self._version(resolved, here, objects), resolved, objects)
        except ReasonedError as error:
            versions = Versions(Refusal(error.reason, error.message))
        if self._pacer.is_updating(here):
            await self._tell_pacer(here, server, versions)
        return versions

    async def stop(self, server: McpServer, objects: NamespacedObjects) -> None:
        for slot in SLOTS:
            await self._applier.remove(Workload.of_server(server, slot), objects)
        self._pacer.forget(Workload.of_server(server))

    def report(self, server: McpServer, profile: str, upstream: Upstream, key: str) -> Report | None:
        reported = self._gateways.report(server.namespace, profile, key, upstream)
        return self._pods.report(server, upstream, reported)

    async def _update(
        self,
        resolved: ResolvedServer,
        here: Workload,
        running: ObservedObject,
        serving: Upstream,
        objects: NamespacedObjects,
    ) -> Versions:
        """For a server that gateways route to. An error that leaves a working version untouched leaves it serving."""
        server, strategy, other = resolved.server, resolved.server.spec.update_strategy, here.other_slot
        report = self._worst_report(server, serving, server.name)
        has_candidate = self._is_candidate(other)
        draining = not (has_candidate or await self._remove_when_drained(other, server, serving, objects))
        # Once there is a candidate, a passing fault must not cost the only version that is known to work.
        works = not has_given_up(report) if has_candidate else self._works(here, serving, report)
        untouched = True
        try:
            version = await self._version(resolved, here, objects)
            change = Change.between(running, serving, version, self._settings)
            verify_process = change.process and strategy == "Verified"
            paced = change.from_install and not verify_process
            may_overlap = works and (strategy == "Verified" or (strategy == "Auto" and can_overlap(version.pod)))
            if (
                paced
                and not has_candidate
                and (draining or not await self._take_turn(resolved, here, report, works, may_overlap))
            ):
                return Versions(await self._hold(version, resolved, objects))

            if may_overlap and (change.pod or verify_process):
                if paced:  # a rotated Secret doesn't wait for the install's change
                    serving = await self._hold(version, resolved, objects)
                else:
                    replicas = wanted_replicas(self._workloads, resolved, version)
                    await self._applier.hold(workload_at(server, serving), replicas)
                current = DRAINING if draining else await self._start_candidate(resolved, other, running.uid, objects)
                if current:
                    return Versions(current, self._previous(resolved, serving))

            untouched = not change.process and (paced or not change.pod)
            if draining:
                return Versions(await self._apply(version, resolved, objects))
            return await self._replace(version, resolved, objects)
        except ReasonedError as error:
            if not (works and untouched):
                raise
            return Versions(Refusal(error.reason, error.message), self._previous(resolved, serving))

    async def _take_turn(
        self, resolved: ResolvedServer, slot: Workload, report: Report | None, works: bool, overlaps: bool
    ) -> bool:
        """A server that isn't connected, or is going to sleep, waits: it could neither prove the change nor fail it."""
        is_known = not works or (resolved.running and report and report.reason == Reason.CONNECTED)
        return bool(is_known or self._pacer.is_updating(slot)) and await self._pacer.admit(slot, works, overlaps)

    async def _replace(self, version: ServerVersion, resolved: ResolvedServer, objects: NamespacedObjects) -> Versions:
        """In place. The other slot is emptied first, so that it can't take the room that the old pod frees."""
        await self._applier.remove(version.workload.other_slot, objects)
        return Versions(await self._apply(version, resolved, objects))

    async def _start_candidate(
        self, resolved: ResolvedServer, slot: Workload, replaces: str, objects: NamespacedObjects
    ) -> Upstream | None:
        """None if the quota has no room for a second pod, and the strategy allows an update in place."""
        may_replace_in_place = resolved.server.spec.update_strategy == "Auto"
        try:
            upstream = await self._apply(await self._version(resolved, slot, objects), resolved, objects, replaces)
        except ReasonedError as error:
            if may_replace_in_place and NO_ROOM in error.message:
                return None
            raise
        problem = self._workloads.problem(slot)
        return None if may_replace_in_place and problem and NO_ROOM in problem.detail else upstream

    async def _version(self, resolved: ResolvedServer, slot: Workload, objects: NamespacedObjects) -> ServerVersion:
        return ServerVersion.of(resolved, slot, await self._applier.token(slot, objects), self._settings)

    async def _apply(
        self, version: ServerVersion, resolved: ResolvedServer, objects: NamespacedObjects, replaces: str = ""
    ) -> Upstream:
        workload, annotations = version.workload, {names.REPLACES: replaces} if replaces else {}
        replicas = wanted_replicas(self._workloads, resolved, version)
        await self._applier.apply(workload, objects, version.token, version.files, version.pod, replicas, annotations)
        await self._pods.read_crash_logs(workload, resolved.secrets)
        return self._pods.tie_to_pod(workload, version.upstream)

    async def _hold(self, version: ServerVersion, resolved: ResolvedServer, objects: NamespacedObjects) -> Upstream:
        """Everything but the pod is brought up to date."""
        await self._applier.configure(version.workload, objects, version.token, version.files)
        await self._applier.hold(version.workload, wanted_replicas(self._workloads, resolved, version))
        return self._pods.tie_to_pod(version.workload, version.upstream)

    def _previous(self, resolved: ResolvedServer, serving: Upstream) -> Upstream:
        if not isinstance(serving.target, BridgeTarget):
            serving = self._pods.tie_to_pod(workload_at(resolved.server, serving), serving)
        return serving.with_settings_of(resolved.upstream(serving.target))

    async def _serving(self, server: McpServer, objects: NamespacedObjects) -> Upstream | None:
        """What the server's gateways route to, if that is one of its slots."""
        known = self._state.namespace(server.namespace).upstreams.get(server.name)
        if known is None and any(self._workloads.deployment(Workload.of_server(server, slot)) for slot in SLOTS):
            known = await self._gateways.stored_upstream(server, objects)
        if not isinstance(known, Upstream) or known.target.kind == "stdio":
            return None
        return known if URL(known.target.url).host == workload_at(server, known).host else None

    def _slot_in_use(self, server: McpServer, serving: Upstream | None) -> Workload:
        routed = Workload.of_server(server, workload_at(server, serving).slot if serving else SLOTS[0])
        if self._workloads.deployment(routed) and (serving or not self._is_candidate(routed.other_slot)):
            return routed
        return routed.other_slot if self._workloads.deployment(routed.other_slot) else routed

    def _is_candidate(self, slot: Workload) -> bool:
        deployment, other = self._workloads.deployment(slot), self._workloads.deployment(slot.other_slot)
        return bool(deployment and other and deployment.replaces == other.uid)

    def _works(self, slot: Workload, serving: Upstream, report: Report | None) -> bool:
        """An idle version was proven before it stopped, so it is kept like one that runs."""
        deployment = self._workloads.deployment(slot)
        if serving.idle and ((deployment and not deployment.replicas) or (report and report.reason == Reason.IDLE)):
            return True
        return any(pod.ready for pod in self._workloads.pods(slot)) and not (report and _is_failure(report.reason))

    async def _remove_when_drained(
        self, slot: Workload, server: McpServer, serving: Upstream, objects: NamespacedObjects
    ) -> bool:
        """Whether the slot is free. A gateway that can't say when its calls have ended gets the longest they take."""
        if not (deployment := self._workloads.deployment(slot)):
            return True
        since = self._draining_since.setdefault(deployment.uid, monotonic())
        overdue = monotonic() - since > serving.tool_call_timeout_ms / 1000 + SWITCH_SECONDS
        drained = (self._gateways.has_drained(server, profile, serving) for profile in self._profiles(server))
        if not (overdue or all(drained)):
            self._workloads.recheck(slot, DRAIN_POLL_SECONDS)
            return False
        await self._applier.remove(slot, objects)
        del self._draining_since[deployment.uid]
        return True

    async def _tell_pacer(self, slot: Workload, server: McpServer, versions: Versions) -> None:
        current = versions.current
        outcome: Report | Refusal | None
        if isinstance(current, Refusal):
            outcome = current
        elif versions.previous:
            outcome = self._worst_report(server, as_candidate(current), names.candidate_key(server.name))
        else:
            outcome = self._worst_report(server, current, server.name)
        failure = outcome.message if outcome and _is_failure(outcome.reason) else ""
        await self._pacer.observe(slot, proven=bool(outcome and outcome.reason == Reason.CONNECTED), failure=failure)

    def _worst_report(self, server: McpServer, upstream: Upstream, key: str) -> Report | None:
        return worst_report([self.report(server, profile, upstream, key) for profile in self._profiles(server)])

    def _profiles(self, server: McpServer) -> list[str]:
        admission = self._state.admission(server)
        profiles = self._state.profiles_named(
            server.namespace, admission.profiles if admission else server.spec.profiles
        )
        return [profile.name for profile in profiles if not profile.invalid]


def _is_failure(reason: str) -> bool:
    """Of the server itself: an unavailable gateway says nothing about it."""
    return meaning_of(reason).failed and not meaning_of(reason).unknown
