"""What the operator finds after a restart or a rollback, and failures that must stay with one resource."""

import pytest

from mcp_operator.contract.config import CONFIG_FILE, GatewayConfig
from mcp_operator.kube.data import secret_data
from tests.support.admission import failing_webhook
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.healing import HEAL, drifted, edit, heal, settled
from tests.support.kube import manifest
from tests.support.servers import TOOL_NAMES, stdio
from tests.support.waiting import consistently, eventually

CRD = "CustomResourceDefinition", "mcpprofiles.mcp-operator.dev"
HAND_WRITTEN = """
- insert:
    - id: mine
      name: "@deepseek-ai/dsh-mcp-client"
      config: {serverName: mine, transport: stdio, command: mine}
"""


@pytest.fixture
def newer_crd(kube):
    path = "/spec/versions/0/schema/openAPIV3Schema/properties/spec/properties/fromTheFuture"
    kube.patch(*CRD, [{"op": "add", "path": path, "value": {"type": "boolean"}}])
    yield
    kube.patch(*CRD, [{"op": "remove", "path": path}])


def restarts_of_an_agent(kube):
    """Creates a Deployment that follows the profile. Returns a function that reads its last restart."""
    pod = {"metadata": {"labels": {"app": "a"}}, "spec": {"containers": [{"name": "agent", "image": "agent"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": {"app": "a"}}, "template": pod}
    body = manifest("Deployment", "agent", apiVersion="apps/v1", spec=spec)
    body["metadata"]["annotations"] = {"mcp-operator.dev/restart-on-change": "default"}
    kube.apply(body)
    return lambda: kube.get("Deployment", "agent")["spec"]["template"]["metadata"].get("annotations")


def test_a_profile_from_a_newer_release_stalls_alone_and_recovers(kube, newer_crd, start_operator):
    eventually(lambda: kube.profile("newer", fromTheFuture=True))
    kube.server("inside", **stdio(), profiles=["newer"])
    kube.server("outside", **stdio())
    start_operator()

    stalled = condition(wait_for(kube, "newer", "Stalled", True, "InvalidInput", kind="McpProfile"), "Stalled")
    assert "spec.fromTheFuture: there is no such field" in stalled["message"]
    assert "McpProfile newer" in wait_for(kube, "inside", "Ready", False)["status"]["message"]
    wait_for(kube, "outside")
    assert not kube.find("ConfigMap", "newer-mcp")
    for enabled, reason in ((True, "Ready"), (False, "Disabled")):  # its gateway still gets changes of access
        kube.agent("a", profile="newer", enabled=enabled)
        wait_for(kube, "a", reason=reason, kind="McpAgent")

    kube.patch("McpProfile", "newer", {"spec": {"fromTheFuture": None}})
    assert not condition(wait_for(kube, "newer", kind="McpProfile"), "Stalled")
    wait_for(kube, "inside")


def test_agents_restart_once_for_a_credential_that_rotated_while_the_operator_was_down(kube, start_operator):
    restarts, operator = restarts_of_an_agent(kube), start_operator()
    kube.secret("vault", key="first")
    kube.server("a", command="x", runIn="Agent", env={"KEY": "cred:vault/key"})
    wait_for(kube, "a")
    notified = settled(kube)["status"]["notifiedRevision"]
    before = restarts()

    operator.stop()
    kube.secret("vault", key="second")
    operator.start()
    eventually(lambda: settled(kube)["status"]["notifiedRevision"] != notified)
    after = restarts()
    assert after != before

    operator.restart()
    heal(kube, "overwrite")
    assert restarts() == after


def test_overwrite_is_refused_while_the_hand_written_file_cannot_be_read(kube, start_operator):
    operator = start_operator()
    kube.secret("vault", key="value")
    kube.apply(manifest("ConfigMap", "mine", data={"layer": HAND_WRITTEN}))
    override = {"id": "mine", "config": {"env": {"KEY": "cred:vault/key"}}}
    kube.profile(handWritten={"configMapKeyRef": {"name": "mine", "key": "layer"}}, overrides=[override])
    settled(kube)
    environment, edited = kube.secret_values("default-mcp-env"), edit(kube, kube.rendered() + "# edited\n")
    assert "value" in environment.values()
    drifted(kube)

    operator.stop()
    kube.apply(manifest("ConfigMap", "mine", data={"layer": "- [unclosed"}))
    operator.start()
    heal(kube, "overwrite")
    assert "hand-written file" in kube.events("default", "HealRefused")[0]["message"]
    assert (kube.rendered(), kube.secret_values("default-mcp-env")) == (edited, environment)


def test_joining_or_leaving_a_reconnected_profile_restarts_nothing(operator, kube):
    kube.profile("other")
    kube.server("a", **stdio())
    wait_for(kube, "a")
    first = Gateway.of(kube).text("a", "pid")
    heal(kube, "reconnect", name="other")

    for profiles in (["default", "other"], ["default"], ["default", "other"]):
        kube.server("a", **stdio(), profiles=profiles)
        wait_for(kube, "a")
        assert Gateway.of(kube).text("a", "pid") == first

    heal(kube, "reconnect", name="other")
    second = eventually(lambda: (pid := Gateway.of(kube).answers("a", "pid")) != first and pid)
    eventually(lambda: kube.get("McpServer", "a")["status"]["reconnectedAt"])
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert Gateway.of(kube).text("a", "pid") == second


def test_a_bare_heal_acts_once_though_its_annotation_cannot_be_removed(operator, kube):
    kube.server("a", **stdio())
    wait_for(kube, "a")
    first = Gateway.of(kube).token
    keeps_the_heal = f"object != null && has(object.metadata.annotations) && '{HEAL}' in object.metadata.annotations"

    with failing_webhook(kube, "mcpprofiles", f"!({keeps_the_heal})", kube.profile):
        kube.annotate("McpProfile", "default", HEAL, "rotate-token")
        eventually(lambda: kube.get("McpProfile", "default")["status"]["handledBareHeal"])
        second = Gateway.of(kube).token
        assert second != first
        consistently(lambda: Gateway.of(kube).token == second, duration=1)

    eventually(lambda: "handledBareHeal" not in kube.get("McpProfile", "default")["status"])
    assert HEAL not in kube.get("McpProfile", "default")["metadata"].get("annotations", {})
    assert (Gateway.of(kube).token, len(kube.events("default", "Healed"))) == (second, 1)


@pytest.mark.parametrize("damage", ["{not json", '{"old": "tomorrow"}'])
def test_damaged_retired_tokens_are_ignored_with_a_warning(operator, kube, damage):
    kube.secret("default-mcp-retired-tokens", **{"retired.json": damage})
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert "damaged" in kube.events("default", "RetiredTokensIgnored")[0]["message"]

    old = Gateway.of(kube)
    heal(kube, "rotate-token")
    assert old.tool_names("a") == Gateway.of(kube).tool_names("a") == TOOL_NAMES


def test_a_heal_that_fails_is_retried_and_meanwhile_a_server_can_still_be_disabled(operator, kube):
    kube.server("a", **stdio())
    wait_for(kube, "a")
    first, retired = Gateway.of(kube), "default-mcp-retired-tokens"
    guarded = f"request.name in ['probe', '{retired}']"

    with failing_webhook(kube, "secrets", guarded, lambda: kube.secret("probe", key="value")):
        kube.annotate("McpProfile", "default", HEAL, "rotate-token")
        assert "down.example.com" in eventually(lambda: kube.events("default", "HealFailed"))[0]["message"]
        kube.server("a", **stdio(), enabled=False)
        wait_for(kube, "a", reason="Disabled")
        assert first.tool_names() == []
    eventually(lambda: Gateway.of(kube).token != first.token)


def test_a_server_can_be_disabled_while_its_profiles_secrets_cannot_be_created(operator, kube):
    kube.server("a", **stdio())
    kube.agent("agent")
    wait_for(kube, "a")
    wait_for(kube, "agent", kind="McpAgent")
    gateway = Gateway(Gateway.of(kube).url, kube.secret_values("agent-mcp-agent")["MCP_GATEWAY_TOKEN"])
    guarded = "request.operation != 'DELETE' && request.name in ['probe', 'default-mcp-env', 'default-mcp-usage']"

    with failing_webhook(kube, "secrets", guarded, lambda: kube.secret("probe", key="value")):
        kube.delete("Secret", "default-mcp-env")
        kube.delete("Secret", "default-mcp-usage")
        wait_for(kube, "default", "GatewayReady", False, "WriteFailed", kind="McpProfile")
        assert gateway.tool_names()
        kube.server("a", **stdio(), enabled=False)
        wait_for(kube, "a", reason="Disabled")
        assert gateway.tool_names() == []


def test_an_invalid_profile_keeps_its_gateway_pods_and_can_still_cut_an_agent_off(
    kube, newer_crd, start_operator, tmp_path
):
    def configured():
        packed = secret_data(kube.get("Secret", "default-mcp-gateway"))[CONFIG_FILE]
        return GatewayConfig.unpack(packed).profiles[""].agents["a"]

    (tmp_path / "pods.yaml").write_text("image: ours")
    start_operator(f"--pod-settings={tmp_path}/pods.yaml", runner="pods")
    kube.profile(gateway={"replicas": 2})
    kube.agent("a")
    eventually(lambda: configured().enabled and kube.get("Deployment", "default-mcp-gateway"))
    eventually(lambda: kube.profile(fromTheFuture=True))
    wait_for(kube, "default", "Stalled", kind="McpProfile")
    kube.agent("a", enabled=False)
    eventually(lambda: not configured().enabled)
    assert kube.get("Deployment", "default-mcp-gateway")["spec"]["replicas"] == 2
