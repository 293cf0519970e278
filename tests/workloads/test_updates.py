"""Which changes overlap, and how the install's are paced. The test is the kubelet, and its gateways are real."""

import json
from contextlib import ExitStack

import httpx2
import pytest
from click.testing import CliRunner

from mcp_operator.api import names
from mcp_operator.cli.main import main
from mcp_operator.demo.processes import free_port, listening
from tests.deploy.test_alerts import start_prometheus
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.operator import Operator
from tests.support.replicas import Replica, run_pod
from tests.support.waiting import consistently, eventually

FIRST, SECOND = "a-mcp-server", "a-mcp-server-b"
KINDS = ("Secret", "NetworkPolicy", "Service", "Deployment")
UNSCHEDULABLE = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def image(kube, deployment):
    return kube.get("Deployment", deployment)["spec"]["template"]["spec"]["containers"][0]["image"]


def running(kube, **spec):
    kube.server("a", command="x", image="one", **spec)
    run_pod(kube, FIRST, "first")
    eventually(lambda: kube.get("Pod", "first")["metadata"]["annotations"][names.CONFIGURED])


def test_a_changed_pod_starts_beside_the_old_one_until_the_spec_is_reverted(kube, pods_operator):
    running(kube)
    old_config = kube.get("Secret", FIRST)["data"]
    kube.server("a", command="y", image="two")
    eventually(lambda: image(kube, SECOND) == "two")
    wait_for(kube, "a", reason="Connecting")
    pods_operator.restart()
    kube.server("a", command="y", image="three")
    eventually(lambda: image(kube, SECOND) == "three")
    assert (image(kube, FIRST), kube.get("Secret", FIRST)["data"]) == ("one", old_config)
    selectors = [kube.get("Service", name)["spec"]["selector"][names.SLOT] for name in (FIRST, SECOND)]
    assert selectors == ["a", "b"]
    for kind in KINDS:
        assert [each["metadata"]["name"] for each in kube.list(kind, labelSelector=f"{names.SLOT}=b")] == [SECOND]

    kube.server("a", command="x", image="one")
    eventually(lambda: not any(kube.find(kind, SECOND) for kind in KINDS))


@pytest.mark.parametrize(
    "spec",
    [
        {"updateStrategy": "Recreate"},
        {"podTemplate": {"spec": {"volumes": [{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]}}},
        {"podTemplate": {"spec": {"volumes": [{"name": "data", "hostPath": {"path": "/data"}}]}}},
        {"podTemplate": {"spec": {"containers": [{"name": "server", "ports": [{"containerPort": 1, "hostPort": 1}]}]}}},
    ],
)
def test_a_pod_that_cannot_run_twice_is_replaced_in_place(kube, spec):
    running(kube, **spec)
    kube.server("a", command="x", image="two", **spec)
    eventually(lambda: image(kube, FIRST) == "two")
    assert not kube.find("Deployment", SECOND)


@pytest.mark.parametrize(("strategy", "first_image"), [("Auto", "two"), ("Verified", "one")])
def test_with_no_room_in_the_quota_only_auto_stops_the_old_pod(kube, strategy, first_image):
    running(kube, updateStrategy=strategy)
    full = {"count/deployments.apps": str(len(kube.list("Deployment")))}
    kube.create(manifest("ResourceQuota", "full", spec={"hard": full}))
    kube.patch("ResourceQuota", "full", {"status": {"hard": full, "used": full}}, subresource="status")
    kube.server("a", command="x", image="two", updateStrategy=strategy)
    status = wait_for(kube, "a", reason="Connecting" if strategy == "Auto" else "PodNotReady")["status"]
    assert image(kube, FIRST) == first_image
    assert ("quota" in status["message"]) == (strategy == "Verified")
    assert bool(kube.find("Service", SECOND)) == (strategy == "Verified")


def test_a_template_that_the_api_server_refuses_leaves_the_old_version_routed(kube):
    running(kube)
    eventually(lambda: "a" in Replica.config(kube).upstreams)
    routed = Replica.config(kube).upstreams["a"]
    kube.server("a", command="x", image="one", podTemplate={"spec": {"nodeSelecter": {"a": "b"}}})
    wait_for(kube, "a", reason="InvalidInput")
    assert Replica.config(kube).upstreams == {"a": routed}
    kube.server("a", command="x", image="one")
    eventually(lambda: not any(kube.find(kind, SECOND) for kind in KINDS))


def test_a_reference_that_no_longer_resolves_stops_both_versions(kube):
    kube.secret("login", key="a-secret-value")
    running(kube, env={"KEY": "cred:login/key"})
    kube.patch("McpServer", "a", {"spec": {"image": "two"}})
    eventually(lambda: kube.get("Deployment", SECOND))
    kube.delete("Secret", "login")
    eventually(lambda: not any(kube.find(kind, name) for kind in KINDS for name in (FIRST, SECOND)))


def test_the_installs_change_goes_to_one_then_to_several_and_pauses_across_a_restart(cluster, cluster_admin, tmp_path):
    kube, profiles, settings = cluster_admin.within("paced"), ["p1", "p2", "p3", "p4"], tmp_path / "pods.yaml"

    def install(tag):
        settings.write_text(f"{{image: {tag}, maxConcurrentUpdates: 2}}")
        operator.restart()

    def having(tag):
        return {name for name in profiles if image(kube, f"{name}-mcp-gateway") == tag}

    def only(count, tag):
        eventually(lambda: len(having(tag)) == count)
        consistently(lambda: len(having(tag)) == count, 1, 0.2)
        return having(tag)

    kube.create(manifest("Namespace", "paced"))
    metrics, port = f"127.0.0.1:{free_port()}", free_port()
    operator = Operator(
        cluster, f"--pod-settings={settings}", f"--health-address={metrics}", namespaces=["paced"], runner="pods"
    )
    with ExitStack() as stack:
        stack.callback(operator.close)
        install("one")
        for name in profiles:
            kube.profile(name)
        replicas = {name: Replica(kube, tmp_path / name, name) for name in profiles}
        for name, replica in replicas.items():
            stack.enter_context(replica.child)
            replica.child.wait_until(lambda replica=replica: "Listening" in replica.child.output(), "the gateway")
            wait_for(kube, name, "GatewayReady", kind="McpProfile")

        install("mistyped")
        [first] = only(1, "mistyped")
        doctor = CliRunner().invoke(main, ["doctor", f"--kubeconfig={cluster.kubeconfig}", "-n=paced", "-o=json"])
        [progress] = [each for each in json.loads(doctor.stdout) if each["message"].startswith("In progress")]
        assert progress["level"] == "warning" and f"paced/mcpprofile/{first}." in progress["message"]
        run_pod(kube, f"{first}-mcp-gateway", "stuck", UNSCHEDULABLE)
        eventually(lambda: kube.events(first, "UpdatesPaused"))
        operator.restart()
        assert only(1, "mistyped") == {first}
        with start_prometheus(tmp_path, port, metrics):
            eventually(lambda: listening(port))
            alerts = f"http://127.0.0.1:{port}/api/v1/alerts"
            eventually(lambda: "McpOperatorUpdatesPaused" in httpx2.get(alerts, trust_env=False).text)

        install("two")
        assert only(1, "two") == {first}
        kube.delete("Pod", "stuck")
        replicas[first].replace_pod()
        for name in only(3, "two") - {first}:
            replicas[name].replace_pod()
        only(4, "two")
