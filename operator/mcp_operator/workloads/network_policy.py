"""Who may reach a workload. Policies add up, so users widen these with one of their own."""

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.server import McpServer
from mcp_operator.workloads.settings import NetworkPolicies, PodSettings
from mcp_operator.workloads.workload import METRICS_PORT, Workload

ISTIO_AMBIENT_PORT = 15008  # in ambient mode, all traffic arrives through a tunnel to this port


def network_policy(workload: Workload, settings: PodSettings) -> Body:
    owner = workload.owner
    peers = _its_gateways(owner) if isinstance(owner, McpServer) else _agents_and_operator(settings.network_policies)
    if workload.consumers:
        peers.append(_gateways_in(workload.consumers))
    tunnel = [{"port": ISTIO_AMBIENT_PORT}] if settings.istio else []
    ingress = [{"from": peers, "ports": [{"port": workload.port}, *tunnel]}]
    if workload.component == "gateway" and (scrapers := settings.network_policies.metrics_peers):
        ingress.append({"from": list(scrapers), "ports": [{"port": METRICS_PORT}, *tunnel]})
    return {
        "metadata": workload.metadata,
        "spec": {
            "podSelector": {"matchLabels": workload.labels},
            "policyTypes": ["Ingress"],
            "ingress": ingress,
        },
    }


def _its_gateways(server: McpServer) -> list[Body]:
    profiles = sorted(set(server.spec.profiles))
    return [{"podSelector": {"matchLabels": names.own_labels("gateway", profile)}} for profile in profiles]


def _gateways_in(namespaces: tuple[str, ...]) -> Body:
    """A selector has no globs, so this names the namespaces that use a share now."""
    named = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": list(namespaces)}
    gateways = {names.MANAGED_BY: names.MANAGER, names.COMPONENT: "gateway"}
    return {"namespaceSelector": {"matchExpressions": [named]}, "podSelector": {"matchLabels": gateways}}


def _agents_and_operator(settings: NetworkPolicies) -> list[Body]:
    """An agent needs no label, so any pod of the namespace may be one."""
    operator = {
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": settings.operator_namespace}},
        "podSelector": {"matchLabels": settings.operator_labels},
    }
    return [{"podSelector": {}}, operator, *settings.gateway_peers]
