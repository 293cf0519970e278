"""A real Kubernetes control plane with no nodes, private to this machine: all that the local runner needs."""

import secrets
import ssl
import subprocess
from collections.abc import Iterable
from contextlib import AbstractContextManager, ExitStack, closing, suppress
from http.client import HTTPException, HTTPSConnection
from pathlib import Path
from typing import Self

import yaml

from mcp_operator.api.crds import crds
from mcp_operator.demo.processes import Child, free_port
from mcp_operator.demo.toolchain import CONTROL_PLANE, KUBECTL, SetupError, programs

# etcd asks for no password, so it gets sockets in our private folder. Their names must look like addresses.
ETCD_CLIENTS, ETCD_PEERS = "unix://etcd:0", "unix://etcd:1"
CONTROLLERS = "garbagecollector,namespace,serviceaccount,clusterrole-aggregation"
AUDIT_FLAGS = ("--audit-policy-file=audit.yaml", "--audit-log-path=audit.log", "--audit-log-maxsize=10000")
AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [{"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]}],
}


class Kubectl:
    """The real kubectl, on one kubeconfig."""

    def __init__(self, kubeconfig: Path | str, cache: Path) -> None:
        self.program = programs(*KUBECTL) / "kubectl"
        self._command = [str(self.program), f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}"]

    def run(self, *args: str, stdin: str = "") -> subprocess.CompletedProcess[str]:
        return subprocess.run([*self._command, *args], input=stdin, capture_output=True, encoding="utf-8", check=False)

    def __call__(self, *args: str, stdin: str = "") -> str:
        done = self.run(*args, stdin=stdin)
        if done.returncode:
            raise SetupError(f"kubectl {' '.join(args)} failed: {done.stderr.strip() or done.stdout.strip()}")
        return done.stdout

    def install_crds(self) -> None:
        manifests = yaml.safe_dump_all(crds())
        self("apply", "--server-side", "--validate=false", "--filename=-", stdin=manifests)
        self("wait", "--for=condition=Established", "--timeout=120s", "--filename=-", stdin=manifests)


class Cluster(AbstractContextManager["Cluster"]):
    """etcd and kube-apiserver with RBAC on and the CRDs installed, for the length of a `with` block.

    `controllers` adds garbage collection and namespace deletion. `audit` logs each write to `audit_log`.
    `flags` go to the API server.
    """

    def __init__(
        self, folder: Path, *, controllers: bool = False, audit: bool = False, flags: Iterable[str] = ()
    ) -> None:
        self.folder = folder.resolve()
        self.port = free_port()
        self.url = f"https://127.0.0.1:{self.port}"
        self.token = secrets.token_hex(16)
        self.ca_file = self.folder / "certs" / "apiserver.crt"
        self.kubeconfig = self.folder / "kubeconfig"
        self.audit_log = self.folder / "audit.log"
        self._controllers = controllers
        self._flags = [*(AUDIT_FLAGS if audit else ()), *flags]
        self._bin = programs(*CONTROL_PLANE)
        self.kubectl = Kubectl(self.kubeconfig, self.folder / "kubectl-cache")
        self._children = ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as on_failure:
            on_failure.push(self)
            self.folder.mkdir(parents=True, exist_ok=True)
            self.folder.chmod(0o700)
            (self.folder / "tokens.csv").write_text(f"{self.token},admin,admin,system:masters\n")
            (self.folder / "audit.yaml").write_text(yaml.safe_dump(AUDIT_POLICY))
            self.write_kubeconfig(self.kubeconfig, self.token)
            self._start_etcd()
            self.start_api_server()
            self.kubectl.install_crds()
            if self._controllers:  # after the CRDs, which it would otherwise take 30 s to discover
                self._start_controllers()
            on_failure.pop_all()
        return self

    def __exit__(self, *_: object) -> None:
        self._children.close()

    def write_kubeconfig(self, path: Path, token: str, namespace: str = "default", url: str = "") -> Path:
        server = {"server": url or self.url, "certificate-authority": str(self.ca_file)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "local",
            "clusters": [{"name": "local", "cluster": server}],
            "users": [{"name": "local", "user": {"token": token}}],
            "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local", "namespace": namespace}}],
        }
        path.touch(0o600)
        path.write_text(yaml.safe_dump(config))
        return path

    def start_api_server(self) -> None:
        key = self.ca_file.with_suffix(".key")  # the server makes this for TLS before it needs a signing key
        self.api_server = self._start(
            "kube-apiserver",
            f"--etcd-servers={ETCD_CLIENTS}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            f"--cert-dir={self.ca_file.parent}",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://kubernetes.default.svc",
            f"--service-account-key-file={key}",
            f"--service-account-signing-key-file={key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            *self._flags,
        )
        self.api_server.wait_until(self._ready, "the API server to be ready")

    def stop_api_server(self) -> None:
        self.api_server.kill()

    def restart_api_server(self, *more_flags: str) -> None:
        self._flags += more_flags
        self.stop_api_server()
        self.start_api_server()

    def _start_etcd(self) -> None:
        etcd = self._start(
            "etcd",
            "--data-dir=etcd",
            f"--listen-client-urls={ETCD_CLIENTS}",
            f"--advertise-client-urls={ETCD_CLIENTS}",
            f"--listen-peer-urls={ETCD_PEERS}",
        )
        etcd.wait_until((self.folder / ETCD_CLIENTS.removeprefix("unix://")).exists, "etcd to listen")

    def _start_controllers(self) -> None:
        self._start(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig}",
            f"--controllers={CONTROLLERS}",
            "--leader-elect=false",
            "--secure-port=0",
            "--kube-api-qps=200",
        )

    def _start(self, program: str, *args: str) -> Child:
        child = Child([self._bin / program, *args], self.folder / f"{program}.log", env={}, cwd=self.folder)
        self._children.enter_context(child)
        self._children.callback(child.kill)  # nothing here is worth the minute that a graceful stop can take
        return child

    def _ready(self) -> bool:
        with suppress(OSError, HTTPException):
            context = ssl.create_default_context(cafile=self.ca_file)
            with closing(HTTPSConnection("127.0.0.1", self.port, timeout=10, context=context)) as connection:
                connection.request("GET", "/readyz", headers={"Authorization": f"Bearer {self.token}"})
                return connection.getresponse().status == 200
        return False
