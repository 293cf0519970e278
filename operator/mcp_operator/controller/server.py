"""The reconciler of an McpServer: it runs the server, heals, records its tools, and describes its connection."""

from contextlib import suppress
from dataclasses import replace

from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.credentials import literal_credentials
from mcp_operator.api.names import candidate_key
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.secret_usage import credentials_of
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import HttpTarget, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.baselines import Baseline, ToolChurn
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.idle import IdleScaler, IdleStatus
from mcp_operator.controller.keys import Key
from mcp_operator.controller.reconciler import Reconciler
from mcp_operator.controller.request import ReconcileRequest
from mcp_operator.controller.resolve import resolve
from mcp_operator.controller.result import WAITING_FOR_PLAN, Done, Requeue, Result, Waiting
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.runtime.versions import Versions, needs_approval, worst_report
from mcp_operator.controller.sharing.consumer import owner_outage, share_target
from mcp_operator.controller.sharing.owner import SharePublisher
from mcp_operator.controller.status.connection import CONNECTING, ConnectionStatus
from mcp_operator.controller.status.debounce import FIRST_REPORT
from mcp_operator.controller.status.server import server_status, unfinished_server_status
from mcp_operator.controller.status.serving import PreviousVersion
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.kube.spec_values import read_credential
from mcp_operator.plan.namespace import Admission, Refusal, invalid_profile

DISABLED = Refusal(Reason.DISABLED, "Disabled by spec.enabled.")
NOT_PROBED = Refusal(Reason.NOT_PROBED, "The agent opens this server itself (runIn: Agent), so it isn't probed.")
NOT_STARTED = Refusal(Reason.RECONCILE_FAILED, "The operator can't start it. Its status says why.")

RETRY_WRITE_SECONDS = 10.0


