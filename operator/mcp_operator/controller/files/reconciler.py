"""Checks a profile's files for drift, and then writes them, leaves them, or heals them."""

import asyncio
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from mcp_operator.api import names
from mcp_operator.api.base import Condition
from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.api.profile import Drift, McpProfile
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.files import verdicts
from mcp_operator.controller.files.backups import back_up
from mcp_operator.controller.files.config_map import ConfigMapTarget
from mcp_operator.controller.files.disk import DiskPaths, FolderTarget
from mcp_operator.controller.files.target import DriftFinding, examine
from mcp_operator.controller.heal.receipts import has_receipt
from mcp_operator.controller.state import FilesOutcome, LoadedLayer
from mcp_operator.kube.client import ApiError, StaleReadError
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import ProfilePlan, Refusal, invalid_profile
from mcp_operator.plan.rows import Row
from mcp_operator.render.drift import files_digest
from mcp_operator.render.files import RenderedFile, render_files


@dataclass
class _FilesHistory:
    """What has been written for one profile since the operator started."""

    uid: str
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)  # a server's heal writes the files too
    outcome: FilesOutcome | None = None
    written_rows: dict[str, Row] | None = None  # by serverName
    rewrites: int = 0


@dataclass(frozen=True)
class Inspection:
    """A profile's files as they should be and as they are, at one moment."""

    profile: McpProfile
    plan: ProfilePlan
    hand_written: LoadedLayer
    wanted: Mapping[str, RenderedFile]
    config_map: ConfigMapTarget
    folder: FolderTarget | None
    findings: list[DriftFinding]

    @property
    def drift(self) -> Drift | None:
        return next((drift for finding in self.findings for drift in finding.drifted.values()), None)

    @property
    def digest(self) -> str:
        return files_digest(self.config_map.contents, self.config_map.forgotten, self.drift)


