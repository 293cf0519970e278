"""What `doctor` says of the operator, to callers who may and may not read its Lease."""

import asyncio
import json
import subprocess
from contextlib import closing

import pytest

from mcp_operator.demo.cluster import Cluster
from mcp_operator.demo.toolchain import programs
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.kinds import LEASES
from mcp_operator.manage.operator_state import operator_state
from tests.deploy.chart import CHART, HELM, one, rendered
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.operator import Operator
from tests.support.servers import stdio
from tests.support.waiting import eventually

READ = {"verbs": ["get", "list"], "resources": ["*"]}


@pytest.fixture
def verdict(cli):
    def ask(*args):
        result = cli("doctor", "-o", "json", *args, code=None)
        [found] = [each for each in json.loads(result.stdout) if each["subject"] == "operator"]
        assert result.exit_code == (found["level"] == "error")
        return found

    return ask


@pytest.fixture
def lease(kube):
    def write(serves=kube.namespace, **spec):
        body = manifest("Lease", "mcp-operator", apiVersion="coordination.k8s.io/v1", spec=spec)
        body["metadata"]["annotations"] = {"mcp-operator.dev/namespaces": serves}
        kube.apply(body)

    yield write
    kube.delete("Lease")


@pytest.fixture
def reader(account):
    return account("reader", [READ | {"apiGroups": ["mcp-operator.dev", "coordination.k8s.io"]}]).kubeconfig


def test_a_lease_that_was_left_behind_fails_whatever_its_holder_s_clock_said(verdict, lease, reader, namespace):
    async def read_state():
        async with KubeClient(await load_cluster_config(str(reader))) as client:
            return await operator_state(client, namespace, [])

    lease(holderIdentity="deleted-pod", leaseDurationSeconds=600, renewTime="2000-01-01T00:00:00.000000Z")
    running = asyncio.run(read_state())
    assert running.state == "running"

    lease(holderIdentity="deleted-pod", leaseDurationSeconds=1, renewTime="2999-01-01T00:00:00.000000Z")
    eventually(lambda: verdict("--kubeconfig", reader)["level"] == "error")
    stopped = verdict("--kubeconfig", reader)
    assert "not running" in stopped["message"]
    assert "deleted-pod" not in json.dumps([running.message, stopped])


def test_an_operator_of_other_namespaces_does_not_count(verdict, lease, reader):
    lease("team-a,ci-*", holderIdentity="pod", leaseDurationSeconds=600)
    assert verdict("--kubeconfig", reader)["level"] == "unknown"


def test_a_caller_who_may_not_read_the_lease_is_told_unknown(verdict, lease, kube, account):
    lease(holderIdentity="pod", leaseDurationSeconds=600)
    kube.server("a", command="x")
    ready = {"type": "Ready", "status": "True", "reason": "Ready"}
    kube.patch("McpServer", "a", {"status": {"observedGeneration": 1, "conditions": [ready]}}, "status")
    viewer = account("viewer", [READ | {"apiGroups": ["mcp-operator.dev"]}]).kubeconfig
    found = verdict("--kubeconfig", viewer)
    assert (found["level"], "may not read its Lease" in found["message"]) == ("unknown", True)


def test_the_chart_lets_everyone_read_the_operators_lease_and_no_other(lease, kube, account):
    lease(holderIdentity="pod", leaseDurationSeconds=600)
    for kind in ("Role", "RoleBinding"):
        kube.apply(one(rendered(namespace=kube.namespace), kind, "mcp-operator-lease-reader"))
    viewer = account("viewer", [READ | {"apiGroups": ["mcp-operator.dev"]}])

    async def read(work):
        async with KubeClient(await load_cluster_config(str(viewer.kubeconfig))) as client:
            return await work(client)

    eventually(lambda: asyncio.run(read(lambda client: operator_state(client, kube.namespace, []))).state == "running")
    with pytest.raises(ApiError, match="forbidden"):
        asyncio.run(read(lambda client: client.list_all(LEASES, kube.namespace)))


def test_a_real_leader_is_running_after_its_first_renewals_and_stopped_once_it_exits(verdict, start_operator, kube):
    operator = start_operator("--leader-elect")
    kube.server("a", **stdio())
    wait_for(kube, "a")

    def recorded_write():
        leases = kube.within("").list("Lease", fieldSelector="metadata.name=mcp-operator")
        [own] = [each for each in leases if kube.namespace in each["metadata"].get("annotations", {}).values()]
        return max(each["time"] for each in own["metadata"]["managedFields"])

    first = recorded_write()
    eventually(lambda: recorded_write() > first)
    assert "renews its Lease" in verdict()["message"]
    operator.stop()
    assert verdict()["level"] == "error"


def test_doctor_fails_at_once_after_helm_uninstall(offline, tmp_path):
    with Cluster(tmp_path / "cluster") as cluster:

        def helm(*args):
            flags = ["--namespace=default", f"--kubeconfig={cluster.kubeconfig}"]
            subprocess.run([programs(HELM) / "helm", *args, *flags], check=True)

        helm("install", "mcp-operator", CHART, "--take-ownership")  # of the CRDs, which the cluster has already
        token = cluster.kubectl("create", "token", "mcp-operator").strip()
        kubeconfig = cluster.write_kubeconfig(tmp_path / "operator", token)
        with closing(Operator(cluster, "--leader-elect", namespaces=["default"], kubeconfig=kubeconfig)) as operator:
            operator.start()
            assert "ok   operator" in offline("doctor", "--kubeconfig", cluster.kubeconfig).stdout
            helm("uninstall", "mcp-operator")
            operator.stop()  # as the kubelet would. It has lost its rights, so it can't release the Lease.
        assert "holderIdentity" in cluster.kubectl("get", "lease", "mcp-operator", "--output=yaml")
        output = offline("doctor", "--kubeconfig", cluster.kubeconfig, code=1).stdout
        assert "FAIL operator: The operator is not running" in output


def test_statuses_are_not_shown_as_current_when_the_operator_is_unknown(cli, kube, account):
    for name, status, reason in (("up", "True", "Ready"), ("unseen", "Unknown", "GatewayUnavailable")):
        kube.server(name, command="x")
        ready = {"type": "Ready", "status": status, "reason": reason}
        kube.patch("McpServer", name, {"status": {"observedGeneration": 1, "conditions": [ready]}}, "status")
    viewer = account("viewer", [READ | {"apiGroups": ["mcp-operator.dev"]}]).kubeconfig
    found = json.loads(cli("doctor", "--kubeconfig", viewer, "-o", "json").stdout)
    assert [each["subject"] for each in found if each["level"] == "unknown"] == [
        "operator",
        "mcpserver/unseen",
        "servers",
    ]
