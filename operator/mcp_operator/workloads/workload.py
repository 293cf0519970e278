"""A workload: the objects of one name that run one server or one gateway, and what they have in common."""

from dataclasses import dataclass, replace
from typing import Literal, Self

from mcp_operator.api import names
from mcp_operator.api.base import Body, Resource
from mcp_operator.api.profile import McpProfile
from mcp_operator.api.server import McpServer

RELAY_PORT = 8080
METRICS_PORT = 9464  # a gateway's, for the metrics that agents must not read

Component = Literal["server", "gateway"]  # also the name of the pod's main container
# A server's next version starts in the slot that its serving version doesn't use. A gateway has only the first.
SLOTS = ("a", "b")


@dataclass(frozen=True)
class Workload:
    """Identifies the generated objects of one gateway, or of one slot of a server."""

    owner: Resource
    component: Component
    port: int
    slot: str = SLOTS[0]
    headless: bool = False  # names a gateway's second Service
    consumers: tuple[str, ...] = ()  # the namespaces whose gateways use a server that this gateway shares

    @classmethod
    def of_server(cls, server: McpServer, slot: str = SLOTS[0]) -> Self:
        return cls(server, "server", server.spec.port or RELAY_PORT, slot)

    @classmethod
    def of_gateway(cls, profile: McpProfile) -> Self:
        return cls(profile, "gateway", RELAY_PORT)

    def in_slot(self, slot: str) -> Self:
        return replace(self, slot=slot)

    @property
    def other_slot(self) -> Self:
        return self.in_slot(next(slot for slot in SLOTS if slot != self.slot))

    @property
    def name(self) -> str:
        if self.headless:
            return names.gateway_pods_service(self.owner.name)
        if self.component == "gateway":
            return names.gateway_workload(self.owner.name)
        return names.server_workload(self.owner.name, self.slot)

    @property
    def namespace(self) -> str:
        return self.owner.namespace

    @property
    def labels(self) -> dict[str, str]:
        return names.own_labels(self.component, self.owner.name)

    @property
    def slot_labels(self) -> dict[str, str]:
        return self.labels | ({names.SLOT: self.slot} if self.component == "server" else {})

    @property
    def host(self) -> str:
        return f"{self.name}.{self.namespace}.svc"

    @property
    def origin(self) -> str:
        return f"http://{self.host}:{self.port}"

    @property
    def metadata(self) -> Body:
        return {
            "name": self.name,
            "namespace": self.namespace,
            "labels": self.slot_labels,
            "ownerReferences": [self.owner.owner_reference()],
        }
