"""The release that this code must stay compatible with, taken from the Git history."""

import sys
from pathlib import Path

from mcp_operator.demo.toolchain import cached
from tests.support.installs import UV, run

COMMIT = "cb5e11e"
ROOT = Path(__file__).parents[2]


def release_source():
    """A folder with that commit's files. A shallow clone lacks them: run `git fetch --unshallow`."""

    def build(folder):
        run("git", "archive", f"--output={folder}/source.tar", COMMIT, cwd=ROOT)
        run("tar", "--extract", "--file=source.tar", cwd=folder)
        (folder / "source.tar").unlink()

    return cached("release-source", COMMIT, build)


def release_programs():
    """The `bin` folder of a virtual environment with the release and the dependencies that it pinned."""
    python, source = Path(sys.executable).resolve(), release_source()

    def build(folder):
        run(UV, "venv", "--python", python, folder)
        pins = f"--constraints={source}/constraints.txt"
        run(UV, "pip", "install", "--compile-bytecode", f"--python={folder}/bin/python", pins, source)

    return cached("release", f"{python} {COMMIT}", build) / "bin"
