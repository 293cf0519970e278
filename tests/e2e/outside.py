"""What stands on the node and not in a pod: a remote HTTPS server, and the hands and the model of a DSH in a pod."""

from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import httpx2
import trustme
import yaml

from mcp_operator.demo.processes import Child, free_port, listening
from tests.e2e import images
from tests.e2e.installation import NAMESPACE, pods
from tests.e2e.node import ADDRESS
from tests.panel.client import Panel
from tests.support.dsh import LiveDsh, Model
from tests.support.servers import SIMPLE
from tests.support.waiting import eventually

EXAMPLES = images.ROOT / "examples" / "agents"


@contextmanager
def https_server(folder: Path, *flags):
    """Yields its URL, and the certificate of its private CA."""
    authority, port, identity = trustme.CA(), free_port(), folder / "https.pem"
    authority.issue_cert(ADDRESS).private_key_and_cert_chain_pem.write_to_path(identity)
    command = [*SIMPLE, "--host=0.0.0.0", f"--port={port}", f"--tls={identity}", *flags]
    with Child(command, folder / "https.log") as child:
        child.wait_until(lambda: listening(port), "the HTTPS server to listen")
        yield f"https://{ADDRESS}:{port}/mcp", authority.cert_pem.bytes().decode()


@contextmanager
def port_forward(node, namespace, target, remote):
    """Yields the local port, and the kubectl that serves it."""
    port = free_port()
    command = [node.kubectl.program, f"--kubeconfig={node.kubeconfig}", f"--cache-dir={node.folder}/kubectl-cache"]
    command += [f"--namespace={namespace}", "port-forward", target, f"{port}:{remote}"]
    with Child(command, node.folder / f"port-forward-{port}.log") as child:
        child.wait_until(lambda: "Forwarding from" in child.output(), "the port-forward")
        yield port, child


@contextmanager
def chart_panel(node, kube):
    """The chart's panel, for the administrator in `kube`'s namespace."""
    with (
        port_forward(node, NAMESPACE, "service/mcp-operator-panel", 8080) as (port, _),
        httpx2.Client(timeout=90, trust_env=False) as http,
    ):
        yield Panel(http, f"http://127.0.0.1:{port}", None).using(node.token, namespace=kube.namespace)


def example(name, image):
    """The manifests of an example agent, with nothing changed but the image."""
    documents = list(yaml.safe_load_all((EXAMPLES / name).read_text()))
    documents[-1]["spec"]["template"]["spec"]["containers"][0]["image"] = image
    return yaml.safe_dump_all(documents)


class NodeModel(Model):
    def server_bind(self):
        self.server_address = (ADDRESS, 0)
        self.socket.bind(self.server_address)
        self.server_port = self.socket.getsockname()[1]


class PodDsh(LiveDsh):
    """The real DSH, from the example manifest."""

    home = "/home/dsh"

    def __init__(self, node, kube):
        self._node, self._kube = node, kube

    def __enter__(self):
        node, kube = self._node, self._kube
        with ExitStack() as stack:
            self._model = stack.enter_context(NodeModel())
            self._http = stack.enter_context(httpx2.Client(timeout=120, trust_env=False))
            env = self._model.env(self.home).items()
            kube.secret("dsh", **{name: text.replace("127.0.0.1", ADDRESS) for name, text in env if name != "PATH"})
            node.kubectl(f"--namespace={kube.namespace}", "apply", "-f-", stdin=example("dsh.yaml", images.AGENT))
            eventually(lambda: ":3080" in self.log(), timeout=180, interval=0.5)
            self._port, self.child = stack.enter_context(port_forward(node, kube.namespace, "deployment/dsh", 3080))
            self.child.wait_until(self._answers, "DSH to answer")
            self._stack = stack.pop_all()
        return self

    def log(self):
        path = self._kube.path("Pod", f"{self.pod()['metadata']['name']}/log")
        return self._kube.http.get(path).text

    def pod(self):
        return pods(self._kube, "app=dsh")[0]

    def _answers(self):
        with suppress(httpx2.HTTPError):
            return self._rpc("session.list") is not None
