"""McpAgents on a cluster that changes under the operator: the CRD comes late, and the signing key rotates."""

import pytest
import trustme

from mcp_operator.api.crds import crds
from mcp_operator.demo.cluster import Cluster
from tests.support.accounts import admin
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), audit=True) as own:
        yield own


@pytest.fixture(scope="module")
def cluster_admin(cluster):
    client = admin(cluster)
    with client.http:
        yield client


@pytest.fixture
def kube(cluster_admin, request):
    client = cluster_admin.within(request.node.name[-20:].strip("_").replace("_", "-"))
    client.create(manifest("Namespace", client.namespace))
    return client


def test_it_serves_without_the_crd_and_takes_agents_once_that_is_installed(kube, kubectl, start_operator):
    kubectl("delete", "crd", "mcpagents.mcp-operator.dev")
    operator = start_operator()
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert Gateway.of(kube).text("a", "echo", {"text": "served"}) == "served"

    kube.create(crds()[-1])
    eventually(lambda: kube.agent("late"))
    wait_for(kube, "late", kind="McpAgent")
    kube.agent("late", enabled=False)
    wait_for(kube, "late", reason="Disabled", kind="McpAgent", timeout=20)  # by the watch, as a listing takes 30 s
    assert "they can be listed now" in operator.log()


def test_a_token_signed_with_a_new_key_is_accepted(cluster, kube, start_operator, tmp_path):
    def admitted():
        status = kube.get("McpAgent", "robot")["status"]
        asked = {"spec": {"audiences": [status["audience"]]}}
        token = kube.request("POST", kube.path("ServiceAccount", "robot/token"), asked)["status"]["token"]
        return Gateway(status["url"], token).answers("a", "pid")

    start_operator()
    kube.create(manifest("ServiceAccount", "robot"))
    kube.server("a", **stdio())
    kube.agent("robot", serviceAccount="robot")
    wait_for(kube, "robot", kind="McpAgent")
    eventually(admitted)

    key = tmp_path / "signing.pem"
    trustme.CA().private_key_pem.write_to_path(key)
    cluster.restart_api_server(f"--service-account-key-file={key}", f"--service-account-signing-key-file={key}")
    eventually(admitted)
