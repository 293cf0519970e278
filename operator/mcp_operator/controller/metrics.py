"""The operator's Prometheus metrics. Those about resources are read from their statuses at each scrape."""

from collections.abc import Iterable, Iterator

from prometheus_client import Counter, Gauge, Histogram
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from mcp_operator.api.agent import McpAgent
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer

LEADER = Gauge("mcp_operator_leader", "Whether this replica is the one that reconciles")
QUEUE_DEPTH = Gauge("mcp_operator_queue_depth", "Keys waiting for a worker", ["queue"])
RECONCILE_SECONDS = Histogram("mcp_operator_reconcile_seconds", "How long one reconcile took", ["queue"])
RECONCILE_ERRORS = Counter("mcp_operator_reconcile_errors", "Reconciles that failed and are retried", ["queue"])
UPDATES_PAUSED = Gauge("mcp_operator_updates_paused", "Whether a change from the install failed and is paused")


class ConditionCollector(Collector):
    """Exports the resources' conditions as gauges."""

    def __init__(
        self, servers: Iterable[McpServer], profiles: Iterable[McpProfile], agents: Iterable[McpAgent]
    ) -> None:
        self._servers = servers
        self._profiles = profiles
        self._agents = agents

    def collect(self) -> Iterator[GaugeMetricFamily]:
        yield _gauge("server", "ready", ConditionType.READY, self._servers)
        yield _gauge("server", "tools_drifted", ConditionType.TOOLS_DRIFTED, self._servers)
        yield _login_required(self._servers)
        yield _gauge("profile", "ready", ConditionType.READY, self._profiles)
        yield _gauge("profile", "drifted", ConditionType.DRIFTED, self._profiles)
        yield _gauge("agent", "ready", ConditionType.READY, self._agents)


def _gauge(
    kind: str, name: str, condition: ConditionType, resources: Iterable[McpServer | McpProfile | McpAgent]
) -> GaugeMetricFamily:
    description = f"Whether the {kind}'s {condition} condition is True"
    gauge = GaugeMetricFamily(f"mcp_operator_{kind}_{name}", description, labels=["namespace", kind])
    for resource in resources:
        gauge.add_metric([resource.namespace, resource.name], resource.status.holds(condition))
    return gauge


def _login_required(servers: Iterable[McpServer]) -> GaugeMetricFamily:
    description = "Whether someone has to sign in to a server that has oauth.flow: Login"
    gauge = GaugeMetricFamily("mcp_operator_server_login_required", description, labels=["namespace", "server"])
    for server in servers:
        if server.spec.uses_login and (connected := server.status.condition(ConditionType.CONNECTED)):
            gauge.add_metric([server.namespace, server.name], connected.reason == Reason.LOGIN_REQUIRED)
    return gauge
