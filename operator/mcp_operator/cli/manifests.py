"""Reading the manifests that are named on the command line."""

from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

import click

from mcp_operator.cli.options import target

if TYPE_CHECKING:
    from mcp_operator.manage.manifests import Manifests

SOURCE = click.Path(exists=True, allow_dash=True, path_type=Path)


def read_manifests(paths: tuple[Path, ...]) -> "Manifests":
    from mcp_operator.manage.manifests import MAX_BYTES, Manifests

    manifests = Manifests()
    namespace = target().namespace or "default"
    for path, named in dict(_files(paths)).items():
        with click.open_file(str(path), "rb") as file:
            name = "stdin" if str(path) == "-" else str(path)
            manifests.read(name, file.read(MAX_BYTES + 1), namespace, only_manifests=named)
    return manifests


def _files(paths: tuple[Path, ...]) -> Iterator[tuple[Path, bool]]:
    """Each with whether the user named it. A folder may also hold a kustomization or a chart's values."""
    for path in paths:
        if str(path) == "-" or not path.is_dir():
            yield path, True
            continue
        for found in sorted(path.rglob("*")):
            hidden = any(part.startswith(".") for part in found.relative_to(path).parts)
            if found.suffix.lower() in (".yaml", ".yml", ".json") and found.is_file() and not hidden:
                yield found, False
