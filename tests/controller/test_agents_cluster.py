"""McpAgents on a cluster that changes under the operator: the CRD comes late, and the signing key rotates."""

import pytest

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
