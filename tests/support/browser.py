"""A Chromium for the panel's tests: the machine's own, or one that is fetched into the user's cache without root."""

import os
import platform
import shutil
import sys
import sysconfig

from mcp_operator.demo.toolchain import cached
from tests.support.installs import run

DEBIAN_PACKAGES = ("chromium-headless-shell", "fonts-dejavu-core")


def chromium():
    """The path of the program, for Playwright's `executable_path`."""
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    system = platform.freedesktop_os_release()
    if system["ID"] == "debian":
        return str(cached("chromium", f"{system['PRETTY_NAME']} {DEBIAN_PACKAGES}", _unpack_debians) / "chromium")
    return str(next(cached("chromium", "playwright", _download_playwrights).rglob("*headless?shell")))


def _unpack_debians(folder):
    """With every library but glibc, because apt is told that nothing is installed."""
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
    print(f"Fetching Debian's Chromium into {folder}", file=sys.stderr)
    run(*apt, "update")
    run(*apt, "install", "--download-only", "--no-install-recommends", *DEBIAN_PACKAGES)
    for package in (state / "archives").glob("*.deb"):
        if not package.name.startswith("libc6_"):
            run("dpkg-deb", "--extract", package, root)
    shutil.rmtree(state)

    arch = sysconfig.get_config_var("MULTIARCH")
    libraries = [root / "lib" / arch, root / "usr/lib" / arch, root / "usr/lib" / arch / "pulseaudio"]
    (folder / "fonts.conf").write_text(
        f'<fontconfig><dir>{root}/usr/share/fonts</dir><cachedir prefix="xdg">fontconfig</cachedir></fontconfig>'
    )
    (folder / "chromium").write_text(
        "#!/bin/sh\n"
        f'export LD_LIBRARY_PATH="{os.pathsep.join(map(str, libraries))}" FONTCONFIG_FILE="{folder}/fonts.conf"\n'
        f'exec "{root}/usr/lib/chromium/chromium-headless-shell" "$@"\n'
    )
    (folder / "chromium").chmod(0o755)


def _download_playwrights(folder):
    env = os.environ | {"PLAYWRIGHT_BROWSERS_PATH": str(folder)}
    run(sys.executable, "-m", "playwright", "install", "--only-shell", "chromium", env=env)
