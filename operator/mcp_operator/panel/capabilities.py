"""What is there around a profile, and what the caller may do to it."""

import asyncio
from dataclasses import dataclass

from mcp_operator.api import names
from mcp_operator.api.base import Body
from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.manage.doctor import Finding, check_operator, may
from mcp_operator.manage.editing.snapshot import Snapshot


@dataclass(frozen=True)
class Capabilities:
    snapshot: Snapshot
    operator: Finding
    allowed: bool

    @property
    def adapters(self) -> Body:
        running = self.operator.level == "ok"
        return {"crds": self.snapshot.has_crds, "operator": running, "handWritten": self.snapshot.has_layer}

    @property
    def write_enabled(self) -> bool:
        return self.snapshot.has_crds and self.allowed and not self.snapshot.drifted


async def standing_of(kube: KubeClient, snapshot: Snapshot) -> Capabilities:
    namespace = snapshot.profile.namespace
    profiles = [snapshot.profile] if snapshot.profile_body else []
    operator, allowed = await asyncio.gather(
        check_operator(kube, namespace, [*profiles, *(each.server for each in snapshot.members)]),
        may(kube, namespace, "update", names.GROUP, SERVERS.plural),
    )
    return Capabilities(snapshot, operator, allowed)
