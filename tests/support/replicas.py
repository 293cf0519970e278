"""What a kubelet would do, for an API server without a node. Real gateways on loopback addresses stand for pods."""

import base64
import random

from mcp_operator.api import names
from mcp_operator.contract.config import CONFIG_FILE, GatewayConfig
from mcp_operator.demo.processes import Child
from tests.support.kube import manifest
from tests.support.operator import CLI
from tests.support.waiting import eventually

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def loopback_address():
    return "127.{}.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 3))


def run_pod(kube, deployment, name, status=READY):
    template = eventually(lambda: kube.get("Deployment", deployment))["spec"]["template"]
    pod = manifest("Pod", name) | template | {"metadata": template["metadata"] | {"name": name}}
    eventually(lambda: kube.create(pod))
    kube.patch("Pod", name, {"status": status}, subresource="status")


def _packed_config(kube, workload):
    return base64.b64decode(eventually(lambda: kube.get("Secret", workload))["data"][CONFIG_FILE])


class Replica:
    def __init__(self, kube, folder, profile="default"):
        self.kube, self.folder, self.name = kube, folder, folder.name
        self.gateway = names.gateway_workload(profile)
        self.address = loopback_address()
        folder.mkdir()
        self.refresh_volume()
        self.child = Child([CLI, "gateway", f"--config={folder}", f"--host={self.address}"], folder / "log")
        run_pod(kube, self.gateway, self.name, READY | {"podIP": self.address})

    @staticmethod
    def config(kube):
        return GatewayConfig.unpack(_packed_config(kube, names.gateway_workload("default")))

    def refresh_volume(self):
        (self.folder / "draft").write_bytes(_packed_config(self.kube, self.gateway))
        (self.folder / "draft").replace(self.folder / CONFIG_FILE)

    def asked_to_refresh(self):
        annotation = self.kube.get("Pod", self.name)["metadata"]["annotations"][names.CONFIGURED]
        return annotation.startswith(self.kube.get("Secret", self.gateway)["metadata"]["resourceVersion"])

    def replace_pod(self):
        """With one from the Deployment as it is now. The same process stands for it."""
        old, self.name = self.name, f"{self.name}-next"
        run_pod(self.kube, self.gateway, self.name, READY | {"podIP": self.address})
        self.kube.delete("Pod", old)
