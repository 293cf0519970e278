"""Two agents in pods on one profile: one with a generated token, and one with its ServiceAccount's."""

import json
import time
from pathlib import Path

import pytest

from tests.e2e import caller, images
from tests.e2e.installation import cli_command, gateway_of, pods_of, stdio
from tests.support.conditions import wait_for
from tests.support.installs import run
from tests.support.kube import manifest
from tests.support.waiting import eventually

CUT_OFF_SECONDS = 2


def start_pod(kube, name, *token_files, volumes=(), **spec):
    volumes = [{"name": "caller", "configMap": {"name": "caller"}}, *volumes]
    container = {
        "name": "agent",
        "image": images.OPERATOR,
        "command": ["/opt/mcp-operator/bin/python", "/caller/caller.py", *token_files],
        "envFrom": [{"secretRef": {"name": f"{name}-mcp-agent"}}],
        "volumeMounts": [{"name": each["name"], "mountPath": f"/{each['name']}"} for each in volumes],
        "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
    }
    spec |= {
        "containers": [container],
        "volumes": volumes,
        "restartPolicy": "Never",
        "terminationGracePeriodSeconds": 1,
        "securityContext": {"runAsNonRoot": True, "runAsUser": 1000, "seccompProfile": {"type": "RuntimeDefault"}},
    }
    kube.create(manifest("Pod", name, spec=spec))


def events(kube, pod, event):
    lines = kube.http.get(kube.path("Pod", f"{pod}/log")).text.splitlines()
    return [
        each for each in (json.loads(line) for line in lines if line.startswith('{"event"')) if each["event"] == event
    ]


@pytest.fixture(scope="module")
def agents(kube):
    kube.profile(sharedToken=False)
    kube.server("local", **stdio())
    kube.create(manifest("ServiceAccount", "robot"))
    kube.create(manifest("ConfigMap", "caller", data={"caller.py": Path(caller.__file__).read_text()}))
    kube.agent("generated", access=[{"servers": ["local"], "tools": ["sleep", "pid"]}])
    kube.agent("projected", serviceAccount="robot", access=[{"servers": ["local"], "tools": ["echo"]}])
    wait_for(kube, "local", timeout=180)
    wait_for(kube, "generated", kind="McpAgent")
    audience = wait_for(kube, "projected", kind="McpAgent")["status"]["audience"]
    gateway_of(kube)  # waits for its Service

    # The kubelet rotates a token after eight minutes at the earliest. Two of its tokens, used in turn, stand for that.
    tokens = [{"path": str(seconds), "audience": audience, "expirationSeconds": seconds} for seconds in (600, 3600)]
    volume = {"name": "tokens", "projected": {"sources": [{"serviceAccountToken": each} for each in tokens]}}
    start_pod(kube, "projected", "/tokens/600", "/tokens/3600", volumes=[volume], serviceAccountName="robot")
    start_pod(kube, "generated")
    eventually(lambda: events(kube, "generated", "answered") and events(kube, "projected", "answered"), 180)


def test_each_gets_its_own_tools(kube, agents):
    assert events(kube, "generated", "listed")[0]["tools"] == ["pid", "sleep"]
    assert events(kube, "projected", "listed")[0]["tools"] == ["echo"]


def test_the_cli_calls_as_a_service_account_through_a_port_forward(cluster, kube, agents):
    command = cli_command(cluster, kube, "call", "local", "echo", "text=forwarded", "--as=projected")
    assert run(*command).strip() == "forwarded"


def test_usage_tells_the_two_apart_through_a_port_forward(cluster, kube, agents):
    items = json.loads(run(*cli_command(cluster, kube, "usage", "--output=json")))["items"]
    answered = {(each["agent"], each["tool"] == "echo") for each in items if "ok" in each["outcomes"]}
    assert answered == {("generated", False), ("projected", True)}


def test_disabling_one_ends_its_open_call_and_fails_no_call_of_the_other(kube, agents):
    assert not events(kube, "generated", "failed")
    disabled_at = time.time()
    kube.patch("McpAgent", "generated", {"spec": {"enabled": False}})
    [ended] = eventually(lambda: events(kube, "generated", "failed"), interval=0.5)
    print(f"The open call ended after {ended['at'] - disabled_at:.2f} s: {ended['text']}")
    wait_for(kube, "generated", reason="Disabled", kind="McpAgent")

    eventually(lambda: events(kube, "projected", "answered")[-1]["at"] > ended["at"] + 1)
    assert not events(kube, "projected", "failed")
    assert ended["tool"] == "sleep" and ended["at"] - disabled_at < CUT_OFF_SECONDS


def test_disabling_reaches_a_gateway_pod_that_is_terminating(kube, agents):
    kube.agent("late", access=[{"servers": ["local"]}])
    wait_for(kube, "late", kind="McpAgent")
    start_pod(kube, "late")
    eventually(lambda: events(kube, "late", "answered"), 180)
    [gateway] = pods_of(kube, "default")
    kube.delete("Pod", gateway["metadata"]["name"])
    kube.patch("McpAgent", "late", {"spec": {"enabled": False}})
    [ended] = eventually(lambda: events(kube, "late", "failed"), interval=0.5)
    assert ended["text"] == "Access has been withdrawn from the McpAgent late."
