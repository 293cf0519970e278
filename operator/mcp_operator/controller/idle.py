"""The operator's side of `idleTimeout`: when a server sleeps and wakes. contract/idle.py describes the steps.

The Secret `<server>-mcp-idle` holds the current sleep and the snapshot, so both outlast the operator and the gateways.
"""

import hashlib
import secrets
from collections.abc import Sequence
from dataclasses import dataclass, replace

from mcp_operator.api import names
from mcp_operator.api.conditions import ConditionType, Reason
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import UNPACK_ERRORS, Config, ToolPolicy, Upstream
from mcp_operator.contract.idle import MAX_SNAPSHOT_BYTES, IdleConfig, IdleState
from mcp_operator.contract.report import Report
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.ownership import owned_by
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.runner import Runner
from mcp_operator.controller.runtime.versions import Versions
from mcp_operator.controller.status.connection import ConnectionStatus
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.data import encode_data, is_own, secret_data
from mcp_operator.kube.kinds import SECRETS
from mcp_operator.kube.reference_cache import NamespacedObjects

RECORD_KEY = "idle.json.gz"
TOO_LARGE = f"Its lists take more than {MAX_SNAPSHOT_BYTES // 1024} KiB when compressed, so a gateway can't keep them."


class IdleRecord(Config):
    """What is stored when a server goes to sleep. It stays after waking, with no `sleep`."""

    version: str  # the spec and the referenced values that were proven
    sleep: str
    snapshot: str
    connected: Report  # the last one, with only the tools that have a problem


@dataclass(frozen=True, repr=False)
class IdleStatus:
    """What the status needs to describe an idle server."""

    proven: Report | None = None  # the current spec's report from before it slept

    def usable(self, report: Report | None) -> Report | None:
        """For the status. A gateway that is still idle says nothing about a spec that has changed since."""
        if not report or (report.reason == Reason.IDLE and not self.proven):
            return None
        return report.model_copy(update={"idle": None}) if report.idle else report

    def describe(self, connection: ConnectionStatus) -> ConnectionStatus:
        """An idle server keeps what its last handshake said."""
        if connection.reason != Reason.IDLE or not self.proven:
            return connection
        return replace(ConnectionStatus.reported(self.proven), reason=Reason.IDLE, message=connection.message)


