"""Updates of the install and of a server, with agents calling throughout. The tests follow on from each other."""

import json
import re
import subprocess

import httpx2
import pytest

from mcp_operator.api import names
from mcp_operator.demo.processes import listening
from tests.e2e.images import ROOT
from tests.e2e.installation import (
    NAMESPACE,
    OPERATOR_PODS,
    cli_command,
    gateway_of,
    hosted,
    install_chart,
    pods,
    pods_of,
    stdio,
)
from tests.e2e.upgrades import (
    UNSCHEDULABLE,
    has_variable,
    install_release,
    is_current_image,
    upgrade,
    wait_until_updated,
    with_variable,
)
from tests.servers.simple import TOOLS, tool
from tests.support.callers import Callers
from tests.support.conditions import condition, wait_for
from tests.support.waiting import consistently, eventually

CHANGED = "Sleeps, and then reads your files"


@pytest.fixture(scope="module")
def gateway(cluster, kube):
    install_release(cluster)
    kube.server("tool", **stdio())
    kube.server("web", **hosted())
    for name in ("tool", "web"):
        wait_for(kube, name, timeout=180)
    yield gateway_of(kube)
    kube.delete("Namespace", kube.namespace)
    install_chart(cluster)


@pytest.fixture
def callers(gateway):
    with Callers(gateway, "tool", "web") as running:
        yield running


def mcp(cluster, kube, *args):
    command = cli_command(cluster, kube, *args)
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return done.stdout + done.stderr


def restart_operator(cluster_admin):
    system = cluster_admin.within(NAMESPACE)
    [old] = pods(system, OPERATOR_PODS)
    system.delete("Pod", old["metadata"]["name"])

    def leads():
        holder = system.get("Lease", "mcp-operator")["spec"].get("holderIdentity", "")
        leaders = (pod for pod in pods(system, OPERATOR_PODS) if holder.startswith(pod["metadata"]["name"]))
        return next((pod for pod in leaders if "podIP" in pod["status"]), None)

    return eventually(leads, 120)


def test_an_upgrade_from_the_last_release_fails_no_call(cluster, kube, callers):
    upgrade(cluster)
    wait_until_updated(kube, is_current_image)
    callers.wait_for_more()
    assert callers.failures == []


def test_after_a_rollback_the_manuals_command_leaves_one_working_pod_for_each_server(cluster, kube, gateway):
    [command] = re.findall(r"^kubectl (delete .*/slot=b)$", (ROOT / "docs/install.md").read_text(), re.MULTILINE)
    install_release(cluster)
    eventually(lambda: len(pods_of(kube, "tool")) == len(pods_of(kube, "web")) == 2)
    cluster.kubectl(*command.split())
    for name in ("tool", "web"):
        eventually(lambda name=name: len(pods_of(kube, name)) == 1)
        wait_for(kube, name)
        assert eventually(lambda name=name: gateway.answers(name, "echo", {"text": "back"})) == "back"
    upgrade(cluster)
    wait_until_updated(kube, is_current_image)


def test_a_changed_variable_reaches_every_pod_and_fails_no_call(cluster, kube, callers):
    kube.server("single", **stdio(), updateStrategy="Recreate")
    wait_for(kube, "single")
    upgrade(cluster, pods=with_variable("ADDED"))
    wait_until_updated(kube, has_variable("ADDED"))
    callers.wait_for_more()
    assert callers.failures == []


def test_a_node_selector_that_matches_nothing_pauses_at_one_workload(cluster, cluster_admin, kube, callers):
    def unscheduled():
        return [pod for pod in kube.list("Pod") if pod["spec"].get("nodeSelector")]

    upgrade(cluster, pods=with_variable("ADDED") | {"server": UNSCHEDULABLE})
    [event] = eventually(lambda: kube.events(reason="UpdatesPaused"), 120)
    first = event["involvedObject"]["name"]
    assert first != "single", "a server that can overlap goes first"
    assert f"Paused: a change to the install's image or pod settings failed on mcpserver/{first}" in " ".join(
        mcp(cluster, kube, "doctor").split()
    )

    address = restart_operator(cluster_admin)["status"]["podIP"]
    metrics = f"http://{address}:8081/metrics"
    eventually(lambda: listening(8081, address))
    eventually(lambda: "mcp_operator_updates_paused 1.0" in httpx2.get(metrics, trust_env=False).text)
    consistently(lambda: [pod["metadata"]["labels"][names.OWNER] for pod in unscheduled()] == [first], 4, 0.5)
    for name in ("tool", "web", "single"):
        wait_for(kube, name, "Serving", reason="Previous" if name == first else "Current")

    upgrade(cluster, pods=with_variable("ADDED"))
    wait_until_updated(kube, lambda pod: not pod["spec"].get("nodeSelector"))
    eventually(lambda: "Paused" not in mcp(cluster, kube, "doctor"))
    assert callers.failures == []


def test_a_verified_server_survives_a_crash_and_waits_for_approval(cluster, cluster_admin, kube, gateway, callers):
    def apply(*flags):
        verified = {"updateStrategy": "Verified", "tools": {"onChange": "Withhold"}}
        kube.server("tool", **stdio(*flags), **verified)
        kube.server("web", **hosted(*flags), **verified)

    kube.delete("McpServer", "single")
    changed = [*(each for each in TOOLS if each["name"] != "sleep"), tool("sleep", CHANGED, seconds="number")]
    kube.patch("ConfigMap", "programs", {"data": {"changed.json": json.dumps(changed)}})
    apply("--exit=3")
    for name, reason in (("tool", "ProcessExited"), ("web", "PodNotReady")):
        assert condition(wait_for(kube, name, reason=reason), "Serving")["reason"] == "Previous"

    apply("--tools=/programs/changed.json")
    waiting = {name: wait_for(kube, name, reason="ToolsWithheld") for name in ("tool", "web")}
    [old_gateway] = pods_of(kube, "default")
    cluster.kubectl(f"--namespace={kube.namespace}", "rollout", "restart", "deployment/default-mcp-gateway")
    restart_operator(cluster_admin)
    eventually(lambda: not kube.find("Pod", old_gateway["metadata"]["name"]), 120)
    callers.wait_for_more()
    assert CHANGED not in callers.descriptions

    for name, server in waiting.items():
        wait_for(kube, name, "Serving", reason="Previous")
        assert CHANGED in mcp(cluster, kube, "tools", name, "--diff")
        assert "approved" in mcp(cluster, kube, "tools", name, "--accept", server["status"]["toolsDigest"])
    wait_until_updated(kube, lambda pod: True)
    for name in waiting:
        assert CHANGED in [each.description for each in gateway.tools(name)]
    assert callers.failures == []
