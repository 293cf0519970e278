"""The step for one McpServer: heal, run it, follow its tools, and say how it fares."""

from dataclasses import replace

from mcp_operator.api.base import Condition, Status
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.credentials import literal_credentials
from mcp_operator.api.secret_usage import credentials_of
from mcp_operator.api.server import McpServer, McpServerStatus
from mcp_operator.contract.config import Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.baselines import Baseline
from mcp_operator.controller.context import ControllerContext, Key
from mcp_operator.controller.heal.healer import Healer
from mcp_operator.controller.resolve import read_credential, resolve
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.state import StateStore
from mcp_operator.controller.status.connection import CONNECTING, ConnectionStatus
from mcp_operator.controller.status.debounce import StatusDebouncer
from mcp_operator.controller.status.server import server_status
from mcp_operator.controller.status.write import write_status
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import Admission, Refusal

DISABLED = Refusal(Reason.DISABLED, "Disabled by spec.enabled.")
NOT_PROBED = Refusal(Reason.NOT_PROBED, "The agent opens this server itself (runIn: Agent), so it isn't probed.")

RECOUNT_SECONDS = 0.5
RETRY_WRITE_SECONDS = 10


class ServerReconciler:
    def __init__(
        self, context: ControllerContext, memory: StateStore, runner: Runner, healer: Healer, debouncer: StatusDebouncer
    ) -> None:
        self._context = context
        self._memory = memory
        self._runner = runner
        self._healer = healer
        self._debouncer = debouncer

    async def __call__(self, key: Key) -> None:
        context, known = self._context, self._memory[key.namespace]
        if key.step == "profile":  # it has waited its turn
            context.enqueue(key)
            return
        server, admission = context.servers.get(key.namespace, key.name), known.plan.admissions.get(key.name)
        with context.reference_cache.reading(key, key.namespace) as objects:
            if not server or not admission:
                known.upstreams_by_server.pop(key.name, None)
                self._debouncer.forget(key)
                return
            if (admission.uid, admission.generation) != (server.metadata.uid, server.metadata.generation):
                return  # the namespace step wakes it again

            upstream_state = await self._wire(server, admission, objects)
            files = self._file_conditions(server, admission)
            if files is None:
                return  # the profile step wakes it again
            server, heals = await self._healer.handle(server, context.servers, objects)
            connection = await self._observe(key, server, admission, upstream_state, heals, objects)
            if connection is None:
                return  # a report wakes it again, or the end of our patience
            record = (await Baseline.read(server, objects)).record

        status = server_status(server, heals, admission, connection, *files, record)
        if status != server.status:
            await self._announce(key, server, status, connection)
            await write_status(context.kube, context.servers, server, status)
            for profile in server.spec.profiles:
                context.enqueue_profile_behind_servers(key.namespace, profile, RECOUNT_SECONDS)
        await self._healer.clear(server, context.servers)

    async def _wire(self, server: McpServer, admission: Admission, objects: NamespacedObjects) -> Upstream | Refusal:
        """Works out how gateways reach the server, or why they don't, and tells its profiles of a change."""
        try:
            upstream_state = await self._start(server, admission, objects)
        except ReasonedError as error:
            upstream_state = Refusal(error.reason, error.message)
            if error.reason == Reason.UNRESOLVED_REFERENCE:
                await self._runner.stop_server(server, objects)
        upstreams_by_server = self._memory[server.namespace].upstreams_by_server
        if upstreams_by_server.get(server.name) != upstream_state:
            # Servers that are new to this process come by the thousand. A change to a running one never waits.
            context = self._context
            enqueue = (
                context.enqueue_profile
                if server.name in upstreams_by_server
                else context.enqueue_profile_behind_servers
            )
            upstreams_by_server[server.name] = upstream_state
            for profile in admission.profiles:
                enqueue(server.namespace, profile)
        return upstreams_by_server[server.name]

    async def _start(self, server: McpServer, admission: Admission, objects: NamespacedObjects) -> Upstream | Refusal:
        spec = server.spec
        refusal = admission.refusal if server.invalid or not admission.profiles else None
        if idle := refusal or (None if spec.enabled else DISABLED) or (NOT_PROBED if spec.in_agent else None):
            await self._runner.stop_server(server, objects)
            for credential, where in credentials_of(spec).items() if idle == NOT_PROBED else ():
                await read_credential(credential, objects, where)
            return idle
        resolved = await resolve(server, objects, self._runner.environment)
        policy = (await Baseline.read(server, objects)).policy()
        profiles = filter(None, (self._context.profiles.get(server.namespace, name) for name in admission.profiles))
        restart = max([server.status.reconnected_at, *(profile.status.reconnected_at for profile in profiles)])
        return await self._runner.run_server(replace(resolved, tools=policy, restart=restart), objects)

    def _file_conditions(
        self, server: McpServer, admission: Admission
    ) -> tuple[list[Condition], list[Condition]] | None:
        """Rendered and Drifted from each profile, or None if one of them hasn't judged this generation yet."""
        known = self._memory[server.namespace]
        rendered, drifted = [], []
        for name in filter(known.plan.profiles.__contains__, server.spec.profiles):
            profile = known.profiles.get(name)
            if not profile or not profile.files:
                return None
            drifted.append(profile.files.drifted)
            if name in admission.profiles:
                judged = profile.rendered.get(server.name)
                if not judged or judged[:2] != (admission.uid, admission.generation):
                    return None
                rendered.append(judged[2])
        return rendered, drifted

    async def _observe(
        self,
        key: Key,
        server: McpServer,
        admission: Admission,
        upstream_state: Upstream | Refusal,
        heals: Status,
        objects: NamespacedObjects,
    ) -> ConnectionStatus | None:
        """None when there is nothing to say yet."""
        current = server.status.observed_generation == server.metadata.generation
        earlier = ConnectionStatus.recorded(server.status) if current else None
        if isinstance(upstream_state, Refusal):
            self._debouncer.forget(key)
            return ConnectionStatus(upstream_state.reason, upstream_state.message)
        if heals.reconnected_at != server.status.reconnected_at:
            return CONNECTING

        last, report = self._debouncer.last_report(key), self._worst_report(server, admission, upstream_state)
        if not report or (report.reason == Reason.CONNECTING and not report.preflight):
            # After the operator's own restart, the status stands until the server has had its time to start.
            as_admitted = server.status.profiles == admission.profiles
            restarted = earlier and not last and as_admitted and earlier.reason != Reason.UNRESOLVED_REFERENCE
            if self._debouncer.waits_for(key, upstream_state.startup_timeout_ms / 1000 if restarted else 0):
                return earlier if restarted else None
            return CONNECTING
        self._debouncer.arrived(key)
        report = self._debouncer.steady(key, report)
        connection = await self._with_tools(server, report, upstream_state, objects)
        if connection and admission.refusal:
            return ConnectionStatus(admission.refusal.reason, admission.refusal.message)
        if connection and earlier and (not last or last.revision == report.revision):
            return connection.after(earlier)
        return connection

    def _worst_report(self, server: McpServer, admission: Admission, upstream: Upstream) -> Report | None:
        reports = [self._runner.report(server, profile, upstream) for profile in admission.profiles]
        failed = (r for r in reports if r and r.reason not in (Reason.CONNECTED, Reason.CONNECTING))
        unfinished = (r for r in reports if not r or r.reason != Reason.CONNECTED)
        return next(failed, None) or next(unfinished, reports[0])

    async def _with_tools(
        self, server: McpServer, report: Report, upstream: Upstream, objects: NamespacedObjects
    ) -> ConnectionStatus | None:
        """Takes in the tool list. None if that changes what the gateway may serve, which it has yet to hear."""
        if report.tools is not None:
            baseline = await Baseline.read(server, objects)
            try:
                await baseline.follow(report.tools, self._context.events)
            except ReasonedError as error:
                self._context.enqueue_server(server.namespace, server.name, RETRY_WRITE_SECONDS)
                return ConnectionStatus(error.reason, error.message)
            if baseline.policy() != upstream.tools:
                self._context.enqueue_server(server.namespace, server.name)
                return None
        return ConnectionStatus.reported(report)

    async def _announce(
        self, key: Key, server: McpServer, status: McpServerStatus, connection: ConnectionStatus
    ) -> None:
        """Events for what is new in this status. A server that simply comes up draws none."""
        events, earlier = self._context.events, ConnectionStatus.recorded(server.status)
        if connection.failed and (not earlier or earlier.reason != connection.reason):
            await events.warning(server, connection.reason, connection.message)
        if connection.connected and earlier and earlier.failed:
            await events.normal(server, Reason.CONNECTED, "The server is connected again.")

        before, now = (s.condition(ConditionType.TOOLS_DRIFTED) for s in (server.status, status))
        if now and now.holds and (not before or before.message != now.message):
            await events.warning(server, now.reason, now.message)

        report = self._debouncer.last_report(key)
        if report and report.command_split:
            message = "spec.command holds a whole command line, which was split. Move its arguments to spec.args."
            await events.normal(server, "CommandSplit", message, occasion=server.spec.command)
        is_new_spec = server.status.observed_generation != server.metadata.generation
        if is_new_spec and (fields := literal_credentials(server.spec)):
            where = ", ".join(f"spec.{field}" for field in fields)
            message = f"{where}: this looks like a credential. Put it in a Secret, and refer to it as cred:SECRET/KEY."
            await events.warning(server, "LiteralCredential", message, occasion=where)
