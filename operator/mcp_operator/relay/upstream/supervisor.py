"""One McpServer in a relay: keeps a session with it within its reconnect budget, and reports its state and tools."""

import asyncio
import logging
import random
import time
import traceback
from collections import Counter, deque
from collections.abc import Callable
from typing import Any

from mcp_operator.api.conditions import Reason
from mcp_operator.contract.config import HttpTarget, StdioTarget, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.redaction.redactor import Redactor
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.transports.output import ServerOutput
from mcp_operator.relay.transports.preflight import Launch, preflight
from mcp_operator.relay.transports.sse import SseTransport
from mcp_operator.relay.transports.stdio import ExitedOnDiscover, StdioTransport
from mcp_operator.relay.transports.streamable_http import StreamableHttpTransport
from mcp_operator.relay.upstream.catalog import Catalog
from mcp_operator.relay.upstream.credentials import ServerCredentials
from mcp_operator.relay.upstream.handshake import ANY_AGENT, Offer, ServerDescription
from mcp_operator.relay.upstream.idle import STARTING_RETRY_SECONDS, IdleTracker
from mcp_operator.relay.upstream.runtime import RelayRuntime
from mcp_operator.relay.upstream.session import LONGEST_WAIT, UpstreamSession
from mcp_operator.relay.upstream.session_tools import SessionTools

log = logging.getLogger("mcp_operator.relay")

FIRST_DELAY = 0.5
LONGEST_DELAY = 30.0
REFILL_UPTIME = 30.0
GAVE_UP_DELAY = 300.0
_PROCESS_GRACE = 2.0  # for open calls before a restart: the next process waits for this one to end

Recipients = Callable[[Any], bool] | None  # which clients a notification is for; None is all


