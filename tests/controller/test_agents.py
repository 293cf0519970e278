"""An McpAgent's Secret and status."""

import httpx2

from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.healing import heal, settled
from tests.support.kube import manifest
from tests.support.oidc import OidcProvider
from tests.support.waiting import eventually

TOKEN, URL = "MCP_GATEWAY_TOKEN", "MCP_GATEWAY_URL"
PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


def ready(kube, name, **wanted):
    return wait_for(kube, name, kind="McpAgent", **wanted)


def status_for(gateway, **headers):
    headers["Authorization"] = f"Bearer {gateway.token}"
    return httpx2.post(gateway.route(), json=PING, headers=headers, trust_env=False).status_code


def test_it_waits_for_its_profile_and_then_gets_a_token_of_its_own(kube, kubectl, operator):
    kube.agent("a")
    ready(kube, "a", reason="NoSuchProfile")
    kube.profile()
    status = ready(kube, "a")["status"]
    shared, own = kube.secret_values("default-mcp-env"), kube.secret_values(status["secretName"])
    assert own[URL] == shared[URL] == status["url"] and own[TOKEN] != shared[TOKEN]
    assert kubectl("get", "mcpagent", "--no-headers").stdout.split()[:5] == ["a", "True", "Ready", "default", "Token"]

    kube.agent("a", enabled=False)
    ready(kube, "a", status=True, reason="Disabled")


def test_a_rule_that_does_not_compile_stalls_it_with_the_position(kube, operator):
    kube.profile()
    kube.agent("a", access=[{"servers": ["*"]}, {"servers": ["*"], "when": "tool == nothing"}])
    assert "spec.access[1].when: line 1, column 9" in condition(ready(kube, "a", type_="Stalled"), "Ready")["message"]


def test_a_service_account_gets_an_audience_and_no_token(kube, operator):
    kube.profile()
    kube.agent("a")
    ready(kube, "a")
    kube.agent("a", serviceAccount="robot")
    assert ready(kube, "a")["status"]["audience"] == f"mcp-operator.dev/{kube.namespace}/default"
    assert set(kube.secret_values("a-mcp-agent")) == {URL}
    heal(kube, "rotate-token@1", "McpAgent", "a")
    assert "no generated token" in kube.events("a", "HealRefused")[0]["message"]


def test_an_oidc_agent_is_admitted_by_its_claims_until_it_is_disabled(kube, operator, tmp_path):
    external = "https://mcp.example.test"
    with OidcProvider(tmp_path) as provider:
        kube.profile(gateway={"externalUrl": external})
        kube.agent("a", oidc={"issuer": provider.issuer, "audience": external, "claims": {"groups": "support"}})
        url = ready(kube, "a")["status"]["url"]
        member, stranger = (Gateway(url, provider.token(external, groups=[group])) for group in ("support", "sales"))
        assert [status_for(each, Host="mcp.example.test") for each in (member, stranger)] == [200, 401]
        described = httpx2.get(f"{url}/.well-known/oauth-protected-resource/mcp", trust_env=False).json()
        assert (described["resource"], described["authorization_servers"]) == (f"{external}/mcp", [provider.issuer])
        kube.patch("McpAgent", "a", {"spec": {"enabled": False}})
        eventually(lambda: status_for(member) == 401)


def test_only_an_agent_that_may_use_all_of_a_server_gets_its_credentials(kube, operator):
    kube.secret("keys", key="hunter2hunter2")
    kube.agent("whole", access=[{"servers": ["loc*"]}])
    kube.agent("part", access=[{"servers": ["local"], "readOnly": True}])
    kube.profile()
    ready(kube, "whole")
    kube.server("local", command="true", runIn="Agent", env={"KEY": "${cred:keys/key}"})
    eventually(lambda: "hunter2hunter2" in kube.secret_values("whole-mcp-agent").values())
    ready(kube, "part")
    assert set(kube.secret_values("part-mcp-agent")) == {TOKEN, URL}
    kube.patch("McpAgent", "whole", {"spec": {"enabled": False}})
    eventually(lambda: set(kube.secret_values("whole-mcp-agent")) == {TOKEN, URL})


def test_a_new_token_restarts_only_the_workloads_that_use_it_and_ask_for_that(kube, operator):
    kube.profile()
    settled(kube)
    for name in "ab":
        kube.agent(name)
        ready(kube, name)
    for name, agent, follows in [("uses", "a", "default"), ("other", "b", "default"), ("unasked", "a", "")]:
        container = {"name": "c", "image": "none", "envFrom": [{"secretRef": {"name": f"{agent}-mcp-agent"}}]}
        template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
        metadata = {"name": name, "annotations": {"mcp-operator.dev/restart-on-change": follows}}
        spec = {"replicas": 0, "selector": {"matchLabels": {"app": name}}, "template": template}
        kube.create({"apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec})
    before, notified = Gateway.of_agent(kube, "a"), kube.get("McpAgent", "a")["status"]["notifiedRevision"]

    heal(kube, "rotate-token", "McpAgent", "a")
    eventually(lambda: kube.get("McpAgent", "a")["status"]["notifiedRevision"] != notified)
    assert Gateway.of_agent(kube, "a").token != before.token
    restarted = [each for each in kube.list("Deployment") if each["spec"]["template"]["metadata"].get("annotations")]
    assert [each["metadata"]["name"] for each in restarted] == ["uses"]


def test_a_users_own_immutable_secrets_are_used_as_they_are(kube, operator):
    for name in ("default-mcp-env", "a-mcp-agent"):
        kube.create(manifest("Secret", name, immutable=True, stringData={TOKEN: f"the token in {name}"}))
    kube.profile()
    kube.agent("a")
    settled(kube)
    url = ready(kube, "a")["status"]["url"]
    assert Gateway(url, "the token in a-mcp-agent").tool_names() == Gateway.of(kube).tool_names() == []


def test_tokens_outlast_a_restart_and_the_shared_one_can_be_turned_off(kube, start_operator):
    operator = start_operator()
    kube.profile(sharedToken=False)
    kube.agent("a")
    ready(kube, "a")
    old = Gateway.of_agent(kube, "a")
    heal(kube, "rotate-token@1", "McpAgent", "a")
    operator.restart()
    eventually(lambda: status_for(Gateway.of(kube)) == 401)
    assert old.tool_names() == Gateway.of_agent(kube, "a").tool_names() == []
