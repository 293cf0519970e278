"""On a real node: how long from `kubectl apply` until a running agent can use the change, and how long a wake takes.

The agent is the real DSH, from the example manifest. It is asked for one turn after another, and the clock stops at
the end of the first turn that shows the change, so each figure is too long by up to two turns.

Then: how many calls fail while `helm upgrade` replaces the pods.
"""

import argparse
import random
import statistics
import tempfile
import time
from pathlib import Path

import yaml

from tests.e2e.installation import gateway_of, hosted, installed, stdio, team
from tests.e2e.outside import PodDsh, https_server
from tests.e2e.upgrades import (
    UNSCHEDULABLE,
    has_variable,
    install_release,
    is_current_image,
    upgrade,
    wait_until_updated,
    with_variable,
)
from tests.support.accounts import admin
from tests.support.callers import Callers
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.waiting import eventually

TARGET_SECONDS = 3
WAKE_TARGET_SECONDS = 4


class Bench:
    def __init__(self, node, kube, dsh, remote):
        self.node, self.kube, self.dsh, self.remote = node, kube, dsh, remote
        self.pauses = random.Random(0)

    def timed(self, body, took_effect):
        time.sleep(3 + self.pauses.random())  # the last round has settled, and no poll is in step with this one
        began = time.monotonic()
        self.node.kubectl(f"--namespace={self.kube.namespace}", "apply", "-f-", stdin=yaml.safe_dump(body))
        while not took_effect():
            if time.monotonic() - began > 180:
                raise SystemExit(f"{body['metadata']['name']} never took effect")
            time.sleep(0.1)
        return time.monotonic() - began

    def new_server(self, name, spec):
        body = manifest("McpServer", name, spec=spec)
        seconds = self.timed(body, lambda: f"mcp__{name}__echo" in self.dsh.turn().tools)
        assert self.dsh.turn((f"mcp__{name}__echo", {"text": name})).results == [name]
        self.kube.delete("McpServer", name)
        return seconds

    def rotation(self, value):
        body = manifest("Secret", "rotating", stringData={"value": value})
        return self.timed(body, lambda: self.dsh.turn(("mcp__first__env", {"name": "VALUE"})).results == [value])

    def rows(self, rounds, slow_rounds):
        yield "A remote server", [self.new_server(f"remote-{n}", self.remote) for n in range(rounds)]
        yield "A rotated Secret, in a stdio server", [self.rotation(f"value-{n}") for n in range(rounds // 2)]
        yield (
            "A stdio server, its image on the node",
            [self.new_server(f"stdio-{n}", stdio()) for n in range(rounds // 4)],
        )
        unlabelled = {"metadata": {"labels": {"mcp-operator.dev/profile": None}}}
        self.kube.patch("Pod", self.dsh.pod()["metadata"]["name"], unlabelled)
        yield (
            "A remote server, the agent unlabelled",
            [self.new_server(f"slow-{n}", self.remote) for n in range(slow_rounds)],
        )


def wake_times(kube, name, spec, rounds):
    """A new client's handshake and first call, each time once the server's last pod is gone."""
    kube.server(name, **spec, idleTimeout="2s")
    pauses, times = random.Random(0), []
    for _ in range(rounds):
        wait_for(kube, name, "Connected", reason="Idle")
        eventually(lambda: not kube.list("Pod", labelSelector=f"mcp-operator.dev/owner={name}"))
        gateway = gateway_of(kube)
        time.sleep(3 + pauses.random())
        began = time.monotonic()
        assert gateway.text(name, "echo", {"text": name}) == name
        times.append(time.monotonic() - began)
    kube.delete("McpServer", name)
    return times


def print_table(subject, rows):
    """Returns the medians."""
    print(f"| {subject} | Rounds | Median s | Least s | Most s |\n|---|---|---|---|---|")
    medians = []
    for label, times in rows:
        if times:
            medians.append(statistics.median(times))
            print(f"| {label} | {len(times)} | {medians[-1]:.2f} | {min(times):.2f} | {max(times):.2f} |", flush=True)
    return medians


def measure_wakes(kube, rounds):
    specs = {"stdio": stdio(), "hosted": hosted()}
    rows = ((f"A {name} server", wake_times(kube, name, spec, rounds)) for name, spec in specs.items())
    print()
    met = max(print_table("A call to an idle server", rows)) < WAKE_TARGET_SECONDS
    print(f"\nAn idle server wakes in a median under {WAKE_TARGET_SECONDS} s: {'met' if met else 'MISSED'}")


def measure(node, kube, folder, options):
    with https_server(folder) as (url, ca):
        kube.apply(manifest("ConfigMap", "ca", data={"ca.crt": ca}))
        kube.secret("rotating", value="first-value")
        kube.server("first", **stdio(), env={"VALUE": "cred:rotating/value"})
        wait_for(kube, "first")
        with PodDsh(node, kube) as dsh:
            eventually(lambda: dsh.turn().tools)
            remote = {"url": url, "tlsCa": {"configMapKeyRef": {"name": "ca", "key": "ca.crt"}}}
            medians = print_table("Change", Bench(node, kube, dsh, remote).rows(options.rounds, options.slow_rounds))
    print(
        f"\nA remote server in a median under {TARGET_SECONDS} s: {'met' if medians[0] < TARGET_SECONDS else 'MISSED'}"
    )


def count_failed_calls(node, kube):
    def from_release():
        upgrade(node)
        wait_until_updated(kube, is_current_image)

    def new_variable():
        upgrade(node, pods=with_variable("ADDED"))
        wait_until_updated(kube, has_variable("ADDED"))

    def bad_node_selector():
        upgrade(node, pods=with_variable("ADDED") | {"server": UNSCHEDULABLE})
        eventually(lambda: kube.events(reason="UpdatesPaused"), 120)

    install_release(node)
    for name, spec in {"tool": stdio(), "web": hosted()}.items():
        kube.server(name, **spec)
        wait_for(kube, name, timeout=180)
    print("\n| `helm upgrade` | Seconds | Calls | Failed |\n|---|---|---|---|")
    changes = {
        "From the last release": from_release,
        "Of `pods.env`": new_variable,
        "To a nodeSelector that matches no node": bad_node_selector,
    }
    failed = 0
    for label, change in changes.items():
        with Callers(gateway_of(kube), "tool", "web") as callers:
            began = time.monotonic()
            change()
            seconds = time.monotonic() - began
            callers.wait_for_more()
        failed += len(callers.failures)
        print(f"| {label} | {seconds:.0f} | {callers.calls.total()} | {len(callers.failures)} |", flush=True)
    print(f"\nNo failed call during an upgrade: {'MISSED' if failed else 'met'}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=20)
    parser.add_argument("--slow-rounds", type=int, default=2, help="with the kubelet alone: over a minute each")
    parser.add_argument("--wake-rounds", type=int, default=9, help="calls to an idle server of each kind")
    parser.add_argument("--no-upgrades", dest="upgrades", action="store_false", help="skip the helm upgrades")
    options = parser.parse_args()
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        installed(Path(folder)) as node,
        node.network(),
    ):
        if options.rounds:
            with team(admin(node)) as kube:
                measure(node, kube, Path(folder), options)
        if options.wake_rounds:
            with team(admin(node)) as kube:
                measure_wakes(kube, options.wake_rounds)
        if options.upgrades:
            with team(admin(node)) as kube:
                count_failed_calls(node, kube)


if __name__ == "__main__":
    main()
