"""Gathers a bridge that needs nothing of the image that it is copied into: no Python, no libc and no shell.

The Dockerfile runs this. The folder holds the interpreter, the dynamic loader and every library that either needs.
It is copied at the start of each pod whose server has its own image, so it holds only what the relay imports.
"""

import ast
import compileall
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

from mcp_operator.workloads.bridge import PORTABLE_MOUNT

STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
SITE_PACKAGES = Path(sysconfig.get_path("purelib"))
UNUSED = shutil.ignore_patterns(
    *("test", "config-*", "distutils", "ensurepip", "lib2to3", "pydoc_data", "sitecustomize.py", "turtle.py"),
    *("_codecs_*", "_ctypes_test*", "_curses*", "_dbm*", "_sqlite3*", "_test*", "nis.*", "readline.*"),
    *("*.c", "*.pyi", "*.pyx", "*.pxd", "*.pxi"),
)


def relay_packages() -> set[Path]:
    """The top-level entries of site-packages that the relay imports, also from inside a function."""
    package = SITE_PACKAGES / "mcp_operator"
    for source in [package / "cli/main.py", package / "cli/relay.py", *package.glob("relay/**/*.py")]:
        for statement in ast.walk(ast.parse(source.read_bytes())):
            if isinstance(statement, ast.Import | ast.ImportFrom):
                exec(ast.unparse(statement), {})
    files = [Path(getattr(module, "__file__", None) or "") for module in list(sys.modules.values())]
    return {SITE_PACKAGES / file.relative_to(SITE_PACKAGES).parts[0] for file in files if SITE_PACKAGES in file.parents}


def shared_libraries(programs: list[Path]) -> set[Path]:
    listing = subprocess.run(["ldd", *programs], capture_output=True, text=True, check=True).stdout
    return {Path(path) for path in re.findall(r"(/\S+) \(0x", listing)}


def gather(folder: Path) -> None:
    modules = folder / "modules"
    shutil.copytree(STANDARD_LIBRARY, modules, ignore=UNUSED)
    for package in relay_packages():
        if package.is_dir():
            shutil.copytree(package, modules / package.name, ignore=UNUSED)
        else:
            shutil.copy2(package, modules)
    for record in SITE_PACKAGES.glob("mcp_operator-*.dist-info"):  # for its version
        shutil.copytree(record, modules / record.name)
    compileall.compile_dir(modules, quiet=1, workers=0)

    python = Path(shutil.copy2(sys.executable, folder / "python"))
    # Python takes its whole path from this file, and then ignores the image's PYTHONHOME and PYTHONPATH.
    (folder / "python._pth").write_text("modules\nmodules/lib-dynload\n")
    (folder / "lib").mkdir()
    for library in shared_libraries([python, *modules.rglob("*.so")]):
        shutil.copy2(library, folder / "lib")
        if library.name.startswith("ld-linux"):
            subprocess.run(
                ["patchelf", "--set-interpreter", f"{PORTABLE_MOUNT}/lib/{library.name}", python], check=True
            )
    # Unlike a RUNPATH, an RPATH also serves the extension modules, and outranks the image's LD_LIBRARY_PATH.
    subprocess.run(["patchelf", "--force-rpath", "--set-rpath", f"{PORTABLE_MOUNT}/lib", python], check=True)


if __name__ == "__main__":
    gather(Path(sys.argv[1]))
