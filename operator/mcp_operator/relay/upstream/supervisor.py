"""One McpServer in a relay: keeps a connection to it within its reconnect budget, and reports how that goes."""

import asyncio
import logging
import random
import time
import traceback
from collections import Counter
from collections.abc import Callable

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget, StdioTarget, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.transports.auth import Auth, auth_for
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.transports.http_client import HttpClient
from mcp_operator.relay.transports.output import ServerOutput
from mcp_operator.relay.transports.preflight import Launch, preflight
from mcp_operator.relay.transports.sse import SseTransport
from mcp_operator.relay.transports.stdio import ExitedOnDiscover, StdioTransport
from mcp_operator.relay.transports.streamable_http import StreamableHttpTransport
from mcp_operator.relay.upstream.catalog import Catalog
from mcp_operator.relay.upstream.handshake import ANY_AGENT, ServerDescription
from mcp_operator.relay.upstream.runtime import RelayRuntime
from mcp_operator.relay.upstream.session import UpstreamSession

log = logging.getLogger("mcp_operator.relay")

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
REFILL_UPTIME = 30.0
GAVE_UP_DELAY = 300.0
_PROCESS_GRACE = 2.0  # for open calls before a restart: the next process waits for this one to end


class UpstreamSupervisor:
    def __init__(
        self, key: str, upstream: Upstream, runtime: RelayRuntime, on_report: Callable[[Report], None]
    ) -> None:
        self.key = key
        self.upstream = upstream
        self.runtime = runtime
        self.redact = Redactor(upstream.secrets)
        self.report: Report | None = None
        self.connection: UpstreamSession | None = None
        # These two outlast a connection, so that a restart doesn't take an agent's tools away.
        self.description: ServerDescription | None = None
        self.catalog: Catalog | None = None
        self.settled = asyncio.Event()  # clear while a connection may be only moments away
        self.audience: set[Callable[[Json], None]] = set()
        self.uris: Counter[str] = Counter()
        self.epoch = 0  # counts restarts, which end the processes of PerClient sessions too
        self.waiting = 0  # calls, for a connection
        self._on_report = on_report
        self._launch: Launch | None = None
        self._auth: Auth | None = None
        self._speaks_modern = True
        self._stopped = False
        self._task = runtime.tasks.start(self._run())

    @property
    def per_client(self) -> bool:
        return self.upstream.sessions == "PerClient" and self.upstream.target.kind in ("stdio", "bridge")

    def update(self, upstream: Upstream) -> None:
        previous, self.upstream = self.upstream, upstream
        if self._needs_restart(previous):
            self.redact, self._speaks_modern = Redactor(upstream.secrets), True
            self._auth = None
            self._interrupt()
            self._task = self.runtime.tasks.start(self._run())
        elif previous != upstream:
            asyncio.get_running_loop().call_soon(self._republish)
        if previous.tools != upstream.tools:
            self._broadcast(frames.message(frames.TOOLS_CHANGED))

    def stop(self) -> None:
        self._stopped = True
        self._interrupt()
        self.settled.set()

    def new_transport(self, agent_session: str = "") -> Transport:
        """Raises UpstreamError."""
        target = self.upstream.target
        transport: Transport
        if isinstance(target, StdioTarget):
            self._launch = preflight(target, self.runtime.environment, self.redact)
            transport = StdioTransport(self._launch, ServerOutput(self.key, self.redact))
            transport.speaks_modern = self._speaks_modern
            return transport
        assert isinstance(target, HttpTarget)
        self._auth = self._auth or auth_for(target, self.runtime.dialer, self.redact)
        remote = HttpClient(target, self.runtime.dialer, self.redact, self._auth)
        return SseTransport(remote) if target.kind == "sse" else StreamableHttpTransport(remote)

    def _needs_restart(self, previous: Upstream) -> bool:
        in_place = ("tools", "watch_tools", "tool_call_timeout_ms")
        return any(
            getattr(previous, f) != getattr(self.upstream, f) for f in Upstream.model_fields if f not in in_place
        )

    def _interrupt(self) -> None:
        self.epoch += 1
        self.connection = None
        self.settled.clear()
        self._task.cancel()

    async def _run(self) -> None:
        self._launch = None
        self._publish(Reason.CONNECTING, "Connecting to the server.")
        async with self.runtime.lock(self.key):
            await self._supervise()

    async def _supervise(self) -> None:
        attempts, ever_connected = 0, False
        while True:
            uptime, failure = await self._connect_and_watch()
            upstream = self.upstream
            ever_connected |= uptime is not None
            attempts = 1 if uptime and uptime >= REFILL_UPTIME else attempts + 1
            stalled = not upstream.reconnect_enabled or (upstream.fail_on_startup_error and not ever_connected)
            gave_up = not stalled and attempts > upstream.reconnect_max_attempts
            if stalled or gave_up or not ever_connected:
                self._withdraw()
            if stalled or gave_up or uptime is None:
                self.settled.set()
            self._publish_failure(failure, stalled, gave_up)
            if stalled:
                return
            delay = min(FIRST_DELAY * 2 ** min(attempts - 1, 16), LONGEST_DELAY)
            await asyncio.sleep((GAVE_UP_DELAY if gave_up else delay) * random.uniform(0.9, 1))

    async def _connect_and_watch(self) -> tuple[float | None, UpstreamError]:
        """How long it was up, if it came up, and why it is not any more."""
        connection, since = None, None
        try:
            async with self.runtime.turn():
                connection = UpstreamSession(self.new_transport(), self.redact, self.uris, self._broadcast)
                if self._launch and self._launch.problem and self.report and self.report.reason is Reason.CONNECTING:
                    self._publish(Reason.CONNECTING, self._launch.problem)
                await connection.establish(ANY_AGENT, self.upstream.startup_timeout_ms / 1000)
            since = time.monotonic()
            self._adopt(connection)
            await connection.watch(self.runtime, self._listed)
            raise AssertionError("`watch` ends only by raising")
        except Exception as error:  # noqa: BLE001 (its cause is logged and reported)
            failure = error if isinstance(error, UpstreamError) else self._unforeseen(error)
            if connection and connection.transport.is_process:  # a remote one may yet finish the calls that it has
                connection.on_disconnect(failure)
        finally:
            if connection:
                await self._retire(connection)
        if isinstance(failure, ExitedOnDiscover) and self._speaks_modern:
            self._speaks_modern = False
            uptime, failure = await self._connect_and_watch()
            self._speaks_modern = uptime is None
            return uptime, failure
        return None if since is None else time.monotonic() - since, failure

    def _unforeseen(self, error: Exception) -> UpstreamError:
        """Left to end the supervisor, it would freeze the last report and stop the retries."""
        fields = {"server": self.key}
        log.warning("%s", self.redact("".join(traceback.format_exception(error))), extra={"fields": fields})
        message = "The relay met an error that it did not expect. See status.failure, and the traceback in its log."
        return UpstreamError(Reason.PROTOCOL_ERROR, message, self.redact.brief(f"{type(error).__name__}: {error}"))

    def _adopt(self, connection: UpstreamSession) -> None:
        known = self.catalog
        self.connection, self.description, self.catalog = connection, connection.description, connection.catalog
        self.settled.set()
        self._publish(Reason.CONNECTED)
        for method in frames.LIST_CHANGES:
            if method != frames.TOOLS_CHANGED or not known or known.fingerprint != self.catalog.fingerprint:
                self._broadcast(frames.message(method))

    def _listed(self, failure: UpstreamError | None) -> None:
        if failure:
            self._publish_failure(failure)
        elif self.connection and (self.catalog is not self.connection.catalog or self._reason is not Reason.CONNECTED):
            self.catalog = self.connection.catalog
            self._publish(Reason.CONNECTED)

    async def _retire(self, connection: UpstreamSession) -> None:
        if self.connection is connection:
            self.connection = None
            self.settled.clear()
        is_process = connection.transport.is_process
        grace = _PROCESS_GRACE if is_process else self.upstream.tool_call_timeout_ms / 1000
        closing = self.runtime.tasks.start(self._close(connection, time.monotonic() + grace))
        if is_process:
            await _outlast(closing)

    async def _close(self, connection: UpstreamSession, deadline: float) -> None:
        while connection.busy and not self._stopped and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        await connection.close()

    def _withdraw(self) -> None:
        if self.catalog:
            self.catalog = None
            self._broadcast(frames.message(frames.TOOLS_CHANGED))

    def _broadcast(self, notification: Json) -> None:
        for hear in self.audience:
            hear(notification)

    @property
    def _reason(self) -> Reason | None:
        return self.report.reason if self.report else None

    def _publish_failure(self, failure: UpstreamError, stalled: bool = False, gave_up: bool = False) -> None:
        reason, message = failure.reason, failure.message
        detail = failure.detail or message
        if self._launch and self._launch.problem:
            reason, message = Reason.PREFLIGHT_FAILED, self._launch.problem
        elif gave_up:
            message += " The reconnect budget is spent: it is now tried every 5 minutes, or at once on heal=reconnect."
        reason = Reason.GAVE_UP if gave_up else reason
        if self.report and (self.report.reason, self.report.message) == (reason, message):
            detail = self.report.failure  # stderr has timestamps, and each attempt would cost a status write
        self._publish(reason, message, detail, stalled)

    def _publish(self, reason: Reason, message: str = "", failure: str = "", stalled: bool = False) -> None:
        launch = self._launch
        fields: Json = {"command_split": bool(launch and launch.split)}
        if reason is Reason.CONNECTED and self.description and self.catalog:
            fields |= {
                "server_name": self.redact.brief(str(self.description.info.get("name", "")), 100),
                "server_version": self.redact.brief(str(self.description.info.get("version", "")), 100),
                "protocol_version": self.description.version,
                "tools": self.catalog.listed(self.upstream.tools, self.redact),
            }
            if launch and launch.problem:
                self._launch = None  # a real connection proves the check wrong
        elif launch:
            fields["preflight"] = launch.problem
        revision = self.upstream.revision
        self._send(
            Report(revision=revision, reason=reason, message=message, failure=failure, stalled=stalled, **fields)
        )

    def _republish(self) -> None:
        if report := self.report:
            self._publish(report.reason, report.message, report.failure, report.stalled)

    def _send(self, report: Report) -> None:
        if report == self.report or self._stopped:
            return
        if report.reason not in (self.report and self.report.reason, Reason.CONNECTING):
            level = logging.INFO if report.reason is Reason.CONNECTED else logging.WARNING
            fields = {"server": self.key, "reason": report.reason, "failure": report.failure}
            log.log(level, "%s", report.message or "Connected", extra={"fields": fields})
        self.report = report
        self._on_report(report)


async def _outlast(task: asyncio.Task[None]) -> None:
    """Waits for a task even through a cancellation, so that two processes of one server never overlap."""
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled
