"""The parts of the controller, put together and run."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import REGISTRY

from mcp_operator.controller import metrics
from mcp_operator.controller.context import ControllerContext, Key
from mcp_operator.controller.files.disk import DiskPaths, watch_disk
from mcp_operator.controller.files.reconciler import FileReconciler
from mcp_operator.controller.handlers import Handlers
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.namespace import NamespaceReconciler
from mcp_operator.controller.profile import ProfileReconciler
from mcp_operator.controller.queue import WorkQueue
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.server import ServerReconciler
from mcp_operator.controller.state import NamespaceState, StateStore
from mcp_operator.controller.status.debounce import StatusDebouncer
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.informer import Informer

log = logging.getLogger(__name__)

RESYNC_SECONDS = 30.0
RESYNC_AFTER_RELIST_SECONDS = 1.0
RETRY_START_SECONDS = 1.0


class Manager:
    def __init__(self, context: ControllerContext, runner: Runner, disk: DiskPaths) -> None:
        self.started = False
        self._context = context
        self._runner = runner
        self._disk = disk
        self._informers: list[Informer[Any]] = [context.servers, context.profiles, *runner.informers]
        self._resyncs: WorkQueue[Informer[Any]] = WorkQueue("audit", workers=1, paced=True)
        self._handlers = Handlers(
            context.kube.cluster_config,
            context.scope,
            self._informers,
            on_relist=lambda informer: self._resyncs.add(informer, RESYNC_AFTER_RELIST_SECONDS),
        )

    def faults(self) -> list[str]:
        """What is stuck, for the liveness probe."""
        context = self._context
        faults = [f"the watch on {informer.kind.plural} is silent" for informer in self._informers if informer.stuck]
        faults += [f"a {queue.name} reconcile doesn't end" for queue in context.queues.values() if queue.stuck]
        return [*faults, "the watch on Secrets or ConfigMaps is silent"] if context.reference_cache.stuck else faults

    async def run(self) -> None:
        context, runner = self._context, self._runner
        memory: StateStore = defaultdict(NamespaceState)
        debouncer, files = StatusDebouncer(context), FileReconciler(context, memory, self._disk)
        healer = Healer(context, memory, files)
        REGISTRY.register(metrics.Conditions(context.servers, context.profiles))

        # Nothing is decided before everything is known: a restart would render half a file.
        await _until_done(context.reference_cache.start)
        for informer in self._informers:
            await _until_done(informer.relist)
            self._resyncs.add(informer, RESYNC_SECONDS)
        await runner.start()
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (
                    self._handlers.run(),
                    context.reference_cache.run(),
                    self._resyncs.run(self._resync),
                    context.queues["namespace"].run(NamespaceReconciler(context, memory, runner, self._disk)),
                    context.queues["profile"].run(ProfileReconciler(context, memory, runner, healer, files)),
                    context.queues["server"].run(ServerReconciler(context, memory, runner, healer, debouncer)),
                    debouncer.run(),
                    watch_disk(
                        self._disk, context.enqueue_profile, lambda ns, _: context.enqueue(Key("namespace", ns))
                    ),
                ):
                    tasks.create_task(work)
                self.started = True
                log.info("operator is ready")
        finally:
            await runner.close()

    async def _resync(self, informer: Informer[Any]) -> None:
        await informer.resync()
        if informer.silent_resyncs > 1:
            log.warning("the watch on %s has missed changes and is started again", informer.kind.plural)
            self._handlers.restart()
        self._resyncs.add(informer, RESYNC_SECONDS)


class NotInstalled(Exception):
    pass


async def _until_done(request: Callable[[], Awaitable[None]]) -> None:
    """An API server that is starting answers 403, then 429."""
    while True:
        try:
            return await request()
        except ApiError as error:
            if error.status == 404:
                raise NotInstalled("The CRDs aren't installed. Apply them with: kubectl apply -f crds/") from error
            log.warning("can't start yet: %s", error)
            await asyncio.sleep(max(RETRY_START_SECONDS, error.retry_after))
