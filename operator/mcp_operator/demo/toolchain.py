"""Programs from conda-forge, in the user's cache, so that a real cluster needs no root, Docker or conda."""

import asyncio
import fcntl
import hashlib
import os
import re
import shutil
import sys
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

CONTROL_PLANE = ("kubernetes-server 1.34.*", "etcd 3.*")
KUBECTL = ("kubernetes-client 1.34.*",)
NODE = ("nodejs 24.*",)


class SetupError(Exception):
    """Something could not be fetched or started. The message is for the user."""


def cache_home() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "mcp-operator"


def cached(name: str, recipe: str, build: Callable[[Path], None]) -> Path:
    """A folder that `build` fills once per `recipe`. Other callers wait, and an interrupted build starts over.

    It is built in place, not renamed into place, because installed programs remember their own path.
    """
    folder = cache_home() / f"{name}-{hashlib.sha256(recipe.encode()).hexdigest()[:8]}"
    complete = folder / ".complete"
    folder.parent.mkdir(parents=True, exist_ok=True)
    with folder.with_name(f"{folder.name}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not complete.exists():
            shutil.rmtree(folder, ignore_errors=True)
            folder.mkdir()
            build(folder)
            complete.touch()
    return folder


def programs(*specs: str) -> Path:
    """The `bin` folder of an environment with these conda-forge packages, such as "kubernetes-helm 3.*"."""

    def build(prefix: Path) -> None:
        print(f"Fetching {', '.join(specs)} from conda-forge into {prefix}", file=sys.stderr)
        with ThreadPoolExecutor(1) as thread:  # the caller's thread may be running a loop of its own
            thread.submit(asyncio.run, _install(specs, prefix)).result()

    return cached(re.split(r"[^\w-]", specs[0])[0], "\n".join(specs), build) / "bin"


def path_with(*folders: Path) -> str:
    return os.pathsep.join([*map(str, folders), os.environ.get("PATH", os.defpath)])


async def _install(specs: tuple[str, ...], prefix: Path) -> None:
    from rattler import Gateway, VirtualPackage, exceptions, install, solve

    downloads = cache_home() / "downloads"
    try:
        gateway = Gateway(cache_dir=downloads / "repodata", show_progress=True)
        records = await solve(["conda-forge"], specs, gateway=gateway, virtual_packages=VirtualPackage.detect())
        await install(records, prefix, cache_dir=downloads / "packages")
    except exceptions.SolverError as error:
        raise SetupError(f"conda-forge has no {', '.join(specs)} for this machine: {error}") from error
    except (exceptions.GatewayError, exceptions.InstallerError) as error:
        raise SetupError(
            f"Could not fetch {', '.join(specs)} from conda-forge: {error}. Check the network and run this again."
        ) from error
