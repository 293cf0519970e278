"""The operator with 1,000 and 10,000 remote servers on a real API server, beside the floor."""

import argparse
import sys

from benchmarks import report
from benchmarks.report import MB, progress
from benchmarks.scale import sharing, trials
from benchmarks.scale.fleet import fleet_of

PARTS = ["edits", "rest", "restart", "bystanders", "large", "takeover", "sharing"]


def parse_flags():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.scale", description=__doc__)
    flag = parser.add_argument
    flag("--servers", type=int, default=1000, help="in one profile; the large run has ten times as many, in 20")
    flag("--rounds", type=int, default=5, help="of the floor and the first start, in turns; the median counts")
    flag("--only", nargs="*", choices=PARTS, default=PARTS, help="what to run after the floor and the first start")
    flag("--rest", type=float, default=35, metavar="SECONDS", help="the default outlasts every periodic check")
    flag("--bystanders", type=int, default=5000, help="how many unrelated objects")
    flag("--namespaces", type=int, default=200, help="that share one server. Alone, that part needs no floor")
    return parser.parse_args()


def start_targets(cost, floor):
    size, ratio, each = f"{cost.servers:,} servers", cost.seconds / floor.seconds, cost.writes / cost.servers
    yield f"{size}: all Ready within 3 times the floor", f"{ratio:.1f} times", ratio <= 3
    yield f"{size}: at most 2 writes each, Events included", f"{each:.3f}", each <= 2
    yield f"{size}: at most 250 MB", f"{cost.peak_memory / MB:.0f} MB", cost.peak_memory <= 250 * MB


def growth_targets(large, small):
    for what, ratio in (("time", large.seconds / small.seconds), ("memory", large.peak_memory / small.peak_memory)):
        target = f"{large.servers:,} servers: at most 12 times the {what} of {small.servers:,}"
        yield target, f"{ratio:.1f} times", ratio <= 12


def run_trials(fleet, operator, flags):
    if "edits" in flags.only:
        yield from trials.edits(fleet, operator)
        yield from trials.hand_edits(fleet, operator)
    if "rest" in flags.only:
        yield from trials.rest(fleet, operator, flags.rest)
    if {"restart", "bystanders"} & {*flags.only}:
        yield from trials.restart(fleet, operator)
    if "bystanders" in flags.only:
        yield from trials.bystanders(fleet, operator, flags.bystanders)
    if "takeover" in flags.only:
        operator.close()
        yield from trials.takeovers(fleet, operator.gateway_address)


def median(costs):
    return sorted(costs, key=lambda cost: cost.seconds)[len(costs) // 2]


def row(name, cost):
    figures = (f"{cost.seconds:.1f}", f"{cost.cpu_seconds:.1f}", f"{cost.peak_memory / MB:.0f}", f"{cost.writes:,}")
    return [name, f"{cost.servers:,}", *figures]


def main():
    flags = parse_flags()
    report.machine()
    shared = list(sharing.trials(flags.namespaces, flags.rest)) if "sharing" in flags.only else []
    if flags.only == ["sharing"]:
        return report.targets(shared)
    floors, starts = [], []
    for turn in range(1, flags.rounds + 1):
        with fleet_of(flags.servers) as fleet:
            floors.append(fleet.run_floor())
        with fleet_of(flags.servers) as fleet:
            operator = fleet.operator()
            starts.append(fleet.run_operator(operator))
            progress(f"Round {turn}: the floor {floors[-1].seconds:.1f} s, the operator {starts[-1].seconds:.1f} s")
            if turn == flags.rounds:
                later = list(run_trials(fleet, operator, flags))
    floor, small = median(floors), median(starts)
    rows = [row("the floor", floor), row("the operator, one profile", small)]
    targets = [*start_targets(small, floor), *later, *shared]
    if "large" in flags.only:
        with fleet_of(10 * flags.servers, profiles=20) as fleet:
            large = fleet.run_operator(fleet.operator())
        rows.append(row("the operator, 20 profiles", large))
        targets += growth_targets(large, small)
    header = ["", "servers", "seconds", "CPU seconds", "peak RSS MB", "writes"]
    report.table("From the launch of the process until every server has its status:", header, rows)
    return report.targets(targets)


if __name__ == "__main__":
    sys.exit(main())
