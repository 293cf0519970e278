"""A cache of every object of one kind, fed by a watch and corrected by its own listings.

kopf doesn't say when its first listing is complete, and never reports a deletion that it missed during an outage.
So membership comes from listings made here, and resourceVersions decide which of two copies is the newer.
"""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from typing import Generic, TypeVar

from mcp_operator.api.base import Body
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.kinds import Kind
from mcp_operator.kube.scope import ALL, NamespaceScope

T = TypeVar("T")
ObjectKey = tuple[str, str]  # namespace, name

SILENT_RESYNCS_WHEN_STUCK = 3
IN_FLIGHT_SECONDS = 1.0


def version_of(body: Body) -> int:
    return int(body["metadata"]["resourceVersion"])


def key_of(body: Body) -> ObjectKey:
    return body["metadata"]["namespace"], body["metadata"]["name"]


class Informer(Generic[T]):
    def __init__(
        self,
        kube: KubeClient,
        kind: Kind,
        scope: NamespaceScope,
        parse: Callable[[Body], T],
        on_change: Callable[[T | None, T | None], None],
        *,
        labels: str = "",
        optional: bool = False,
    ) -> None:
        self.kind = kind
        self.labels = labels
        self.unavailable = ""  # why an `optional` kind can't be listed, in which case it has no objects
        self._optional = optional
        self._kube = kube
        self._scope = scope
        self._parse = parse
        self._on_change = on_change
        self._objects: defaultdict[str, dict[str, T]] = defaultdict(dict)
        self._versions: dict[ObjectKey, int] = {}  # also of deleted objects, until the next listing
        self._listed_at: dict[str, int] = {}
        self.silent_resyncs = 0

    def __str__(self) -> str:
        return self.kind.plural

    def get(self, namespace: str, name: str) -> T | None:
        return self.in_namespace(namespace).get(name)

    def in_namespace(self, namespace: str) -> Mapping[str, T]:
        return self._objects.get(namespace, {})

    def __iter__(self) -> Iterator[T]:
        return (found for objects in self._objects.values() for found in objects.values())

    @property
    def stuck(self) -> bool:
        """Listings keep finding changes, and the watch has delivered nothing in between."""
        return self.silent_resyncs >= SILENT_RESYNCS_WHEN_STUCK

    def on_event(self, event: str | None, body: Body) -> None:
        """Takes one event of the watch."""
        self.silent_resyncs = 0
        self.put(body, deleted=event == "DELETED")

    def put(self, body: Body, *, deleted: bool = False, notify: bool = True) -> None:
        """Stores a copy of an object, such as the reply to a write, unless a newer one is known."""
        namespace, _ = key_of(body)
        listed_at = self._listed_at.get(namespace) or self._listed_at.get(ALL, 0)
        if version_of(body) > listed_at and self._is_newer(body):
            self._set(key_of(body), version_of(body), None if deleted else body, notify=notify)

    async def relist(self) -> None:
        try:
            for namespace in self._scope.watched:
                await self._list(namespace, metadata_only=False)
        except ApiError as error:
            if not self._optional or error.status not in (403, 404):
                raise
            self.unavailable = error.message
            for address, version in list(self._versions.items()):
                self._set(address, version, None)
            self._versions.clear()
        else:
            self.unavailable = ""

    async def resync(self) -> None:
        """Like `relist`, but cheaper: whole objects are fetched only if their versions show a gap."""
        if self.unavailable:
            return await self.relist()
        try:
            for namespace in self._scope.watched:
                if await self._list(namespace, metadata_only=True):
                    self.silent_resyncs += 1
                    await self._list(namespace, metadata_only=False)
        except ApiError as error:
            if not self._optional or error.status != 404:  # an API server that is starting answers 403
                raise
            await self.relist()

    async def _list(self, namespace: str, *, metadata_only: bool) -> bool:
        """Drops what is gone. Says whether there are changes that a listing of metadata couldn't take in."""
        present: set[ObjectKey] = set()
        newer: list[Body] = []
        listed_at = 0
        async for page in self._kube.pages(self.kind, namespace, labels=self.labels, metadata_only=metadata_only):
            listed_at = int(page.resource_version)
            present.update(map(key_of, page.items))
            for body in filter(self._is_newer, page.items):
                if metadata_only:
                    newer.append(body)
                else:
                    self._set(key_of(body), version_of(body), body)
        if newer:  # while objects are being written, a listing is always a little ahead of the watch
            await asyncio.sleep(IN_FLIGHT_SECONDS)
        behind = any(map(self._is_newer, newer))
        for address, version in list(self._versions.items()):
            if namespace in (ALL, address[0]) and address not in present and version <= listed_at:
                self._set(address, listed_at, None)
                if not behind:
                    del self._versions[address]
        if not behind:
            self._listed_at[namespace] = listed_at
        return behind

    def _is_newer(self, body: Body) -> bool:
        address = key_of(body)
        return version_of(body) > self._versions.get(address, 0) and address[0] in self._scope

    def _set(self, address: ObjectKey, version: int, body: Body | None, *, notify: bool = True) -> None:
        namespace, name = address
        self._versions[address] = version
        objects = self._objects[namespace]
        old = objects.pop(name, None)
        if body is not None:
            objects[name] = self._parse(body)
        elif not objects:
            del self._objects[namespace]
        if notify and (old is not None or body is not None):
            self._on_change(old, objects.get(name))
