"""The images that the node runs. No registry is asked: the base is made from Debian's and conda-forge's packages."""

import inspect
import shutil
import ssl
from pathlib import Path

from mcp_operator.demo.toolchain import NODE, cache_home, cached
from tests.support.installs import NODE_PROJECTS, node, npm_project, run
from tests.support.release import release_source

ROOT = Path(__file__).parents[2]
BASE, OPERATOR, AGENT, BARE, PAUSE = (
    f"localhost/{name}:e2e" for name in ("base", "mcp-operator", "dsh", "bare", "pause")
)
RELEASE = "localhost/mcp-operator:release"
BUSYBOX = "/bin/busybox"


def buildah(*args):
    """With a store of its own, which keeps the layers that a change of source leaves alone."""
    store = cache_home() / "images"
    return run("buildah", f"--root={store}/root", f"--runroot={store}/run", "--storage-driver=overlay", *args).strip()


def _assemble(image, parent, copies, *settings):
    container = buildah("from", "--pull-never", parent)
    for source, target in copies:
        buildah("add", "--quiet", container, source, target)
    buildah("config", *settings, container)
    buildah("commit", "--quiet", "--rm", container, image)


def _export(image, folder):
    archive = folder / f"{image.split('/')[1].split(':')[0]}.tar"
    buildah("push", "--quiet", image, f"docker-archive:{archive}:{image}")
    return archive


def base():
    """Stands in for the Dockerfile's default: a slim Debian 12 with Node 24."""

    def build(folder):
        slim = [f"--dpkgopt=path-exclude=/usr/share/{each}/*" for each in ("doc", "info", "locale", "man")]
        run("mmdebstrap", "--variant=apt", "--dpkgopt=force-unsafe-io", *slim, "bookworm", folder / "root")
        prefix = node().parents[1]
        shutil.copytree(prefix / "lib", folder / "root/usr/local/node/lib", symlinks=True)
        shutil.copytree(prefix / "bin", folder / "root/usr/local/node/bin", symlinks=True)
        for command in ("node", "npm", "npx"):
            (folder / "root/usr/local/bin" / command).symlink_to(f"../node/bin/{command}")
        # This Node would look for OpenSSL's settings in the folder that it was first installed in.
        env = ["--env=PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "--env=OPENSSL_CONF=/dev/null"]
        _assemble(BASE, "scratch", [(folder / "root", "/")], *env)
        shutil.rmtree(folder / "root")

    return cached("image-base", f"{NODE} {inspect.getsource(build)}", build)


def operator(folder, source=ROOT, image=OPERATOR):
    """From the real Dockerfile."""
    base()
    trusted = ssl.get_default_verify_paths().cafile
    flags = ["--layers", "--isolation=chroot", "--pull-never", *([f"--secret=id=ca,src={trusted}"] if trusted else [])]
    buildah("build", *flags, f"--build-arg=BASE={BASE}", f"--tag={image}", source)
    return _export(image, folder)


def release():
    """The last release's image, from its own Dockerfile."""
    source = release_source()
    folder = cached("image-release", f"{base()} {source}", lambda folder: operator(folder, source, RELEASE))
    return folder / "mcp-operator.tar"


def agent():
    """The real DSH."""
    modules = npm_project("dsh") / "node_modules"

    def build(folder):
        _assemble(AGENT, BASE, [(modules, "/dsh/node_modules")], "--env=PATH=/dsh/node_modules/.bin:$PATH")
        _export(AGENT, folder)

    return cached("image-dsh", f"{base()} {(NODE_PROJECTS / 'dsh/package-lock.json').read_text()}", build) / "dsh.tar"


def pause(folder):
    _assemble(PAUSE, "scratch", [(BUSYBOX, "/sleep")], '--entrypoint=["/sleep", "100000000"]', "--user=65535")
    return _export(PAUSE, folder)


def bare(folder):
    """An MCP server and its static interpreter, and not one file more. As many images do, it asks to run as root."""
    server = Path(__file__).with_name("bare-server.awk")
    settings = ["--env=PYTHONHOME=/nowhere", '--entrypoint=["/awk"]', '--cmd=["-f", "/server.awk"]']
    _assemble(BARE, "scratch", [(BUSYBOX, "/awk"), (server, "/server.awk")], *settings)
    return _export(BARE, folder)
