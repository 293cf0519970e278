"""What every reconcile step and both runners are given: the API server, the caches, and the three queues."""

from typing import Literal, NamedTuple, TypeVar

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.controller.queue import WorkQueue
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.events import EventRecorder
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.kinds import PROFILES, SERVERS
from mcp_operator.kube.reference_cache import ReferenceCache
from mcp_operator.kube.scope import NamespaceScope

Step = Literal["namespace", "profile", "server"]
R = TypeVar("R", McpServer, McpProfile)


class Key(NamedTuple):
    step: Step
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.step} {self.namespace}/{self.name}".rstrip("/")


class ControllerContext:
    def __init__(self, kube: KubeClient, scope: NamespaceScope) -> None:
        self.kube = kube
        self.scope = scope
        self.events = EventRecorder(kube)
        self.reference_cache: ReferenceCache[Key] = ReferenceCache(kube, scope, self.enqueue)
        self.servers = Informer(kube, SERVERS, scope, lambda body: McpServer.read(_slim(body)), self._changed)
        self.profiles = Informer(
            kube, PROFILES, scope, lambda body: McpProfile.model_validate(_slim(body)), self._changed
        )
        self._first_heals: dict[str, str] = {}  # by uid, until the resource has a status
        # Apart, so that a thousand waiting statuses never delay a file.
        self.queues: dict[Step, WorkQueue[Key]] = {
            "namespace": WorkQueue("namespace", workers=4, paced=True),
            "profile": WorkQueue("profile", workers=8, paced=True),
            "server": WorkQueue("server", workers=16),
        }

    def enqueue(self, key: Key, delay: float = 0) -> None:
        self.queues[key.step].add(key, delay)

    def enqueue_server(self, namespace: str, name: str, delay: float = 0) -> None:
        self.enqueue(Key("server", namespace, name), delay)

    def enqueue_profile(self, namespace: str, name: str, delay: float = 0) -> None:
        self.enqueue(Key("profile", namespace, name), delay)

    def enqueue_profile_behind_servers(self, namespace: str, name: str, delay: float = 0) -> None:
        """It first takes a place in the servers' queue, so that what follows from a thousand of them is done once."""
        self.queues["server"].add(Key("profile", namespace, name), delay)

    def restored_heal(self, resource: McpServer | McpProfile) -> str | None:
        """The heal annotation that a resource came with, as from a backup or from Git into a new cluster."""
        return self._first_heals.get(resource.metadata.uid)

    def _changed(self, old: R | None, new: R | None) -> None:
        either = new or old
        assert either
        if not new or new.status.observed_generation > 0:
            self._first_heals.pop(either.metadata.uid, None)
        else:
            self._first_heals.setdefault(new.metadata.uid, new.metadata.annotations.get(names.HEAL, ""))
        if not old or not new or _planned_from(old) != _planned_from(new):
            self.enqueue(Key("namespace", either.namespace))
        else:
            self.enqueue(Key("server" if isinstance(new, McpServer) else "profile", new.namespace, new.name))


def _planned_from(resource: McpServer | McpProfile) -> tuple[str, int, str]:
    return resource.metadata.uid, resource.metadata.generation, resource.metadata.deletion_timestamp


def _slim(body: Body) -> Body:
    """Without the annotations that aren't ours: kubectl's holds a second copy of the spec."""
    annotations = body["metadata"].get("annotations", {})
    ours = {names.HEAL: annotations[names.HEAL]} if names.HEAL in annotations else {}
    return body | {"metadata": body["metadata"] | {"annotations": ours, "labels": {}}}
