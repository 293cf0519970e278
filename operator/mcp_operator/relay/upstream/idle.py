"""A gateway's side of `idleTimeout`: it notices that a server is unused, and holds calls while the server starts.

contract/idle.py describes what it says to the operator.
"""

import asyncio
import contextlib
import math
import time
from collections.abc import Hashable
from enum import Enum, auto
from typing import Protocol

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import StdioTarget, Upstream
from mcp_operator.contract.idle import IdleReport, IdleState
from mcp_operator.contract.report import Report
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.transports.base import UpstreamError
from mcp_operator.relay.upstream.catalog import Catalog
from mcp_operator.relay.upstream.handshake import ServerDescription
from mcp_operator.relay.upstream.runtime import RelayRuntime
from mcp_operator.relay.upstream.session import UpstreamSession
from mcp_operator.relay.upstream.snapshot import IdleSnapshot, Lists, read_lists

STARTING_RETRY_SECONDS = 0.1
OPERATOR_WAIT_SECONDS = 20.0  # outlasts a change of leader, and ends before most clients give up
_RECHECK_SECONDS = 30.0
_WHILE_STARTING = (Reason.CONNECTING, Reason.POD_NOT_READY, Reason.UNREACHABLE)

ASLEEP = "Idle. The next call starts it."
STARTING = "It was idle, and is starting."
NO_OPERATOR = (
    "It is idle, and only mcp-operator can start it, which is down or can't reach this gateway. "
    "The call was not sent. Try again when the operator is back."
)
TOO_SLOW = (
    "It was idle, and did not start within {seconds:g} s. The call was not sent. "
    "Try again, or see the McpServer's status and spec.startupTimeoutMs."
)


class TrackedServer(Protocol):
    """What an IdleTracker needs of its supervisor."""

    upstream: Upstream
    runtime: RelayRuntime
    report: Report | None
    connection: UpstreamSession | None
    client_sessions: set[UpstreamSession]
    description: ServerDescription | None
    catalog: Catalog | None

    def restart(self) -> None: ...
    def republish(self) -> None: ...
    def broadcast(self, notification: frames.Json) -> None: ...


class _Phase(Enum):
    RUNNING = auto()
    STOPPED = auto()
    STARTING = auto()


