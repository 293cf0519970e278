"""What is measured on a fleet that is already Ready. Each trial yields (the target, the figure, whether it is met)."""

import itertools
import statistics
import time

import psutil

from benchmarks.report import MB, progress
from benchmarks.scale.fleet import is_true, peak_memory
from mcp_operator.api import names
from tests.support.conditions import wait_for
from tests.support.kube import manifest

FILE = "cordis.patch.yml"
REPEATS = 5
NEXT_TO_NOTHING = 10 * MB


def spread(seconds):
    return f"median {statistics.median(seconds):.2f} s, worst {max(seconds):.2f} s"


def edits(fleet, operator):
    """A new serverName changes the row, the route and the status: the most that an edit to one server changes."""
    progress("Editing one server")
    seconds, counts = [], [len(operator.writes())]
    for number in range(REPEATS):
        name = f"renamed-{number}"
        with fleet.clock("ConfigMap", lambda found, name=name: name in found.get("data", {}).get(FILE, "")) as wait:
            started = time.monotonic()
            fleet.kube.patch("McpServer", f"server-{number}", {"spec": {"serverName": name}})
            seconds.append(wait(operator.child) - started)
        wait_for(fleet.kube, f"server-{number}")
        counts.append(fleet.writes_once_quiet(operator.account.user, quiet=1.5))
    most = max(after - before for before, after in itertools.pairwise(counts))
    yield "One edit reaches the file in under 1 s", spread(seconds), max(seconds) < 1
    yield "One edit costs at most 10 writes", f"{most} at most", most <= 10


def hand_edits(fleet, operator):
    progress("Editing the file by hand")
    [profile], seconds = fleet.profiles, []
    config_map, rendered = names.files_config_map(profile), fleet.kube.rendered(profile)
    for _ in range(3):
        with fleet.clock("McpProfile", lambda found: is_true(found, "Drifted")) as wait:
            started = time.monotonic()
            fleet.kube.patch("ConfigMap", config_map, {"data": {FILE: f"{rendered}# by hand\n"}})
            seconds.append(wait(operator.child) - started)
        fleet.writes_once_quiet(operator.account.user, quiet=1)
        fleet.kube.patch("ConfigMap", config_map, {"data": {FILE: rendered}})
        wait_for(fleet.kube, profile, "Drifted", False, kind="McpProfile")
        fleet.writes_once_quiet(operator.account.user, quiet=1)
    yield "A hand edit shows as Drifted in under 1 s", spread(seconds), max(seconds) < 1


def rest(fleet, operator, seconds):
    progress(f"At rest for {seconds:g} s")
    process = psutil.Process(operator.pid)
    before = len(operator.writes())
    process.cpu_percent()
    time.sleep(seconds)
    written, busy = len(operator.writes()) - before, process.cpu_percent()
    yield "No write at rest", f"{written} in {seconds:g} s, at {busy:.0f}% of a core", written == 0


def restart(fleet, operator):
    progress("Restarting")
    before = len(operator.writes())
    operator.restart()
    written = fleet.writes_once_quiet(operator.account.user, quiet=8) - before
    yield "No write on a restart", written, written == 0


def bystanders(fleet, operator, count):
    """Follows `restart`, so that two fresh processes are compared."""
    progress(f"Adding {count:,} unrelated objects")
    before = peak_memory(operator.pid)
    fleet.kube.create(manifest("ServiceAccount", "default"))
    data = {"data": {"key": "QUJD" * 1024}}
    bodies = [("Secret", data), ("ConfigMap", data), ("Pod", {"spec": {"containers": [{"name": "a", "image": "a"}]}})]
    fleet.create_all(manifest(kind, f"other-{n}", **body) for n in range(count) for kind, body in [bodies[n % 3]])
    operator.restart()
    fleet.writes_once_quiet(operator.account.user, quiet=8)
    added = peak_memory(operator.pid) - before
    target = f"{count:,} unrelated Secrets, ConfigMaps and pods cost next to nothing (under {NEXT_TO_NOTHING // MB} MB)"
    yield target, f"{added / MB:+.1f} MB", added < NEXT_TO_NOTHING


def takeovers(fleet, gateway_address):
    """From the signal until the standby has written a change that was made after it."""
    leader, standby = (fleet.operator("--leader-elect", gateway_address=gateway_address) for _ in range(2))
    leader.start()
    for number, (how, limit) in enumerate([("a clean stop", 3), ("a kill", 20)]):
        progress(f"Taking over after {how}")
        standby.start(wait=False)
        time.sleep(8)  # a standby has long been running when it is needed
        name = f"takeover-{number}"
        with fleet.clock("ConfigMap", lambda found, name=name: name in found.get("data", {}).get(FILE, "")) as wait:
            started = time.monotonic()
            leader.kill() if number else leader.stop()
            fleet.kube.patch("McpServer", "server-0", {"spec": {"serverName": name}})
            seconds = wait(standby.child) - started
        yield f"A standby takes over within {limit} s of {how}", f"{seconds:.1f} s", seconds <= limit
        leader, standby = standby, leader
