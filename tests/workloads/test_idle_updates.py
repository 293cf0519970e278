"""When an idle server is updated and woken. The tests play the gateway, which can't reach a pod without a node."""

import threading
from contextlib import ExitStack, contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.idle import IdleReport, IdleState
from mcp_operator.contract.report import Report
from mcp_operator.relay.report_stream import ReportEntry
from mcp_operator.workloads.workload import RELAY_PORT
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.operator import Operator
from tests.support.replicas import READY, Replica, loopback_address, run_pod
from tests.support.waiting import consistently, eventually

NAME, CANDIDATE = "a-mcp-server", "a-mcp-server-b"


def routed(kube):
    return Replica.config(kube).upstreams["a"]


@contextmanager
def gateway(kube, idle):
    """A gateway's pod, which reports the server `a` as connected, and in the state that `idle` returns."""
    address, closed = loopback_address(), threading.Event()

    def report():
        return Report(revision=routed(kube).revision, reason=Reason.CONNECTED, tools=(), idle=idle())

    class Stream(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            with suppress(ConnectionError):
                while not closed.wait(0.1):
                    self.wfile.write(ReportEntry(key="a", report=report()).model_dump_json().encode() + b"\n")

    with ThreadingHTTPServer((address, RELAY_PORT), Stream) as server:
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        try:
            run_pod(kube, "default-mcp-gateway", "gateway", READY | {"podIP": address})
            yield
        finally:
            closed.set()
            server.shutdown()


def test_a_server_that_is_going_to_sleep_takes_its_turn_only_once_it_is_wanted(cluster, cluster_admin, tmp_path):
    kube, settings = cluster_admin.within("idle-paced"), tmp_path / "pods.yaml"
    idle = IdleReport(state=IdleState.UNUSED, snapshot="lists")

    kube.create(manifest("Namespace", kube.namespace))
    settings.write_text("image: ours")
    operator = Operator(cluster, f"--pod-settings={settings}", namespaces=[kube.namespace], runner="pods")
    with ExitStack() as stack:
        stack.callback(operator.close)
        operator.start()
        kube.server("a", command="x", idleTimeout="1m")
        run_pod(kube, NAME, "server")
        eventually(lambda: routed(kube))
        stack.enter_context(gateway(kube, lambda: idle))
        wait_for(kube, "a")
        sleep = eventually(lambda: routed(kube).idle.sleep)

        settings.write_text("{image: ours, server: {resources: {limits: {memory: 2Gi}}}}")
        operator.restart()
        consistently(lambda: not kube.find("Deployment", CANDIDATE), 2, 0.2)
        idle = IdleReport(state=IdleState.WANTED, sleep=sleep)
        assert eventually(lambda: kube.get("Deployment", CANDIDATE))["spec"]["replicas"] == 1


def test_a_woken_server_is_not_dialled_while_its_service_may_lead_to_the_last_pod(kube):
    idle = IdleReport(state=IdleState.UNUSED, snapshot="lists")

    def replicas():
        return kube.get("Deployment", NAME)["spec"]["replicas"]

    kube.server("a", image="theirs", port=9000, idleTimeout="1m")
    run_pod(kube, NAME, "last")
    eventually(lambda: routed(kube))
    with gateway(kube, lambda: idle):
        sleep = eventually(lambda: routed(kube).idle.sleep)
        idle = IdleReport(state=IdleState.ASLEEP, sleep=sleep)
        eventually(lambda: replicas() == 0)
        kube.patch("Pod", "last", {"metadata": {"finalizers": ["example.com/slow-to-stop"]}})
        kube.delete("Pod", "last")

        idle = IdleReport(state=IdleState.WANTED, sleep=sleep)
        eventually(replicas)
        run_pod(kube, NAME, "next")
        consistently(lambda: routed(kube).idle.sleep == sleep, 1, 0.1)
        ready = dict.fromkeys(("replicas", "readyReplicas", "availableReplicas"), 1)
        kube.patch("Deployment", NAME, {"status": ready}, subresource="status")
        eventually(lambda: routed(kube).idle.sleep != sleep)