class FileReconciler:
    """A step of the profile's reconcile, and of a heal. It has no key in the work queue."""

    def __init__(self, context: ControllerContext, disk: DiskPaths) -> None:
        self._context = context
        self._state = context.state
        self._disk = disk
        self._histories: dict[tuple[str, str], _FilesHistory] = {}

    async def reconcile(self, profile: McpProfile, objects: NamespacedObjects) -> FilesOutcome:
        """Brings the files up to date if that is allowed, and stores the outcome."""
        async with self._history(profile).lock:
            seen = await self._inspect(profile, objects)
            try:
                files = await self._follow_policy(seen, objects)
            except (ApiError, OSError) as error:
                if isinstance(error, ApiError) and error.transient:
                    raise
                cause = error.message if isinstance(error, ApiError) else f"{error.strerror} in the --files folder"
                files = self._unwritten(profile, seen.drift, verdicts.write_failed(profile, cause))
            return self._store(profile, files, seen.plan, seen.wanted)

    def hold(self, profile: McpProfile, plan: ProfilePlan, refusal: Refusal) -> None:
        """Stores that the files aren't written, without looking at them."""
        self._store(profile, self._unwritten(profile, profile.status.drift, verdicts.refused(refusal)), plan, {})

    async def heal(
        self, profile: McpProfile, heal: Heal, receipt: str, objects: NamespacedObjects, *, always: bool
    ) -> str:
        """Says what was done, if anything. Unless `always`, `forget` leaves files alone that aren't drifted."""
        if profile.invalid:
            raise ReasonedError(Reason.INVALID_INPUT, invalid_profile(profile).message)
        async with self._history(profile).lock:
            seen = await self._inspect(profile, objects)
            if has_receipt(seen.config_map.found, receipt):
                return f"The files of profile {profile.name} were healed."
            if heal.reviewed_files and heal.reviewed_files != seen.digest:
                message = "The files have changed since they were reviewed, so nothing was done. Review them again."
                raise ReasonedError(Reason.DRIFT_DETECTED, message)
            if heal.mode == HealMode.OVERWRITE and (seen.drift or seen.config_map.forgotten):
                if fault := seen.hand_written.fault:  # files rendered without that layer would lose its overrides
                    raise ReasonedError(fault.reason, f"Nothing was overwritten. {fault.message}")
                done = await self._overwrite(seen, objects, receipt)
            elif heal.mode == HealMode.FORGET and (seen.drift or always):
                await seen.config_map.forget(receipt)
                done = f"The files of profile {profile.name} are left as they are, and won't be written again."
            else:
                return ""
            self._state.outputs_changed(profile.namespace, profile.name)
            return done

    def rewrites(self, profile: McpProfile) -> int:
        """How often the ConfigMap's files have been replaced since the operator started."""
        return self._history(profile).rewrites

    def forget(self, namespace: str, profile: str) -> None:
        self._histories.pop((namespace, profile), None)
        self._state.forget_files(namespace, profile)

    def _history(self, profile: McpProfile) -> _FilesHistory:
        key = profile.namespace, profile.name
        if key not in self._histories or self._histories[key].uid != profile.metadata.uid:
            self._histories[key] = _FilesHistory(profile.metadata.uid)
        return self._histories[key]

    async def _inspect(self, profile: McpProfile, objects: NamespacedObjects) -> Inspection:
        found = await objects.get(CONFIG_MAPS, names.files_config_map(profile.name))
        namespace = self._state.namespace(profile.namespace)
        plan = namespace.plan.profiles.get(profile.name)
        if not plan or plan.context.profile.metadata.uid != profile.metadata.uid or plan.context.profile.invalid:
            raise StaleReadError(f"profile {profile.name} has changed")
        hand_written = namespace.layers[profile.name]
        wanted = render_files(plan, hand_written.layer)
        _, with_rows = self._last_written(profile)

        config_map = ConfigMapTarget(profile, found, objects)
        findings = [examine(config_map, wanted, with_rows if found else ())]
        folder = None
        if path := self._disk.folders.get((profile.namespace, profile.name)):
            folder = FolderTarget(path)
            findings.append(examine(folder, wanted, () if folder.fault else with_rows))
        return Inspection(profile, plan, hand_written, wanted, config_map, folder, findings)

    async def _follow_policy(self, seen: Inspection, objects: NamespacedObjects) -> FilesOutcome:
        profile, events = seen.profile, self._context.events
        if seen.config_map.forgotten:
            return self._unwritten(profile, seen.drift, verdicts.forgotten(profile))

        fault = seen.hand_written.fault
        if seen.drift and profile.spec.drift_policy == "Overwrite" and not fault:
            await events.warning(profile, "Healed", f"driftPolicy: {await self._overwrite(seen, objects)}")
        elif seen.drift or fault:
            if not seen.config_map.found:  # no edit can be lost, and new agent pods can't start without it
                await self._write_config_map(seen)
            elif seen.findings[0].drifted:
                await seen.config_map.release()
            why = verdicts.refused(fault) if fault else verdicts.frozen(profile)
            return self._unwritten(profile, seen.drift, why)
        else:
            await self._write(seen)
        return _written(seen)

    async def _overwrite(self, seen: Inspection, objects: NamespacedObjects, receipt: str = "") -> str:
        backups = [await back_up(seen.profile, finding.edits, objects) for finding in seen.findings if finding.edits]
        await self._write(seen, receipt)
        saved = f" What was replaced is in the Secret {' and '.join(backups)}." if backups else ""
        return f"The files of profile {seen.profile.name} were rewritten.{saved}"

    async def _write(self, seen: Inspection, receipt: str = "") -> None:
        """The ConfigMap carries a heal's receipt, so then it goes last. Otherwise a full disk must not hold it up."""
        if not receipt:
            await self._write_config_map(seen)
        if seen.folder:
            self._context.kube.before_write()
            seen.folder.write(seen.wanted)
        if receipt:
            await self._write_config_map(seen, receipt)

    async def _write_config_map(self, seen: Inspection, receipt: str = "") -> None:
        if await seen.config_map.write(seen.wanted, receipt):
            self._history(seen.profile).rewrites += 1
        if not seen.config_map.found and self._last_written(seen.profile)[0]:
            message = f"The ConfigMap {seen.config_map.name} was deleted, and has been created again."
            await self._context.events.warning(seen.profile, "Recreated", message)

    def _last_written(self, profile: McpProfile) -> tuple[str, tuple[str, ...]]:
        files = self._history(profile).outcome
        return (files.revision, files.with_rows) if files else (profile.status.revision, profile.status.files_with_rows)

    def _unwritten(self, profile: McpProfile, drift: Drift | None, rendered: Condition) -> FilesOutcome:
        drift = drift or Drift(reason="ok" if self._last_written(profile)[0] else "absent")
        return FilesOutcome(rendered, verdicts.drifted(profile, drift, rendered), drift, *self._last_written(profile))

    def _store(
        self, profile: McpProfile, files: FilesOutcome, plan: ProfilePlan, wanted: Mapping[str, RenderedFile]
    ) -> FilesOutcome:
        history = self._history(profile)
        if files.rendered.holds:
            history.written_rows = {row.server_name: row for row in plan.rows}
        elif history.written_rows is None:
            history.written_rows = verdicts.rows_written_earlier(
                plan, self._state.servers.in_namespace(profile.namespace)
            )
        rows = verdicts.per_server(plan, wanted, files.rendered, history.written_rows)
        history.outcome = replace(files, rows=rows, refused=plan.refused)
        self._state.set_files(profile, history.outcome)
        return history.outcome


def _written(seen: Inspection) -> FilesOutcome:
    rendered = verdicts.RENDERED
    with_rows = [f.target.label(name) for f in seen.findings for name, file in seen.wanted.items() if file.has_rows]
    drift = Drift(reason="ok")
    return FilesOutcome(
        rendered, verdicts.drifted(seen.profile, drift, rendered), drift, _revision(seen.wanted), (*with_rows,)
    )


def _revision(files: Mapping[str, RenderedFile]) -> str:
    """With one format this is the file's own rev, which people can compare by eye."""
    revs = [file.rev for _, file in sorted(files.items())]
    return revs[0] if len(revs) == 1 else names.short_hash(" ".join(revs), 64)
