"""Files in a folder, for the local runner: `--files` and `--hand-written`."""

import asyncio
import os
import tempfile
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mcp_operator.api.profile import FILE_NAMES
from mcp_operator.controller.files.target import leftovers
from mcp_operator.kube.client import StaleReadError
from mcp_operator.kube.informer import ObjectKey
from mcp_operator.render.files import RenderedFile

POLL_SECONDS = 0.2


@dataclass(frozen=True)
class DiskPaths:
    """By the profile's namespace and name."""

    folders: dict[ObjectKey, Path] = field(default_factory=dict)
    hand_written: dict[ObjectKey, Path] = field(default_factory=dict)


class FolderTarget:
    """A `FileTarget` on a `--files` folder, as it was read once."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.fault: OSError | None = None  # raised by `write`: it must not hold up the ConfigMap
        try:
            found = {name: _read(folder / name) for name in FILE_NAMES.values()}
            self._stamps = {name: _read(_stamp_path(folder, name)) or b"" for name in found}
        except OSError as error:
            self.fault, found, self._stamps = error, {}, {}
        self.contents = {name: content for name, content in found.items() if content is not None}

    def stamps(self, name: str) -> Sequence[str]:
        return self._stamps.get(name, b"").decode(errors="replace").splitlines()

    def label(self, name: str) -> str:
        return f"{name} on disk"

    def write(self, files: Mapping[str, RenderedFile]) -> None:
        if self.fault:
            raise self.fault
        self._folder.mkdir(parents=True, exist_ok=True)
        for name in leftovers(self, files):
            (self._folder / name).unlink()
            _stamp_path(self._folder, name).unlink(missing_ok=True)
        for name, file in files.items():
            stamp_path, stamps = _stamp_path(self._folder, name), self.stamps(name)
            if self.contents.get(name) != file.text.encode():
                if file.stamp:
                    # Two files can't be replaced at once, so for a moment the stamps of both texts are valid.
                    _replace(stamp_path, "\n".join(dict.fromkeys([*stamps, file.stamp])) + "\n")
                _replace(self._folder / name, file.text, self._unchanged(name))
            if file.stamp and stamps != [file.stamp]:
                _replace(stamp_path, file.stamp + "\n")

    def _unchanged(self, name: str) -> Callable[[], bool]:
        return lambda: _read(self._folder / name) == self.contents.get(name)


async def watch_disk(paths: DiskPaths, folder_changed: Callable[..., None], layer_changed: Callable[..., None]) -> None:
    """Polls, as editors and symlink swaps defeat inotify in many ways. Each callback gets a namespace and a name."""
    watched = [(layer_changed, profile, [path]) for profile, path in paths.hand_written.items()]
    for profile, folder in paths.folders.items():
        files = [path for name in FILE_NAMES.values() for path in (folder / name, _stamp_path(folder, name))]
        watched.append((folder_changed, profile, files))
    seen: dict[Path, object] = {}
    while True:
        for changed, profile, files in watched:
            now = {path: _signature(path) for path in files}
            if not now.items() <= seen.items():
                changed(*profile)
            seen |= now
        await asyncio.sleep(POLL_SECONDS)


def _stamp_path(folder: Path, name: str) -> Path:
    return folder / f".{name}.rev"


def _signature(path: Path) -> object:
    try:
        status = path.stat()
    except OSError as error:
        return error.errno
    return status.st_ino, status.st_ctime_ns, status.st_size


def _read(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return None


def _replace(path: Path, text: str, still_allowed: Callable[[], bool] = lambda: True) -> None:
    """A reader sees the old file or the new one, whole, and a failure leaves the old one. The mode is 0600."""
    path = path.resolve()  # a symlink stays one
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=f".{path.name}.")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(text.encode())
            file.flush()
            os.fsync(descriptor)
        if not still_allowed():
            raise StaleReadError(f"{path.name} changed while it was being replaced")
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)
