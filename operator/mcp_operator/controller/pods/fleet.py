"""The watched pods and objects of all workloads. A change to one wakes the resource that it belongs to."""

from collections import defaultdict

from mcp_operator.api import names
from mcp_operator.controller.pods.observed import Family, Generated, Pod, family_of
from mcp_operator.controller.pods.trouble import Trouble
from mcp_operator.controller.services import Services
from mcp_operator.kube.kinds import DEPLOYMENTS, NETWORK_POLICIES, PODS, SERVICES
from mcp_operator.kube.mirror import Mirror
from mcp_operator.workloads.workload import Workload

OURS = f"{names.MANAGED_BY}={names.MANAGER}"


class Fleet:
    def __init__(self, services: Services) -> None:
        self._services = services
        kube, scope = services.kube, services.scope
        self.objects = {
            kind: Mirror(kube, kind, scope, Generated.parse, self._changed, labels=OURS)
            for kind in (NETWORK_POLICIES, SERVICES, DEPLOYMENTS)
        }
        self.all_pods = Mirror(kube, PODS, scope, Pod.parse, self._pod_changed, labels=OURS)
        self._pods: defaultdict[Family, dict[str, Pod]] = defaultdict(dict)

    def deployment(self, workload: Workload) -> Generated | None:
        return self.objects[DEPLOYMENTS].get(workload.namespace, workload.name)

    def pods(self, workload: Workload) -> list[Pod]:
        """Those that are staying, by name."""
        pods = self._pods.get(family_of(workload.namespace, workload.labels), {})
        return [pod for _, pod in sorted(pods.items()) if not pod.leaving]

    def current_pods(self, workload: Workload) -> list[Pod]:
        """Those among them that were made from the Deployment as it is now."""
        deployment = self.deployment(workload)
        return [pod for pod in self.pods(workload) if deployment and pod.revision == deployment.pod_revision]

    def trouble(self, workload: Workload) -> Trouble | None:
        deployment = self.deployment(workload)
        troubles = [*(pod.trouble for pod in self.current_pods(workload)), deployment.trouble if deployment else None]
        return next(filter(None, troubles), None)

    def wake(self, workload: Workload, delay: float = 0) -> None:
        wake = self._services.wake_profile if workload.component == "gateway" else self._services.wake_server
        wake(workload.namespace, workload.owner.name, delay)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old:
            del self._pods[old.family][old.name]
            if not self._pods[old.family]:
                del self._pods[old.family]
        if new:
            self._pods[new.family][new.name] = new
        self._changed(old, new)

    def _changed(self, old: Generated | Pod | None, new: Generated | Pod | None) -> None:
        if old != new:
            for family in {each.family for each in (old, new) if each}:
                self._wake_family(*family)

    def _wake_family(self, namespace: str, component: str, owner: str) -> None:
        servers = self._services.servers.in_namespace(namespace)
        if component == "gateway":
            self._services.wake_profile(namespace, owner)
        elif owner in servers:
            self._services.wake_server(namespace, owner)
        else:  # a name too long for a label
            for name in servers:
                if len(name) > names.DNS_LABEL and names.own_labels(component, name)[names.OWNER] == owner:
                    self._services.wake_server(namespace, name)
