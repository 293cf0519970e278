"""Detects edits to a rendered file. Each file has a marker and its own hash, so no record of past writes is needed."""

import hashlib
import re
from collections.abc import Mapping, Sequence

from mcp_operator.api import names
from mcp_operator.api.profile import FILE_NAMES, Drift

MARKER = f"managed-by: {names.MANAGER}"

_MARKER_LINE = re.compile(rf"^(?:\ufeff)?# {MARKER}[ \t\r]*$", re.MULTILINE)
# Only a hash's digits are captured: what is captured goes into the profile's status.
_REV_LINE = re.compile(r"^# rev:[ \t]*([0-9a-f]{0,64})", re.MULTILINE)
_STAMPED_REV = re.compile(r"\brev: ([0-9a-f]{1,64})")


def has_comments(file: str) -> bool:
    """JSON files stay plain even for the clients that allow comments, so that `jq` can merge them into settings."""
    return not file.endswith(".json")


def with_header(profile: str, body: str) -> tuple[str, str]:
    """The text of a file that has comments, and its rev."""
    header = (
        f"# Generated from McpProfile {profile}. Edits are reported as drift:\n"
        "# change the McpServer resources instead.\n"
        f"# {MARKER}\n"
    )
    rev = digest((header + body).encode())
    return f"{header}# rev: {rev}\n{body}", rev


def stamp_for(rev: str) -> str:
    """The marker and hash of a file without comments, which are stored beside it."""
    return f"{MARKER}, rev: {rev}"


def digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def files_digest(contents: Mapping[str, bytes], forgotten: bool, drift: Drift | None) -> str:
    """Names the state of a profile's files that a person reviewed before a heal.

    `contents` are the ConfigMap's. A file on the local runner's disk is known only by the `drift` reported for it.
    """
    on_disk = (drift.file, drift.actual) if drift and drift.file and drift.file not in FILE_NAMES.values() else None
    return digest(repr((sorted(contents.items()), forgotten, on_disk)).encode())


def detect_drift(file: str, content: bytes | None, stamps: Sequence[str], *, had_rows: bool) -> Drift:
    """`stamps` are all that are recorded for the file. Around a rename on disk there are two, and either will do."""
    if content is None:
        return Drift(reason="missing-file" if had_rows else "absent", file=file)
    if has_comments(file):
        text = content.decode(errors="replace")
        marked, claimed = bool(_MARKER_LINE.search(text)), _REV_LINE.findall(text)[:1]
        if claimed:
            content = content.replace(f"\n# rev: {claimed[0]}\n".encode(), b"\n", 1)
    else:
        ours = [stamp for stamp in stamps if MARKER in stamp]
        marked, claimed = bool(ours), [rev for stamp in ours for rev in _STAMPED_REV.findall(stamp)]

    actual = digest(content)
    if not marked:
        return Drift(reason="foreign-file", file=file, actual=actual)
    if not claimed:
        return Drift(reason="no-rev", file=file, actual=actual)
    if actual not in claimed:
        return Drift(reason="content-changed", file=file, expected=claimed[-1], actual=actual)
    return Drift(reason="ok", file=file, expected=actual, actual=actual)