class UpstreamSupervisor:
    """Keeps one server connected, and reports on it.

    Its own session, `connection`, proves the server and lists the tools. Clients without their own use it too.
    """

    def __init__(
        self, key: str, upstream: Upstream, runtime: RelayRuntime, on_report: Callable[[Report], None]
    ) -> None:
        self.key = key
        self.upstream = upstream
        self.runtime = runtime
        self.redact = Redactor(upstream.secrets)
        self.report: Report | None = None
        self.connection: UpstreamSession | None = None
        # These two outlast a connection, so that a restart doesn't take a client's tools away.
        self.description: ServerDescription | None = None
        self.catalog: Catalog | None = None
        self.legacy_description: ServerDescription | None = None  # from the latest own session of a legacy client
        self.settled = asyncio.Event()  # clear while a connection may be only moments away
        self.audience: set[Callable[[Json, Recipients], None]] = set()
        self.uris: Counter[str] = Counter()
        self.epoch = 0  # counts restarts, which end clients' own sessions too
        self.client_sessions: set[UpstreamSession] = set()
        self.keeps_legacy_sessions: bool | None = None  # None until a legacy client's own session has shown it
        self.lists_differ = False  # whether a client's own session has listed other tools than `connection`
        self.stopped = False
        self.waiting = 0  # calls, for a connection
        self.on_report = on_report
        self._launch: Launch | None = None
        self._credentials: ServerCredentials | None = None
        self._may_discover = True  # false for a process that exits on `server/discover`
        self._keeps_sessions = False
        self._session_tools = SessionTools()
        self._checked: deque[bytes] = deque(maxlen=16)  # fingerprints of differing lists that led to a new listing
        self.idle = IdleTracker(self)
        self.idle.configure()
        self._task = runtime.tasks.start(self._run())

    @property
    def per_client(self) -> bool:
        """Whether every client gets a session of its own."""
        return self.upstream.sessions == "PerClient" or (self.upstream.sessions is None and self._keeps_sessions)

    @property
    def needs_legacy_sessions(self) -> bool:
        """Whether each client gets a process, which a client with no session can't have."""
        return self.per_client and not self.is_http

    @property
    def is_http(self) -> bool:
        return isinstance(self.upstream.target, HttpTarget)

    @property
    def speaks_modern(self) -> bool:
        return self.description is not None and self.description.version == frames.MODERN_VERSION

    def offer_for(self, capabilities: Json, version: str) -> Offer:
        """For a client of this version, which is empty for an unknown legacy one."""
        if self.upstream.protocol_version:
            return Offer(capabilities, self.upstream.protocol_version, pinned=True)
        if not version or (version == frames.MODERN_VERSION and not self.speaks_modern):
            version = frames.LEGACY_VERSIONS[-1]
        return Offer(capabilities, version)

    def on_client_listed(self, before: Catalog | None, now: Catalog) -> None:
        """Reports what a client's own session lists. `before` is None for its first list."""
        if not self.catalog:
            return
        if self._session_tools.record(self.catalog, before, now):
            self.republish()
        if before is None and now.fingerprint != self.catalog.fingerprint:
            self.lists_differ = True
            if now.fingerprint not in self._checked:
                self._checked.append(now.fingerprint)
                self._list_again()

    def _list_again(self) -> None:
        """The server may have been updated. A running process would go on listing its old package's tools."""
        if self.connection and self.connection.transport.is_process:
            self.connection = None
            self.settled.clear()
            self._task.cancel()
            self._task = self.runtime.tasks.start(self._run(quietly=True))
        elif self.connection:
            self.connection.request_probe()

    def update(self, upstream: Upstream) -> None:
        previous, self.upstream = self.upstream, upstream
        stops_or_starts = previous.idle != upstream.idle and self.idle.configure()
        if self._needs_restart(previous) or stops_or_starts:
            self.redact, self._may_discover = Redactor(upstream.secrets), True
            self._credentials = None
            self.restart()
        elif previous != upstream:
            if self._credentials:
                self._credentials.update(upstream)
            asyncio.get_running_loop().call_soon(self.republish)
        if previous.tools != upstream.tools:
            self.broadcast(frames.message(frames.TOOLS_CHANGED))

    def restart(self) -> None:
        self._interrupt()
        self._task = self.runtime.tasks.start(self._run())

    def stop(self) -> None:
        self.stopped = True
        self.idle.close()
        self._interrupt()
        self.settled.set()

    def new_transport(self, client_session: str = "") -> Transport:
        """Raises UpstreamError."""
        target = self.upstream.target
        transport: Transport
        if isinstance(target, StdioTarget):
            self._launch = preflight(target, self.runtime.environment, self.redact)
            transport = StdioTransport(self._launch, ServerOutput(self.key, self.redact))
            transport.speaks_modern = self._may_discover
            return transport
        assert isinstance(target, HttpTarget)
        if not self._credentials:
            self._credentials = ServerCredentials(self.key, self.upstream, self.runtime, self.redact, self.republish)
        remote = self._credentials.new_client()
        return SseTransport(remote) if target.kind == "sse" else StreamableHttpTransport(remote)

    def client_transport(self, client_session: str, agent: str, caller: tuple[str, ...]) -> Transport:
        """For a client's own session. Only another gateway is told who is calling."""
        return self.new_transport(client_session)

    def _needs_restart(self, previous: Upstream) -> bool:
        return not previous.same_connection(self.upstream)

    def _interrupt(self) -> None:
        self.epoch += 1
        self._session_tools, self.lists_differ = SessionTools(), False
        self.connection = None
        self.settled.clear()
        self._task.cancel()

    async def _run(self, quietly: bool = False) -> None:
        self._launch = None
        if not quietly:
            self._publish(Reason.CONNECTING, "Connecting to the server.")
        if not self.idle.is_stopped:
            async with self.runtime.lock(self.key):
                await self._supervise()

    async def _supervise(self) -> None:
        attempts, ever_connected = 0, False
        while True:
            uptime, failure = await self._connect_and_watch()
            if self.idle.is_starting and failure.reason is Reason.UNREACHABLE:  # its Service has no route yet
                await asyncio.sleep(STARTING_RETRY_SECONDS)
                continue
            upstream = self.upstream
            ever_connected |= uptime is not None
            attempts = 1 if uptime and uptime >= REFILL_UPTIME else attempts + 1
            stalled = not upstream.reconnect_enabled or (upstream.fail_on_startup_error and not ever_connected)
            gave_up = (
                not stalled
                and attempts > upstream.reconnect_max_attempts
                and failure.reason is not Reason.LOGIN_REQUIRED
                and failure.retry_after is None
            )
            if stalled or gave_up or not ever_connected:
                self._withdraw()
            if stalled or gave_up or uptime is None:
                self.settled.set()
            self._publish_failure(failure, stalled, gave_up)
            if stalled:
                return
            delay = min(FIRST_DELAY * 2 ** min(attempts - 1, 16), LONGEST_DELAY)
            delay = (GAVE_UP_DELAY if gave_up else delay) * random.uniform(0.9, 1)
            await asyncio.sleep(max(delay, min(failure.retry_after or 0, LONGEST_WAIT)))

    async def _connect_and_watch(self) -> tuple[float | None, UpstreamError]:
        """How long it was up, if it came up, and why it is not any more."""
        connection, since = None, None
        try:
            async with self.runtime.turn():
                connection = UpstreamSession(self.new_transport(), self.redact, self.uris, self._on_notification)
                if self._launch and self._launch.problem and self.report and self.report.reason is Reason.CONNECTING:
                    self._publish(Reason.CONNECTING, self._launch.problem)
                await connection.establish(self._own_offer(), self.upstream.startup_timeout_ms / 1000)
            since = time.monotonic()
            self._adopt(connection)
            await connection.watch(self.runtime, self._listed, lambda: self.upstream.watch_tools)
        except Exception as error:  # noqa: BLE001 (its cause is logged and reported)
            failure = error if isinstance(error, UpstreamError) else self._unexpected(error)
            if connection and connection.transport.is_process:  # a remote one may yet finish the calls that it has
                connection.on_disconnect(failure)
        finally:
            if connection:
                await self._retire(connection)
        if isinstance(failure, ExitedOnDiscover) and self._may_discover:
            self._may_discover = False
            uptime, failure = await self._connect_and_watch()
            self._may_discover = uptime is None
            return uptime, failure
        return None if since is None else time.monotonic() - since, failure

    def _own_offer(self) -> Offer:
        pinned = self.upstream.protocol_version
        return Offer(ANY_AGENT, pinned or frames.MODERN_VERSION, bool(pinned))

    def _unexpected(self, error: Exception) -> UpstreamError:
        """Left to end the supervisor, it would freeze the last report and stop the retries."""
        fields = {"server": self.key}
        log.warning("%s", self.redact("".join(traceback.format_exception(error))), extra={"fields": fields})
        message = "The relay met an error that it did not expect. See status.failure, and the traceback in its log."
        return UpstreamError(Reason.PROTOCOL_ERROR, message, self.redact.brief(f"{type(error).__name__}: {error}"))

    def _adopt(self, connection: UpstreamSession) -> None:
        known = self.catalog
        if not self.description:
            self.runtime.count_first_connection()
        self._keeps_sessions = self.is_http and connection.transport.keeps_sessions
        self.keeps_legacy_sessions = False if self.upstream.protocol_version else None
        self.connection, self.description = connection, connection.description
        self._replace_catalog(connection.catalog)
        self.settled.set()
        self._publish(Reason.CONNECTED)
        for method in frames.LIST_CHANGES:
            if method != frames.TOOLS_CHANGED or not known or known.fingerprint != connection.catalog.fingerprint:
                self.broadcast(frames.message(method))

    def _listed(self, failure: UpstreamError | None) -> None:
        if failure:
            self._publish_failure(failure)
        elif self.connection and (self.catalog is not self.connection.catalog or self._reason is not Reason.CONNECTED):
            self._replace_catalog(self.connection.catalog)
            self._publish(Reason.CONNECTED)

    def _replace_catalog(self, catalog: Catalog) -> None:
        known, self.catalog = self.catalog, catalog
        if not known or known.fingerprint != catalog.fingerprint:
            self._checked.clear()
            self._session_tools.rebase(known, catalog)
            for session in self.client_sessions:
                session.refresh()

    async def _retire(self, connection: UpstreamSession) -> None:
        if self.connection is connection:
            self.connection = None
            self.settled.clear()
        closing = self.runtime.tasks.start(self.close_after_calls(connection))
        if connection.transport.is_process:
            await _outlast(closing)

    async def close_after_calls(self, connection: UpstreamSession) -> None:
        grace = _PROCESS_GRACE if connection.transport.is_process else self.upstream.tool_call_timeout_ms / 1000
        deadline = time.monotonic() + grace
        while connection.busy and not self.stopped and time.monotonic() < deadline:
            await asyncio.sleep(0.05)
        await connection.close()

    def _withdraw(self) -> None:
        if self.catalog:
            self.catalog = None
            self.broadcast(frames.message(frames.TOOLS_CHANGED))

    def _on_notification(self, notification: Json) -> None:
        """Where clients have sessions of their own, they get the server's logs there."""
        if not self.per_client or notification["method"] in frames.LIST_CHANGES:
            self.broadcast(notification)

    def broadcast(self, notification: Json, recipients: Recipients = None) -> None:
        for notify in self.audience:
            notify(notification, recipients)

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
        if credentials := self._credentials:
            if reason is not Reason.CONNECTED:
                credentials.challenges.unmet = ""  # the message says it, and the next connection may not meet it
            fields |= {"challenge": credentials.challenges.unmet, "wants_token": credentials.wanted_serial}
        if reason is Reason.CONNECTED and self.description and self.catalog:
            fields |= {
                "server_name": self.redact.brief(str(self.description.info.get("name", "")), 100),
                "server_version": self.redact.brief(str(self.description.info.get("version", "")), 100),
                "protocol_version": self.description.version,
                "tools": self._session_tools.over(self.catalog).listed(self.upstream.tools, self.redact),
            }
            if launch and launch.problem:
                self._launch = None  # a real connection proves the check wrong
        elif launch:
            fields["preflight"] = launch.problem
        revision = self.upstream.revision
        self._send(
            Report(revision=revision, reason=reason, message=message, failure=failure, stalled=stalled, **fields)
        )

    def republish(self) -> None:
        if report := self.report:
            self._publish(report.reason, report.message, report.failure, report.stalled)

    def _send(self, report: Report) -> None:
        if self.stopped or (report := self.idle.amend(report)) == self.report:
            return
        if report.reason not in (self.report and self.report.reason, Reason.CONNECTING):
            level = logging.INFO if report.reason in (Reason.CONNECTED, Reason.IDLE) else logging.WARNING
            fields = {"server": self.key, "reason": report.reason, "failure": report.failure}
            log.log(level, "%s", report.message or "Connected", extra={"fields": fields})
        self.report = report
        self.on_report(report)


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
