"""What every reconciler and both runners are given."""

from mcp_operator.controller.keys import Key
from mcp_operator.controller.state import StateStore
from mcp_operator.controller.status.debounce import StatusDebouncer
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.events import EventRecorder
from mcp_operator.kube.reference_cache import ReferenceCache
from mcp_operator.kube.scope import NamespaceScope
from mcp_operator.kube.workqueue import WorkQueue

WORKERS = 16
RESERVED_WORKERS = 8  # for plans and files, so that slow servers never delay them


class ControllerContext:
    """The API client, the work queue, the state store and the caches."""

    def __init__(self, kube: KubeClient, scope: NamespaceScope) -> None:
        self.kube = kube
        self.scope = scope
        self.events = EventRecorder(kube)
        self.queue: WorkQueue[Key] = WorkQueue(WORKERS, reserved=RESERVED_WORKERS, paced=lambda key: key.is_shared)
        self.state = StateStore(kube, scope, self.queue)
        self.reference_cache: ReferenceCache[Key] = ReferenceCache(kube, scope, self.state.enqueue)
        self.debouncer = StatusDebouncer(self.queue)
