"""Where connections run. The reconcilers work the same with either runner."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, Protocol

from mcp_operator.api.agent import McpAgent
from mcp_operator.api.base import Condition
from mcp_operator.api.profile import GatewayStatus, McpProfile
from mcp_operator.api.server import McpServer
from mcp_operator.contract.config import AgentConfig, ProfileConfig, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.controller.login.gateways import TokenHolder
from mcp_operator.controller.resolve import ResolvedServer
from mcp_operator.controller.runtime.versions import Versions
from mcp_operator.kube.informer import Informer
from mcp_operator.kube.reference_cache import NamespacedObjects


class Runner(Protocol):
    """Every call may be repeated at any time, and then writes nothing.

    When an answer would change, the runner tells the state store, which enqueues that server or profile.
    """

    @property
    def environment(self) -> Mapping[str, str]:
        """What `env:NAME` may read, after `envFrom`."""

    @property
    def informers(self) -> Sequence[Informer[Any]]:
        """Caches to fill before the first reconcile, and to keep watching."""

    async def start(self) -> None: ...

    async def close(self) -> None: ...

    def gateway_status(self, profile: McpProfile) -> GatewayStatus: ...

    async def run_server(self, resolved: ResolvedServer, objects: NamespacedObjects) -> Versions:
        """Provides what the server itself needs, and says how a gateway reaches it. May raise ReasonedError.

        A previous version is kept for as long as the state store has it as the server's upstream.
        """

    async def stop_server(self, server: McpServer, objects: NamespacedObjects) -> None:
        """For a server that exists and isn't to run: disabled, refused, unresolved, or the agent's own."""

    async def stored_upstream(self, server: McpServer, objects: NamespacedObjects) -> Upstream | None:
        """How gateways reach the server since before the operator started, if they outlast an operator."""

    async def run_gateway(
        self, profile: McpProfile, routes: ProfileConfig, upstreams: dict[str, Upstream], objects: NamespacedObjects
    ) -> Condition | None:
        """Tells the state store whether the gateway was given these routes. `upstreams` is in order of precedence.

        Returns GatewayReady, or None while that isn't known.
        """

    def forget_gateway(self, namespace: str, profile: str) -> None:
        """For a profile that is gone. Its objects go with their owner reference."""

    def report(self, server: McpServer, profile: str, upstream: Upstream, key: str) -> Report | None:
        """The report of that profile's gateway on exactly this `upstream`, or None while that isn't known.

        `key` is the server's name, or the key of its candidate.
        """

    def token_holders(self, namespace: str, profiles: Collection[str] | None = None) -> Sequence[TokenHolder]:
        """The gateways of these profiles, or of all. Those that are starting or stopping are among them."""

    def replica_reports(self, server: McpServer, profile: str) -> list[Report | None]:
        """The latest report of each replica of that gateway that could have a call. None for one that isn't known."""

    def may_connect(self, server: McpServer, upstream: Upstream) -> bool:
        """Whether a gateway that connects now can't reach a pod that is being stopped."""

    def agent_report(self, agent: McpAgent, config: AgentConfig) -> Report | None:
        """Connected once every replica of the gateway has loaded exactly this `config`. None while that isn't known."""
