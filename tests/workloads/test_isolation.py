"""A server whose objects can't be written says so, and holds up nobody else."""

import base64

from mcp_operator.contract.config import CONFIG_FILE, GatewayConfig
from tests.support.admission import denying_policy, failing_webhook
from tests.support.conditions import condition, wait_for
from tests.support.healing import heal
from tests.support.waiting import consistently, eventually


def configuration(kube):
    return GatewayConfig.unpack(base64.b64decode(kube.get("Secret", "default-mcp-gateway")["data"][CONFIG_FILE]))


def served(kube):
    (profile,) = configuration(kube).profiles.values()
    return profile


def test_a_webhook_that_fails_for_one_server_across_a_restart_affects_only_that_server(kube, pods_operator):
    for name in "ab":
        kube.server(name, command="npx")
    for name in "ab":
        wait_for(kube, name, "Rendered")
    eventually(lambda: sorted(served(kube).servers) == ["a", "b"])
    pods_operator.stop()
    kube.server("a", command="npx", image="another", updateStrategy="Recreate", tools={"deny": ["erase"]})

    def probe():
        kube.annotate("Deployment", "a-mcp-server", "probe", "1")

    with failing_webhook(kube, "deployments", "request.name == 'a-mcp-server'", probe):
        pods_operator.start()
        server = wait_for(kube, "a", "Reconciling", True, "ReconcileFailed")
        assert "down.example.com" in server["status"]["message"]
        assert condition(server, "Connected")["status"] == "Unknown"

        heal(kube, "rotate-token")
        token = kube.secret_values("default-mcp-env")["MCP_GATEWAY_TOKEN"]
        eventually(lambda: served(kube).tokens[0].value == token)
        assert sorted(served(kube).servers) == ["a", "b"]
        assert configuration(kube).upstreams["a"].tools.deny == ("erase",)

        kube.server("a", command="npx", enabled=False)
        eventually(lambda: list(served(kube).servers) == ["b"])
        assert kube.find("Deployment", "a-mcp-server")
        kube.server("a", command="npx")

    eventually(lambda: sorted(served(kube).servers) == ["a", "b"])
    wait_for(kube, "a", reason="Connecting")


def test_a_server_is_not_called_disabled_while_its_gateway_cannot_be_told(kube, pods_operator):
    def reason():
        return condition(kube.get("McpServer", "a"), "Connected")["reason"]

    kube.server("a", url="http://127.0.0.1:1/mcp")
    wait_for(kube, "a", reason="Connecting")
    eventually(lambda: served(kube).servers and kube.get("Deployment", "default-mcp-gateway"))
    with denying_policy(kube, "secrets", lambda: kube.annotate("Secret", "default-mcp-gateway", "probe", "1")):
        kube.server("a", url="http://127.0.0.1:1/mcp", enabled=False)
        server = wait_for(kube, "a", "Serving", "Unknown", "GatewayUnavailable")
        assert "Disabled by spec.enabled. The gateway of profile default can't be told" in server["status"]["message"]
        pods_operator.stop()
        pods_operator.start()
        consistently(lambda: reason() == "GatewayUnavailable", 3)
        assert list(served(kube).servers) == ["a"]
    wait_for(kube, "a", reason="Disabled")
    assert not served(kube).servers
