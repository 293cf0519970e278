"""Argo CD's real controller and repo server. They listen on every interface, so start them in the node's network."""

from contextlib import ExitStack, contextmanager
from pathlib import Path

import yaml

from mcp_operator.demo.processes import Child, free_port, listening
from mcp_operator.demo.toolchain import KUBECTL, path_with, programs
from tests.deploy.chart import DEPLOY, HELM
from tests.support.installs import run
from tests.support.kube import manifest

NAMESPACE = "argocd"
PACKAGES = ("argocd-cli 3.4.*", "valkey-server")  # the command line's program holds the servers too
GROUP = "argoproj.io"


class Repository:
    def __init__(self, folder: Path):
        self.folder, self.url = folder, folder.as_uri()
        run("git", "init", "--initial-branch=main", folder)

    def commit(self):
        """Commits every file, and returns the commit's id."""
        git = ["git", "-C", self.folder, "-c", "user.name=test", "-c", "user.email=test@example.com"]
        run(*git, "add", "--all")
        run(*git, "commit", "--allow-empty", "--no-gpg-sign", "--message=Change")
        return run(*git, "rev-parse", "HEAD").strip()


def _crd(kind):
    """Argo CD's own definitions are not in its package. It needs no schema."""
    plural, schema = f"{kind.lower()}s", {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    version = {"name": "v1alpha1", "served": True, "storage": True, "schema": {"openAPIV3Schema": schema}}
    spec = {"group": GROUP, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}, "versions": [version]}
    return manifest("CustomResourceDefinition", f"{plural}.{GROUP}", spec=spec) | {
        "apiVersion": "apiextensions.k8s.io/v1"
    }


def _configure(cluster, kube):
    crds = yaml.safe_dump_all(map(_crd, ("Application", "AppProject", "ApplicationSet")))
    cluster.kubectl("apply", "--filename=-", stdin=crds)
    cluster.kubectl("wait", "--for=condition=Established", "--filename=-", stdin=crds)
    kube.create(manifest("Namespace", NAMESPACE))
    labels = {"app.kubernetes.io/part-of": "argocd"}
    kube.create(manifest("ConfigMap", "") | {"metadata": {"name": "argocd-cm", "labels": labels}})
    kube.secret("argocd-secret", **{"server.secretkey": "for-tests"})
    health = f"--patch-file={DEPLOY}/argocd/argocd-cm.yaml"
    cluster.kubectl(f"--namespace={NAMESPACE}", "patch", "configmap", "argocd-cm", health)
    anything = {
        "sourceRepos": ["*"],
        "destinations": [{"server": "*", "namespace": "*"}],
        "clusterResourceWhitelist": [{"group": "*", "kind": "*"}],
    }
    project = manifest("AppProject", "default", spec=anything) | {"apiVersion": f"{GROUP}/v1alpha1"}
    cluster.kubectl(f"--namespace={NAMESPACE}", "apply", "--filename=-", stdin=yaml.safe_dump(project))


@contextmanager
def argo_cd(cluster, cluster_admin, folder: Path):
    """Yields a client for Argo CD's namespace. It has our health check, installed as docs/gitops.md says."""
    kube, binaries = cluster_admin.within(NAMESPACE), programs(*PACKAGES)
    _configure(cluster, kube)
    folders = ("HOME", "TMPDIR", "ARGOCD_TLS_DATA_PATH", "ARGOCD_SSH_DATA_PATH", "ARGOCD_PLUGINSOCKFILEPATH")
    env = dict.fromkeys(folders, str(folder)) | {
        "PATH": path_with(programs(HELM), programs(*KUBECTL)),
        "KUBECONFIG": str(cluster.write_kubeconfig(folder / "kubeconfig", cluster.token, NAMESPACE)),
        "ARGOCD_FAKE_IN_CLUSTER": "true",
        "ARGOCD_GPG_ENABLED": "false",
    }
    cache, repos, metrics = free_port(), free_port(), free_port()
    redis = f"--redis=127.0.0.1:{cache}"

    with ExitStack() as stack:

        def start(name, port, program, *args):
            log = folder / f"{name}.log"
            child = Child([binaries / program, *args], log, env | {"ARGOCD_BINARY_NAME": name}, folder)
            stack.enter_context(child).wait_until(lambda: listening(port), f"{name} to listen")
            stack.callback(child.kill)  # there is no state to save

        start("valkey", cache, "valkey-server", "--port", str(cache), "--bind", "127.0.0.1", "--save", "")
        start("argocd-repo-server", repos, "argocd", redis, f"--port={repos}", f"--metrics-port={free_port()}")
        flags = [redis, f"--repo-server=127.0.0.1:{repos}", f"--metrics-port={metrics}"]
        start("argocd-application-controller", metrics, "argocd", *flags)
        yield kube
