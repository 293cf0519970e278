"""Secrets and ConfigMaps by name: fetched when first asked for, and their readers enqueued when they change.

Only names and versions are watched, and only what a reader asked for is kept, so memory follows our own resources
and not the cluster's. No label filter is used: it would hide a foreign file, or one whose labels were stripped.
"""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import Generic, TypeVar

from mcp_operator.api.base import Body
from mcp_operator.kube.client import METADATA_LIST, WATCH_SECONDS, ApiError, KubeClient, StaleReadError
from mcp_operator.kube.informer import key_of, version_of
from mcp_operator.kube.kinds import CONFIG_MAPS, SECRETS, Kind
from mcp_operator.kube.scope import ALL, NamespaceScope

log = logging.getLogger(__name__)

Reader = TypeVar("Reader", bound=Hashable)
Slot = tuple[Kind, str, str]

STUCK_SECONDS = 6 * WATCH_SECONDS
MAX_RETRY_SECONDS = 4.0


@dataclass(slots=True)
class CacheEntry:
    """One Secret or ConfigMap, and the keys that have read it."""

    body: Body | None = None
    fresh: bool = False
    asked: bool = False  # whether the API server has ever been asked for it, or to write it
    announced: int = 0  # the newest version that the watch has told of
    gaps: int = 0  # how often the watch has lost its place
    readers: set[Hashable] = field(default_factory=set)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)

    async def fill(self, request: Awaitable[Body | None]) -> Body | None:
        """Keeps the reply. It counts as fresh unless the watch told of something newer while it was under way."""
        self.fresh, self.asked, announced, gaps = False, True, self.announced, self.gaps
        self.body = await request
        if self.body is not None:
            self.body["metadata"].pop("managedFields", None)
            announced = max(announced, version_of(self.body))
        self.fresh = self.announced <= announced and self.gaps == gaps
        return self.body


class NamespacedObjects:
    """One reconcile's access to the Secrets and ConfigMaps of its namespace. Bodies are shared: don't change them."""

    def __init__(self, kube: KubeClient, namespace: str, claim: Callable[[Slot], CacheEntry]) -> None:
        self.kube = kube
        self.namespace = namespace
        self._claim = claim

    async def get(self, kind: Kind, name: str, *, presume_absent: bool = False) -> Body | None:
        """`presume_absent` spares the first request. If it is wrong, `save` fails with 409, and the retry asks."""
        entry = self._claim((kind, self.namespace, name))
        if presume_absent and not entry.asked:
            return None
        async with entry.lock:
            return entry.body if entry.fresh else await entry.fill(self.kube.get(kind, self.namespace, name))

    async def save(self, kind: Kind, found: Body | None, wanted: Body) -> bool:
        """Makes `found`, which `get` returned, into `wanted`, or fails if it has changed since.

        The fields of `wanted`, and those of its metadata, replace the ones found. Says whether anything was written.
        """
        metadata = (found or {}).get("metadata", {}) | wanted["metadata"] | {"namespace": self.namespace}
        body = _without_empty((found or {}) | wanted | {"metadata": _without_empty(metadata)})
        if body == found:
            return False
        entry = self._claim((kind, self.namespace, metadata["name"]))
        async with entry.lock:
            try:
                await entry.fill(self.kube.replace(kind, body) if found else self.kube.create(kind, body))
            except ApiError as error:
                if found and error.status == 404:
                    raise StaleReadError(error.message) from error
                raise
        return True

    async def delete(self, kind: Kind, found: Body) -> None:
        name = found["metadata"]["name"]
        entry = self._claim((kind, self.namespace, name))
        async with entry.lock:
            entry.fresh = False
            await self.kube.delete(kind, self.namespace, name, preconditions={"uid": found["metadata"]["uid"]})


class ReferenceCache(Generic[Reader]):
    def __init__(self, kube: KubeClient, scope: NamespaceScope, enqueue: Callable[[Reader], None]) -> None:
        self._kube = kube
        self._enqueue: Callable[..., None] = enqueue
        self._streams = [(kind, namespace) for kind in (SECRETS, CONFIG_MAPS) for namespace in scope.watched]
        self._positions: dict[tuple[Kind, str], str] = {}
        self._alive_at = dict.fromkeys(self._streams, monotonic())
        self._entries: dict[Slot, CacheEntry] = {}
        self._read_by: dict[Reader, set[Slot]] = {}

    @contextmanager
    def reading(self, reader: Reader, namespace: str) -> Iterator[NamespacedObjects]:
        """From here until its next complete pass, `reader` is enqueued by any change to what it reads."""
        slots: set[Slot] = set()

        def claim(slot: Slot) -> CacheEntry:
            slots.add(slot)
            self._read_by.setdefault(reader, set()).add(slot)
            entry = self._entries.get(slot) or self._entries.setdefault(slot, CacheEntry())
            entry.readers.add(reader)
            return entry

        yield NamespacedObjects(self._kube, namespace, claim)
        for slot in self._read_by.pop(reader, set()) - slots:
            self._entries[slot].readers.discard(reader)
            if not self._entries[slot].readers:
                del self._entries[slot]
        if slots:
            self._read_by[reader] = slots

    @property
    def stuck(self) -> bool:
        return monotonic() - min(self._alive_at.values()) > STUCK_SECONDS

    async def start(self) -> None:
        """Fixes where the watches begin. Nothing may be read before that."""
        for kind, namespace in self._streams:
            await self._start_over(kind, namespace)

    async def run(self) -> None:
        await asyncio.gather(*(self._follow(kind, namespace) for kind, namespace in self._streams))

    async def _follow(self, kind: Kind, namespace: str) -> None:
        delay = 0.25
        while True:
            try:
                await self._watch_once(kind, namespace)
                delay = 0.25
            except ApiError as error:
                log.warning("the watch on %s failed: %s", kind.plural, error)
                await asyncio.sleep(max(delay, error.retry_after))
                delay = min(delay * 2, MAX_RETRY_SECONDS)

    async def _watch_once(self, kind: Kind, namespace: str) -> None:
        stream = kind, namespace
        try:
            async for event, body in self._kube.watch(kind, namespace, self._positions[stream], metadata_only=True):
                self._positions[stream] = body["metadata"]["resourceVersion"]
                if event != "BOOKMARK" and (entry := self._entries.get((kind, *key_of(body)))):
                    entry.announced = version_of(body)
                    if entry.body is None or version_of(entry.body) < entry.announced:
                        self._expire(entry)
        except ApiError as error:
            if error.status != 410:
                raise
            await self._start_over(kind, namespace)
        self._alive_at[stream] = monotonic()

    async def _start_over(self, kind: Kind, namespace: str) -> None:
        page = await self._kube.request("GET", kind.path(namespace), query={"limit": "1"}, accept=METADATA_LIST)
        self._positions[kind, namespace] = page["metadata"]["resourceVersion"]
        self._alive_at[kind, namespace] = monotonic()
        for (its_kind, its_namespace, _), entry in self._entries.items():
            if its_kind == kind and namespace in (ALL, its_namespace):
                entry.gaps += 1
                self._expire(entry)

    def _expire(self, entry: CacheEntry) -> None:
        entry.fresh = False
        for reader in entry.readers:
            self._enqueue(reader)


def _without_empty(fields: Body) -> Body:
    """The API server leaves out empty maps and lists, so they must not count as a difference."""
    return {key: value for key, value in fields.items() if value not in ({}, [], None)}
