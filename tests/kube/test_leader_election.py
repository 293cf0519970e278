"""Leader election, on a real API server and with a Lease of a few seconds."""

import asyncio
from contextlib import AsyncExitStack
from time import monotonic

import pytest

from mcp_operator.kube import leader_election
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.leader_election import LeaderElector
from mcp_operator.kube.lease import LeaseLost
from mcp_operator.kube.scope import NamespaceScope
from tests.support.kube import manifest
from tests.support.proxy import TcpProxy

NAME = "election"
SECONDS = 4


@pytest.fixture
async def candidate(cluster, namespace, tmp_path, monkeypatch):
    monkeypatch.setattr(leader_election, "LEASE_SECONDS", SECONDS)
    async with AsyncExitStack() as stack:

        async def make(url=cluster.url):
            path = cluster.write_kubeconfig(tmp_path / "config", cluster.token, url=url)
            kube = await stack.enter_async_context(KubeClient(await load_cluster_config(str(path))))
            return LeaderElector(kube, namespace, NAME, NamespaceScope())

        yield make


def holder(kube):
    return kube.get("Lease", NAME)["spec"].get("holderIdentity")


async def test_one_of_several_leads_for_as_long_as_it_renews_and_hands_over_when_it_releases(candidate, kube):
    electors = [await candidate() for _ in range(3)]
    waiting = {asyncio.create_task(each.acquire()) for each in electors}
    _, waiting = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    [leader] = [each for each in electors if each.held]
    keeping = asyncio.create_task(leader.keep())
    done, _ = await asyncio.wait({keeping, *waiting}, timeout=SECONDS + 1)
    assert (done, holder(kube)) == (set(), leader.identity)

    keeping.cancel()
    await leader.release()
    assert holder(kube) != leader.identity
    with pytest.raises(LeaseLost):
        leader.require()
    _, [last] = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    last.cancel()
    assert [each.identity for each in electors if each.held] == [holder(kube)]
    assert kube.get("Lease", NAME)["spec"]["leaseTransitions"] == 1


async def test_a_leader_that_is_cut_off_stops_before_its_successor_starts(candidate, cluster):
    with TcpProxy(int(cluster.url.rpartition(":")[2])) as proxy:
        leader, standby = await candidate(f"https://127.0.0.1:{proxy.port}"), await candidate()
        await leader.acquire()
        keeping = asyncio.create_task(leader.keep())
        proxy.refusing = True
        await standby.acquire()
        assert not leader.held
        with pytest.raises(LeaseLost, match="not renewed in time"):
            await keeping


@pytest.mark.parametrize("renewed", ["2000-01-01T00:00:00.000000Z", "2999-01-01T00:00:00.000000Z"])
async def test_the_holder_s_clock_does_not_matter(candidate, kube, renewed):
    spec = {"holderIdentity": "other", "leaseDurationSeconds": 1, "renewTime": renewed}
    kube.create(manifest("Lease", NAME, apiVersion="coordination.k8s.io/v1", spec=spec))
    elector, began = await candidate(), monotonic()
    await elector.acquire()
    assert monotonic() - began > 1
    assert holder(kube) == elector.identity


async def test_a_leader_survives_an_edit_or_a_deletion_of_its_lease_but_not_another_holder(candidate, kube):
    leader = await candidate()
    await leader.acquire()
    keeping = asyncio.create_task(leader.keep())
    for disturb in (lambda: kube.annotate("Lease", NAME, "note", "hello"), lambda: kube.delete("Lease", NAME)):
        disturb()
        before = kube.find("Lease", NAME)
        while kube.find("Lease", NAME) in (None, before) and not keeping.done():
            await asyncio.sleep(0.05)
        assert leader.held

    kube.patch("Lease", NAME, {"spec": {"holderIdentity": "other"}})
    with pytest.raises(LeaseLost, match="another"):
        await keeping
    assert not leader.held
    await leader.release()
    assert holder(kube) == "other"
