"""Each failure has its own reason and says what to do, and leaves the other servers alone."""

import pytest

from mcp_operator.demo.processes import free_port
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.servers import SIMPLE, TOOL_NAMES, stdio
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("operator")


def test_each_failure_has_its_reason_and_advice_and_the_healthy_server_never_notices(kube, http_server):
    kube.server("healthy", **stdio())
    before = wait_for(kube, "healthy")["metadata"]["resourceVersion"]
    process = Gateway.of(kube).text("healthy", "pid")
    failures = {
        "no-command": ({"command": "no-such-command"}, "PreflightFailed", "spec.command"),
        "no-folder": ({**stdio(), "cwd": "/no/such/folder"}, "PreflightFailed", "spec.cwd"),
        "exits": (stdio("--exit=3", "--stderr=no licence"), "ProcessExited", "3"),
        "refused": ({"url": f"http://127.0.0.1:{free_port()}/mcp"}, "Unreachable", "spec.url"),
        "self-signed": ({"url": http_server(tls=True).url}, "TlsError", "spec.tlsCa"),
        "unauthorized": ({"url": http_server("--token=right").url}, "Unauthorized", "spec.headers"),
        "silent": ({"url": http_server("--silent").url, "startupTimeoutMs": 500}, "Timeout", "startupTimeoutMs"),
        "no-secret": ({**stdio(), "env": {"A": "cred:gone/key"}}, "UnresolvedReference", "no Secret gone"),
        "mistyped": ({**stdio(), "env": {"A": "cred:a/b/c"}}, "InvalidInput", "spec.env.A"),
        "image": ({"image": "tools:1", "port": 80}, "InvalidInput", "--runner pods"),
    }
    for name, (spec, _, _) in failures.items():
        kube.server(name, **spec)

    for name, (_, reason, advice) in failures.items():
        server = wait_for(kube, name, "Connected", False, reason)
        assert (condition(server, "Ready")["reason"], server["status"]["state"]) == (reason, "error")
        assert advice in server["status"]["message"]
        assert [event["type"] for event in kube.events(name, reason)] == ["Warning"]
    assert "no licence" in kube.get("McpServer", "exits")["status"]["failure"]
    assert kube.get("McpServer", "healthy")["metadata"]["resourceVersion"] == before
    assert Gateway.of(kube).text("healthy", "pid") == process
    wait_for(kube, "default", kind="McpProfile")


def test_the_preflight_sentence_stands_first_until_a_real_connection_clears_it(kube, tmp_path):
    script = tmp_path / "server.py"
    kube.server("a", command=SIMPLE[0], args=[str(script)], reconnectMaxAttempts=1000)
    status = eventually(lambda: (s := kube.get("McpServer", "a")["status"])["failure"] and s)
    assert status["message"] == status["preflight"]
    assert "server.py" in status["preflight"]

    script.symlink_to(SIMPLE[-1])
    assert not {"preflight", "failure"} & wait_for(kube, "a")["status"].keys()
    assert kube.events("a", "Connected")


def test_a_command_line_in_command_is_split_with_an_event(kube):
    kube.server("a", command=" ".join(SIMPLE))
    wait_for(kube, "a")
    assert len(kube.events("a", "CommandSplit")) == 1


@pytest.mark.parametrize("trust", ["tlsInsecure", "tlsCaFile", "configMapKeyRef", "secretKeyRef"])
def test_a_private_ca_is_trusted_for_that_server_only(kube, http_server, trust):
    remote = http_server(tls=True)
    kube.apply(manifest("ConfigMap", "ca", data={"ca.crt": "\ufeff" + remote.ca_pem.replace("\n", "\r\n")}))
    kube.secret("ca", **{"ca.crt": remote.ca_pem})
    direct = {"tlsInsecure": True, "tlsCaFile": str(remote.ca_file)}
    setting = {trust: direct[trust]} if trust in direct else {"tlsCa": {trust: {"name": "ca", "key": "ca.crt"}}}
    kube.server("trusting", url=remote.url, **setting)
    kube.server("other", url=remote.url)

    assert wait_for(kube, "trusting")["status"]["endpoint"] == f"{remote.origin}/…"
    wait_for(kube, "other", reason="TlsError")


def test_a_spent_budget_stalls_and_a_reconnect_refills_it(kube, http_server):
    remote = http_server()
    remote.stop()
    kube.server("a", url=remote.url, reconnectMaxAttempts=1)
    wait_for(kube, "a", "Stalled", True, "GaveUp")

    remote.start()
    kube.annotate("McpServer", "a", "mcp-operator.dev/heal", "reconnect")
    assert not condition(wait_for(kube, "a"), "Stalled")
    assert Gateway.of(kube).tool_names("a") == TOOL_NAMES


def test_a_failure_that_is_retried_is_reconciling_and_one_that_is_not_is_stalled(kube):
    kube.server("retried", **stdio("--exit=1"))
    kube.server("final", **stdio("--exit=1"), failOnStartupError=True)

    assert not condition(wait_for(kube, "retried", "Reconciling", True, "ProcessExited"), "Stalled")
    assert not condition(wait_for(kube, "final", "Stalled", True, "ProcessExited"), "Reconciling")


def test_a_slow_server_shows_as_connecting(kube):
    kube.server("a", **stdio("--silent"))
    assert wait_for(kube, "a", reason="Connecting")["status"]["state"] == "connecting"
