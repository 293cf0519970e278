"""The kinds of object that this product reads or writes, and where the API server keeps them."""

from dataclasses import dataclass
from urllib.parse import quote

from mcp_operator.api.names import API_VERSION


@dataclass(frozen=True)
class Kind:
    """A Kubernetes kind, and the URL paths of its objects."""

    api_version: str
    name: str
    plural: str

    def path(self, namespace: str = "", name: str = "", subresource: str = "") -> str:
        """Without a namespace: all of them, or a kind that has none."""
        root = f"/apis/{self.api_version}" if "/" in self.api_version else f"/api/{self.api_version}"
        parts = [*(["namespaces", namespace] if namespace else []), self.plural, name, subresource]
        return "/".join([root, *(quote(part, safe="") for part in parts if part)])


SERVERS = Kind(API_VERSION, "McpServer", "mcpservers")
PROFILES = Kind(API_VERSION, "McpProfile", "mcpprofiles")
AGENTS = Kind(API_VERSION, "McpAgent", "mcpagents")
CONFIG_MAPS = Kind("v1", "ConfigMap", "configmaps")
SECRETS = Kind("v1", "Secret", "secrets")
EVENTS = Kind("v1", "Event", "events")
PODS = Kind("v1", "Pod", "pods")
SERVICES = Kind("v1", "Service", "services")
SERVICE_ACCOUNTS = Kind("v1", "ServiceAccount", "serviceaccounts")
NAMESPACES = Kind("v1", "Namespace", "namespaces")
DEPLOYMENTS = Kind("apps/v1", "Deployment", "deployments")
STATEFUL_SETS = Kind("apps/v1", "StatefulSet", "statefulsets")
NETWORK_POLICIES = Kind("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies")
DISRUPTION_BUDGETS = Kind("policy/v1", "PodDisruptionBudget", "poddisruptionbudgets")
LEASES = Kind("coordination.k8s.io/v1", "Lease", "leases")
