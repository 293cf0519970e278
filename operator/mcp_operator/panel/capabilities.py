"""What is there around a profile, and what the caller may do to it."""

import asyncio
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.manage.doctor import may
from mcp_operator.manage.editing.snapshot import Snapshot
from mcp_operator.manage.operator_state import OperatorState, operator_state
from mcp_operator.manage.resources import is_current


@dataclass(frozen=True)
class Capabilities:
    snapshot: Snapshot
    operator: OperatorState
    allowed: bool

    @property
    def behind(self) -> bool:
        """Whether the operator has yet to see the current spec of the profile or of one of its servers."""
        if self.snapshot.profile_body and not is_current(self.snapshot.profile):
            return True
        return not all(is_current(each.server) for each in self.snapshot.members)

    @property
    def adapters(self) -> Body:
        running = self.operator.state == "running" and not self.behind
        return {"crds": self.snapshot.has_crds, "operator": running, "handWritten": self.snapshot.has_layer}

    @property
    def write_enabled(self) -> bool:
        return self.snapshot.has_crds and self.allowed and not self.snapshot.drifted


async def capabilities_of(kube: KubeClient, snapshot: Snapshot) -> Capabilities:
    namespace = snapshot.profile.namespace
    profiles = [snapshot.profile] if snapshot.profile_body else []
    operator, allowed = await asyncio.gather(
        operator_state(kube, namespace, profiles),
        may(kube, namespace, "update", names.GROUP, SERVERS.plural),
    )
    return Capabilities(snapshot, operator, allowed)
