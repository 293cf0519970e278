"""Builds the reconcilers, fills the caches, and runs them all."""

import asyncio
import logging
from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import REGISTRY

from mcp_operator.controller import metrics
from mcp_operator.controller.agents.issuer import IssuerReconciler
from mcp_operator.controller.agents.reconciler import AgentReconciler
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.dispatch import Dispatcher
from mcp_operator.controller.files.disk import DiskPaths, watch_disk
from mcp_operator.controller.files.reconciler import FileReconciler
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.login.reconciler import LoginReconciler
from mcp_operator.controller.namespace import NamespaceReconciler
from mcp_operator.controller.profile import ProfileReconciler
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.server import ServerReconciler
from mcp_operator.controller.watches import KopfWatches
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.workqueue import WorkQueue

log = logging.getLogger(__name__)

RESYNC_SECONDS = 30.0
RESYNC_AFTER_RELIST_SECONDS = 1.0
MAX_RETRY_RESYNC_SECONDS = 4.0
RETRY_START_SECONDS = 1.0
RESYNC_QUEUE = "audit"  # its label in the metrics


class Manager:
    """Owns the informers, their watches and resyncs, and the reconcilers."""

    def __init__(self, context: ControllerContext, runner: Runner, disk: DiskPaths) -> None:
        self.started = False
        self._context = context
        self._runner = runner
        self._disk = disk
        state = context.state
        self._informers: list[Informer[Any]] = [state.servers, state.profiles, state.agents, *runner.informers]
        self._resyncs: WorkQueue[Informer[Any]] = WorkQueue(workers=1, paced=lambda _: True)
        metrics.QUEUE_DEPTH.labels(RESYNC_QUEUE).set_function(lambda: len(list(self._resyncs.backlog())))
        self._watches = KopfWatches(
            context.kube.cluster_config,
            context.scope,
            self._informers,
            on_relist=lambda informer: self._resyncs.add(informer, after=RESYNC_AFTER_RELIST_SECONDS),
        )

    def faults(self) -> list[str]:
        """What is stuck, for the liveness probe."""
        context = self._context
        faults = [f"the watch on {informer.kind.plural} is silent" for informer in self._informers if informer.stuck]
        faults += [f"the reconcile of {key} doesn't end" for key in context.queue.stuck()]
        return [*faults, "the watch on Secrets or ConfigMaps is silent"] if context.reference_cache.stuck else faults

    async def run(self) -> None:
        context, runner = self._context, self._runner
        files = FileReconciler(context, self._disk)
        healer = Healer(context, files)
        logins = LoginReconciler(context, runner)
        dispatcher = Dispatcher(
            context,
            {
                "namespace": NamespaceReconciler(context, runner, self._disk),
                "profile": ProfileReconciler(context, runner, healer, files),
                "server": ServerReconciler(context, runner, healer),
                "agent": AgentReconciler(context, runner, healer),
                "login": logins,
                "issuer": IssuerReconciler(context),
            },
        )
        REGISTRY.register(
            metrics.ConditionCollector(context.state.servers, context.state.profiles, context.state.agents)
        )

        # Nothing is decided before everything is known: a restart would render half a file.
        await _until_done(context.reference_cache.start)
        for informer in self._informers:
            await _until_done(informer.relist)
            if informer.unavailable:
                log.warning("%s are ignored until they can be listed: %s", informer, informer.unavailable)
            self._schedule_resync(informer)
        await runner.start()
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (
                    self._watches.run(),
                    context.reference_cache.run(),
                    self._resyncs.run(self._resync),
                    dispatcher.run(),
                    context.debouncer.run(),
                    watch_disk(self._disk, context.state.outputs_changed, context.state.layer_changed),
                ):
                    tasks.create_task(work)
                self.started = True
                log.info("operator is ready")
        finally:
            await logins.close()
            await runner.close()

    async def _resync(self, informer: Informer[Any]) -> None:
        was_unavailable = bool(informer.unavailable)
        try:
            with metrics.RECONCILE_SECONDS.labels(RESYNC_QUEUE).time():
                await informer.resync()
        except Exception as error:
            log.warning("can't list the %s: %s", informer, error, exc_info=not isinstance(error, ApiError))
            metrics.RECONCILE_ERRORS.labels(RESYNC_QUEUE).inc()
            self._resyncs.retry(informer, at_most=MAX_RETRY_RESYNC_SECONDS)
            return
        self._resyncs.reset_failures(informer)
        if informer.silent_resyncs > 1:
            log.warning("the watch on %s has missed changes and is started again", informer.kind.plural)
            self._watches.restart()
        elif was_unavailable != bool(informer.unavailable):
            log.info("%s: %s", informer, informer.unavailable or "they can be listed now")
            self._watches.restart()
        self._schedule_resync(informer)

    def _schedule_resync(self, informer: Informer[Any]) -> None:
        self._resyncs.add(informer, after=MAX_RETRY_RESYNC_SECONDS if informer.unavailable else RESYNC_SECONDS)


class NotInstalled(Exception):
    """The CRDs are missing from the cluster."""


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
