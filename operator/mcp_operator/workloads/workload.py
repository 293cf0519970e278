"""A workload: the objects of one name that run one server or one gateway, and what they have in common."""

from dataclasses import dataclass
from typing import Literal, Self

from mcp_operator.api import names
from mcp_operator.api.base import Body, Resource
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer

RELAY_PORT = 8080

Component = Literal["server", "gateway"]  # also the name of the pod's main container


@dataclass(frozen=True)
class Workload:
    owner: Resource
    component: Component
    name: str
    port: int

    @classmethod
    def of_server(cls, server: McpServer) -> Self:
        return cls(server, "server", names.server_workload(server.name), server.spec.port or RELAY_PORT)

    @classmethod
    def of_gateway(cls, profile: McpProfile) -> Self:
        return cls(profile, "gateway", names.gateway_workload(profile.name), RELAY_PORT)

    @property
    def namespace(self) -> str:
        return self.owner.namespace

    @property
    def labels(self) -> dict[str, str]:
        return names.own_labels(self.component, self.owner.name)

    @property
    def origin(self) -> str:
        return f"http://{self.name}.{self.namespace}.svc:{self.port}"

    @property
    def metadata(self) -> Body:
        return {
            "name": self.name,
            "namespace": self.namespace,
            "labels": self.labels,
            "ownerReferences": [self.owner.owner_reference()],
        }
