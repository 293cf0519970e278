"""The life of an operator process: log in, wait to lead, reconcile, and stop cleanly on a signal."""

import asyncio
import logging
import signal
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass

from mcp_operator.api.names import MANAGER
from mcp_operator.controller import metrics
from mcp_operator.controller.controller import Controller
from mcp_operator.controller.files.disk import DiskPaths
from mcp_operator.controller.health import serve_health
from mcp_operator.controller.runner import Runner
from mcp_operator.controller.services import Services
from mcp_operator.kube.client import Kube
from mcp_operator.kube.lease import Leadership
from mcp_operator.kube.login import Login
from mcp_operator.kube.scope import Scope

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    scope: Scope
    make_runner: Callable[[Services], Runner]
    disk: DiskPaths
    leader_elect: bool
    health_address: tuple[str, int] | None


async def run_operator(login: Login, settings: Settings) -> None:
    operating = asyncio.create_task(_operate(login, settings))

    def stop() -> None:
        if not operating.cancelling():  # a second signal must not interrupt the cleanup
            log.info("operator is stopping")
            operating.cancel()

    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, stop)
    with suppress(asyncio.CancelledError):
        await operating


async def _operate(login: Login, settings: Settings) -> None:
    async with AsyncExitStack() as stack:
        kube = await stack.enter_async_context(Kube(login))
        services = Services(kube, settings.scope)
        controller = Controller(services, settings.make_runner(services), settings.disk)
        leadership = None
        if settings.leader_elect:  # on a client of its own, which the guard on writes doesn't cover
            leadership = Leadership(await stack.enter_async_context(Kube(login)), login.namespace, MANAGER)

        def unready() -> list[str]:
            standing_by = leadership and not leadership.held
            return [] if controller.started or standing_by else ["the first listing isn't complete"]

        def stuck() -> list[str]:
            return controller.faults() if controller.started else []

        if settings.health_address:
            await stack.enter_async_context(serve_health(*settings.health_address, live=stuck, ready=unready))
        if leadership:
            log.info("waiting to lead", extra={"fields": {"identity": leadership.identity}})
            await leadership.acquire()
            stack.push_async_callback(leadership.release)
            kube.before_write = leadership.require
        metrics.LEADER.set(1)
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(controller.run())
            if leadership:
                tasks.create_task(leadership.keep())
