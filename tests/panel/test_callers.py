"""Who may call."""

import pytest

from mcp_operator.panel import page
from tests.panel.client import RPC, SERVERS, envelope, running_panel
from tests.panel.situations import READER, saved_credentials, specs

NEW = [{"serverName": "new", "command": "true"}]


@pytest.mark.parametrize("authorization", ["", "Bearer", "Bearer wrong", "Basic d3Jvbmc="])
def test_no_route_answers_without_the_token(panel, other_panel, kube, authorization):
    for each in (panel, other_panel):
        for path in (SERVERS, RPC, *(route.path for route in page.ROUTES)):
            for method in ("GET", "POST"):
                response = each.request(method, path, {"Authorization": authorization}, json={"servers": NEW})
                assert (response.status_code, response.headers["WWW-Authenticate"]) == (401, "Bearer"), path
    assert specs(kube) == {}


@pytest.mark.parametrize(
    "headers",
    [
        {"Host": "other.test"},
        {"Host": "localhost.other.test"},
        {"Host": "other.test", "Origin": "http://other.test"},
        {"Origin": "http://other.test"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
    ],
)
def test_another_host_or_origin_is_refused_even_with_the_token(panel, other_panel, kube, headers):
    for each in (panel, other_panel):
        assert each.request("POST", SERVERS, headers, json={"servers": NEW}).status_code == 403
        assert each.request("GET", "/", headers).status_code == 403
    assert specs(kube) == {}


def test_a_deployed_panel_answers_to_its_allowed_host_and_to_the_kubelet(panel, other_panel):
    own = {"Host": "panel.test", "Origin": "https://panel.test"}
    assert other_panel.request("GET", SERVERS, own).status_code == 200
    assert panel.request("GET", SERVERS, own).status_code == 403
    assert other_panel.request("GET", "/healthz", {"Host": "pod.test", "Authorization": ""}).status_code == 200


def test_a_kubernetes_token_doesnt_open_the_local_panel(panel, cluster):
    assert panel.using(cluster.token).request("GET", SERVERS).status_code == 401


def test_a_large_body_and_another_method_are_refused(panel):
    for path in (SERVERS, RPC):
        assert panel.request("POST", path, content=b" " * (2**20 + 1)).status_code == 413
        assert panel.request("PUT", path, json={}).status_code == 405
    assert panel.request("GET", RPC).headers["Allow"] == "POST"
    assert panel.request("POST", SERVERS, content=b'{"servers": []}'.ljust(2**20)).status_code == 200


def test_a_reader_sees_the_servers_and_gets_the_api_servers_403_for_a_write(other_panel, account, kube):
    kube.server("a", command="true")
    reader = other_panel.using(account("reader", READER).token)

    listing = reader.call("list")
    assert ([row["id"] for row in listing["servers"]], listing["writeEnabled"]) == (["mcpx-a"], False)
    assert reader.get("/api/panel/scope")["namespaces"] is None
    assert reader.post(NEW).status_code == 403
    refused = reader.request("POST", RPC, json=envelope("remove", {"id": "mcpx-a"}))
    assert (refused.status_code, refused.json()["result"]["error"]["code"]) == (403, "write-failed")
    assert refused.json()["result"]["error"]["message"].startswith("You may not edit in namespace")
    assert list(specs(kube)) == ["a"]


def test_a_deployed_panel_lends_no_rights(other_panel, account):
    nobody = other_panel.using(account("nobody").token)
    assert nobody.request("GET", SERVERS).status_code == 403
    assert nobody.request("POST", RPC, json=envelope("list", {})).status_code == 403


def test_the_local_panel_has_the_kubeconfigs_namespace_and_rights(account, kube, tmp_path):
    kube.server("a", command="true")
    with running_panel(account("reader", READER).kubeconfig, tmp_path) as panel:
        assert list(panel.rows()) == ["mcpx-a"]
        assert panel.refusal("remove", id="mcpx-a")["code"] == "write-failed"
        assert "forbidden" in panel.using(namespace="kube-system").refusal("list")["message"]
        assert panel.using(namespace="kube-system").refusal("list")["code"] == "handler-failed"


def test_the_documented_rights_are_enough_to_edit(other_panel, account, kube):
    rules = [
        {"apiGroups": ["mcp-operator.dev"], "resources": ["*"], "verbs": ["list", "create", "update", "delete"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "update", "delete"]},
        {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get", "create", "update", "patch", "delete"]},
    ]
    editor = other_panel.using(account("editor", rules).token)
    for value in ("first-secret", "second-secret"):
        assert editor.post([NEW[0] | {"env": {"API_TOKEN": value}}]).status_code == 200
        assert saved_credentials(kube) == [value]
    assert (editor.post([]).status_code, specs(kube), saved_credentials(kube)) == (200, {}, [])