class ServerReconciler(Reconciler[McpServer]):
    def __init__(self, context: ControllerContext, runner: Runner, healer: Healer) -> None:
        super().__init__(context, context.state.servers)
        self._runner = runner
        self._scaler = IdleScaler(context, runner)
        self._shares = SharePublisher(context)
        self._healer = healer
        self._debouncer = context.debouncer
        self._churn: dict[Key, ToolChurn] = {}  # only of servers whose tools have changed
        self._refused: set[Key] = set()  # servers that had no upstream, and have had no report since

    async def reconcile(self, request: ReconcileRequest[McpServer]) -> Result:
        server, objects = request.resource, request.objects
        admission = self._state.admission(server)
        if not admission:
            return WAITING_FOR_PLAN
        if churn := self._churn.get(request.key):
            churn.held_back = False  # a server that has stopped lists no tools, so nothing is left to store
        profiles = self._state.profiles_named(server.namespace, admission.profiles)
        restart = _restart_time(server, profiles)
        try:
            await self._shares.publish(request.key, server, admission, objects)
            if isinstance(share := share_target(server, self._state), Waiting):
                return share
            versions, idle = await self._run(server, admission, restart, share, objects)
        except Exception:
            with suppress(ApiError):  # the first error is the one to report
                await self._route_last_version(server, admission, objects)
            raise
        if await self._may_promote(server, profiles, versions, objects):
            versions = Versions(versions.current)
        versions = self._route(server, versions)

        self._state.login_changed(server)
        files = self._file_conditions(server, admission)
        if isinstance(files, Waiting):
            return files
        await self._healer.handle(request, self._informer)
        connection = await self._observe(request, admission, profiles, versions, idle)
        if not isinstance(connection, ConnectionStatus):
            return connection

        server = request.resource
        if restart > request.heals.reconnected_at:
            request.heals = request.heals.model_copy(update={"reconnected_at": restart})
        seen = max([server.status.observed_profile_reconnect, *(each.status.reconnected_at for each in profiles)])
        record = (await Baseline.read(server, objects)).record
        previous = None
        if versions.previous:
            previous = PreviousVersion(self._report(server, profiles, versions.previous), versions.previous.tools)
        status = server_status(server, admission, connection, *files, record, seen, previous)
        if shared_with := self._shares.shared_with(request.key, server):
            status = status.model_copy(update={"shared_with": shared_with})
        if connection.reason == Reason.WRITE_FAILED:
            return Requeue(status, RETRY_WRITE_SECONDS)
        churn = self._churn.get(request.key)
        return Requeue(status, churn.delay) if churn and churn.delay else Done(status)

    def forget(self, key: Key) -> None:
        self._state.forget_upstream(key.namespace, key.name)
        self._shares.forget(key)
        self._churn.pop(key, None)
        self._refused.discard(key)

    def unfinished(self, resource: McpServer, reason: Reason, message: str) -> Status:
        # After a restart its profiles wait for every server's upstream. One that fails must not keep them waiting.
        if (
            reason == Reason.RECONCILE_FAILED
            and resource.name not in self._state.namespace(resource.namespace).upstreams
        ):
            self._state.set_upstream(resource, NOT_STARTED)
        if reason == Reason.RECONCILE_FAILED:
            self._shares.give_up(resource)
        return unfinished_server_status(resource, reason, message)

    async def _run(
        self,
        server: McpServer,
        admission: Admission,
        restart: str,
        share: HttpTarget | Refusal | None,
        objects: NamespacedObjects,
    ) -> tuple[Versions, IdleStatus]:
        """Starts or stops the server. Returns how gateways reach it, or why they don't."""
        try:
            if stopped := _why_stopped(server, admission):
                await self._runner.stop_server(server, objects)
                for credential, where in credentials_of(server.spec).items() if stopped == NOT_PROBED else ():
                    await read_credential(credential, objects, where)
                return Versions(stopped), IdleStatus()
            if isinstance(share, Refusal):
                await self._runner.stop_server(server, objects)  # it may have had a command before
                return Versions(share), IdleStatus()
            resolved = await resolve(server, objects, self._runner.environment)
            baseline = await Baseline.read(server, objects)
            resolved = replace(resolved, tools=baseline.policy(), restart=restart, share=share)
            return await self._scaler.run(resolved, admission.profiles, baseline.record is not None, objects)
        except ReasonedError as error:
            refusal = Refusal(error.reason, error.message)
            if error.reason in (Reason.UNRESOLVED_REFERENCE, Reason.LOGIN_REQUIRED):
                self._route(server, Versions(refusal))  # also if its pod can't be deleted
                await self._runner.stop_server(server, objects)
            return Versions(refusal), IdleStatus()

    async def _route_last_version(self, server: McpServer, admission: Admission, objects: NamespacedObjects) -> None:
        """After a failure, the version that ran goes on serving. `enabled` and the tool policy still apply to it."""
        if stopped := _why_stopped(server, admission):
            self._route(server, Versions(stopped))
            return
        known = self._state.namespace(server.namespace).upstreams.get(server.name)
        if isinstance(last := known or await self._runner.stored_upstream(server, objects), Upstream):
            self._state.set_upstream(server, last.but(tools=(await Baseline.read(server, objects)).policy()))

    async def _may_promote(
        self, server: McpServer, profiles: list[McpProfile], versions: Versions, objects: NamespacedObjects
    ) -> bool:
        """Whether every gateway has proven the current version beside the previous one, and it needs no approval."""
        candidate = versions.candidate
        report = candidate and self._report(server, profiles, candidate, candidate_key(server.name))
        if not report or report.reason != Reason.CONNECTED or not versions.previous:
            return False
        record = (await Baseline.read(server, objects)).record
        return not needs_approval(server.spec, record, report, self._report(server, profiles, versions.previous))

    def _route(self, server: McpServer, versions: Versions) -> Versions:
        """Tells the gateways. Returns the same versions, with a revision that is already computed where it can."""
        self._state.set_candidate(server, versions.candidate)
        serving = self._state.set_upstream(server, versions.serving)
        return versions if versions.previous else Versions(serving)

    def _report(
        self, server: McpServer, profiles: list[McpProfile], upstream: Upstream, key: str = ""
    ) -> Report | None:
        valid = (profile.name for profile in profiles if not profile.invalid)
        return worst_report([self._runner.report(server, name, upstream, key or server.name) for name in valid])

    def _file_conditions(
        self, server: McpServer, admission: Admission
    ) -> tuple[list[Condition], list[Condition]] | Waiting:
        """Rendered and Drifted from each of its profiles, once they have all handled this generation."""
        known = self._state.namespace(server.namespace)
        rendered, drifted = [], []
        for name in filter(known.plan.profiles.__contains__, server.spec.profiles):
            files = known.files.get(name)
            row = files.rows.get(server.name) if files else None
            current = row and (row.uid, row.generation) == (admission.uid, admission.generation)
            if not files or (name in admission.profiles and not current):
                return Waiting(f"the files of profile {name}")
            drifted.append(files.drifted)
            if row and name in admission.profiles:
                rendered.append(row.rendered)
        return rendered, drifted

    async def _observe(
        self,
        request: ReconcileRequest[McpServer],
        admission: Admission,
        profiles: list[McpProfile],
        versions: Versions,
        idle: IdleStatus,
    ) -> ConnectionStatus | Waiting | Requeue:
        """The connection of the current spec, whichever version serves."""
        key, server, upstream = request.key, request.resource, versions.current
        if isinstance(upstream, Refusal):
            if not versions.previous and (still_routed := self._still_routed(server, upstream)):
                return still_routed
            self._debouncer.forget(key)
            self._refused.add(key)
            return ConnectionStatus(upstream.reason, upstream.message)
        if outage := owner_outage(server, self._state):
            return outage
        if request.heals.reconnected_at != server.status.reconnected_at:
            return CONNECTING
        if profiles and all(profile.invalid for profile in profiles):
            return ConnectionStatus(Reason.GATEWAY_UNAVAILABLE, invalid_profile(profiles[0]).message)

        current = server.status.observed_generation == server.metadata.generation
        earlier = ConnectionStatus.recorded(server.status) if current else None
        last = self._debouncer.last_report(key)
        if candidate := versions.candidate:
            report = self._report(server, profiles, candidate, candidate_key(server.name))
        else:
            report = self._report(server, profiles, upstream)
        report = idle.usable(report)
        if not report or (report.reason == Reason.CONNECTING and not report.preflight):
            # After the operator's own restart, the status stands until the server has had its time to start.
            as_admitted = server.status.profiles == admission.profiles
            ran = earlier and earlier.reason not in (
                Reason.UNRESOLVED_REFERENCE,
                Reason.LOGIN_REQUIRED,
                Reason.NOT_SHARED,
                Reason.RECONCILE_FAILED,
            )
            was_idle = earlier and earlier.reason == Reason.IDLE  # a pod that stops or starts changes the upstream
            standing = earlier if ran and (not last or was_idle) and as_admitted and key not in self._refused else None
            if self._debouncer.awaits_report(key, upstream.startup_timeout_ms / 1000 if standing else 0):
                return standing or Waiting(FIRST_REPORT)
            return CONNECTING

        self._refused.discard(key)
        report = self._debouncer.steady(key, report)
        connection = await self._record_tools(request, report, upstream)
        if not connection:
            return Requeue()
        connection = idle.describe(connection)
        if admission.refusal:
            return ConnectionStatus(admission.refusal.reason, admission.refusal.message)
        return connection.after(earlier) if earlier and (not last or last.revision == report.revision) else connection

    def _still_routed(self, server: McpServer, refusal: Refusal) -> ConnectionStatus | Waiting | None:
        """A status that says Disabled must mean that every gateway has been told."""
        for name, routed in self._state.namespace(server.namespace).routed.items():
            if server.name in routed.names:
                if not routed.stuck:
                    return Waiting(f"the gateway of profile {name} to drop the server")
                stuck = f"The gateway of profile {name} can't be told, and may still serve it. See that profile."
                return ConnectionStatus(Reason.GATEWAY_UNAVAILABLE, f"{refusal.message} {stuck}")
        return None

    async def _record_tools(
        self, request: ReconcileRequest[McpServer], report: Report, upstream: Upstream
    ) -> ConnectionStatus | None:
        """Stores the tool list. None if that changes what the gateway may serve, so it must be configured first."""
        if report.tools is not None:
            baseline, churn = await Baseline.read(request.resource, request.objects), self._churn.get(request.key)
            try:
                if churn := await baseline.follow(report.tools, self._context.events, churn):
                    self._churn[request.key] = churn
            except ReasonedError as error:
                return ConnectionStatus(error.reason, error.message)
            if baseline.policy() != upstream.tools:
                return None
        return ConnectionStatus.reported(report)

    async def announce(self, request: ReconcileRequest[McpServer], status: Status) -> None:
        """A server that simply comes up gets no Event."""
        server, events = request.resource, self._context.events
        earlier, connected = ConnectionStatus.recorded(server.status), status.condition(ConditionType.CONNECTED)
        connection = ConnectionStatus(connected.reason, connected.message) if connected else CONNECTING
        if connection.failed and (not earlier or earlier.reason != connection.reason):
            await events.warning(server, connection.reason, connection.message)
        if connection.connected and earlier and earlier.failed:
            await events.normal(server, Reason.CONNECTED, "The server is connected again.")

        before, now = (s.condition(ConditionType.TOOLS_DRIFTED) for s in (server.status, status))
        if now and now.holds and (not before or before.message != now.message):
            await events.warning(server, now.reason, now.message)

        report = self._debouncer.last_report(request.key)
        if report and report.challenge:
            await events.warning(server, Reason.LOGIN_REQUIRED, report.challenge, occasion=report.challenge)
        if report and report.command_split:
            message = "spec.command holds a whole command line, which was split. Move its arguments to spec.args."
            await events.normal(server, "CommandSplit", message, occasion=server.spec.command)
        is_new_spec = server.status.observed_generation != server.metadata.generation
        if is_new_spec and (fields := literal_credentials(server.spec)):
            where = ", ".join(f"spec.{field}" for field in fields)
            message = f"{where}: this looks like a credential. Put it in a Secret, and refer to it as cred:SECRET/KEY."
            await events.warning(server, "LiteralCredential", message, occasion=where)


def _why_stopped(server: McpServer, admission: Admission) -> Refusal | None:
    refusal = admission.refusal if server.invalid or not admission.profiles else None
    return refusal or (None if server.spec.enabled else DISABLED) or (NOT_PROBED if server.spec.in_agent else None)


def _restart_time(server: McpServer, profiles: list[McpProfile]) -> str:
    """The last `reconnect` that applies to the server. One that a profile got before the server joined it doesn't."""
    status = server.status
    given = (profile.status.reconnected_at for profile in profiles if profile.name in status.profiles)
    return max([status.reconnected_at, *(time for time in given if time > status.observed_profile_reconnect)])
