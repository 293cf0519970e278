"""Real gateways on loopback addresses stand for pods, and the test is their kubelet."""

import base64
import os
import select
import signal
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, nullcontext

import httpx2
import pytest
from click.testing import CliRunner

from mcp_operator.cli.main import main
from mcp_operator.contract.config import CONFIG_FILE, GatewayConfig
from mcp_operator.manage import usage
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.replicas import Replica
from tests.support.waiting import consistently, eventually

GATEWAY = "default-mcp-gateway"


@pytest.fixture
def replicas(kube, tmp_path, http_server):
    kube.server("a", url=http_server().url)
    wait_for(kube, "a", reason="Connecting")
    with ExitStack() as stack:
        started = [Replica(kube, tmp_path / name) for name in ("one", "two")]
        for replica in started:
            stack.enter_context(replica.child)
        wait_for(kube, "a")
        yield started


def test_connected_waits_for_every_replica_to_have_the_current_spec(kube, replicas, http_server):
    one, two = replicas
    kube.server("a", url=http_server("--tool-count=2").url)
    wait_for(kube, "a", reason="Connecting")
    eventually(lambda: one.asked_to_refresh() and two.asked_to_refresh())
    one.refresh_volume()
    consistently(lambda: condition(kube.get("McpServer", "a"), "Connected")["status"] == "False")
    two.refresh_volume()
    assert wait_for(kube, "a")["status"]["toolCount"] == 2


def test_a_replica_that_the_operator_cannot_follow_proves_nothing(kube, replicas):
    replicas[1].child.kill()
    wait_for(kube, "a", "Connected", status="Unknown", reason="GatewayUnavailable")
    profile = wait_for(kube, "default", "GatewayReady", status=False, kind="McpProfile")
    assert "NetworkPolicy" in condition(profile, "GatewayReady")["message"]
    kube.delete("Pod", replicas[1].name)
    wait_for(kube, "a")


def test_usage_adds_up_the_replicas_and_names_one_that_is_silent(cluster, kube, replicas, monkeypatch):
    urls = {each.name: f"http://{each.address}:8080" for each in replicas}
    # A port-forward needs a kubelet, and these pods' addresses can be reached without one.
    monkeypatch.setattr(usage, "connect_to_pod", lambda _, pod: nullcontext(urls[pod.name]))
    token = kube.secret_values("default-mcp-env")["MCP_GATEWAY_TOKEN"]
    for url in urls.values():
        Gateway(url, token).text("a", "echo")

    def run(*args):
        flags = [f"--kubeconfig={cluster.kubeconfig}", f"--namespace={kube.namespace}"]
        return CliRunner().invoke(main, ["usage", *flags, *args], catch_exceptions=False)

    assert run("--by=tool").stdout.splitlines()[1].split()[:2] == ["echo", "2"]
    assert "by 2 of 2 gateway replicas" in run("--suggest").stdout
    replicas[1].child.kill()
    partial = run("--by=tool")
    assert partial.stdout.splitlines()[1].split()[:2] == ["echo", "1"]
    assert "The calls to pod two are not known" in partial.stderr
    assert "Nothing is suggested" in run("--suggest").stderr
    monkeypatch.undo()
    assert "can't forward a port" in run().stderr


def test_the_operator_itself_never_dials_a_users_url(kube, pods_operator):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        kube.server("a", url=f"http://127.0.0.1:{listener.getsockname()[1]}/mcp")
        wait_for(kube, "a", reason="Connecting")
        assert select.select([listener], [], [], 0.5)[0] == []


def test_an_agent_is_ready_only_once_every_replica_has_loaded_it(kube, replicas):
    def configured():
        packed = base64.b64decode(kube.get("Secret", GATEWAY)["data"][CONFIG_FILE])
        return GatewayConfig.unpack(packed)

    one, two = replicas
    assert not configured().issuer_keys
    for enabled, reason in ((True, "Ready"), (False, "Disabled")):
        generation = kube.agent("robot", serviceAccount="robot", enabled=enabled)["metadata"]["generation"]
        eventually(lambda enabled=enabled: configured().profiles[""].agents["robot"].enabled == enabled)
        one.refresh_volume()

        def claimed(generation=generation):
            agent = kube.get("McpAgent", "robot")
            return agent["status"]["observedGeneration"] == generation and condition(agent, "Ready")["status"] == "True"

        consistently(lambda: not claimed(), 1)
        two.refresh_volume()
        wait_for(kube, "robot", status=True, reason=reason, kind="McpAgent")
    assert list(configured().issuer_keys) == ["https://kubernetes.default.svc"]
    kube.delete("McpAgent", "robot")
    eventually(lambda: not configured().issuer_keys)


def test_disabling_an_agent_ends_its_open_call_on_a_replica_that_is_stopping(kube, replicas):
    one = replicas[0]
    origin = f"http://{one.address}:8080"
    for name in ("cut", "kept"):
        kube.agent(name)
    eventually(lambda: len(Replica.config(kube).profiles[""].agents) == 2)
    for replica in replicas:
        replica.refresh_volume()
    for name in ("cut", "kept"):
        wait_for(kube, name, kind="McpAgent")
    cut, kept = (Gateway(origin, Gateway.of_agent(kube, name).token) for name in ("cut", "kept"))

    def post_policy(token):
        return httpx2.post(f"{origin}/policy", headers={"Authorization": f"Bearer {token}"}, trust_env=False)

    assert [post_policy(token).status_code for token in (kept.token, Replica.config(kube).state_token)] == [401, 409]
    with ThreadPoolExecutor() as pool:
        calls = [pool.submit(agent.call, "a", "sleep", {"seconds": 600}) for agent in (cut, kept)]
        eventually(lambda: "mcp_gateway_open_calls 2.0" in httpx2.get(f"{origin}/metrics", trust_env=False).text)
        kube.patch("Pod", one.name, {"metadata": {"finalizers": ["example.com/slow-to-stop"]}})
        kube.delete("Pod", one.name)
        os.kill(one.child.pid, signal.SIGTERM)

        kube.agent("cut", enabled=False)
        assert calls[0].result().content[0].text == "Access has been withdrawn from the McpAgent cut."
        assert kept.text("a", "echo", {"text": "still served"}) == "still served"
        assert not calls[1].done()
        one.child.kill()
