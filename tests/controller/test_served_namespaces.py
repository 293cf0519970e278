"""An install with a list of namespaces, one of which has lost the operator's Role."""

import asyncio

import pytest

from mcp_operator.controller import served_namespaces
from mcp_operator.controller.served_namespaces import ServedNamespaces
from mcp_operator.demo.processes import free_port
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.scope import NamespaceScope
from tests.relay.agents import until
from tests.support.accounts import EVERYTHING, RBAC, service_account
from tests.support.conditions import wait_for
from tests.support.servers import stdio


@pytest.fixture
def account(cluster, kube):
    return service_account(cluster, kube, "operator", EVERYTHING)


def test_the_others_are_served(start_operator, kube, account):
    listed = ["deleted", kube.namespace]
    operator = start_operator(
        f"--health-address=127.0.0.1:{free_port()}", namespaces=listed, kubeconfig=account.kubeconfig
    )
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert "has no Role: deleted" in operator.log()


async def test_a_role_that_comes_or_goes_asks_for_a_restart(kube, new_namespace, account, monkeypatch):
    monkeypatch.setattr(served_namespaces, "RECHECK_SECONDS", 0.05)
    other, head = new_namespace(), {"apiVersion": f"{RBAC}/v1", "metadata": {"name": "operator"}}
    async with KubeClient(await load_cluster_config(str(account.kubeconfig))) as client:
        before, after = (ServedNamespaces(client, NamespaceScope((kube.namespace, other.namespace))) for _ in range(2))
        await before.start()
        assert before.scope.watched == (kube.namespace,)
        checks = [asyncio.create_task(before.run())]

        other.apply(head | {"kind": "Role", "rules": EVERYTHING})
        role = {"apiGroup": RBAC, "kind": "Role", "name": "operator"}
        other.apply(
            head | {"kind": "RoleBinding", "roleRef": role, "subjects": [{"kind": "User", "name": account.user}]}
        )
        await until(lambda: before.faults == [f"its Role in {other.namespace} is back"])
        await after.start()
        assert after.scope.watched == (kube.namespace, other.namespace)
        checks.append(asyncio.create_task(after.run()))

        other.delete("RoleBinding", "operator")
        await until(lambda: (before.faults, after.faults) == ([], [f"its Role in {other.namespace} is gone"]))
        for check in checks:
            check.cancel()
        await asyncio.wait(checks)


async def test_nothing_is_left_out_while_every_namespace_is_forbidden(account):
    async with KubeClient(await load_cluster_config(str(account.kubeconfig))) as client:
        served = ServedNamespaces(client, listed := NamespaceScope(("one", "two")))
        await served.start()
    assert served.scope == listed
