"""Published programs that the tests run, pinned, and installed once into the user's cache."""

import functools
import os
import shutil
import subprocess
import sys
from pathlib import Path

from mcp_operator.demo.toolchain import NODE, SetupError, cached, path_with, programs

NODE_PROJECTS = Path(__file__).with_name("node")
UV = Path(sys.executable).with_name("uv")


@functools.cache
def node():
    return programs(*NODE) / "node"


def node_env():
    """This environment, with the right Node first on PATH."""
    return os.environ | {"PATH": path_with(node().parent)}


@functools.cache
def npm_project(name):
    """A folder with node/<name>/package-lock.json installed in its node_modules."""

    def build(folder):
        shutil.copytree(NODE_PROJECTS / name, folder, dirs_exist_ok=True)
        run("npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", cwd=folder, env=node_env())

    return cached(f"npm-{name}", (NODE_PROJECTS / name / "package-lock.json").read_text(), build)


def npm_command(project, program):
    """A command line that needs nothing on PATH."""
    return [str(node()), str((npm_project(project) / "node_modules" / ".bin" / program).resolve())]


@functools.cache
def python_command(program, *requirements):
    """A command line for a program from PyPI, in a virtual environment of its own."""
    python = Path(sys.executable).resolve()

    def build(folder):
        run(UV, "venv", "--python", python, folder)
        run(UV, "pip", "install", "--compile-bytecode", "--python", folder / "bin" / "python", *requirements)

    return [str(cached(f"pypi-{program}", f"{python} {requirements}", build) / "bin" / program)]


def everything_server():
    """The `command` and `args` of npm's reference server, which speaks 2025-11-25."""
    command, *args = npm_command("everything", "mcp-server-everything")
    return {"command": command, "args": [*args, "stdio"]}


def time_server():
    """The `command` and `args` of PyPI's reference server, which speaks 2026-07-28."""
    [command] = python_command("mcp-server-time", "mcp-server-time==2026.10.19", "mcp==2.4.1")
    return {"command": command, "args": ["--local-timezone", "UTC"]}


def unpack_debian_packages(folder, *packages):
    """Needs no root. The folder that it returns has every library but glibc: apt is told that nothing is installed."""
    state, root = folder / "apt", folder / "root"
    for part in ("lists", "archives"):
        (state / part / "partial").mkdir(parents=True)
    settings = {
        "Dir::Cache": state,
        "Dir::State::Lists": state / "lists",
        "Dir::State::Status": os.devnull,
        "Debug::NoLocking": "true",
    }
    apt = ["apt-get", "--yes", *(f"--option={name}={value}" for name, value in settings.items())]
    print(f"Fetching {', '.join(packages)} into {folder}", file=sys.stderr)
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *packages)
    for package in (state / "archives").glob("*.deb"):
        if not package.name.startswith("libc6_"):
            run("dpkg-deb", "--extract", package, root)
    shutil.rmtree(state)
    return root


def run(*command, **options):
    """The standard output of a set-up command, which must succeed."""
    done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    if done.returncode:
        raise SetupError(f"{' '.join(map(str, command))} failed:\n{done.stdout[-4000:]}{done.stderr[-4000:]}")
    return done.stdout
