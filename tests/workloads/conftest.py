"""An operator with the pods runner. The API server has no node, so tests say themselves how a pod fares."""

import uuid

import pytest

from tests.support.kube import manifest
from tests.support.operator import Operator


@pytest.fixture(scope="module")
def pods_operator(cluster, tmp_path_factory):
    settings = tmp_path_factory.mktemp("settings") / "pods.yaml"
    settings.write_text("image: ours")
    operator = Operator(cluster, f"--pod-settings={settings}", namespaces=["pods-*"], runner="pods")
    yield operator.start()
    operator.close()
    print(operator.log())


@pytest.fixture
def kube(cluster_admin, pods_operator):
    client = cluster_admin.within(f"pods-{uuid.uuid4().hex[:8]}")
    client.create(manifest("Namespace", client.namespace))
    yield client
    client.delete("McpServer")
    client.delete("McpAgent")
    client.delete("McpProfile")
