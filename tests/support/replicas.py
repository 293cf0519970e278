"""A real gateway on a loopback address, which stands for a pod. The test is its kubelet."""

import base64
import random

from mcp_operator.contract.config import CONFIG_FILE
from mcp_operator.demo.processes import Child
from tests.support.kube import manifest
from tests.support.operator import CLI
from tests.support.waiting import eventually


class Replica:
    def __init__(self, kube, folder, profile="default"):
        self.gateway = f"{profile}-mcp-gateway"
        self.kube, self.folder, self.name = kube, folder, folder.name
        self.address = "127.{}.{}.{}".format(*random.SystemRandom().sample(range(1, 255), 3))
        folder.mkdir()
        self.refresh_volume()
        self.child = Child([CLI, "gateway", f"--config={folder}", f"--host={self.address}"], folder / "log")
        template = eventually(lambda: kube.get("Deployment", self.gateway))["spec"]["template"]
        pod = manifest("Pod", self.name) | template | {"metadata": template["metadata"] | {"name": self.name}}
        eventually(lambda: kube.create(pod))
        status = {"phase": "Running", "podIP": self.address, "conditions": [{"type": "Ready", "status": "True"}]}
        kube.patch("Pod", self.name, {"status": status}, subresource="status")

    def refresh_volume(self):
        packed = eventually(lambda: self.kube.get("Secret", self.gateway))["data"][CONFIG_FILE]
        (self.folder / "draft").write_bytes(base64.b64decode(packed))
        (self.folder / "draft").replace(self.folder / CONFIG_FILE)

    def asked_to_refresh(self):
        annotation = self.kube.get("Pod", self.name)["metadata"]["annotations"]["mcp-operator.dev/configured"]
        return annotation.startswith(self.kube.get("Secret", self.gateway)["metadata"]["resourceVersion"])
