"""doctor and logs, and what any command says when the cluster isn't as it should be."""

import json

from mcp_operator.demo.cluster import Cluster
from mcp_operator.demo.processes import free_port
from tests.support.conditions import wait_for
from tests.support.servers import stdio
from tests.support.waiting import eventually


def findings(result):
    return {each["subject"]: each for each in json.loads(result.stdout)}


def test_each_failing_server_comes_with_its_fix(cli, kube, operator):
    kube.server("well", **stdio())
    kube.server("dies", **stdio("--exit", 3, "--stderr", "out of \x1b]0;x\x07cheese"))
    kube.server("waits", **stdio(), env={"KEY": "cred:missing/key"})
    wait_for(kube, "well")
    wait_for(kube, "dies", reason="ProcessExited")
    wait_for(kube, "waits", reason="UnresolvedReference")

    found = findings(cli("doctor", "-o", "json", code=1))
    assert {subject: each["level"] for subject, each in found.items()} == {
        **dict.fromkeys(["cluster", "CRDs", "operator", "RBAC"], "ok"),
        **dict.fromkeys(["mcpserver/dies", "mcpserver/waits"], "error"),
        "servers": "warning",
    }
    assert "missing" in found["mcpserver/waits"]["message"]
    assert found["mcpserver/dies"]["command"] == f"kubectl mcp logs dies -n {kube.namespace}"

    logs = cli("logs", "dies", color=True)
    assert "mcp-operator run" in logs.stderr
    assert "cheese" in logs.stdout
    assert "\x1b" not in logs.stdout

    cli("remove", "dies", "waits")
    assert "ok   servers: 1 of 1 are ready" in cli("doctor").stdout
    assert "\x1b[32m" in cli("doctor", color=True).stdout


def test_an_operator_that_is_not_there_is_noticed(cli, kube):
    kube.server("a", command="x")
    assert "FAIL operator: It has not seen the current spec of mcpserver/a" in cli("doctor", code=1).stdout


def test_a_user_with_few_rights_learns_which_are_missing(cli, account):
    rules = [{"apiGroups": ["mcp-operator.dev"], "resources": ["*"], "verbs": ["get", "list"]}]
    found = findings(cli("doctor", "--kubeconfig", account("reader", rules).kubeconfig, "-o", "json"))
    assert found["RBAC"]["level"] == "warning"
    assert "create mcpservers, for: add" in found["RBAC"]["detail"]
    assert "list mcpservers" not in found["RBAC"]["detail"]
    for right in ("list configmaps, for: search", "patch secrets, for: login", "delete secrets, for: remove"):
        assert right in found["RBAC"]["detail"]


def test_a_cluster_that_can_t_be_used_is_explained(cli, offline, cluster, account, tmp_path):
    closed = cluster.write_kubeconfig(tmp_path / "closed", "token", url=f"https://127.0.0.1:{free_port()}")
    expired = cluster.write_kubeconfig(tmp_path / "expired", "not-a-token")
    nobody = account("nobody").kubeconfig

    assert "Set KUBECONFIG" in offline("list", code=1).stderr
    assert "nope" in cli("list", "--context", "nope", code=1).stderr
    assert "No answer from the API server" in cli("list", "--kubeconfig", closed, code=1).stderr
    assert "FAIL cluster: No answer" in cli("doctor", "--kubeconfig", closed, code=1).stdout
    assert "log in again" in cli("list", "--kubeconfig", expired, code=1).stderr
    assert "kubectl mcp doctor" in cli("list", "--kubeconfig", nobody, code=1).stderr
    assert "FAIL servers:" in cli("doctor", "--kubeconfig", nobody, code=1).stdout


def test_missing_crds_are_named(offline, tmp_path):
    with Cluster(tmp_path) as bare:
        bare.kubectl("delete", "crd", "--all")
        eventually(lambda: bare.kubectl.run("get", "--raw=/apis/mcp-operator.dev/v1alpha1").returncode)
        for args in (["list"], ["tools", "a"], ["doctor"]):
            assert "doesn't have mcp-operator's CRDs" in offline(*args, "--kubeconfig", bare.kubeconfig, code=1).output
