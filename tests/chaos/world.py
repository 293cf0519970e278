"""What the faults act on: a cluster, two replicas that each reach it through a proxy, and servers to connect to."""

from contextlib import ExitStack, contextmanager, suppress

import psutil

from mcp_operator.api import names
from mcp_operator.demo.cluster import Cluster
from mcp_operator.demo.processes import free_port
from tests.chaos.agents import CutOffAgents
from tests.chaos.history import FILE, History
from tests.chaos.idle import Sleeper
from tests.support.accounts import admin
from tests.support.kube import KubeError, manifest
from tests.support.operator import Operator
from tests.support.proxy import TcpProxy
from tests.support.servers import SIMPLE, HttpServer
from tests.support.waiting import eventually

NAMESPACE = "chaos"
PROFILES = ("red", "blue")
# Watches of these come straight from etcd, so that the history has no gap where the API server restarted.
UNCACHED = "--watch-cache-sizes=configmaps#0,secrets#0"


class World:
    def __init__(self, stack, folder):
        self.cluster = stack.enter_context(Cluster(folder, audit=True, flags=[UNCACHED]))
        self.remote = stack.enter_context(HttpServer(folder))
        self.kube = admin(self.cluster, NAMESPACE)
        self.kube.create(manifest("Namespace", NAMESPACE))
        self.history = History(stack, self.kube)
        self.cut_off = stack.enter_context(CutOffAgents())
        self.proxies = {}  # by replica
        gateway_address = f"127.0.0.1:{free_port()}"
        for number in range(2):
            replica = Operator(self.cluster, "--leader-elect", namespaces=[NAMESPACE], gateway_address=gateway_address)
            proxy = self.proxies[replica] = stack.enter_context(TcpProxy(self.cluster.port))
            replica.kubeconfig = self.cluster.write_kubeconfig(
                folder / f"replica-{number}", replica.account.token, NAMESPACE, f"https://127.0.0.1:{proxy.port}"
            )
            stack.callback(replica.close)
            replica.start(wait=False)
        self.kube.secret("credentials", key="the-first-value")
        for profile in PROFILES:
            self.kube.profile(profile)
        eventually(lambda: self.leader() and all(self.kube.rendered(profile) for profile in PROFILES))
        self.sleeper = stack.enter_context(Sleeper(self.kube, folder, PROFILES))

    def revive(self):
        """As the kubelet would. A replica may exit by itself only for having lost the Lease."""
        for replica in self.proxies:
            if not replica.child.running:
                last_words = "\n".join(replica.log().splitlines()[-30:])
                assert replica.child.process.returncode <= 0 or "Lease" in last_words, last_words
                replica.start(wait=False)

    def leader(self):
        def the_one_at_work():
            self.revive()
            [leader] = [replica for replica in self.proxies if replica.ready()] or [None]
            return leader

        return eventually(the_one_at_work, timeout=120)

    def stdio_processes(self):
        """The leader's servers, of every version."""
        children = psutil.Process(self.leader().pid).children(recursive=True)
        return [child for child in children if child.cmdline()[: len(SIMPLE)] == SIMPLE]

    def lease(self):
        return self.kube.list("Lease")[0]

    def free_the_lease(self, dead, held):
        """Saves the 15 s that a dead leader's Lease would take to run out, once its last requests have arrived."""
        eventually(lambda: not self.proxies[dead].links)
        holder = "/spec/holderIdentity"
        patch = [
            {"op": "test", "path": holder, "value": held["spec"]["holderIdentity"]},
            {"op": "remove", "path": holder},
        ]
        with suppress(KubeError):
            self.kube.patch("Lease", held["metadata"]["name"], patch)

    def ask_for_heal(self, name, value, kind="McpProfile"):
        """Not while an earlier one is unanswered: then every act belongs to exactly one token."""
        found = self.kube.get(kind, name)
        asked = found["metadata"].get("annotations", {}).get(names.HEAL, "")
        handled = found.get("status", {}).get("lastHandledHeal", "")
        if asked == handled and found.get("status", {}).get("conditions"):
            self.kube.annotate(kind, name, names.HEAL, value)

    def edit_file(self, profile, change):
        """As an editor saves: on top of the version that it read."""
        found = self.kube.get("ConfigMap", names.files_config_map(profile))
        found["data"][FILE] = change(found["data"][FILE])
        self.history.hand_edits.add(found["data"][FILE])
        try:
            self.kube.replace(found)
        except KubeError as error:
            if error.status != 409:
                raise
            self.edit_file(profile, change)


@contextmanager
def world_in(folder):
    with ExitStack() as stack:
        yield World(stack, folder)
