"""Starts the demo's cluster, operator and panel, keeps them running for the user, and removes them at the end."""

import math
import os
import re
import secrets
import shlex
import signal
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from mcp_operator.demo.cluster import Cluster, Kubectl
from mcp_operator.demo.processes import Child, free_port
from mcp_operator.demo.screen import Screen
from mcp_operator.demo.toolchain import NODE, SetupError, path_with, programs
from mcp_operator.demo.tour import SERVER, Tour

CLI = (sys.executable, "-m", "mcp_operator")


def run_demo(kubeconfig: str | None, context: str | None, *, once: bool) -> None:
    for ending in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(ending, signal.default_int_handler)
    with ExitStack() as cleanup:
        environment = DemoEnvironment(cleanup)
        environment.screen.step(
            "A real cluster", "Programs come from conda-forge on the first run, and from a cache after."
        )
        if kubeconfig or context:
            environment.use_existing_cluster(kubeconfig, context)
        else:
            environment.start_cluster()
        environment.start_operator()
        Tour(environment.kubectl, environment.screen).run()
        if not once:
            with suppress(KeyboardInterrupt):
                environment.stay_up()
    environment.screen.aside("Everything that the demo started has stopped.")


class DemoEnvironment:
    """The demo's cluster and processes. `cleanup` stops and removes them."""

    def __init__(self, cleanup: ExitStack) -> None:
        self.screen = Screen()
        self._cleanup = cleanup
        self._folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="mcp-operator-demo-")))
        self._kubeconfig = self._folder / "kubeconfig"
        self._namespace = "default"
        self._node = programs(*NODE)
        self.kubectl = Kubectl(self._kubeconfig, self._folder / "kubectl-cache")

    def start_cluster(self) -> None:
        if sys.platform != "linux":
            raise SetupError(
                "conda-forge has a Kubernetes API server for Linux only. Start a cluster, with kind for example, "
                "and run: mcp-operator demo --kubeconfig ~/.kube/config"
            )
        cluster = Cluster(self._folder, controllers=True)
        with self.screen.waiting("Starting etcd and kube-apiserver", f"Kubernetes is at {cluster.url}, with the CRDs"):
            self._cleanup.enter_context(cluster)

    def use_existing_cluster(self, kubeconfig: str | None, context: str | None) -> None:
        """Works on a private copy of that one context, so that the user's own kubeconfig never changes."""
        if kubeconfig and not Path(kubeconfig).is_file():
            raise SetupError(f"There is no kubeconfig {kubeconfig}. Correct --kubeconfig, or leave it out.")
        theirs = Kubectl(kubeconfig or "", self._folder / "kubectl-cache")
        self._kubeconfig.write_text(theirs("config", "view", "--flatten", "--minify", f"--context={context or ''}"))
        self._namespace = f"mcp-demo-{secrets.token_hex(3)}"
        done = f"Your cluster has the CRDs, which stay, and the namespace {self._namespace}, which goes at the end"
        with self.screen.waiting("Preparing your cluster", done):
            self.kubectl.install_crds()
            self.kubectl("create", "namespace", self._namespace)
            self._cleanup.callback(self.kubectl, "delete", "namespace", self._namespace, "--wait=false")
            self.kubectl("config", "set-context", "--current", f"--namespace={self._namespace}")

    def start_operator(self) -> None:
        flags = ["--runner=local", f"--namespace={self._namespace}", f"--gateway-address=127.0.0.1:{free_port()}"]
        with self.screen.waiting("Starting the operator", "The operator is running, with the local runner"):
            self._operator = self._start("run", *flags)
            self._operator.wait_until(lambda: "operator is ready" in self._operator.output(), "the operator")

    def stay_up(self) -> None:
        panel = self._start("ui", "--no-browser", "--port=0")
        panel.wait_until(lambda: _address(panel), "the panel")
        path = os.pathsep.join(shlex.quote(str(each.parent)) for each in (self.kubectl.program, Path(sys.executable)))
        served = f"The operator serves only the namespace {self._namespace}."
        self.screen.step("Your turn", f"The cluster stays up until Ctrl-C. {served}")
        self.screen.aside(
            f"# The panel: {_address(panel)}\n"
            f"# The operator's log: {self._operator.log}\n"
            "# In another terminal:\n"
            f"export KUBECONFIG={shlex.quote(str(self._kubeconfig))}\n"
            f"export PATH={path}:$PATH\n"
            f"kubectl describe mcpsrv {SERVER}\n"
            f"kubectl mcp tools {SERVER}",
            "bash",
        )
        self._operator.wait_until(lambda: time.sleep(1), "Ctrl-C", timeout=math.inf)

    def _start(self, command: str, *flags: str) -> Child:
        env = os.environ | {
            "PATH": path_with(self._node, Path(sys.executable).parent),
            "KUBECONFIG": str(self._kubeconfig),
        }
        line = [*CLI, command, f"--kubeconfig={self._kubeconfig}", *flags]
        return self._cleanup.enter_context(Child(line, self._folder / f"{command}.log", env, self._folder))


def _address(panel: Child) -> str:
    found = re.search(r"http://\S+#token=\S+", panel.output())
    return found[0] if found else ""