class IdleTracker:
    """One supervisor's idle state. Without an idleTimeout it stays in RUNNING and changes nothing."""

    def __init__(self, server: TrackedServer) -> None:
        self.woke_at = 0.0  # by time.monotonic. A call's timeout leaves out the wait until then
        self.lists: Lists = {}  # from the snapshot, until it runs again
        self._server = server
        self._phase = _Phase.RUNNING
        self._sleep = ""
        self._wanted = False
        self._requests: dict[Hashable, bool] = {}  # the open ones, and whether each counts as use
        self._used_at = -math.inf
        self._start_deadline = 0.0
        self._unused: tuple[IdleSnapshot, str] | None = None  # and its packed form
        self._running = asyncio.Event()
        self._watch: asyncio.Task[None] | None = None

    @property
    def is_running(self) -> bool:
        return self._phase is _Phase.RUNNING

    @property
    def is_stopped(self) -> bool:
        return self._phase is _Phase.STOPPED

    @property
    def is_starting(self) -> bool:
        """Whether a pod that can't be reached yet is no failure."""
        return self._phase is _Phase.STARTING and time.monotonic() < self._start_deadline

    def configure(self) -> bool:
        """Takes in the supervisor's configuration. Returns whether the supervisor has to stop or start."""
        config = self._server.upstream.idle
        if self._server.connection and not self._watch:
            self.note_use()  # calls are not counted until there is a timeout
        self._watch_for_disuse()
        sleep = config.sleep if config else ""
        if sleep == self._sleep:
            return False
        self._sleep = sleep
        if not sleep:
            self._wanted = False
            return self.is_stopped and self._begin_start()
        if self.is_stopped:
            return False
        snapshot = IdleSnapshot.unpack(config.snapshot) if config and not self._seconds_until_unused() else None
        self._wanted = snapshot is None
        if snapshot:
            self._stop(snapshot)
        return self.is_stopped

    def close(self) -> None:
        if self._watch:
            self._watch.cancel()
        self._running.set()

    def begin_request(self, request: Hashable, is_use: bool) -> None:
        """A listing is no use, so a client that polls keeps no server running."""
        self._requests[request] = is_use
        if is_use:
            self.note_use()

    def end_request(self, request: Hashable) -> None:
        if self._requests.pop(request, False):
            self.note_use()

    def note_use(self) -> None:
        self._used_at = time.monotonic()
        if self._unused:
            self._unused = None
            self._server.republish()

    async def wake(self) -> None:
        """Returns once the server is connected or has failed. Raises UpstreamError if neither happens in time."""
        server = self._server
        if self.is_stopped and not self._wanted:
            self._wanted = True
            if isinstance(server.upstream.target, StdioTarget) or server.runtime.is_draining:
                self.start_unasked()
            server.republish()
        seconds = server.upstream.startup_timeout_ms / 1000
        deadline = time.monotonic() + seconds
        while not self._running.is_set():
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(min(deadline - time.monotonic(), OPERATOR_WAIT_SECONDS)):
                    await self._running.wait()
                return
            if self.is_stopped and not server.runtime.is_followed():
                raise UpstreamError(Reason.IDLE, NO_OPERATOR)
            if time.monotonic() >= deadline:
                raise UpstreamError(Reason.TIMEOUT, TOO_SLOW.format(seconds=seconds))

    def start_unasked(self) -> None:
        """Connects to a wanted server without the operator's answer.

        A child process needs none, and a gateway's pod gets no new configuration once it is terminating.
        """
        if self.is_stopped and self._wanted:
            self._begin_start()
            self._server.restart()

    def amend(self, report: Report) -> Report:
        """Sees each of the supervisor's reports, and returns the one to send."""
        before = self._server.report
        if self._phase is _Phase.STARTING and self._ends_start(report.reason):
            self._phase, self.lists, self.woke_at = _Phase.RUNNING, {}, time.monotonic()
            self._running.set()
        if not self.is_running:
            message = ASLEEP if self.is_stopped and not self._wanted else STARTING
            report = Report(revision=self._server.upstream.revision, reason=Reason.IDLE, message=message)
        elif report.reason is not Reason.CONNECTED or not before or before.reason is not Reason.CONNECTED:
            self._used_at, self._unused = time.monotonic(), None  # the timeout counts from the connection
        return report.model_copy(update={"idle": self._report()}) if self._server.upstream.idle else report

    def _ends_start(self, reason: Reason) -> bool:
        if reason is Reason.CONNECTED:  # without a connection, it is the report from before the sleep, repeated
            return self._server.connection is not None
        return reason is not Reason.IDLE and not (self.is_starting and reason in _WHILE_STARTING)

    def _report(self) -> IdleReport:
        if self._wanted or self.is_stopped:
            return IdleReport(state=IdleState.WANTED if self._wanted else IdleState.ASLEEP, sleep=self._sleep)
        if not self._unused:
            return IdleReport(state=IdleState.IN_USE)
        if self._unused[0].catalog is not self._server.catalog:
            self._take_snapshot(self._unused[0].lists)
        packed = self._unused[1]
        return IdleReport(state=IdleState.UNUSED if packed else IdleState.TOO_LARGE, snapshot=packed)

    def _stop(self, snapshot: IdleSnapshot) -> None:
        server, known = self._server, self._server.catalog
        self._phase, self.lists, self._unused = _Phase.STOPPED, snapshot.lists, None
        self._running.clear()
        server.description, server.catalog = snapshot.description, snapshot.catalog
        if not known or known.fingerprint != snapshot.catalog.fingerprint:
            server.broadcast(frames.message(frames.TOOLS_CHANGED))

    def _begin_start(self) -> bool:
        self._phase = _Phase.STARTING
        self._start_deadline = time.monotonic() + self._server.upstream.startup_timeout_ms / 1000
        return True

    def _seconds_until_unused(self) -> float:
        """Open requests and subscriptions keep a server running, and so do sessions that the spec asks for."""
        server = self._server
        assert server.upstream.idle
        timeout, declared = server.upstream.idle.timeout_seconds, server.upstream.sessions == "PerClient"
        sessions = filter(None, [server.connection, *server.client_sessions])
        if self._requests or any(each.busy or each.uris for each in sessions) or (declared and server.client_sessions):
            return min(timeout, _RECHECK_SECONDS)
        return max(self._used_at + timeout - time.monotonic(), 0)

    def _watch_for_disuse(self) -> None:
        if self._watch:
            self._watch.cancel()
        server = self._server
        if not server.upstream.idle or self._seconds_until_unused():
            self._unused = None
        self._watch = server.runtime.tasks.start(self._report_disuse()) if server.upstream.idle else None

    async def _report_disuse(self) -> None:
        server = self._server
        while config := server.upstream.idle:
            if not (seconds := self._seconds_until_unused()) and server.connection and not self._unused:
                with contextlib.suppress(UpstreamError, TimeoutError):  # the supervisor's probe reports an outage
                    lists = await read_lists(server.connection)
                    if server.connection and not self._seconds_until_unused():
                        self._take_snapshot(lists)
                        server.republish()
            await asyncio.sleep(seconds or min(config.timeout_seconds, _RECHECK_SECONDS))

    def _take_snapshot(self, lists: Lists) -> None:
        assert self._server.description and self._server.catalog
        snapshot = IdleSnapshot(self._server.description, self._server.catalog, lists)
        self._unused = snapshot, snapshot.pack()
