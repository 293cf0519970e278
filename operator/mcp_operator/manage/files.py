"""A profile's files as they are, against what the operator would write if it were allowed to."""

import secrets
from collections.abc import Mapping
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.conditions import ConditionType, Reason, ReasonedError
from mcp_operator.api.heal import Heal, HealMode
from mcp_operator.api.profile import McpProfile, Verdict
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.data import config_map_data
from mcp_operator.kube.kinds import CONFIG_MAPS
from mcp_operator.manage.errors import ManageError
from mcp_operator.manage.heal import Healed, HealRefusedError, heal
from mcp_operator.manage.pods import gateway_url
from mcp_operator.manage.resources import read_hand_written, read_profile, read_servers
from mcp_operator.manage.text import diff_lines
from mcp_operator.plan.namespace import plan_namespace
from mcp_operator.redaction.config_text import bare, mask_lines
from mcp_operator.render.drift import detect_drift, files_digest
from mcp_operator.render.files import RenderedFile, profile_context, render_files, row_size
from mcp_operator.render.handwritten import Layer

NO_LAST_NEWLINE = "\\ No newline at end of file"


@dataclass(frozen=True)
class FileDiff:
    name: str
    verdict: Verdict  # `ok` with lines: nobody edited this one, but it is out of date
    lines: tuple[str, ...]  # a unified diff's hunks: `-` is what a heal takes away, and `+` what it writes


@dataclass(frozen=True)
class ProfileDiff:
    profile: McpProfile
    files: tuple[FileDiff, ...]  # only those that differ or are drifted
    forgotten: bool
    notes: tuple[str, ...]
    digest: str  # names the files that were compared, for `heal_reviewed_files`


@dataclass(frozen=True)
class StoredFiles:
    """What a profile's ConfigMap holds."""

    contents: Mapping[str, bytes]
    annotations: Mapping[str, str]
    digest: str

    @property
    def forgotten(self) -> bool:
        return names.FORGOTTEN in self.annotations


async def read_files(kube: KubeClient, profile: McpProfile) -> StoredFiles:
    config_map = await kube.get(CONFIG_MAPS, profile.namespace, names.files_config_map(profile.name))
    contents = config_map_data(config_map)
    annotations = config_map["metadata"].get("annotations", {}) if config_map else {}
    return StoredFiles(
        contents, annotations, files_digest(contents, names.FORGOTTEN in annotations, profile.status.drift)
    )


async def heal_reviewed_files(
    kube: KubeClient, profile: McpProfile, mode: HealMode, digest: str, seconds: float
) -> Healed:
    """Heals the files that had this `ProfileDiff.digest`. The operator checks it too, so later edits are safe."""
    files = f"The files of profile {profile.name}"
    if (await read_files(kube, profile)).digest != digest:
        raise HealRefusedError(f"{files} have changed since they were shown, so nothing was done.")
    if mode == HealMode.FORGET and not profile.status.holds(ConditionType.DRIFTED):
        raise HealRefusedError(f"{files} are no longer drifted, so nothing was done.")
    healed = await heal(kube, profile, Heal(mode, f"files:{digest}.{secrets.token_hex(4)}"), seconds)
    # The operator's refusal is an Event, which may be lost, or not the caller's to read.
    if not healed.took_effect or (await read_files(kube, profile)).forgotten != (mode == HealMode.FORGET):
        raise HealRefusedError(f"{files} are not as this heal would leave them. Review them again.")
    return healed


async def diff_profile(kube: KubeClient, namespace: str, name: str, *, reveal: bool = False) -> ProfileDiff:
    """Credentials are hidden on both sides, unless `reveal` is set."""
    profile = await read_profile(kube, namespace, name)
    url = gateway_url(profile)
    on_disk = bool(profile.status.external_rows) and profile.spec.hand_written.config_map_key_ref is None
    layer, notes = _layer_in_status(profile) if on_disk else await _layer(kube, profile)
    plan = plan_namespace(await read_servers(kube, namespace), [profile_context(profile, url, layer)], row_size)
    stored = await read_files(kube, profile)
    found = stored.contents

    files = []
    for file, wanted in render_files(plan.profiles[name], layer).items():
        stamps = [stored.annotations.get(names.stamp_annotation(file), "")]
        verdict = detect_drift(file, found.get(file), stamps, had_rows=file in profile.status.files_with_rows).reason
        lines = _compare(found.get(file, b""), wanted, url, reveal)
        if verdict != "ok" or (lines and not on_disk):  # without the whole layer, a difference may be our own
            files.append(FileDiff(file, verdict, lines))
    drift = profile.status.drift
    if drift and profile.status.holds(ConditionType.DRIFTED) and all(each.verdict == "ok" for each in files):
        notes.append(f"The operator reports {drift.reason} for {drift.file}, which is not drifted in the ConfigMap.")
        notes.append("With the local runner's --files, look at the copy on its disk.")
    return ProfileDiff(profile, tuple(files), stored.forgotten, tuple(notes), stored.digest)


def _layer_in_status(profile: McpProfile) -> tuple[Layer, list[str]]:
    """Of a file on the local runner's disk, the status tells the names that it takes, but not its rows' configs."""
    rows = [row for row in profile.status.external_rows if row.server_name]
    layer = Layer(ids=frozenset(row.id for row in rows), server_names=frozenset(row.server_name for row in rows))
    note = "The hand-written file is on the local runner's disk, so its overrides are left out here."
    return layer, [note] if profile.spec.overrides and profile.status.holds(ConditionType.DRIFTED) else []


async def _layer(kube: KubeClient, profile: McpProfile) -> tuple[Layer, list[str]]:
    try:
        return await read_hand_written(kube, profile) or Layer(), []
    except ReasonedError as error:
        if error.reason == Reason.UNRESOLVED_REFERENCE:
            return Layer(), [f"The hand-written file is missing. {error}"]
        raise ManageError(f"Nothing can be written until the hand-written file parses. {error}") from error


def _compare(found: bytes, wanted: RenderedFile, url: str, reveal: bool) -> tuple[str, ...]:
    old, new = _lines(found.decode(errors="backslashreplace")), _lines(wanted.text)
    if reveal:
        return diff_lines(old, new)
    ours = [line for line in new if url in line or names.TOKEN_VARIABLE in line or line.startswith("# ")]
    public = {*map(bare, ours), NO_LAST_NEWLINE}
    return diff_lines(old, new, (mask_lines(old, public), mask_lines(new, public)))


def _lines(text: str) -> list[str]:
    """Split at `\\n` alone, as a changed line ending is drift too, and has to show."""
    *lines, rest = text.split("\n")
    return [*lines, rest, NO_LAST_NEWLINE] if rest else lines
