"""The watched pods and objects of all workloads. A change to one enqueues the resource that it belongs to."""

from collections import defaultdict

from mcp_operator.api import names
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.keys import Key, KeyKind
from mcp_operator.controller.runtime.pods.diagnosis import PodProblem
from mcp_operator.controller.runtime.pods.observed import ObservedObject, ObservedPod, WorkloadKey, workload_key
from mcp_operator.controller.runtime.pods.pod_events import PodEventPoller
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.kinds import DEPLOYMENTS, DISRUPTION_BUDGETS, NETWORK_POLICIES, PODS, SERVICES
from mcp_operator.workloads.workload import Workload

OURS = f"{names.MANAGED_BY}={names.MANAGER}"


class WorkloadCache:
    def __init__(self, context: ControllerContext) -> None:
        self._state = context.state
        kube, scope = context.kube, context.scope
        self.objects = {
            kind: Informer(kube, kind, scope, ObservedObject.parse, self._changed, labels=OURS)
            for kind in (DISRUPTION_BUDGETS, NETWORK_POLICIES, SERVICES, DEPLOYMENTS)
        }
        self.all_pods = Informer(kube, PODS, scope, ObservedPod.parse, self._pod_changed, labels=OURS)
        self.pod_events = PodEventPoller(kube, lambda pod: self._workload_changed(*pod.workload))
        self._pods: defaultdict[WorkloadKey, dict[str, ObservedPod]] = defaultdict(dict)

    def deployment(self, workload: Workload) -> ObservedObject | None:
        return self.objects[DEPLOYMENTS].get(workload.namespace, workload.name)

    def pods(self, workload: Workload) -> list[ObservedPod]:
        """Those that aren't terminating, sorted by name."""
        pods = self._pods.get(workload_key(workload.namespace, workload.labels), {})
        return [pod for _, pod in sorted(pods.items()) if not pod.leaving and pod.slot == workload.slot]

    def terminating_pods(self, workload: Workload) -> list[ObservedPod]:
        """Of either slot."""
        pods = self._pods.get(workload_key(workload.namespace, workload.labels), {})
        return [pod for pod in pods.values() if pod.terminating]

    def current_pods(self, workload: Workload) -> list[ObservedPod]:
        """Those among them that were made from the Deployment as it is now."""
        deployment = self.deployment(workload)
        return [pod for pod in self.pods(workload) if deployment and pod.revision == deployment.pod_revision]

    def problem(self, workload: Workload) -> PodProblem | None:
        deployment = self.deployment(workload)
        problems = [pod.problem or self.pod_events.problem(pod) for pod in self.current_pods(workload)]
        problems.append(deployment.problem if deployment else None)
        return next(filter(None, problems), None)

    def recheck(self, workload: Workload, after: float) -> None:
        """Reconciles the workload's owner again later, for a change that no watch will report."""
        kind: KeyKind = "profile" if workload.component == "gateway" else "server"
        self._state.enqueue(Key(kind, workload.namespace, workload.owner.name), after=after)

    def _pod_changed(self, old: ObservedPod | None, new: ObservedPod | None) -> None:
        if old:
            del self._pods[old.workload][old.name]
            if not self._pods[old.workload]:
                del self._pods[old.workload]
        if new:
            self._pods[new.workload][new.name] = new
        self.pod_events.pod_changed(old, new)
        self._changed(old, new)

    def _changed(self, old: ObservedObject | ObservedPod | None, new: ObservedObject | ObservedPod | None) -> None:
        if old != new:
            for workload in {each.workload for each in (old, new) if each}:
                self._workload_changed(*workload)

    def _workload_changed(self, namespace: str, component: str, owner: str) -> None:
        servers = self._state.servers.in_namespace(namespace)
        if component == "gateway":
            self._state.outputs_changed(namespace, owner)
        elif owner in servers:
            self._state.connections_changed(namespace, [owner])
        else:  # the name was too long for a label
            long_names = (name for name in servers if len(name) > names.DNS_LABEL)
            owners = (name for name in long_names if names.own_labels(component, name)[names.OWNER] == owner)
            self._state.connections_changed(namespace, owners)
