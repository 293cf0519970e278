"""What an install decides for every pod that the operator generates. The chart writes it from its values."""

from typing import Literal

from mcp_operator.api.base import Body, Spec
from mcp_operator.api.server import PodTemplate


class PodDefaults(Spec):
    resources: Body = {}
    pod_template: PodTemplate | None = None  # merged in under the resource's own


class NetworkPolicies(Spec):
    enabled: bool = True
    operator_namespace: str = "mcp-operator"
    operator_labels: dict[str, str] = {"app.kubernetes.io/name": "mcp-operator"}
    gateway_peers: tuple[Body, ...] = ()  # who else may reach gateways, such as Prometheus


class PodSettings(Spec):
    image: str  # the operator's own, which also holds the gateway and the bridge
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: tuple[str, ...] = ()
    env: dict[str, str] = {}  # proxies and package mirrors
    server: PodDefaults = PodDefaults()
    gateway: PodDefaults = PodDefaults()
    network_policies: NetworkPolicies = NetworkPolicies()
