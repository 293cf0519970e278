"""Runs kopf, which keeps the watches open and calls `handlers` with each event.

kopf gets a thread and a loop of its own. In ours it would take the signals, and cancel every other task when it stops.
"""

import asyncio
import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import chain, repeat
from typing import Any

import kopf
import uvloop

from mcp_operator.api.names import MANAGER
from mcp_operator.controller.handlers import watch_agents, watch_resources, watch_workloads
from mcp_operator.kube.client import PAGE_SIZE, WATCH_SECONDS
from mcp_operator.kube.config import ClusterConfig
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.kinds import AGENTS, PODS, Kind
from mcp_operator.kube.scope import ALL, NamespaceScope
from mcp_operator.kube.session import open_session

log = logging.getLogger(__name__)


class KopfWatches:
    def __init__(
        self,
        cluster_config: ClusterConfig,
        scope: NamespaceScope,
        informers: Sequence[Informer[Any]],
        on_relist: Callable[[Informer[Any]], None],
    ) -> None:
        self._cluster_config = cluster_config
        self._scope = scope
        self._on_relist = on_relist
        self._loop = asyncio.get_running_loop()
        self._stop = threading.Event()
        self._settings = _settings()
        logging.getLogger("kopf._core.reactor.running").setLevel(logging.ERROR)  # it warns that it gets no signals
        self._informers = {informer.kind: informer for informer in informers}
        for kind, informer in self._informers.items():
            if informer.labels:
                group, _, version = kind.api_version.rpartition("/")
                self._settings.watching.label_selectors[group, version, kind.plural] = informer.labels

    async def run(self) -> None:
        """Runs kopf until cancelled, and starts it again if it ends by itself."""
        try:
            while True:
                self._stop = threading.Event()
                ended = asyncio.Event()
                threading.Thread(target=self._run_kopf, args=[self._stop, ended], name="kopf", daemon=True).start()
                await ended.wait()
                await asyncio.sleep(1)
        finally:
            self._stop.set()

    def restart(self) -> None:
        self._stop.set()

    def _registry(self) -> kopf.OperatorRegistry:
        registry = kopf.OperatorRegistry()
        kopf.on.login(registry=registry)(self._log_in)
        watch_resources(registry, self._deliver)
        if not self._informers[AGENTS].unavailable:
            watch_agents(registry, self._deliver)
        if PODS in self._informers:
            watch_workloads(registry, self._deliver)
        return registry

    def _deliver(self, kind: Kind, event: kopf.RawEvent) -> None:
        informer = self._informers[kind]
        self._in_our_loop(informer.on_event, event["type"], event["object"])
        if event["type"] is None:  # it comes from kopf's own listing
            self._in_our_loop(self._on_relist, informer)

    def _in_our_loop(self, function: Callable[..., None], *arguments: object) -> None:
        if not self._loop.is_closed():
            self._loop.call_soon_threadsafe(function, *arguments)

    def _run_kopf(self, stop: threading.Event, ended: asyncio.Event) -> None:
        everywhere = ALL in self._scope.watched
        try:
            operator = kopf.operator(
                registry=self._registry(),
                settings=self._settings,
                standalone=True,
                identity=MANAGER,  # type: ignore[arg-type]  # the default needs a passwd entry for the user id
                clusterwide=everywhere,
                namespaces=[] if everywhere else self._scope.watched,
                stop_flag=stop,
            )
            with suppress(asyncio.CancelledError):
                uvloop.run(operator)
        except Exception:
            log.exception("the watches failed and will be started again")
        self._in_our_loop(ended.set)

    async def _log_in(self, **_: Any) -> kopf.AiohttpSession:
        """Gives kopf a session with the same credentials as ours, which renew themselves."""
        session = open_session(self._cluster_config, MANAGER)
        return kopf.AiohttpSession(server=self._cluster_config.server, aiohttp_session=session)


class _EverySecondOrTwo:
    """kopf gives up on a watch for good once its backoffs run out, so these never do."""

    def __iter__(self) -> "chain[float]":
        return chain([0.5, 1.0], repeat(2.0))


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.scanning.disabled = True  # it would need rights on CRDs and namespaces
    settings.posting.enabled = False
    settings.process.ultimate_exiting_timeout = None
    settings.queueing.idle_timeout = 0.05  # each object has a task for this long after its last event
    settings.networking.error_backoffs = _EverySecondOrTwo()
    settings.networking.request_timeout = 60
    settings.watching.chunk_size = PAGE_SIZE
    settings.watching.server_timeout = WATCH_SECONDS
    settings.watching.client_timeout = WATCH_SECONDS + 5
    return settings
