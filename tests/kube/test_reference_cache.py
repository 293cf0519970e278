"""The ReferenceCache on a real API server, behind a proxy that can cut its watches."""

import asyncio
import base64
from contextlib import asynccontextmanager

import pytest

from mcp_operator.demo.cluster import Cluster
from mcp_operator.kube.client import ApiError, KubeClient, StaleReadError, is_transient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.data import secret_data
from mcp_operator.kube.kinds import CONFIG_MAPS, SECRETS
from mcp_operator.kube.reference_cache import ReferenceCache
from mcp_operator.kube.scope import NamespaceScope
from tests.support.accounts import admin
from tests.support.kube import manifest
from tests.support.proxy import TcpProxy


class Readers:
    """Reads through a running cache, and records the readers that it enqueues and the objects that it fetches."""

    def __init__(self, api, kube):
        self.api, self.kube = api, kube
        self.enqueued = asyncio.Queue()
        self.fetched = []
        self.cache = ReferenceCache(api, NamespaceScope((kube.namespace,)), self.enqueued.put_nowait)
        get = api.get

        async def counted(kind, namespace, name):
            self.fetched.append(name)
            return await get(kind, namespace, name)

        api.get = counted

    def reading(self, reader="reader"):
        return self.cache.reading(reader, self.kube.namespace)

    async def value(self, name, reader="reader"):
        with self.reading(reader) as objects:
            return secret_data(await objects.get(SECRETS, name)).get("value")

    async def woken(self):
        """The readers that the writes so far have enqueued. The watch is ordered, so one more write marks the end."""
        marker = f"marker-{len(self.fetched)}"
        await self.value(marker, marker)
        self.kube.secret(marker)
        readers = set()
        while (reader := await asyncio.wait_for(self.enqueued.get(), 60)) != marker:
            readers.add(reader)
        with self.reading(marker):
            return readers


@pytest.fixture
def proxy(cluster):
    with TcpProxy(cluster.port) as proxy:
        yield proxy


@asynccontextmanager
async def running(cluster, kube, proxy):
    url = f"https://127.0.0.1:{proxy.port}"
    kubeconfig = cluster.write_kubeconfig(cluster.folder / f"proxy-{proxy.port}.kubeconfig", cluster.token, url=url)
    async with KubeClient(await load_cluster_config(str(kubeconfig))) as api:
        readers = Readers(api, kube)
        await readers.cache.start()
        watching = asyncio.create_task(readers.cache.run())
        try:
            yield readers
        finally:
            watching.cancel()
            await asyncio.wait([watching])


@pytest.fixture
async def readers(cluster, kube, proxy):
    async with running(cluster, kube, proxy) as readers:
        yield readers


def wanted(name, value):
    return {"metadata": {"name": name}, "data": {"value": base64.b64encode(value).decode()}}


async def test_an_object_is_fetched_once_for_all_of_its_readers_and_no_other_at_all(kube, readers):
    kube.secret("a", value="1")
    kube.secret("unread", value="2")
    await readers.woken()
    readers.fetched.clear()
    assert await asyncio.gather(*(readers.value("a", reader) for reader in "xyz")) == [b"1"] * 3
    assert [await readers.value("absent"), await readers.value("absent")] == [None, None]
    assert readers.fetched == ["a", "absent"]


async def test_a_creation_a_change_and_a_deletion_each_enqueue_the_readers_of_that_object_alone(kube, readers):
    await readers.value("b", "bystander")
    for value in ("1", "2", None):
        await readers.value("a", "x")
        await readers.value("a", "y")
        kube.secret("a", value=value) if value else kube.delete("Secret", "a")
        assert await readers.woken() == {"x", "y"}
        assert await readers.value("a", "x") == (value and value.encode())


async def test_a_config_map_is_not_taken_for_the_secret_of_the_same_name(kube, readers):
    await readers.value("a", "of the secret")
    with readers.reading("of the config map") as objects:
        assert await objects.get(CONFIG_MAPS, "a") is None
    kube.apply(manifest("ConfigMap", "a"))
    assert await asyncio.wait_for(readers.enqueued.get(), 60) == "of the config map"
    assert not await readers.woken()


