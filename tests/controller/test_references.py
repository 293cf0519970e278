"""A value from a Secret reaches its server, follows rotation, and shows up nowhere else."""

import base64
import gzip
import json

import pytest

from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.servers import stdio, write_tools
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("operator")


def variable(kube, server, name):
    return Gateway.of(kube).text(server, "env", {"name": name})


def test_every_kind_of_reference_reaches_the_process(kube):
    kube.secret("vendor", token="from-vendor\n", pem="one\ntwo\n")
    kube.secret("mcp-credentials", SHORT="from-default")
    kube.apply(manifest("ConfigMap", "settings", data={"REGION": "north"}))
    sources = [{"configMapRef": {"name": "settings"}, "prefix": "APP_"}, {"secretRef": {"name": "x", "optional": True}}]
    env = {"A": "cred:vendor/token", "B": "<${cred:SHORT}>", "C": "env:APP_REGION", "D": "$${cred:a} ${b}"}
    kube.server("a", **stdio(), env=env | {"E": "cred:vendor/pem"}, envFrom=sources)
    wait_for(kube, "a")

    found = [variable(kube, "a", name) for name in (*"ABCDE", "APP_REGION")]
    assert found == ["from-vendor", "<from-default>", "north", "${cred:a} ${b}", "one\ntwo\n", "north"]


def test_a_token_with_a_trailing_newline_works_in_a_header(kube, http_server):
    kube.secret("vendor", token="the-right-token\n")
    headers = {"Authorization": "Bearer ${cred:vendor/token}"}
    kube.server("a", url=http_server("--token=the-right-token").url, headers=headers)
    assert wait_for(kube, "a")["status"]["state"] == "ok"


def test_a_late_secret_and_a_late_key_are_picked_up(kube):
    kube.server("a", **stdio(), env={"A": "cred:late/token"})
    assert "spec.env.A (cred:late/token)" in wait_for(kube, "a", reason="UnresolvedReference")["status"]["message"]

    kube.secret("late", other="x")
    eventually(lambda: "has no key token" in kube.get("McpServer", "a")["status"]["message"])
    kube.secret("late", token="at-last")
    wait_for(kube, "a")
    assert variable(kube, "a", "A") == "at-last"


def test_a_rotation_restarts_only_the_servers_that_use_the_value(kube):
    kube.secret("keys", one="first-value", two="other-value")
    kube.server("user", **stdio(), env={"A": "cred:keys/one"})
    kube.server("bystander", **stdio(), env={"A": "cred:keys/two"})
    wait_for(kube, "user")
    wait_for(kube, "bystander")
    gateway = Gateway.of(kube)
    processes = {name: gateway.text(name, "pid") for name in ("user", "bystander")}

    kube.secret("keys", one="second-value", two="other-value")
    eventually(lambda: gateway.answers("user", "env", {"name": "A"}) == "second-value")
    assert gateway.text("bystander", "pid") == processes["bystander"]


def test_an_agent_rows_credential_follows_its_secret_and_goes_with_its_server(kube):
    def shared():
        values = kube.secret_values("default-mcp-env")
        return [value for key, value in values.items() if key not in ("MCP_GATEWAY_TOKEN", "MCP_GATEWAY_URL")]

    kube.server("a", **stdio(), runIn="Agent", env={"A": "cred:keys/one"})
    wait_for(kube, "a", reason="UnresolvedReference")
    for value in ("first-value", "second-value"):
        kube.secret("keys", one=value)
        eventually(lambda: shared() == [value])  # noqa: B023
    kube.delete("McpServer", "a")
    eventually(lambda: shared() == [])


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        ({"command": "true", "env": {"A": "cred:default-mcp-env/MCP_GATEWAY_TOKEN"}}, "operator's own"),
        ({"command": "true", "envFrom": [{"secretRef": {"name": "default-mcp-env"}}]}, "operator's own"),
        ({"command": "true", "env": {"A": "env:NOT_SET_ANYWHERE"}}, "NOT_SET_ANYWHERE isn't set"),
        ({"command": "true", "env": {"A": "cred:odd/utf16"}}, "isn't UTF-8"),
        ({"url": "http://127.0.0.1:1", "headers": {"A": "cred:odd/lines"}}, "several lines"),
        ({"url": "cred:odd/lines"}, "doesn't start with http"),
    ],
)
def test_a_value_that_cannot_be_used_is_named_and_never_sent(kube, spec, cause):
    data = {"utf16": "token".encode("utf-16"), "lines": b"one\ntwo"}
    kube.apply(manifest("Secret", "odd", data={key: base64.b64encode(value).decode() for key, value in data.items()}))
    kube.server("a", **spec)
    eventually(lambda: cause in wait_for(kube, "a", reason="UnresolvedReference")["status"]["message"])


def test_no_secret_value_shows_anywhere_even_when_servers_print_it(kube, operator, tmp_path, http_server):
    secret = "s3cr3t-" + "v" * 20
    kube.secret("keys", token=secret)
    tools = write_tools(tmp_path / "tools.json", {"name": "t", "description": f"uses {secret}", "inputSchema": {}})
    reference = "${cred:keys/token}"
    kube.server("prints", **stdio("--print-env", "--exit=1"), env={"A": "cred:keys/token"})
    kube.server("from", **stdio("--print-env", "--exit=1"), envFrom=[{"secretRef": {"name": "keys"}}])
    kube.server("argument", command="sh", args=[f"/no/{reference}.sh"])
    kube.server("describes", **stdio(f"--tools={tools}"), env={"A": "cred:keys/token"})
    kube.server("url", url=f"{http_server('--token=other').url}/{reference}?key={reference}")
    for name in ("prints", "from", "argument", "url"):
        eventually(lambda: kube.get("McpServer", name)["status"]["state"] == "error")  # noqa: B023
    wait_for(kube, "describes")

    everything = json.dumps([kube.list(kind) for kind in ("McpServer", "McpProfile", "ConfigMap", "Event")])
    packed = kube.get("ConfigMap", "describes-mcp-tools")["binaryData"]["definitions.json.gz"]
    definitions = gzip.decompress(base64.b64decode(packed)).decode()
    assert "uses [redacted]" in definitions
    assert "A=[redacted]" in operator.log()
    assert secret not in everything + definitions + operator.log()


def test_a_literal_credential_draws_one_warning_that_does_not_quote_it(kube):
    for timeout in (1000, 2000):
        kube.server("a", **stdio(), env={"API_TOKEN": "written-in-git", "TZ": "UTC"}, toolCallTimeoutMs=timeout)
        wait_for(kube, "a")

    (event,) = kube.events("a", "LiteralCredential")
    assert event["message"].startswith("spec.env.API_TOKEN: ")
    assert "written-in-git" not in event["message"]