class IdleScaler:
    """Runs servers through the runner, and stops those from which every gateway has disconnected."""

    def __init__(self, context: ControllerContext, runner: Runner) -> None:
        self._state = context.state
        self._events = context.events
        self._runner = runner

    async def run(
        self, resolved: ResolvedServer, profiles: Sequence[str], has_baseline: bool, objects: NamespacedObjects
    ) -> tuple[Versions, IdleStatus]:
        """Without a baseline the server must run, as only a real listing may become one."""
        server = resolved.server
        if not (seconds := server.spec.idle_seconds):
            await self._forget(server, objects)
            return await self._runner.run_server(resolved, objects), IdleStatus()
        record, version = await _read(server, objects), _version(resolved)
        is_proven = bool(record and record.version == version and has_baseline)
        reports = [report for profile in profiles for report in self._runner.replica_reports(server, profile)]
        running = _should_run(record.sleep, reports) if record and is_proven else True
        versions = await self._runner.run_server(replace(resolved, running=running), objects)
        if not isinstance(serving := versions.serving, Upstream):
            return versions, IdleStatus()

        if record and record.sleep:
            if running and self._runner.may_connect(server, serving):
                record = record.model_copy(update={"sleep": ""})
                await _save(server, record, objects)
        elif has_baseline and not versions.previous:
            slept = await self._new_sleep(server, serving, version, reports)
            if slept and await self._store_sleep(server, slept, objects):
                record, is_proven = slept, True

        idle = IdleConfig(timeout_seconds=seconds)
        if record and (record.sleep or is_proven):
            idle = IdleConfig(timeout_seconds=seconds, sleep=record.sleep, snapshot=record.snapshot)
        if versions.previous:
            return replace(versions, previous=serving.but(idle=idle)), IdleStatus()
        return Versions(serving.but(idle=idle)), IdleStatus(record.connected if record and is_proven else None)

    async def _new_sleep(
        self, server: McpServer, serving: Upstream, version: str, reports: list[Report | None]
    ) -> IdleRecord | None:
        """A new sleep, if the status shows this spec as connected, and no replica of any gateway uses it."""
        connected = server.status.condition(ConditionType.CONNECTED)
        if not (connected and connected.holds and server.status.observed_generation == server.metadata.generation):
            return None
        current = [each.idle if each and each.revision == serving.revision else None for each in reports]
        states = {each.state if each else None for each in current}
        if IdleState.TOO_LARGE in states:
            await self._stays_awake(server, TOO_LARGE)
        if states != {IdleState.UNUSED} or not (first := reports[0]) or not first.idle:
            return None
        invalid = tuple(tool.model_copy(update={"definition": {}}) for tool in first.tools or () if tool.problem)
        last = first.model_copy(update={"tools": invalid, "idle": None})
        return IdleRecord(version=version, sleep=secrets.token_hex(8), snapshot=first.idle.snapshot, connected=last)

    async def _store_sleep(self, server: McpServer, record: IdleRecord, objects: NamespacedObjects) -> bool:
        name = names.idle_secret(server.name)
        if (found := await objects.get(SECRETS, name)) and not is_own(found):
            await self._stays_awake(server, f"The Secret {name} isn't the operator's. Rename or delete it.")
            return False
        try:
            await _save(server, record, objects)
        except ApiError as error:
            if error.transient:
                raise
            await self._stays_awake(server, f"Can't write the Secret {name}: {error.message}")
            return False
        return True

    async def _stays_awake(self, server: McpServer, why: str) -> None:
        await self._events.warning(server, "StaysAwake", f"It is unused, and keeps running. {why}", occasion=why)

    async def _forget(self, server: McpServer, objects: NamespacedObjects) -> None:
        """Only a server that is known to have had an idleTimeout is looked at, which spares the others a request."""
        known = self._state.namespace(server.namespace).upstreams.get(server.name)
        connected = server.status.condition(ConditionType.CONNECTED)
        if (isinstance(known, Upstream) and known.idle) or (connected and connected.reason == Reason.IDLE):
            found = await objects.get(SECRETS, names.idle_secret(server.name))
            if found and is_own(found):
                await objects.delete(SECRETS, found)


def _should_run(sleep: str, reports: list[Report | None]) -> bool | None:
    """None leaves the pod as it is, until every replica has answered."""
    answers = [report.idle for report in reports if report]
    if not sleep or any(not answer or (answer.state, answer.sleep) == (IdleState.WANTED, sleep) for answer in answers):
        return True
    asleep = sum(1 for answer in answers if answer and (answer.state, answer.sleep) == (IdleState.ASLEEP, sleep))
    return False if reports and asleep == len(reports) else None


def _version(resolved: ResolvedServer) -> str:
    """Changes with the spec, a referenced value or a `reconnect`, and not with an approval of tools."""
    server = resolved.server
    targets = resolved.stdio_target(), resolved.http_target()
    revisions = [resolved.upstream(target).but(tools=ToolPolicy()).revision for target in targets]
    return hashlib.sha256(f"{server.metadata.uid} {server.metadata.generation} {revisions}".encode()).hexdigest()


async def _read(server: McpServer, objects: NamespacedObjects) -> IdleRecord | None:
    found = await objects.get(SECRETS, names.idle_secret(server.name))
    try:
        return IdleRecord.unpack(secret_data(found).get(RECORD_KEY, b"")) if found and is_own(found) else None
    except UNPACK_ERRORS:
        return None


async def _save(server: McpServer, record: IdleRecord, objects: NamespacedObjects) -> None:
    name = names.idle_secret(server.name)
    found = await objects.get(SECRETS, name)
    wanted = {"metadata": owned_by(server, name, "idle", found), "data": encode_data({RECORD_KEY: record.pack()})}
    await objects.save(SECRETS, found, wanted)
