"""Judge a profile's files, then write them, leave them, or heal them."""

from collections.abc import Mapping
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.base import Condition
from mcp_operator.api.heal import HealMode
from mcp_operator.api.profile import Drift, McpProfile
from mcp_operator.controller.context import ControllerContext
from mcp_operator.controller.files import verdicts
from mcp_operator.controller.files.backups import back_up
from mcp_operator.controller.files.config_map import ConfigMapTarget
from mcp_operator.controller.files.disk import DiskPaths, FolderTarget
from mcp_operator.controller.files.target import DriftFinding, examine
from mcp_operator.controller.heal.receipts import has_receipt
from mcp_operator.controller.state import FilesOutcome, LoadedLayer, ProfileState, StateStore
from mcp_operator.kube.client import ApiError
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.kube.reference_cache import NamespacedObjects
from mcp_operator.plan.namespace import ProfilePlan
from mcp_operator.render.files import RenderedFile, render_files

RETRY_WRITE_SECONDS = 3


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


class FileReconciler:
    def __init__(self, context: ControllerContext, memory: StateStore, disk: DiskPaths) -> None:
        self._context = context
        self._memory = memory
        self._disk = disk

    def memory_of(self, profile: McpProfile) -> ProfileState:
        profiles = self._memory[profile.namespace].profiles
        if profile.name not in profiles or profiles[profile.name].uid != profile.metadata.uid:
            profiles[profile.name] = ProfileState(profile.metadata.uid)
        return profiles[profile.name]

    async def keep(self, profile: McpProfile, objects: NamespacedObjects) -> FilesOutcome:
        """Brings the files up to date if that is allowed, and wakes the servers whose conditions that changes."""
        known = self.memory_of(profile)
        async with known.lock:
            seen = await self._inspect(profile, objects)
            try:
                files = await self._follow_policy(seen, objects)
            except (ApiError, OSError) as error:
                if isinstance(error, ApiError) and error.transient:
                    raise
                cause = error.message if isinstance(error, ApiError) else f"{error.strerror} in the --files folder"
                files = self._unwritten(profile, seen.drift, verdicts.write_failed(profile, cause))
                self._context.enqueue_profile(profile.namespace, profile.name, RETRY_WRITE_SECONDS)
            self._remember(known, files, seen.plan, seen.wanted)
            return files

    async def heal(
        self, profile: McpProfile, mode: HealMode, receipt: str, objects: NamespacedObjects, *, always: bool
    ) -> str:
        """Says what was done, if anything. Unless `always`, `forget` leaves files alone that aren't drifted."""
        async with self.memory_of(profile).lock:
            seen = await self._inspect(profile, objects)
            self._context.enqueue_profile(profile.namespace, profile.name)
            if has_receipt(seen.config_map.found, receipt):
                return f"The files of profile {profile.name} were healed."
            if mode == HealMode.OVERWRITE and (seen.drift or seen.config_map.forgotten):
                return await self._overwrite(seen, objects, receipt)
            if mode == HealMode.FORGET and (seen.drift or always):
                await seen.config_map.forget(receipt)
                return f"The files of profile {profile.name} are left as they are, and won't be written again."
            return ""

    async def _inspect(self, profile: McpProfile, objects: NamespacedObjects) -> Inspection:
        found = await objects.get(CONFIG_MAPS, names.files_config_map(profile.name))
        namespace = self._memory[profile.namespace]
        plan = namespace.plan.profiles.get(profile.name)
        if not plan or plan.site.profile.metadata.uid != profile.metadata.uid:
            raise ApiError(409, f"profile {profile.name} is not planned yet")
        hand_written = namespace.hand_written[profile.name]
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
        if not seen.config_map.found and self._last_written(profile)[0]:
            message = f"The ConfigMap {seen.config_map.name} was deleted, and is made again."
            await events.warning(profile, "Recreated", message)

        fault = seen.hand_written.fault
        if seen.drift and profile.spec.drift_policy == "Overwrite" and not fault:
            await events.warning(profile, "Healed", f"driftPolicy: {await self._overwrite(seen, objects)}")
        elif seen.drift or fault:
            if not seen.config_map.found:  # no text is at stake, and new agent pods can't start without it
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
        changed = await seen.config_map.write(seen.wanted, receipt)
        last_revision, _ = self._last_written(seen.profile)
        known = self.memory_of(seen.profile)
        crashed_after_writing = not known.files and last_revision != _revision(seen.wanted)
        if last_revision and (changed or crashed_after_writing):
            known.agents_behind = True

    def _last_written(self, profile: McpProfile) -> tuple[str, tuple[str, ...]]:
        files = self.memory_of(profile).files
        return (files.revision, files.with_rows) if files else (profile.status.revision, profile.status.files_with_rows)

    def _unwritten(self, profile: McpProfile, drift: Drift | None, rendered: Condition) -> FilesOutcome:
        drift = drift or Drift(reason="ok" if self._last_written(profile)[0] else "absent")
        return FilesOutcome(rendered, verdicts.drifted(profile, drift, rendered), drift, *self._last_written(profile))

    def _remember(
        self, known: ProfileState, files: FilesOutcome, plan: ProfilePlan, wanted: Mapping[str, RenderedFile]
    ) -> None:
        namespace = plan.site.profile.namespace
        if files.rendered.holds:
            known.written_rows = {row.server_name: row for row in plan.rows}
        elif known.written_rows is None:
            known.written_rows = verdicts.rows_written_earlier(plan, self._context.servers.in_namespace(namespace))
        rendered = verdicts.per_server(plan, wanted, files.rendered, known.written_rows)

        if not known.files or known.files.drifted != files.drifted:
            woken = [*rendered, *plan.refused]
        else:
            woken = [name for name, judged in rendered.items() if known.rendered.get(name) != judged]
            woken += set(plan.refused).difference(known.refused)
        for name in woken:
            self._context.enqueue_server(namespace, name)
        known.files, known.rendered, known.refused = files, rendered, plan.refused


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
