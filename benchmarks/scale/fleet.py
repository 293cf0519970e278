"""A namespace full of remote servers on a cluster of its own, and clocks on what happens to them."""

import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path

import psutil

from benchmarks.report import progress
from mcp_operator.demo.cluster import Cluster
from mcp_operator.demo.processes import Child
from tests.support.accounts import EVERYTHING, admin, service_account, writes
from tests.support.conditions import condition
from tests.support.kube import manifest
from tests.support.operator import Operator
from tests.support.servers import HttpServer
from tests.support.watching import Watch

NAMESPACE = "fleet"


@dataclass(frozen=True)
class Cost:
    servers: int
    seconds: float
    cpu_seconds: float
    peak_memory: int
    writes: int


def peak_memory(pid):
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1])


def is_true(resource, type_):
    return condition(resource, type_).get("status") == "True"


class Fleet:
    def __init__(self, stack, size, profiles):
        self.stack, self.size = stack, size
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.cluster = stack.enter_context(Cluster(folder, audit=True))
        self.remote = stack.enter_context(HttpServer(folder))
        self.kube = admin(self.cluster, NAMESPACE)
        self.kube.create(manifest("Namespace", NAMESPACE))
        self.profiles = [f"profile-{number}" for number in range(profiles)]
        for profile in self.profiles:
            self.kube.profile(profile)
        progress(f"Creating {size:,} servers")
        self.create_all(map(self._server, range(size)))

    def create_all(self, manifests):
        with ThreadPoolExecutor(4) as threads:
            for _ in threads.map(self.kube.create, manifests):
                pass

    def operator(self, *flags, namespaces=(NAMESPACE,), **options):
        operator = Operator(self.cluster, *flags, namespaces=namespaces, **options)
        self.stack.callback(operator.close)
        return operator

    @contextmanager
    def clock(self, kind, reached, count=1, namespace=NAMESPACE):
        """Yields a function that waits until `count` objects have been seen `reached`, and returns that moment."""
        names, moments, done = set(), [], threading.Event()

        def note(resource, deleted):
            if not deleted and reached(resource):
                names.add(resource["metadata"]["uid"])
                if len(names) >= count:
                    moments.append(time.monotonic())
                    done.set()

        def wait(child):
            child.wait_until(done.is_set, f"{count} of {kind} to change", timeout=600)
            return moments[0]

        with Watch(self.kube.within(namespace), kind, note):
            yield wait

    def run_floor(self):
        account = service_account(self.cluster, self.kube, "floor", EVERYTHING)
        command = [sys.executable, Path(__file__).with_name("floor.py"), account.kubeconfig, NAMESPACE]
        with self.clock("McpServer", lambda server: server.get("status", {}).get("state") == "ok", self.size) as wait:
            started = time.monotonic()
            with Child(command, self.cluster.folder / "floor.log") as floor:
                return self._cost(floor, account.user, wait(floor) - started)

    def run_operator(self, operator):
        """From the launch of the process until every server is Ready."""
        with self.clock("McpServer", lambda server: is_true(server, "Ready"), self.size) as wait:
            started = time.monotonic()
            operator.start(wait=False)
            return self._cost(operator.child, operator.account.user, wait(operator.child) - started)

    def writes_once_quiet(self, user, quiet=3):
        """Late writes, such as Events, count too. An operator that never falls quiet shows in the figure."""
        count = None
        for _ in range(20):
            if count == (count := len(writes(self.cluster, user))):
                break
            time.sleep(quiet)
        return count

    def _cost(self, child, user, seconds):
        cpu = sum(psutil.Process(child.pid).cpu_times()[:2])
        count = self.writes_once_quiet(user)
        progress(dict(Counter(f"{each.verb} {each.resource} {each.code}" for each in writes(self.cluster, user))))
        return Cost(self.size, seconds, cpu, peak_memory(child.pid), count)

    def _server(self, number):
        spec = {"url": f"{self.remote.origin}/{number}/mcp", "profiles": [self.profiles[number % len(self.profiles)]]}
        return manifest("McpServer", f"server-{number}", spec=spec)


@contextmanager
def fleet_of(size, profiles=1):
    with ExitStack() as stack:
        yield Fleet(stack, size, profiles)
