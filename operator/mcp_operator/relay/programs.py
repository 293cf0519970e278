"""The relay as a process of its own: `mcp-operator gateway` and `mcp-operator bridge`."""

import asyncio
import contextlib
import logging
import os
import signal
import sys
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from pydantic import ValidationError

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import (
    CONFIG_FILE,
    UNPACK_ERRORS,
    Config,
    GatewayConfig,
)
from mcp_operator.contract.login import TokenUpdate
from mcp_operator.contract.policy_update import POLICY_PATH, PolicyUpdate
from mcp_operator.contract.report import AGENT_PREFIX, Report
from mcp_operator.relay.downstream import telemetry
from mcp_operator.relay.downstream.auth import bearer_matches
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.gateway import Relay
from mcp_operator.relay.report_stream import ReportFeed
from mcp_operator.relay.transports.stdio import subreapers

log = logging.getLogger("mcp_operator.relay")

C = TypeVar("C", bound=Config)

_POLL_SECONDS = 0.1
_READY_WAIT_SECONDS = 5.0
_DRAIN_SECONDS = 20.0


class Program(Relay):
    """A Relay with probes, metrics, a stream of reports, and an orderly end."""

    def __init__(self) -> None:
        super().__init__(self._reported, os.environ)
        self._feed = ReportFeed()
        self._runtime.is_followed = self._feed.has_readers
        self._config: GatewayConfig | None = None
        self._ready_by = float("inf")
        self.pages = {"/healthz": self._healthz, "/readyz": self._readyz, "/metrics": self._metrics}
        self.pages["/state"] = self._state
        self.pages["/login"] = self._login
        self.pages[POLICY_PATH] = self._policy

    def load(self, config: GatewayConfig) -> None:
        self._config = config
        self._ready_by = min(self._ready_by, time.monotonic() + _READY_WAIT_SECONDS)
        agents = {AGENT_PREFIX + name: each for p in config.profiles.values() for name, each in p.agents.items()}
        for key in self._feed.reports.keys() - config.upstreams.keys() - agents.keys():
            del self._feed.reports[key]
        self.configure("", config)
        for key, agent in agents.items():
            if (loaded := Report(revision=agent.revision, reason=Reason.CONNECTED)) != self._feed.reports.get(key):
                self._feed.publish(key, loaded)

    async def run(self, host: str, port: int, linger: float, poll: Callable[[], None], metrics_port: int = 0) -> None:
        """`linger` is how long a Service may go on sending clients here after SIGTERM."""
        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, self.begin_draining)
        metrics = await self._serve_all_metrics(host, metrics_port) if metrics_port else None
        await self.start(host, port)
        log.info("Listening on %s:%d", host or "*", self.port)
        try:
            while not self.closing:
                poll()
                if sys.platform == "linux":
                    _reap_orphans()
                await asyncio.sleep(_POLL_SECONDS)
            await asyncio.sleep(linger)
        finally:
            await self.close(_DRAIN_SECONDS)
            if metrics:
                await metrics.cleanup()

    def _end_streams(self) -> None:
        super()._end_streams()
        self._feed.close()

    def _reported(self, scope: str, key: str, report: Report) -> None:
        self._feed.publish(key, report)

    def _is_ready(self) -> bool:
        """A new replica takes clients only once it has its servers' tools, unless some keep it waiting."""
        if self._config and time.monotonic() < self._ready_by:
            reports = (self._feed.reports.get(key) for key in self._config.upstreams)
            if all(report and report.reason is not Reason.CONNECTING for report in reports):
                self._ready_by = 0
        return time.monotonic() >= self._ready_by

    async def _healthz(self, request: web.BaseRequest) -> web.Response:
        return web.Response(text="ok\n")

    async def _readyz(self, request: web.BaseRequest) -> web.Response:
        ready = self._is_ready() and not self.closing
        return web.Response(text="ok\n") if ready else web.Response(status=503, text="starting or stopping\n")

    async def _metrics(self, request: web.BaseRequest, more: bytes = b"") -> web.Response:
        telemetry.SERVERS.clear()
        servers = (report for key, report in self._feed.reports.items() if not key.startswith(AGENT_PREFIX))
        for reason, count in Counter(report.reason for report in servers).items():
            telemetry.SERVERS.labels(reason).set(count)
        return web.Response(body=generate_latest() + more, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _serve_all_metrics(self, host: str, port: int) -> web.BaseRunner:
        """Serves every metric, with those by agent and by tool, on a port that agents need not reach."""

        async def answer(request: web.BaseRequest) -> web.Response:
            if request.path != "/metrics":
                return web.Response(status=404, text="This port serves only /metrics.\n")
            return await self._metrics(request, generate_latest(self.usage_metrics))

        await (runner := web.ServerRunner(web.Server(answer, access_log=None), shutdown_timeout=0.5)).setup()
        try:
            await web.TCPSite(runner, host or None, port).start()
        except OSError as error:  # a sidecar may have the port, and calls matter more than their metrics
            log.error("No metrics are served on port %d: %s", port, error.strerror)
        return runner

    async def _state(self, request: web.BaseRequest) -> web.StreamResponse:
        self._admit_operator(request)
        return await self._feed.serve(request)

    async def _login(self, request: web.BaseRequest) -> web.Response:
        self._admit_operator(request)
        try:
            update = TokenUpdate.model_validate_json(await request.read())
        except ValidationError:
            raise Rejection(400, "This is not a token update.") from None
        return web.json_response(text=(await self.logins.update("", update)).model_dump_json(exclude_defaults=True))

    async def _policy(self, request: web.BaseRequest) -> web.Response:
        self._admit_operator(request)
        if not self.closing:
            raise Rejection(409, "This replica isn't stopping, and takes its policy from its Secret.")
        try:
            update = PolicyUpdate.unpack(await request.read())
        except UNPACK_ERRORS:
            raise Rejection(400, "This is not a policy update.") from None
        assert self._config
        self.load(update.applied_to(self._config))
        return web.Response(status=204)

    def _admit_operator(self, request: web.BaseRequest) -> None:
        if not self._config or not bearer_matches(request.headers.get("Authorization", ""), self._config.state_token):
            raise Rejection(401, "This path is the operator's. An agent's token does not open it.")


def config_poller(directory: Path, model: type[C], load: Callable[[C], None]) -> Callable[[], None]:
    """Polls, because the kubelet swaps a symlink two levels up, which a watch on the file never sees."""
    path = directory / CONFIG_FILE
    seen: object = None

    def poll() -> None:
        nonlocal seen
        now: object = "unreadable"
        try:
            status = path.stat()
            now = (status.st_ino, status.st_mtime_ns, status.st_size)
            if now != seen:
                load(model.unpack(path.read_bytes()))
                log.info("Loaded the configuration")
        except UNPACK_ERRORS as error:
            if now != seen:
                log.error("%s can't be used, so nothing changes until it can: %s", path, error)
        seen = now

    return poll


def _reap_orphans() -> None:
    """As PID 1 it inherits what `kubectl exec` leaves behind. A server's own orphans go to its subreaper."""
    with contextlib.suppress(ChildProcessError):
        while (
            ended := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        ) and ended.si_pid not in subreapers:
            os.waitpid(ended.si_pid, 0)
