"""The status that each result leads to, and what the state store enqueues. The test plays the reconciler."""

import asyncio

import pytest

from mcp_operator.api.conditions import Reason
from mcp_operator.controller import reconciler
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.keys import Key
from mcp_operator.controller.result import Stalled, Waiting
from mcp_operator.controller.status import debounce
from mcp_operator.kube.client import KubeClient, StaleReadError
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.scope import NamespaceScope
from mcp_operator.kube.workqueue import Priority
from tests.support.conditions import condition


class Scripted(reconciler.Reconciler):
    outcome = None

    async def reconcile(self, request):
        if isinstance(self.outcome, Exception):
            raise self.outcome
        return self.outcome

    def forget(self, key):
        pass

    async def announce(self, request, status):
        pass


@pytest.fixture
async def context(cluster, kube):
    async with KubeClient(await load_cluster_config(str(cluster.kubeconfig))) as api:
        context = ControllerContext(api, NamespaceScope((kube.namespace,)))
        context.state.servers.put(kube.server("a", command="x"), notify=False)
        yield context


@pytest.fixture
def key(namespace):
    return Key("server", namespace, "a")


@pytest.fixture
def end_with(context, kube, key):
    """Runs one reconcile that ends with this result or exception. Returns the stored resource."""
    scripted = Scripted(context, context.state.servers)

    async def run(outcome):
        scripted.outcome = outcome
        if isinstance(outcome, Exception):
            with pytest.raises(type(outcome)):
                await scripted(key)
        else:
            assert await scripted(key) == outcome
        return kube.get("McpServer", "a")

    return run


async def test_a_wait_is_named_in_the_status_once_its_grace_period_is_over(context, key, end_with, monkeypatch):
    monkeypatch.setattr(reconciler, "WAITING_GRACE_SECONDS", 0)
    monkeypatch.setattr(debounce, "QUIET_SECONDS", 0)
    assert not condition(await end_with(Waiting("the files")), "Ready")

    enqueued = asyncio.Queue()
    tasks = [asyncio.create_task(each) for each in (context.debouncer.run(), context.queue.run(enqueued.put))]
    assert await asyncio.wait_for(enqueued.get(), 30) == key
    for task in tasks:
        task.cancel()

    server = await end_with(Waiting("the files"))
    assert condition(server, "Reconciling")["message"] == "Waiting for the files."
    assert server["status"]["observedGeneration"] != server["metadata"]["generation"]


async def test_an_exception_replaces_a_stall_and_its_text_stays_out_of_the_status(end_with):
    assert condition(await end_with(Stalled(Reason.INVALID_INPUT, "Correct it.")), "Stalled")["status"] == "True"

    server = await end_with(KeyError("a secret's value"))
    assert (condition(server, "Reconciling")["reason"], condition(server, "Stalled")) == ("ReconcileFailed", {})
    assert "KeyError" in condition(server, "Ready")["message"]
    assert "secret's value" not in str(server)


async def test_a_conflict_shows_only_when_it_persists(context, key, end_with):
    for _ in range(reconciler.QUIET_RETRIES):
        assert not condition(await end_with(StaleReadError("it changed")), "Ready")
        context.queue.retry(key)
    assert "it changed" in condition(await end_with(StaleReadError("it changed")), "Ready")["message"]


async def test_an_edit_replans_the_namespace_and_puts_that_server_ahead_of_others(context, kube, key):
    state = context.state
    state.servers.put(kube.patch("McpServer", "a", {"status": {"observedGeneration": 1}}, "status"), notify=False)
    assert state.priority_of(key) == Priority.NORMAL

    state.servers.put(kube.server("a", command="y"))
    assert list(context.queue.backlog()) == [Key("namespace", kube.namespace)]
    assert state.priority_of(key) == Priority.HIGH
