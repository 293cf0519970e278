"""The metrics by agent and by tool. They tell who calls what, so they are never served on the port that agents use."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from mcp_operator.contract.usage import REFUSALS
from mcp_operator.relay.downstream.profiles import ServedProfile

_Samples = defaultdict[tuple[str, ...], float]


class UsageCollector(Collector):
    """With the local runner, profiles of one name in several namespaces add up, as in the other metrics."""

    def __init__(self, profiles: Iterable[ServedProfile]) -> None:
        """`profiles` is read again for each scrape."""
        self._profiles = profiles

    def collect(self) -> Iterator[Metric]:
        agent_calls, open_calls, tool_calls, tool_seconds = (_Samples(float) for _ in range(4))
        for profile in self._profiles:
            name = profile.config.name
            for principal in profile.principals():
                open_calls[name, principal.usage_name] += principal.open_calls
                for (server, _, _, outcome), tally in principal.usage.tallies.items():
                    agent_calls[name, principal.usage_name, server, outcome] += tally.calls
            for usage in profile.server_usage.values():
                for (server, _, tool, outcome), tally in usage.tools.items():
                    tool_calls[name, server, tool, outcome] += tally.calls
                    if outcome not in REFUSALS:
                        tool_seconds[name, server, tool] += tally.seconds
        for kind, metric, meaning, labels, samples in (
            (CounterMetricFamily, "agent_calls", "Requests, by agent.", ["agent", "server", "outcome"], agent_calls),
            (GaugeMetricFamily, "agent_open_calls", "Calls in flight, by agent.", ["agent"], open_calls),
            (CounterMetricFamily, "tool_calls", "Tool calls.", ["server", "tool", "outcome"], tool_calls),
            (CounterMetricFamily, "tool_call_seconds", "Time spent in tool calls.", ["server", "tool"], tool_seconds),
        ):
            family = kind(f"mcp_gateway_{metric}", meaning, labels=["profile", *labels])
            for values, number in samples.items():
                family.add_metric(values, number)
            yield family
