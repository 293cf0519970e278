"""Leader election on a Lease. Only durations are compared, so the replicas' clocks needn't agree."""

import asyncio
import logging
import socket
import uuid
from contextlib import suppress
from time import monotonic

from mcp_operator.api.base import Body
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.kinds import LEASES

log = logging.getLogger(__name__)

# A leader stops writing RENEW_DEADLINE after its last renewal began. A standby waits for LEASE_SECONDS without one.
LEASE_SECONDS = 15
RENEW_DEADLINE = 10.0
RENEW_EVERY = 2.0
POLL_EVERY = 0.5


class LeadershipLost(Exception):
    pass


class LeaderElector:
    def __init__(self, kube: KubeClient, namespace: str, name: str) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self._kube = kube
        self._address = namespace, name
        self._safe_until = 0.0
        self._lease: Body = {}

    @property
    def held(self) -> bool:
        return monotonic() < self._safe_until

    def require(self) -> None:
        """Asked before every write, so that a process which was paused can't write after its successor."""
        if not self.held:
            raise LeadershipLost("the Lease was not renewed in time")

    async def acquire(self) -> None:
        seen: Body | None = None
        seen_at = monotonic()
        while True:
            try:
                async with asyncio.timeout(RENEW_EVERY):
                    lease = await self._kube.get(LEASES, *self._address)
                    spec = lease["spec"] if lease else {}
                    if lease and spec != seen:
                        seen, seen_at = spec, monotonic()
                    # A Lease that was deleted may still have a holder at work.
                    free = (seen or {}).get("holderIdentity") in (None, "", self.identity)
                    if free or monotonic() - seen_at > LEASE_SECONDS:
                        await self._take(lease)
                        return
            except (ApiError, TimeoutError) as error:
                log.warning("can't take the Lease: %r", error)
            await asyncio.sleep(POLL_EVERY)

    async def keep(self) -> None:
        """Renews until it can't, and then raises LeadershipLost."""
        await asyncio.sleep(RENEW_EVERY)
        while True:
            self.require()
            try:
                async with asyncio.timeout(min(self._safe_until - monotonic(), RENEW_DEADLINE / 2)):
                    await self._renew()
                await asyncio.sleep(RENEW_EVERY)
            except (ApiError, TimeoutError) as error:
                log.warning("can't renew the Lease: %r", error)
                await asyncio.sleep(POLL_EVERY)

    async def release(self) -> None:
        """Lets a standby take over at once. If this fails, the Lease runs out by itself."""
        self._safe_until = 0
        holder = "/spec/holderIdentity"
        patch = [{"op": "test", "path": holder, "value": self.identity}, {"op": "remove", "path": holder}]
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(RENEW_EVERY):
                await self._kube.patch(LEASES, *self._address, patch)

    async def _renew(self) -> None:
        try:
            await self._write(self._lease, {})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # Either a renewal went through without its reply, or the Lease is no longer ours.
            lease = await self._kube.get(LEASES, *self._address)
            if lease and lease["spec"].get("holderIdentity") != self.identity:
                self._safe_until = 0
                raise LeadershipLost("another replica holds the Lease") from error
            await self._write(lease, {})

    async def _take(self, lease: Body | None) -> None:
        transitions = lease["spec"].get("leaseTransitions", 0) + 1 if lease else 0
        await self._write(lease, {"acquireTime": timestamp(precise=True), "leaseTransitions": transitions})

    async def _write(self, lease: Body | None, changes: Body) -> None:
        began = monotonic()
        ours = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": timestamp(precise=True),
        }
        if lease:
            self._lease = await self._kube.replace(LEASES, lease | {"spec": lease["spec"] | ours | changes})
        else:
            metadata = dict(zip(("namespace", "name"), self._address, strict=True))
            self._lease = await self._kube.create(LEASES, {"metadata": metadata, "spec": ours | changes})
        self._safe_until = began + RENEW_DEADLINE
