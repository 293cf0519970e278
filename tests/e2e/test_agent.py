"""The main job: a real DSH in a pod, whose tools follow the resources."""

import json

import pytest
import yaml

from tests.e2e import images
from tests.e2e.installation import gateway_of, pods, pods_of, stdio
from tests.e2e.outside import PodDsh, chart_panel, example, https_server
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.waiting import eventually

KEY, TOKEN = "key-of-the-stdio-server", "token-of-the-https-server"
BEFORE_THE_KUBELET = 30  # seconds. Left to itself, it refreshes a volume after 60 to 90


@pytest.fixture(scope="module")
def remote(kube, tmp_path_factory):
    """The spec of an HTTPS server with a private CA and a token."""
    with https_server(tmp_path_factory.mktemp("https"), f"--token={TOKEN}") as (url, ca):
        kube.apply(manifest("ConfigMap", "private-ca", data={"ca.crt": ca}))
        kube.secret("upstream", token=TOKEN, key=KEY)
        yield {
            "url": url,
            "headers": {"Authorization": "Bearer ${cred:upstream/token}"},
            "tlsCa": {"configMapKeyRef": {"name": "private-ca", "key": "ca.crt"}},
        }


@pytest.fixture(scope="module")
def manifests(remote):
    local = stdio("--print-env") | {"env": {"KEY": "cred:upstream/key"}}
    return yaml.safe_dump_all(
        [manifest("McpServer", "local", spec=local), manifest("McpServer", "remote", spec=remote)]
    )


@pytest.fixture(scope="module")
def dsh(cluster, kube, manifests):
    cluster.kubectl(f"--namespace={kube.namespace}", "apply", "-f-", stdin=manifests)
    with PodDsh(cluster, kube) as dsh:
        wait_for(kube, "local")
        wait_for(kube, "remote")
        eventually(lambda: {"mcp__local__echo", "mcp__remote__echo"} <= set(dsh.turn().tools))
        yield dsh


def test_dsh_calls_a_stdio_server_in_another_pod_and_an_https_server_with_a_private_ca(dsh):
    turn = dsh.turn(("mcp__local__env", {"name": "KEY"}), ("mcp__remote__echo", {"text": "over TLS"}))
    assert turn.results == [KEY, "over TLS"]


def test_the_agent_holds_no_upstream_secret_and_neither_does_any_pod_spec(dsh, kube, kubectl):
    held = kubectl("exec", "deployment/dsh", "--", "sh", "-c", "env; cat /etc/mcp/*").stdout
    assert "MCP_GATEWAY_TOKEN=" in held and "mcpx-remote" in held
    kinds = ("Pod", "Deployment", "ConfigMap", "Event", "McpServer", "McpProfile")
    logs = kubectl("logs", "--selector=app.kubernetes.io/managed-by=mcp-operator", "--tail=-1").stdout
    assert "KEY" in logs
    everything = held + logs + json.dumps([kube.list(kind) for kind in kinds])
    assert KEY not in everything and TOKEN not in everything


def test_a_later_server_appears_in_the_running_agent_and_a_disabled_one_is_cut_off(dsh, kube, remote):
    before = dsh.pod()
    kube.server("later", **remote)
    eventually(lambda: "mcp__later__echo" in dsh.turn().tools, BEFORE_THE_KUBELET)
    assert dsh.turn(("mcp__later__echo", {"text": "new"})).results == ["new"]

    kube.server("later", **remote, enabled=False)
    eventually(lambda: gateway_of(kube).tool_names("later") == [], BEFORE_THE_KUBELET)
    eventually(lambda: "mcp__later__echo" not in dsh.turn().tools, BEFORE_THE_KUBELET)
    after = dsh.pod()
    assert after["metadata"]["uid"] == before["metadata"]["uid"]
    assert after["status"]["containerStatuses"][0]["restartCount"] == 0


def test_the_agent_keeps_up_with_bursts_of_changes(dsh, kube, remote):
    for burst in range(8):
        names = [f"burst-{burst}-{number}" for number in range(3)]
        for name in names:
            kube.server(name, **remote)
        wanted = {f"mcp__{name}__echo" for name in names}
        eventually(lambda wanted=wanted: wanted <= set(dsh.turn().tools), BEFORE_THE_KUBELET)
        for name in names:
            kube.delete("McpServer", name)


