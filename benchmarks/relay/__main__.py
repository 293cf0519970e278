"""The relay beside other proxies, to a stdio and to a remote server: CPU per call, throughput, latency and memory."""

import argparse
import asyncio
import fcntl
import itertools
import os
import socket
import statistics
import struct
import sys
import tempfile
import time
from collections import defaultdict
from contextlib import ExitStack
from pathlib import Path
from typing import NamedTuple

import uvloop

from benchmarks import report
from benchmarks.relay import access, share
from benchmarks.relay.contenders import NODE_PEERS, PARTS, PROGRAMS, started
from benchmarks.relay.load import PAYLOADS
from benchmarks.report import MB, progress

OWN_PARTS = {"access": access.measure, "share": share.measure}
ONE_HOP = ("bridge", "gateway")
STDIO_PEERS = (*NODE_PEERS, "mcp-proxy-pypi")
SMALL = PAYLOADS["small"]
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
    everyone = list(dict.fromkeys(itertools.chain(*PARTS.values())))
    flag("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    flag("--only", nargs="+", choices=everyone, default=everyone, help="the contenders")
    flag("--payloads", nargs="+", choices=PAYLOADS, default=list(PAYLOADS))
    flag("--baseline", metavar="PROGRAM", help="the mcp-operator of another release, to measure its gateway too")
    flag("--rounds", type=int, default=5)
    flag("--seconds", type=float, default=0.4, help="the length of a round; one call at a time gets a third of it")
    flag("--warm-up", type=int, default=12_000, metavar="CALLS", help="for Node, to reach its full speed")
    flag("--long-run", type=int, default=200_000, metavar="CALLS", help="for the part `memory`")
    flag("--isolated", action="store_true", help=argparse.SUPPRESS)
    return parser.parse_args()


def names_in(part, flags):
    return [name for name in PARTS[part] if name in flags.only and (name != "baseline" or flags.baseline)]


def isolate(flags):
    """Goes on in a network namespace with only loopback, because supergateway listens on every interface."""
    if not flags.isolated:
        for name in PROGRAMS.keys() & {name for part in flags.parts for name in names_in(part, flags)}:
            PROGRAMS[name]()  # installs it, while there is still a network
        unshare = ["unshare", "--net", *(["--map-root-user"] if os.geteuid() else [])]
        os.execvp("unshare", [*unshare, sys.executable, "-m", __package__, "--isolated", *sys.argv[1:]])
    with socket.socket() as control:
        fcntl.ioctl(control, SIOCSIFFLAGS, struct.pack("16sH22x", b"lo", IFF_UP))


async def one_round(contender, payload, at_once, seconds):
    before = contender.cpu_seconds()
    latencies, wall = await contender.session.run(payload, at_once, seconds=seconds if at_once > 1 else seconds / 3)
    cpu = contender.cpu_seconds() - before
    cuts = statistics.quantiles(latencies * 2 if len(latencies) == 1 else latencies, n=100, method="inclusive")
    return Round(1000 * cpu / len(latencies), len(latencies) / wall, 1000 * cuts[49], 1000 * cuts[98])


async def compare(part, contenders, payload, flags):
    """(name, calls at once): the median of each figure. Rounds are interleaved, so that noise falls on all alike.

    A round waits for its last call. A proxy whose rounds overrun for that reason gets fewer of them.
    """
    rounds, spent = defaultdict(list), defaultdict(float)
    for number in range(flags.rounds):
        progress(f"{part}, {payload.title}: round {number + 1} of {flags.rounds}")
        turn = number % len(contenders)
        for contender in contenders[turn:] + contenders[:turn]:
            if spent[contender.name] < 2 * flags.seconds * (flags.rounds - 1) or not number:
                began = time.monotonic()
                for at_once in (1, AT_ONCE):
                    rounds[contender.name, at_once].append(await one_round(contender, payload, at_once, flags.seconds))
                spent[contender.name] += time.monotonic() - began
    medians = {key: Round(*map(statistics.median, zip(*each, strict=True))) for key, each in rounds.items()}
    rows = []
    for contender in contenders:
        many, one = medians[contender.name, AT_ONCE], medians[contender.name, 1]
        times = (f"{each:.2f}" for each in (many.p50_ms, many.p99_ms, one.p50_ms, one.p99_ms))
        memory = f"{contender.memory() / MB:.0f}"
        rows.append([contender.name, f"{many.cpu_ms:.3f}", f"{many.per_second:,.0f}", *times, memory])
    header = ["proxy", "CPU ms per call", "calls/s", "p50 ms", "p99 ms", "p50 ms, alone", "p99 ms, alone", "RSS MB"]
    title = f'To a {part} server, an echo of {payload.title}, {AT_ONCE} calls at once ("alone": one at a time):'
    report.table(title, header, rows)
    return medians


def speed_targets(part, medians, payload):
    names = {name for name, _ in medians}

    def share(name, others, most, of_what):
        ratio = medians[name, AT_ONCE].cpu_ms / min(medians[other, AT_ONCE].cpu_ms for other in others)
        target = f"{name} to {part}, {payload.title}: at most {most:.2f} times {of_what} CPU per call"
        return target, f"{ratio:.2f}", ratio <= most

    peers = names.intersection(STDIO_PEERS) if part == "stdio" else ()
    for name in (name for name in ONE_HOP if name in names and peers):
        yield share(name, peers, 1 / 3, "the best peer's")
        ours, best = medians[name, 1].p50_ms, min(medians[peer, 1].p50_ms for peer in peers)
        target = f"{name} to {part}, {payload.title}: the lowest p50, alone"
        yield target, f"{ours:.2f} ms against {best:.2f} ms", ours < best
    if payload is SMALL and {"gateway", "bare-aiohttp"} <= names:
        yield share("gateway", ["bare-aiohttp"], 1.1, "the bare relay's")
    if payload.rows and {"gateway", "baseline"} <= names:
        yield share("gateway", ["baseline"], 1 / 3, "the baseline's")


async def memory_target(contender, calls):
    progress(f"{contender.name}: {calls:,} calls")
    samples = [contender.memory()]
    for _ in range(10):
        await contender.session.run(SMALL, AT_ONCE, calls=calls / 10)
        samples.append(contender.memory())
    measured = f"{samples[0] / MB:.1f} MB before, {samples[-1] / MB:.1f} MB after, {max(samples) / MB:.1f} MB at most"
    met = max(samples) <= 70 * MB and samples[-1] - samples[0] <= FLAT
    return f"{contender.name}: at most 70 MB, and flat over {calls:,} calls", measured, met


async def measure(part, contenders, flags):
    """Returns the part's targets."""
    for contender in contenders:
        progress(f"{part}: warming up {contender.name}")
        await contender.session.open()
        needs_many = contender.name in NODE_PEERS or part == "memory"
        length = {"calls": flags.warm_up} if needs_many else {"seconds": flags.seconds}
        await contender.session.run(SMALL, AT_ONCE, **length)
    if part == "memory":
        return await asyncio.gather(*(memory_target(each, flags.long_run) for each in contenders))
    targets = []
    for payload in map(PAYLOADS.get, flags.payloads):
        for contender in contenders:
            await contender.session.run(payload, 4, seconds=flags.seconds / 2)
        targets += speed_targets(part, await compare(part, contenders, payload, flags), payload)
    return targets


def main():
    flags = parse_flags()
    isolate(flags)
    report.machine()
    targets = []
    for part in flags.parts:
        with tempfile.TemporaryDirectory() as folder, ExitStack() as stack:
            if part in OWN_PARTS:
                targets += uvloop.run(OWN_PARTS[part](Path(folder), flags)) if names_in(part, flags) else []
                continue
            starting = (started(part, name, Path(folder), flags.baseline) for name in names_in(part, flags))
            if contenders := list(map(stack.enter_context, starting)):
                targets += uvloop.run(measure(part, contenders, flags))
    return report.targets(targets)


if __name__ == "__main__":
    sys.exit(main())
