"""The operator as users run it: a process of its own, with the local runner."""

import json
import os
import sys
import uuid
from pathlib import Path

from mcp_operator.demo.processes import Child, free_port
from tests.support.accounts import EVERYTHING, admin, service_account, writes

CLI = Path(sys.executable).with_name("mcp-operator")
READY = "operator is ready"


class Operator:
    """Each has a user of its own, so its writes can be counted. A restart keeps its user, port and log."""

    def __init__(
        self,
        cluster,
        *args,
        namespaces=(),
        env=None,
        runner="local",
        kubeconfig=None,
        gateway_address=None,
        program=(CLI,),
    ):
        name = f"operator-{uuid.uuid4().hex[:6]}"
        self.cluster = cluster
        self.program = program
        self.account = service_account(cluster, admin(cluster), name, EVERYTHING, cluster_wide=True)
        self.kubeconfig = kubeconfig or self.account.kubeconfig
        self.gateway_address = gateway_address or f"127.0.0.1:{free_port()}"
        self.env = os.environ | (env or {})
        self.args = [f"--runner={runner}", *(f"--namespace={each}" for each in namespaces), *map(str, args)]
        if runner == "local":
            self.args.insert(1, f"--gateway-address={self.gateway_address}")
        self.log_file = cluster.folder / f"{name}.log"
        self.log_file.touch()
        self.child = None

    def start(self, wait=True):
        self.close()
        self._starts = self.log().count(READY)
        command = [*self.program, "run", f"--kubeconfig={self.kubeconfig}", *self.args]
        self.child = Child(command, self.log_file, self.env)
        if wait:
            self.wait_until_ready()
        return self

    def ready(self):
        return self.log().count(READY) > self._starts

    def wait_until_ready(self):
        self.child.wait_until(self.ready, "the operator to be ready")

    def stop(self):
        """SIGTERM, to the operator alone. Returns its exit code."""
        return self.child.stop()

    def kill(self):
        """SIGKILL, to the operator alone."""
        self.child.kill()

    def restart(self):
        return self.start()

    def close(self):
        if self.child:
            self.child.close()

    @property
    def pid(self):
        return self.child.pid

    def log(self):
        return self.log_file.read_text(errors="replace")

    def records(self):
        return [json.loads(line) for line in self.log().splitlines() if line.startswith("{") and line.endswith("}")]

    def writes(self, namespace=None):
        return writes(self.cluster, self.account.user, namespace)
