"""A place that holds rendered files, and the check of those files for drift."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

from mcp_operator.api.profile import FILE_NAMES, Drift
from mcp_operator.render.drift import detect_drift
from mcp_operator.render.files import RenderedFile

WRITABLE = ("absent", "ok")


class FileTarget(Protocol):
    """A place as it was read once. A write that finds it changed since then fails."""

    @property
    def contents(self) -> Mapping[str, bytes]: ...

    def stamps(self, name: str) -> Sequence[str]:
        """The marker and hash of a format that has no comments to hold them."""

    def label(self, name: str) -> str:
        """What a file in this place is called in a status."""


@dataclass(frozen=True)
class DriftFinding:
    """The result of checking one target's files for drift."""

    target: FileTarget
    verdicts: dict[str, Drift]  # by file name

    @property
    def drifted(self) -> dict[str, Drift]:
        return {name: drift for name, drift in self.verdicts.items() if drift.reason not in WRITABLE}

    @property
    def edits(self) -> dict[str, bytes]:
        """The text that an overwrite would replace."""
        return {name: self.target.contents[name] for name in self.drifted if name in self.target.contents}


def examine(target: FileTarget, wanted: Mapping[str, RenderedFile], with_rows: Collection[str]) -> DriftFinding:
    verdicts = {}
    for name, file in wanted.items():
        content, label = target.contents.get(name), target.label(name)
        # Text that equals what would be written is not an edit, even if its stamp was lost.
        stamps = [file.stamp] if content == file.text.encode() else target.stamps(name)
        verdicts[name] = detect_drift(name, content, stamps, had_rows=label in with_rows).model_copy(
            update={"file": label}
        )
    return DriftFinding(target, verdicts)


def leftovers(target: FileTarget, wanted: Collection[str]) -> list[str]:
    """Untouched files of formats that are no longer asked for. One that was edited stays."""
    return [
        name
        for name, content in target.contents.items()
        if name in FILE_NAMES.values()
        and name not in wanted
        and detect_drift(name, content, target.stamps(name), had_rows=False).reason == "ok"
    ]
