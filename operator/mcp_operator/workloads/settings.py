"""What an install decides for every pod that the operator generates. The chart writes it from its values."""

import os
from typing import Literal

from pydantic import Field

from mcp_operator.api.base import Body, Spec
from mcp_operator.api.server import PodTemplate


class PodDefaults(Spec):
    resources: Body = {}
    pod_template: PodTemplate | None = None  # merged in under the resource's own


class NetworkPolicies(Spec):
    enabled: bool = True
    operator_namespace: str = Field(default_factory=lambda: os.environ.get("MCP_OPERATOR_NAMESPACE", "mcp-operator"))
    operator_labels: dict[str, str] = {"app.kubernetes.io/name": "mcp-operator"}
    gateway_peers: tuple[Body, ...] = ()  # who else may reach gateways, such as agents of other namespaces
    metrics_peers: tuple[Body, ...] = ()  # who may read their metrics by agent and tool, such as Prometheus


class PodSettings(Spec):
    # The operator's own, which also holds the gateway and the bridge.
    image: str = Field(default_factory=lambda: os.getenv("MCP_OPERATOR_IMAGE", ""), min_length=1, validate_default=True)
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    image_pull_secrets: tuple[str, ...] = ()
    env: dict[str, str] = {}  # proxies and package mirrors
    max_concurrent_updates: int = Field(default=3, ge=1)
    server: PodDefaults = PodDefaults()
    gateway: PodDefaults = PodDefaults()
    istio: bool = False
    network_policies: NetworkPolicies = Field(default_factory=NetworkPolicies)
