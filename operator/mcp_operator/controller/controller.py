"""The parts of the controller, put together and run."""

import asyncio
import logging
from collections import defaultdict
from collections.abc import Awaitable, Callable
from typing import Any

from prometheus_client import REGISTRY

from mcp_operator.controller import metrics
from mcp_operator.controller.files.disk import DiskPaths, watch_disk
from mcp_operator.controller.files.keeper import FileKeeper
from mcp_operator.controller.handlers import Handlers
from mcp_operator.controller.heal import Healer
from mcp_operator.controller.memory import Memory, NamespaceMemory
from mcp_operator.controller.namespace import NamespaceReconciler
from mcp_operator.controller.patience import Patience
from mcp_operator.controller.profile import ProfileReconciler
from mcp_operator.controller.queue import WorkQueue
from mcp_operator.controller.runner import Runner
from mcp_operator.controller.server import ServerReconciler
from mcp_operator.controller.services import Key, Services
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.mirror import Mirror

log = logging.getLogger(__name__)

AUDIT_SECONDS = 30.0
AUDIT_AFTER_RELIST_SECONDS = 1.0
RETRY_START_SECONDS = 1.0


class Controller:
    def __init__(self, services: Services, runner: Runner, disk: DiskPaths) -> None:
        self.started = False
        self._services = services
        self._runner = runner
        self._disk = disk
        self._mirrors: list[Mirror[Any]] = [services.servers, services.profiles, *runner.mirrors]
        self._audits: WorkQueue[Mirror[Any]] = WorkQueue("audit", workers=1, paced=True)
        self._handlers = Handlers(
            services.kube.login,
            services.scope,
            self._mirrors,
            on_relist=lambda mirror: self._audits.add(mirror, AUDIT_AFTER_RELIST_SECONDS),
        )

    def faults(self) -> list[str]:
        """What is stuck, for the liveness probe."""
        services = self._services
        faults = [f"the watch on {mirror.kind.plural} is silent" for mirror in self._mirrors if mirror.stuck]
        faults += [f"a {queue.name} reconcile doesn't end" for queue in services.queues.values() if queue.stuck]
        return [*faults, "the watch on Secrets or ConfigMaps is silent"] if services.lookups.stuck else faults

    async def run(self) -> None:
        services, runner = self._services, self._runner
        memory: Memory = defaultdict(NamespaceMemory)
        patience, files = Patience(services), FileKeeper(services, memory, self._disk)
        healer = Healer(services, memory, files)
        REGISTRY.register(metrics.Conditions(services.servers, services.profiles))

        # Nothing is decided before everything is known: a restart would render half a file.
        await _until_done(services.lookups.start)
        for mirror in self._mirrors:
            await _until_done(mirror.relist)
            self._audits.add(mirror, AUDIT_SECONDS)
        await runner.start()
        try:
            async with asyncio.TaskGroup() as tasks:
                for work in (
                    self._handlers.run(),
                    services.lookups.run(),
                    self._audits.run(self._audit),
                    services.queues["namespace"].run(NamespaceReconciler(services, memory, runner, self._disk)),
                    services.queues["profile"].run(ProfileReconciler(services, memory, runner, healer, files)),
                    services.queues["server"].run(ServerReconciler(services, memory, runner, healer, patience)),
                    patience.run(),
                    watch_disk(self._disk, services.wake_profile, lambda ns, _: services.wake(Key("namespace", ns))),
                ):
                    tasks.create_task(work)
                self.started = True
                log.info("operator is ready")
        finally:
            await runner.close()

    async def _audit(self, mirror: Mirror[Any]) -> None:
        await mirror.audit()
        if mirror.silent_audits > 1:
            log.warning("the watch on %s has missed changes and is started again", mirror.kind.plural)
            self._handlers.restart()
        self._audits.add(mirror, AUDIT_SECONDS)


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