def test_a_rotated_secret_reaches_bridge_and_gateway_with_no_new_pod(dsh, kube, remote):
    kube.secret("rotating", value="first-value")
    kube.server("turning", **stdio(), env={"VALUE": "cred:rotating/value"})
    kube.server("far", **remote | {"headers": remote["headers"] | {"X-Value": "cred:rotating/value"}})
    calls = ("mcp__turning__env", {"name": "VALUE"}), ("mcp__far__header", {"name": "X-Value"})
    wait_for(kube, "turning")
    eventually(lambda: dsh.turn(*calls).results == ["first-value"] * 2)
    [pod] = pods_of(kube, "turning")
    bystander = dsh.turn(("mcp__local__pid", {})).results

    kube.secret("rotating", value="second-value")
    eventually(lambda: dsh.turn(*calls).results == ["second-value"] * 2, BEFORE_THE_KUBELET)
    assert pods_of(kube, "turning")[0]["metadata"]["uid"] == pod["metadata"]["uid"]
    assert dsh.turn(("mcp__local__pid", {})).results == bystander


def test_a_hand_edit_is_reported_and_a_heal_brings_the_agent_up_to_date(dsh, kube, remote):
    edited = kube.rendered() + "# mine\n"
    kube.patch("ConfigMap", "default-mcp", {"data": {"cordis.patch.yml": edited}})
    wait_for(kube, "default", "Drifted", reason="ContentChanged", kind="McpProfile")
    kube.server("waiting", **remote)
    wait_for(kube, "waiting", "Rendered", reason="DriftDetected")
    assert kube.rendered() == edited

    kube.annotate("McpProfile", "default", "mcp-operator.dev/heal", "overwrite")
    eventually(lambda: "mcp__waiting__echo" in dsh.turn().tools, BEFORE_THE_KUBELET)
    [backup] = [each["metadata"]["name"] for each in kube.list("Secret") if "backup" in each["metadata"]["name"]]
    assert edited in kube.secret_values(backup).values()


def test_a_hand_written_row_that_the_panel_disables_leaves_the_running_agent(cluster, dsh, kube, kubectl):
    gateway = gateway_of(kube)
    config = {"serverName": "mine", "transport": "streamable-http", "url": gateway.route("remote")}
    config["headers"] = {"Authorization": f"Bearer {gateway.token}"}
    text = yaml.safe_dump([{"insert": [{"id": "mcp-mine", "name": "@deepseek-ai/dsh-mcp-client", "config": config}]}])
    kubectl("exec", "-i", "deployment/dsh", "--", "tee", f"{dsh.home}/profiles/web/cordis.patch.yml", stdin=text)
    kube.apply(manifest("ConfigMap", "team", data={"patch": text}))
    kube.profile(handWritten={"configMapKeyRef": {"name": "team", "key": "patch"}})
    eventually(lambda: kube.get("McpProfile", "default")["status"]["externalRows"])
    eventually(lambda: "mcp__mine__echo" in dsh.turn().tools)

    with chart_panel(cluster, kube) as panel:
        panel.call("setEnabled", id="mcp-mine", enabled=False)
        eventually(lambda: "mcp__mine__echo" not in dsh.turn().tools, BEFORE_THE_KUBELET)
        assert dsh.turn(("mcp__remote__echo", {"text": "still"})).results == ["still"]
        panel.call("setEnabled", id="mcp-mine", enabled=True)
        eventually(lambda: "mcp__mine__echo" in dsh.turn().tools, BEFORE_THE_KUBELET)


def test_kubectl_diff_of_the_users_manifests_is_empty(dsh, manifests, kubectl):
    assert kubectl("diff", "-f-", stdin=manifests + "---\n" + example("dsh.yaml", images.AGENT)).stdout == ""


def test_the_claude_code_example_gets_its_file_and_is_rolled_when_the_token_changes(kube, kubectl):
    kube.secret("claude-code", ANTHROPIC_API_KEY="unused")
    kubectl("apply", "-f-", stdin=example("claude-code.yaml", images.AGENT))

    def seen(script):
        name = pods(kube, "app=claude-code")[0]["metadata"]["name"]
        return kubectl("exec", name, "--", "sh", "-c", script, check=False).stdout.strip()

    file = json.loads(eventually(lambda: seen("cat /etc/mcp/claude.mcp.json"), 90))
    assert file["mcpServers"]["gateway"]["url"] == f"http://claude-mcp-gateway.{kube.namespace}.svc:8080/mcp"
    old = seen("echo $MCP_GATEWAY_TOKEN")

    kube.annotate("McpProfile", "claude", "mcp-operator.dev/heal", "rotate-token")
    eventually(lambda: old != seen("echo $MCP_GATEWAY_TOKEN") == gateway_of(kube, "claude").token, 90)
