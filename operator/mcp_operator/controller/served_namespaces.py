"""Which of an install's listed namespaces are served: those in which the operator has its Role.

The Role goes with its namespace, and one team's deletion must not stop the operator for the others. Watches and caches
are built for one set of namespaces, so a change fails the liveness probe, which restarts the operator.
"""

import asyncio
import logging

from mcp_operator.kube.client import METADATA_LIST, ApiError, KubeClient
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.kube.scope import NamespaceScope

log = logging.getLogger(__name__)

RECHECK_SECONDS = 30.0
_CHECK_SECONDS = 5.0  # the first check comes before the probes are served


class ServedNamespaces:
    """`scope` is all of the listed ones until `start` finds otherwise."""

    def __init__(self, kube: KubeClient, listed: NamespaceScope) -> None:
        self.scope = listed
        self.faults: list[str] = []
        self._kube = kube
        self._listed = listed.watched

    async def start(self) -> None:
        if (permitted := await self._permitted()) and (missing := [n for n in self._listed if n not in permitted]):
            log.warning("not serving these namespaces, in which the operator has no Role: %s", ", ".join(missing))
            self.scope = NamespaceScope(permitted)

    async def run(self) -> None:
        while len(self._listed) > 1:
            await asyncio.sleep(RECHECK_SECONDS)
            served = self.scope.watched
            changed = sorted({*served} ^ {*(await self._permitted() or served)})
            self.faults = [f"its Role in {name} is {'gone' if name in served else 'back'}" for name in changed]
            for fault in self.faults:
                log.warning("the operator needs a restart: %s", fault)

    async def _permitted(self) -> tuple[str, ...]:
        """Empty if that is unknown. An API server that is starting forbids all of them."""
        if len(self._listed) == 1:
            return self._listed
        try:
            async with asyncio.timeout(_CHECK_SECONDS):
                answers = await asyncio.gather(*map(self._may_list, self._listed))
        except (ApiError, TimeoutError):
            return ()
        return tuple(name for name, allowed in zip(self._listed, answers, strict=True) if allowed)

    async def _may_list(self, namespace: str) -> bool:
        try:
            await self._kube.request("GET", SERVERS.path(namespace), query={"limit": "1"}, accept=METADATA_LIST)
        except ApiError as error:
            if error.status != 403:
                raise
            return False
        return True
