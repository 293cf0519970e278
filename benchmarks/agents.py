"""The operator with many McpAgents on one profile: how its cost grows, and how soon one of them is cut off."""

import argparse
import statistics
import sys
import tempfile
import time
from pathlib import Path

import psutil

from benchmarks import report
from mcp_operator.demo.cluster import Cluster
from tests.support.accounts import admin
from tests.support.conditions import condition
from tests.support.kube import manifest
from tests.support.operator import Operator
from tests.support.waiting import eventually
from tests.support.watching import Watch

CUT_OFFS = 10


def measure(cluster, count):
    """Seconds and CPU seconds until all are Ready, and the seconds of each cut-off."""
    kube = admin(cluster, f"agents-{count}")
    kube.create(manifest("Namespace", kube.namespace))
    kube.profile()
    reasons = {}

    def note(agent, _deleted):
        reasons[agent["metadata"]["name"]] = condition(agent, "Ready").get("reason")

    operator = Operator(cluster, namespaces=[kube.namespace])
    try:
        with Watch(kube, "McpAgent", note):
            process = psutil.Process(operator.start().pid)
            began, cpu_before = time.monotonic(), sum(process.cpu_times()[:2])
            for number in range(count):
                kube.agent(f"agent-{number}", access=[{"servers": ["*"], "when": f'args.owner == "team-{number}"'}])
            eventually(lambda: list(reasons.values()).count("Ready") == count, timeout=600)
            cost = time.monotonic() - began, sum(process.cpu_times()[:2]) - cpu_before
            cut_offs = []
            for name in list(reasons)[:CUT_OFFS]:
                began = time.monotonic()
                kube.patch("McpAgent", name, {"spec": {"enabled": False}})
                eventually(lambda name=name: reasons[name] == "Disabled", interval=0.002)
                cut_offs.append(time.monotonic() - began)
            return *cost, cut_offs
    finally:
        operator.close()


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.agents", description=__doc__)
    parser.add_argument("--agents", type=int, default=1000, help="a second run has a quarter as many")
    many = parser.parse_args().agents
    report.machine()
    with tempfile.TemporaryDirectory() as folder, Cluster(Path(folder)) as cluster:
        results = {count: measure(cluster, count) for count in (many // 4, many)}
    rows = [
        [f"{count:,}", f"{seconds:.1f}", f"{cpu:.1f}", f"{statistics.median(cut_offs):.2f}", f"{max(cut_offs):.2f}"]
        for count, (seconds, cpu, cut_offs) in results.items()
    ]
    header = ["McpAgents", "seconds until all are Ready", "CPU seconds", "seconds to Disabled, median", "worst"]
    report.table(
        "The local runner, with agents applied one after another, each with a `when` of its own:", header, rows
    )
    growth, worst = results[many][1] / results[many // 4][1], max(results[many][2])
    return report.targets(
        [
            ("4 times the agents: at most 6 times the CPU", f"{growth:.1f} times", growth <= 6),
            (f"One of {many:,} is cut off within 2 s", f"{worst:.2f} s", worst <= 2),
        ]
    )


if __name__ == "__main__":
    sys.exit(main())
