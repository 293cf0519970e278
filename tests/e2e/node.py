"""A real Kubernetes node, in a network of its own that the tests step into."""

import ctypes
import os
import secrets
import shutil
from contextlib import contextmanager
from pathlib import Path

import yaml

from mcp_operator.demo.cluster import AUDIT_POLICY, Cluster, Kubectl
from mcp_operator.demo.processes import Child
from mcp_operator.demo.toolchain import CONTROL_PLANE, KUBECTL, SetupError, path_with, programs
from tests.support.installs import run

ADDRESS = "10.250.0.1"
# Debian's package, and a file that shows it to be there.
PACKAGES = {
    "buildah": "/usr/bin/buildah",
    "busybox-static": "/usr/share/doc/busybox-static",
    "containerd": "/usr/bin/containerd",
    "containernetworking-plugins": "/usr/lib/cni/ptp",
    "iproute2": "/bin/ip",
    "iptables": "/usr/sbin/iptables",
    "mmdebstrap": "/usr/bin/mmdebstrap",
    "runc": "runc",
}


def install_packages():
    if os.geteuid() or not shutil.which("apt-get"):
        raise SetupError("A real node needs root on Debian. Run this in a virtual machine.")
    if missing := [name for name, file in PACKAGES.items() if not (shutil.which(file) or Path(file).is_dir())]:
        env = os.environ | {"DEBIAN_FRONTEND": "noninteractive"}
        apt = ["apt-get", "--option=DPkg::Lock::Timeout=300", "--yes"]
        run(*apt, "update", env=env)
        run(*apt, "install", "--no-install-recommends", *missing, env=env)


class Node:
    """Has the attributes of the node-less Cluster, so the same clients and fixtures work on both."""

    url = f"https://{ADDRESS}:6443"
    write_kubeconfig = Cluster.write_kubeconfig

    def __init__(self, folder: Path):
        self.folder = folder
        self.token = secrets.token_hex(16)
        self.ca_file = folder / "certs" / "apiserver.crt"
        self.kubeconfig = folder / "kubeconfig"
        self.audit_log = folder / "audit.log"
        self.kubectl = Kubectl(self.kubeconfig, folder / "kubectl-cache")

    def __enter__(self):
        (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
        (self.folder / "audit.yaml").write_text(yaml.safe_dump(AUDIT_POLICY))
        self.write_kubeconfig(self.kubeconfig, self.token)
        path = path_with(programs(*CONTROL_PLANE), programs(*KUBECTL), programs("coredns 1.*"), Path("/usr/sbin"))
        unshare = ["unshare", "--net", "--mount", "--pid", "--fork", "--mount-proc", "--kill-child"]
        command = [*unshare, Path(__file__).with_name("node.sh"), ADDRESS]
        self.child = Child(command, self.folder / "node.log", {"PATH": path}, self.folder)
        self.pid = self.child.pid
        self.child.wait_until((self.folder / "started").exists, "the node to start")
        return self

    def __exit__(self, *_):
        self.child.kill()
        self.child.close()
        for bulky in ("containerd-root", "etcd", "kubelet"):
            shutil.rmtree(self.folder / bulky, ignore_errors=True)

    def load(self, archive: Path):
        run("ctr", f"--address={self.folder}/containerd.sock", "--namespace=k8s.io", "images", "import", archive)

    def trust(self, registry: str, ca: str):
        folder = self.folder / "registries" / registry
        folder.mkdir(parents=True)
        (folder / "ca.crt").write_text(ca)

    @contextmanager
    def network(self):
        """Moves this thread, and what it starts, into the cluster's network, where Services and pods can be dialled."""
        with Path("/proc/thread-self/ns/net").open() as outside, Path(f"/proc/{self.pid}/ns/net").open() as inside:
            _join(inside)
            try:
                yield
            finally:
                _join(outside)


def _join(namespace):
    if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), 0):  # os.setns came with Python 3.12
        raise OSError(ctypes.get_errno(), "setns failed")
