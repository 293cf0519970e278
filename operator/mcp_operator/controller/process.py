"""The life of an operator process: log in, wait to lead, reconcile, and stop cleanly on a signal."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from mcp_operator.api.names import MANAGER
from mcp_operator.controller import metrics
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.files.disk import DiskPaths
from mcp_operator.controller.health import serve_health
from mcp_operator.controller.manager import Manager
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.served_namespaces import ServedNamespaces
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.config import ClusterConfig
from mcp_operator.kube.leader_election import LeaderElector
from mcp_operator.kube.scope import NamespaceScope

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class OperatorOptions:
    scope: NamespaceScope
    make_runner: Callable[[ControllerContext], Runner]
    disk: DiskPaths
    leader_elect: bool
    health_address: tuple[str, int] | None


async def run_operator(cluster_config: ClusterConfig, settings: OperatorOptions) -> None:
    operating = asyncio.create_task(_operate(cluster_config, settings))

    def stop() -> None:
        if not operating.cancelling():  # a second signal must not interrupt the cleanup
            log.info("operator is stopping")
            operating.cancel()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await operating


async def _operate(cluster_config: ClusterConfig, settings: OperatorOptions) -> None:
    async with AsyncExitStack() as stack:
        kube = await stack.enter_async_context(KubeClient(cluster_config))
        served = ServedNamespaces(kube, settings.scope)
        if settings.health_address:  # without a liveness probe, a namespace that is left out would stay so
            await served.start()
            stack.callback(asyncio.create_task(served.run()).cancel)
        context = ControllerContext(kube, served.scope)
        controller = Manager(context, settings.make_runner(context), settings.disk)
        elector = None
        if settings.leader_elect:  # on a client of its own, which the guard on writes doesn't cover
            elector = LeaderElector(
                await stack.enter_async_context(KubeClient(cluster_config)),
                cluster_config.namespace,
                MANAGER,
                served.scope,
            )

        def unready() -> list[str]:
            is_standby = elector and not elector.held
            return [] if controller.started or is_standby else ["the first listing isn't complete"]

        def stuck() -> list[str]:
            return served.faults + (controller.faults() if controller.started else [])

        if settings.health_address:
            await stack.enter_async_context(serve_health(*settings.health_address, live=stuck, ready=unready))
        if elector:
            log.info("waiting to lead", extra={"fields": {"identity": elector.identity}})
            await elector.acquire()
            stack.push_async_callback(elector.release)
            kube.before_write = elector.require
        metrics.LEADER.set(1)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(controller.run())
            if elector:
                tasks.create_task(elector.keep())
