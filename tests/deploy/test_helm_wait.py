"""Helm 4's `--wait` on a chart of McpServers. It reads conditions with kstatus, the library that Flux uses too."""

from contextlib import ExitStack

import pytest
import yaml

from mcp_operator.demo.processes import Child
from mcp_operator.demo.toolchain import programs
from tests.support.conditions import condition, wait_for
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import consistently

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture
def release(cluster, namespace, tmp_path):
    """release(**specs): starts `helm upgrade --install --wait` of a profile and these servers."""

    def start(**specs):
        resources = [manifest("McpProfile", "default", spec={})]
        resources += [manifest("McpServer", name, spec=spec) for name, spec in specs.items()]
        (chart / "templates" / "resources.yaml").write_text(yaml.safe_dump_all(resources))
        command = [programs("kubernetes-helm 4.*") / "helm", "upgrade", "--install", "tools", chart, "--wait"]
        command += ["--timeout=200s", f"--kubeconfig={cluster.kubeconfig}", f"--namespace={namespace}"]
        return running.enter_context(Child(command, tmp_path / "helm.log", {"HOME": str(tmp_path)}))

    chart = tmp_path / "chart"
    (chart / "templates").mkdir(parents=True)
    (chart / "Chart.yaml").write_text("{apiVersion: v2, name: tools, version: 1.0.0}")
    with ExitStack() as running:
        yield start


def test_helm_waits_for_a_late_secret_and_succeeds_once_the_server_is_ready(kube, release):
    helm = release(a=stdio() | {"env": {"KEY": "cred:late/key"}}, off=stdio() | {"enabled": False})
    wait_for(kube, "a", reason="UnresolvedReference")
    consistently(lambda: helm.running)
    kube.secret("late", key="value")
    assert helm.process.wait(90) == 0, helm.output()
    assert condition(kube.get("McpServer", "a"), "Ready")["status"] == "True"


def test_an_upgrade_that_stalls_a_server_fails_before_the_timeout_though_the_old_spec_was_ready(kube, release):
    helm = release(a=stdio())
    assert helm.process.wait(90) == 0, helm.output()
    helm = release(a=stdio() | {"command": "false", "reconnectEnabled": False})
    wait_for(kube, "a", "Stalled")
    assert helm.process.wait(90) == 1
    assert f"McpServer/{kube.namespace}/a" in helm.output() and "Failed" in helm.output()