async def test_a_reader_stops_following_what_its_last_pass_did_not_read(kube, readers):
    await readers.value("a")
    await readers.value("b")
    kube.secret("a", value="1")
    assert not await readers.woken()
    assert await readers.value("a") == b"1"


async def test_a_pass_that_fails_goes_on_following_what_it_did_not_get_to(kube, readers):
    await readers.value("a")
    with pytest.raises(ZeroDivisionError), readers.reading():
        raise ZeroDivisionError
    kube.secret("a", value="1")
    assert await readers.woken() == {"reader"}


async def test_a_save_is_read_back_without_a_request_and_an_equal_one_writes_nothing(kube, readers):
    with readers.reading() as objects:
        assert await objects.save(SECRETS, await objects.get(SECRETS, "a", presume_absent=True), wanted("a", b"1"))
        await readers.woken()
        found = await objects.get(SECRETS, "a")
        assert not await objects.save(SECRETS, found, wanted("a", b"1"))
    assert "a" not in readers.fetched
    assert kube.get("Secret", "a")["metadata"]["resourceVersion"] == found["metadata"]["resourceVersion"]


@pytest.mark.parametrize("theirs", ["changed", None], ids=["changed", "deleted"])
async def test_a_save_never_overwrites_a_change_that_it_has_not_read(kube, readers, theirs):
    kube.secret("a", value="1")
    with readers.reading() as objects:
        found = await objects.get(SECRETS, "a")
        kube.secret("a", value=theirs) if theirs else kube.delete("Secret", "a")
        with pytest.raises(ApiError if theirs else StaleReadError) as refusal:
            await objects.save(SECRETS, found, wanted("a", b"ours"))
    assert is_transient(refusal.value)
    assert await readers.value("a") == (theirs and theirs.encode())


async def test_a_wrong_presumption_of_absence_fails_the_save_and_is_not_made_again(kube, readers):
    kube.secret("a", value="theirs")
    with pytest.raises(ApiError, match="already exists"), readers.reading() as objects:
        await objects.save(SECRETS, await objects.get(SECRETS, "a", presume_absent=True), wanted("a", b"ours"))
    with readers.reading() as objects:
        assert secret_data(await objects.get(SECRETS, "a", presume_absent=True)) == {"value": b"theirs"}


async def test_a_delete_spares_a_new_object_of_the_same_name(kube, readers):
    kube.secret("a", value="old")
    with readers.reading() as objects:
        found = await objects.get(SECRETS, "a")
        kube.delete("Secret", "a")
        kube.secret("a", value="new")
        with pytest.raises(ApiError, match="UID"):
            await objects.delete(SECRETS, found)
        await objects.delete(SECRETS, await objects.get(SECRETS, "a"))
        assert await objects.get(SECRETS, "a") is None


async def test_a_reply_that_a_change_overtook_is_not_served_again(kube, readers):
    kube.secret("a", value="old")
    await readers.woken()
    get = readers.api.get

    async def overtaken(*address):
        readers.api.get = get
        reply = await get(*address)
        kube.secret("a", value="new")
        await readers.woken()
        return reply

    readers.api.get = overtaken
    assert [await readers.value("a"), await readers.value("a")] == [b"old", b"new"]


async def test_a_change_during_an_outage_arrives_after_it(kube, readers, proxy):
    await readers.value("a")
    proxy.refusing = True
    proxy.drop()
    kube.secret("a", value="1")
    proxy.refusing = False
    assert await asyncio.wait_for(readers.enqueued.get(), 60) == "reader"
    assert await readers.value("a") == b"1"


async def test_when_a_watch_cannot_resume_every_reader_reads_again(tmp_path):
    """A restarted API server no longer has the history that the watch asks for. This test has its own to restart."""
    with Cluster(tmp_path) as cluster, TcpProxy(cluster.port) as proxy:
        async with running(cluster, kube := admin(cluster), proxy) as readers:
            await readers.value("a", "x")
            await readers.value("b", "y")
            proxy.refusing = True
            kube.secret("a", value="1")
            await asyncio.to_thread(cluster.restart_api_server)
            proxy.refusing = False
            assert {await asyncio.wait_for(readers.enqueued.get(), 60) for _ in "xy"} == {"x", "y"}
            assert await readers.value("a", "x") == b"1"
