"""Pods that die, restarts, tenants who share a cluster, and the tools of those who look after it."""

import asyncio
import base64

import httpx2
import pytest

from tests.e2e.installation import (
    NAMESPACE,
    OPERATOR_PODS,
    OPERATOR_USER,
    cli_command,
    gateway_of,
    pods,
    pods_of,
    scale_operator,
    service_url,
    stdio,
    team,
)
from tests.e2e.outside import port_forward
from tests.support.accounts import writes
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway, connect
from tests.support.installs import run
from tests.support.waiting import consistently, eventually

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture(scope="module")
def neighbour(cluster_admin):
    with team(cluster_admin) as kube:
        kube.server("tool", **stdio())
        yield kube


@pytest.fixture(scope="module", autouse=True)
def gateway(kube, neighbour):
    kube.profile(gateway={"replicas": 2})
    kube.server("tool", **stdio("--stderr=hello from the pod"))
    eventually(lambda: kube.get("Deployment", "default-mcp-gateway")["status"]["availableReplicas"] == 2, 120)
    wait_for(kube, "tool")
    wait_for(neighbour, "tool")
    return gateway_of(kube)


def status_of(url, token):
    headers = {"Accept": "application/json, text/event-stream"} | (
        {"Authorization": f"Bearer {token}"} if token else {}
    )
    return httpx2.post(url, json=PING, headers=headers, trust_env=False, timeout=30).status_code


def bridge_token(kube):
    return base64.b64decode(kube.get("Secret", "tool-mcp-server")["data"]["token"]).decode()


def test_every_replica_of_a_gateway_serves_an_agent(kube, gateway):
    replicas = [Gateway(f"http://{pod['status']['podIP']}:8080", gateway.token) for pod in pods_of(kube, "default")]
    assert len(replicas) == 2
    assert len({replica.text("tool", "pid") for replica in replicas}) == 1


def test_a_drain_may_evict_one_of_a_gateways_replicas_at_a_time(kube):
    eventually(lambda: kube.get("PodDisruptionBudget", "default-mcp-gateway")["status"]["currentHealthy"] == 2)
    assert kube.get("PodDisruptionBudget", "default-mcp-gateway")["status"]["disruptionsAllowed"] == 1
    scale = kube.get("McpProfile", "default/scale")["status"]
    assert scale["replicas"] == len(pods(kube, scale["selector"])) == 2


def test_one_namespaces_token_opens_nothing_in_another(kube, neighbour, gateway):
    theirs = gateway_of(neighbour)
    assert status_of(theirs.route("tool"), theirs.token) != 401
    doors = [theirs.route("tool"), theirs.route(), f"{service_url(neighbour, 'tool-mcp-server')}/mcp"]
    for token in (gateway.token, bridge_token(kube)):
        assert [status_of(door, token) for door in doors] == [401] * 3


def test_a_bridge_refuses_a_caller_without_its_token_even_an_agent(kube, gateway):
    bridge = f"{service_url(kube, 'tool-mcp-server')}/mcp"
    assert [status_of(bridge, token) for token in ("", gateway.token)] == [401, 401]
    assert status_of(bridge, bridge_token(kube)) != 401


def test_the_cli_calls_a_tool_reads_logs_and_finds_nothing_wrong(cluster, kube):
    def mcp(*args):
        return run(*cli_command(cluster, kube, *args))

    assert "from outside" in mcp("call", "tool", "echo", "text=from outside")
    assert "hello from the pod" in mcp("logs", "tool")
    assert mcp("logs", "profile/default")
    assert mcp("doctor")


def test_the_panel_in_the_cluster_acts_with_the_visitors_token_and_has_no_rights_itself(cluster, kube):
    own = cluster.kubectl(f"--namespace={NAMESPACE}", "create", "token", "mcp-operator-panel").strip()
    with port_forward(cluster, NAMESPACE, "service/mcp-operator-panel", 8080) as (port, _):

        def listing(token):
            url = f"http://127.0.0.1:{port}/api/mcp/servers?namespace={kube.namespace}"
            return httpx2.get(url, headers={"Authorization": f"Bearer {token}"}, trust_env=False, timeout=60)

        assert listing(cluster.token).raise_for_status().json()["status"]["tool"]["state"] == "ok"
        assert [listing(token).status_code for token in (own, "wrong")] == [403, 401]


@pytest.mark.parametrize(("owner", "workload"), [("tool", "tool-mcp-server"), ("default", "default-mcp-gateway")])
def test_a_killed_pod_recovers_with_nobodys_help(neighbour, owner, workload):
    [pod] = pods_of(neighbour, owner)
    neighbour.request("DELETE", neighbour.path("Pod", pod["metadata"]["name"]), gracePeriodSeconds=0)
    eventually(lambda: condition(neighbour.get("McpServer", "tool"), "Connected")["status"] != "True")
    wait_for(neighbour, "tool")
    eventually(lambda: neighbour.get("Deployment", workload)["status"]["availableReplicas"])
    assert gateway_of(neighbour).text("tool", "echo", {"text": "back"}) == "back"


async def test_a_rolling_restart_of_a_two_replica_gateway_fails_no_call(kube, kubectl, gateway):
    old = {pod["metadata"]["name"] for pod in pods_of(kube, "default")}

    def restart():
        kubectl("rollout", "restart", "deployment/default-mcp-gateway")
        eventually(lambda: not old & {pod["metadata"]["name"] for pod in kube.list("Pod")}, 180)

    async def keep_calling(**options):
        calls = 0
        async with connect(gateway.route("tool"), gateway.token, **options) as client:
            while not restarting.done():
                result = await client.call_tool("sleep", {"seconds": 0.1})
                assert not result.is_error, result
                calls += 1
        return calls

    restarting = asyncio.create_task(asyncio.to_thread(restart))
    *counts, _ = await asyncio.gather(keep_calling(), keep_calling(mode="legacy"), restarting)
    assert min(counts) > 10
    assert not kube.events(reason="WorkloadRestored")


def test_without_the_operator_calls_go_on_a_namespace_deletes_and_its_return_writes_nothing(
    cluster, cluster_admin, kube, neighbour, gateway
):
    def written():
        return writes(cluster, OPERATOR_USER, kube.namespace)

    wait_for(kube, "tool")
    eventually(
        lambda: all(
            pod["metadata"]["annotations"]["mcp-operator.dev/configured"].endswith("again") for pod in kube.list("Pod")
        )
    )
    at_rest = written()
    assert at_rest
    consistently(lambda: written() == at_rest, 5, 1)

    system = cluster_admin.within(NAMESPACE)
    scale_operator(cluster_admin, 0)
    try:
        assert "holderIdentity" not in system.get("Lease", "mcp-operator")["spec"]
        neighbour.delete("Namespace", neighbour.namespace)
        assert gateway.text("tool", "echo", {"text": "alone"}) == "alone"
        eventually(lambda: not neighbour.find("Namespace", neighbour.namespace), 120)
    finally:
        scale_operator(cluster_admin, 2)
    eventually(lambda: system.get("Deployment", "mcp-operator")["status"]["readyReplicas"] == 2, 120)
    leader = eventually(lambda: system.get("Lease", "mcp-operator")["spec"]["holderIdentity"])
    assert any(leader.startswith(pod["metadata"]["name"]) for pod in pods(system, OPERATOR_PODS))
    with team(cluster_admin) as newcomer:  # once this is served, so is everything that was there before it
        newcomer.server("idle", command="none", enabled=False)
        wait_for(newcomer, "idle")
    consistently(lambda: written() == at_rest, 5, 1)
