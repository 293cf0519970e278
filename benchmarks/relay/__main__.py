"""The relay beside other stdio-to-HTTP proxies: CPU per call, throughput, latency and memory."""

import argparse
import fcntl
import itertools
import os
import socket
import statistics
import struct
import sys
import tempfile
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import uvloop

from benchmarks import report
from benchmarks.relay.contenders import ONE_HOP, OURS, PEERS, started
from benchmarks.report import MB, progress

SIZES = {64: "64 bytes", 65_536: "64 KiB"}
AT_ONCE = 32
FLAT = 2 * MB  # the most that memory may grow over the long run
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


class Round(NamedTuple):
    cpu_ms: float
    per_second: float
    p50_ms: float
    p99_ms: float


def parse_flags():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.relay", description=__doc__)
    flag = parser.add_argument
    flag("--only", nargs="+", choices=[*OURS, *PEERS], default=[*OURS, *PEERS], help="the contenders")
    flag("--sizes", nargs="+", type=int, choices=SIZES, default=list(SIZES))
    flag("--rounds", type=int, default=5)
    flag("--seconds", type=float, default=1, help="the length of each round")
    flag("--warm-up", type=int, default=12_000, metavar="CALLS", help="Node takes this many to reach full speed")
    flag("--long-run", type=int, default=200_000, metavar="CALLS", help="for the memory target; 0 leaves it out")
    flag("--isolated", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def isolate(flags):
    """Goes on in a network namespace with only loopback, because supergateway listens on every interface."""
    if not flags.isolated:
        for name in PEERS.keys() & flags.only:
            PEERS[name]("0")  # installs it, while there is still a network
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, "-m", __package__, "--isolated", *sys.argv[1:]])
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


async def one_round(contender, size, at_once, seconds):
    before = contender.cpu_seconds()
    latencies, wall = await contender.session.run(size, at_once, seconds=seconds)
    cpu = contender.cpu_seconds() - before
    cuts = statistics.quantiles(latencies, n=100, method="inclusive")
    return Round(1000 * cpu / len(latencies), len(latencies) / wall, 1000 * cuts[49], 1000 * cuts[98])


async def compare(contenders, size, flags):
    """(name, calls at once): the median of each figure. Rounds are interleaved, so that noise falls on all alike."""
    rounds = defaultdict(list)
    for number in range(flags.rounds):
        progress(f"{SIZES[size]}: round {number + 1} of {flags.rounds}")
        turn = number % len(contenders)
        for contender, at_once in itertools.product(contenders[turn:] + contenders[:turn], (1, AT_ONCE)):
            rounds[contender.name, at_once].append(await one_round(contender, size, at_once, flags.seconds))
    medians = {key: Round(*map(statistics.median, zip(*each, strict=True))) for key, each in rounds.items()}
    rows = []
    for contender in contenders:
        many, one = medians[contender.name, AT_ONCE], medians[contender.name, 1]
        times = (f"{each:.2f}" for each in (many.p50_ms, many.p99_ms, one.p50_ms, one.p99_ms))
        memory = f"{contender.memory() / MB:.0f}"
        rows.append([contender.name, f"{many.cpu_ms:.3f}", f"{many.per_second:,.0f}", *times, memory])
    header = ["proxy", "CPU ms per call", "calls/s", "p50 ms", "p99 ms", "p50 ms, alone", "p99 ms, alone", "RSS MB"]
    report.table(f'An echo of {SIZES[size]}, {AT_ONCE} calls at once ("alone": one at a time):', header, rows)
    return medians


def speed_targets(medians, size, names):
    peers = [name for name in names if name in PEERS]
    for name in (name for name in names if name in ONE_HOP and peers):
        share = medians[name, AT_ONCE].cpu_ms / min(medians[peer, AT_ONCE].cpu_ms for peer in peers)
        yield f"{name}, {SIZES[size]}: at most 0.33 of the best peer's CPU per call", f"{share:.2f}", share <= 1 / 3
        ours, best = medians[name, 1].p50_ms, min(medians[peer, 1].p50_ms for peer in peers)
        yield f"{name}, {SIZES[size]}: the lowest p50, alone", f"{ours:.2f} ms against {best:.2f} ms", ours < best


async def memory_target(contender, calls):
    progress(f"{contender.name}: {calls:,} calls")
    samples = [contender.memory()]
    for _ in range(10):
        await contender.session.run(64, AT_ONCE, calls=calls / 10)
        samples.append(contender.memory())
    measured = f"{samples[0] / MB:.1f} MB before, {samples[-1] / MB:.1f} MB after, {max(samples) / MB:.1f} MB at most"
    met = max(samples) <= 70 * MB and samples[-1] - samples[0] <= FLAT
    return f"{contender.name}: at most 70 MB, and flat over {calls:,} calls", measured, met


async def measure(contenders, flags):
    for contender in contenders:
        progress(f"Warming up {contender.name}")
        await contender.session.open()
        await contender.session.run(64, AT_ONCE, calls=flags.warm_up)
    targets = []
    for size in flags.sizes:
        for contender in contenders:
            await contender.session.run(size, AT_ONCE, seconds=flags.seconds)
        targets += speed_targets(await compare(contenders, size, flags), size, flags.only)
    if flags.long_run:
        targets += [await memory_target(each, flags.long_run) for each in contenders if each.name in ONE_HOP]
    return report.targets(targets)


def main():
    flags = parse_flags()
    isolate(flags)
    report.machine()
    with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
        contenders = [stack.enter_context(started(name, Path(folder))) for name in flags.only]
        return uvloop.run(measure(contenders, flags))


if __name__ == "__main__":
    sys.exit(main())
