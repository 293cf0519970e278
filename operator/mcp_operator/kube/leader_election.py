"""Leader election: of the operator's replicas, only the holder of a Lease reconciles."""

import asyncio
import logging

from mcp_operator.api import names
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.lease import RETRY_SECONDS, LeaseLock
from mcp_operator.kube.scope import NamespaceScope

log = logging.getLogger(__name__)

LEASE_SECONDS = 15


class LeaderElector(LeaseLock):
    """The operator's Lease. It lists the namespaces that are served, so that `doctor` can tell installs apart."""

    def __init__(self, kube: KubeClient, namespace: str, name: str, scope: NamespaceScope) -> None:
        super().__init__(kube, namespace, name, LEASE_SECONDS, {names.NAMESPACES: ",".join(scope.patterns)})

    async def acquire(self) -> None:
        """Waits until this replica is the leader."""
        while True:
            try:
                async with asyncio.timeout(self.renew_interval):
                    if await self.try_acquire():
                        return
            except (ApiError, TimeoutError) as error:
                log.warning("can't take the Lease: %r", error)
            await asyncio.sleep(RETRY_SECONDS)
