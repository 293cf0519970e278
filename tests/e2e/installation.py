"""The product as a user installs it: the image from the Dockerfile, and the chart by helm, on the node."""

import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from mcp_operator.demo.processes import listening
from mcp_operator.demo.toolchain import programs
from tests.deploy.chart import CHART, HELM, helm
from tests.e2e import images
from tests.e2e.node import Node, install_packages
from tests.servers import simple
from tests.support.accounts import admin
from tests.support.browser import chromium
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.operator import CLI
from tests.support.registry import registry_program
from tests.support.waiting import eventually

NAMESPACE = "mcp-operator"
OPERATOR_USER = f"system:serviceaccount:{NAMESPACE}:mcp-operator"
OPERATOR_PODS = "app.kubernetes.io/component=operator"
RESTRICTED = {"pod-security.kubernetes.io/enforce": "restricted"}
VALUES = {
    "image": dict(zip(("repository", "tag"), images.OPERATOR.split(":"), strict=True)),
    "panel": {"enabled": True},
    "podSecurityContext": {"runAsUser": 54321},  # with no passwd entry, as the ids that OpenShift assigns
    # No registry can be reached, and npm is not to wait for one.
    "pods": {"env": {"NPM_CONFIG_OFFLINE": "true", "UV_OFFLINE": "true"}},
}


@contextmanager
def installed(folder: Path):
    install_packages()
    registry_program()
    chromium()
    programs(HELM)
    archives = folder / "images"
    archives.mkdir()
    with ThreadPoolExecutor(3) as pool:
        building = [pool.submit(images.operator, archives), pool.submit(images.agent)]
        small = [images.pause(archives), images.bare(archives)]
        images.release()  # now, because the node's network reaches no package cache
        building[1].result()  # an idle node would only take the processor from the builds
        with Node(folder) as node:
            for archive in (*small, building[1].result(), building[0].result()):
                node.load(archive)
            shutil.rmtree(archives)
            with node.network():
                install_chart(node)
            yield node


def install_chart(node):
    kube = admin(node)
    with kube.http:
        kube.apply(_restricted(NAMESPACE))
    flags = [f"--kubeconfig={node.kubeconfig}", f"--namespace={NAMESPACE}", "--wait"]
    done = helm("upgrade", "--install", "mcp-operator", CHART, *flags, values=VALUES)
    assert done.returncode == 0, done.stderr + operator_log(node)


def scale_operator(cluster_admin, replicas):
    system = cluster_admin.within(NAMESPACE)
    system.patch("Deployment", "mcp-operator", {"spec": {"replicas": replicas}})
    eventually(lambda: len(system.list("Pod", labelSelector=OPERATOR_PODS)) == replicas)


def operator_log(node, since="1h"):
    selection = [f"--namespace={NAMESPACE}", f"--selector={OPERATOR_PODS}"]
    return node.kubectl.run("logs", *selection, f"--since={since}", "--tail=100").stdout


@contextmanager
def team(cluster_admin):
    """A client in a new namespace that enforces `restricted`, and has the fixture server in a ConfigMap."""
    kube = cluster_admin.within(f"team-{uuid.uuid4().hex[:8]}")
    kube.create(_restricted(kube.namespace))
    kube.apply(manifest("ConfigMap", "programs", data={"simple.py": Path(simple.__file__).read_text()}))
    eventually(lambda: kube.get("ServiceAccount", "default"))
    yield kube
    if kube.find("Namespace", kube.namespace):
        kube.delete("Namespace", kube.namespace)


def with_programs(config_map="programs", **container):
    """A podTemplate that mounts the ConfigMap at /programs."""
    mounts = [{"name": "programs", "mountPath": "/programs"}]
    volumes = [{"name": "programs", "configMap": {"name": config_map}}]
    containers = [{"name": "server", "volumeMounts": mounts, **container}]
    return {"spec": {"containers": containers, "volumes": volumes, "terminationGracePeriodSeconds": 2}}


def stdio(*flags):
    return {"command": "python3", "args": ["/programs/simple.py", *flags], "podTemplate": with_programs()}


def hosted(*flags, host="0.0.0.0"):
    return stdio("--port=9000", f"--host={host}", *flags) | {"image": images.OPERATOR, "port": 9000}


def service_url(kube, name):
    """By address: the tests are on the node, which doesn't use the cluster's DNS."""
    spec = eventually(lambda: kube.get("Service", name))["spec"]
    host, port = spec["clusterIP"], spec["ports"][0]["port"]
    eventually(lambda: listening(port, host))  # kube-proxy follows a moment after a pod is ready
    return f"http://{host}:{port}"


def gateway_of(kube, profile="default"):
    return Gateway(service_url(kube, f"{profile}-mcp-gateway"), Gateway.of(kube, profile).token)


def cli_command(node, kube, *args):
    return [CLI, *args, f"--kubeconfig={node.kubeconfig}", f"--namespace={kube.namespace}"]


def pods(kube, selector):
    """Those that are staying."""
    return [pod for pod in kube.list("Pod", labelSelector=selector) if "deletionTimestamp" not in pod["metadata"]]


def pods_of(kube, owner):
    return pods(kube, f"mcp-operator.dev/owner={owner}")


def _restricted(name):
    return manifest("Namespace", name) | {"metadata": {"name": name, "labels": RESTRICTED}}
