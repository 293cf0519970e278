"""The Informer on a real API server. Each test passes on the watch's events itself, so it can drop or reorder them."""

from contextlib import aclosing

import pytest

from mcp_operator.kube import client, informer
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.informer import SILENT_RESYNCS_WHEN_STUCK, Informer
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.kube.scope import NamespaceScope
from tests.support.kube import manifest


@pytest.fixture
async def api(cluster):
    async with KubeClient(await load_cluster_config(str(cluster.kubeconfig))) as api:
        yield api


@pytest.fixture
def changes():
    return []


@pytest.fixture
def new_informer(api, namespace, changes, monkeypatch):
    """An informer of ConfigMaps that keeps each one's `value`, and notes (old, new) in `changes`."""
    monkeypatch.setattr(informer, "IN_FLIGHT_SECONDS", 0)

    def make(*patterns, api=api, **options):
        scope = NamespaceScope(patterns or (namespace,))
        return Informer(api, CONFIG_MAPS, scope, lambda body: body["data"]["value"], note, **options)

    def note(old, new):
        changes.append((old, new))

    return make


def write(kube, name, value):
    return kube.apply(manifest("ConfigMap", name, data={"value": value}))


async def events_after(api, body, count):
    since, events = body["metadata"], []
    async with aclosing(api.watch(CONFIG_MAPS, since["namespace"], since["resourceVersion"])) as watch:
        while len(events) < count:
            if (event := await anext(watch))[0] != "BOOKMARK":
                events.append(event)
    return events


async def test_a_listing_takes_every_page_and_a_second_one_announces_nothing(kube, new_informer, changes, monkeypatch):
    monkeypatch.setattr(client, "PAGE_SIZE", 2)
    for name in "abcde":
        write(kube, name, name.upper())
    cache = new_informer()
    await cache.relist()
    await cache.relist()
    await cache.resync()
    assert cache.in_namespace(kube.namespace) == {name: name.upper() for name in "abcde"}
    assert changes == [(None, value) for value in "ABCDE"]


async def test_each_event_of_the_watch_is_announced_with_the_old_and_the_new(api, kube, new_informer, changes):
    first = write(kube, "a", "1")
    cache = new_informer()
    await cache.relist()
    write(kube, "a", "2")
    write(kube, "b", "3")
    kube.delete("ConfigMap", "a")
    for event in await events_after(api, first, 3):
        cache.on_event(*event)
    assert changes == [(None, "1"), ("1", "2"), (None, "3"), ("2", None)]
    assert (cache.get(kube.namespace, "a"), list(cache)) == (None, ["3"])


async def test_a_late_event_does_not_undo_the_reply_to_a_write(kube, new_informer, changes):
    cache = new_informer()
    await cache.relist()
    older, newer = write(kube, "a", "1"), write(kube, "a", "2")
    cache.put(newer, notify=False)
    cache.on_event("ADDED", older)
    cache.on_event("MODIFIED", newer)
    assert (list(cache), changes) == (["2"], [])


async def test_a_late_reply_does_not_bring_back_a_deleted_object(api, kube, new_informer):
    cache = new_informer()
    await cache.relist()
    reply = write(kube, "a", "1")
    kube.delete("ConfigMap", "a")
    [deletion] = await events_after(api, reply, 1)
    cache.on_event(*deletion)
    cache.put(reply)
    assert not list(cache)
    await cache.relist()  # which drops the record of the deletion
    cache.put(reply)
    assert not list(cache)


@pytest.mark.parametrize("listing", [Informer.relist, Informer.resync])
async def test_a_listing_finds_what_the_watch_missed(kube, new_informer, changes, listing):
    for name in ("kept", "changed", "deleted"):
        write(kube, name, name)
    cache = new_informer()
    await cache.relist()
    changes.clear()
    write(kube, "changed", "different")
    write(kube, "added", "new")
    kube.delete("ConfigMap", "deleted")
    await listing(cache)
    assert sorted(cache) == ["different", "kept", "new"]
    assert sorted(changes, key=str) == [("changed", "different"), ("deleted", None), (None, "new")]


async def test_an_object_that_is_newer_than_a_listing_is_not_dropped_by_it(api, kube, new_informer, monkeypatch):
    cache, pages = new_informer(), api.pages

    async def pages_with_a_write_in_between(*args, **options):
        async for page in pages(*args, **options):
            cache.on_event("ADDED", write(kube, "late", "1"))
            yield page

    monkeypatch.setattr(api, "pages", pages_with_a_write_in_between)
    await cache.relist()
    assert list(cache) == ["1"]


async def test_it_is_stuck_while_only_listings_bring_changes(kube, new_informer):
    cache = new_informer()
    for _ in range(SILENT_RESYNCS_WHEN_STUCK):
        await cache.resync()
    for value in range(SILENT_RESYNCS_WHEN_STUCK):
        assert not cache.stuck
        last = write(kube, "a", str(value))
        await cache.resync()
    assert cache.stuck
    cache.on_event("MODIFIED", last)
    assert not cache.stuck


@pytest.mark.parametrize("suffix", ["", "*"], ids=["names", "globs"])
async def test_it_holds_only_the_namespaces_of_its_scope(kube, new_namespace, new_informer, suffix):
    second, outside = new_namespace(), new_namespace()
    write(kube, "a", "first")
    write(second, "a", "second")
    cache = new_informer(kube.namespace + suffix, second.namespace + suffix)
    await cache.relist()
    cache.on_event("ADDED", write(outside, "a", "outside"))
    await cache.resync()
    assert sorted(cache) == ["first", "second"]


async def test_an_object_that_loses_the_selected_label_is_dropped(kube, new_informer):
    write(kube, "unlabelled", "0")
    write(kube, "a", "1")
    kube.patch("ConfigMap", "a", {"metadata": {"labels": {"ours": "yes"}}})
    cache = new_informer(labels="ours=yes")
    await cache.relist()
    assert list(cache) == ["1"]
    kube.patch("ConfigMap", "a", {"metadata": {"labels": None}})
    await cache.resync()
    assert not list(cache)


async def test_a_refused_listing_raises_and_keeps_what_was_known(kube, account, new_informer):
    config = await load_cluster_config(str(account("no-rights").kubeconfig))
    async with KubeClient(config) as limited:
        cache = new_informer(api=limited)
        cache.on_event("ADDED", write(kube, "a", "1"))
        with pytest.raises(ApiError, match="forbidden"):
            await cache.relist()
    assert list(cache) == ["1"]
