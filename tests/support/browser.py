"""A Chromium for the panel's tests: the machine's own, or one that is fetched into the user's cache without root."""

import os
import platform
import shutil
import sys
import sysconfig
from contextlib import contextmanager

from playwright.sync_api import sync_playwright

from mcp_operator.demo.toolchain import cached
from tests.support.installs import run, unpack_debian_packages

DEBIAN_PACKAGES = ("chromium-headless-shell", "fonts-dejavu-core")
OFFLINE = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


@contextmanager
def running_browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium(), args=[*OFFLINE, "--disable-gpu", "--no-first-run"])


def chromium():
    """The path of the program, for Playwright's `executable_path`."""
    if found := shutil.which("chromium") or shutil.which("chromium-browser"):
        return found
    system = platform.freedesktop_os_release()
    if system["ID"] == "debian":
        return str(cached("chromium", f"{system['PRETTY_NAME']} {DEBIAN_PACKAGES}", _unpack_debians) / "chromium")
    return str(next(cached("chromium", "playwright", _download_playwrights).rglob("*headless?shell")))


def _unpack_debians(folder):
    root = unpack_debian_packages(folder, *DEBIAN_PACKAGES)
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
