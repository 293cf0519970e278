"""A lock on a Kubernetes Lease, for leader election and for edits that span several objects.

A holder stops writing when two thirds of the duration have passed since its last renewal began. Anyone else takes the
Lease after watching it stay unchanged for the whole duration. Only durations are compared, so clocks needn't agree.
"""

import asyncio
import logging
import socket
import uuid
from contextlib import suppress
from datetime import datetime
from time import monotonic

from mcp_operator.api.base import Body
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.kinds import LEASES

log = logging.getLogger(__name__)

RENEW_DEADLINE = 2 / 3  # of the duration
RENEWALS_PER_DEADLINE = 5
RETRY_SECONDS = 0.5


class LeaseLost(Exception):
    """The holder may no longer write."""


class LeaseLock:
    """One contender for a Lease of `seconds`: acquire it, keep renewing it, and release it."""

    def __init__(
        self, kube: KubeClient, namespace: str, name: str, seconds: int, annotations: dict[str, str] | None = None
    ) -> None:
        self.identity = f"{socket.gethostname()}_{uuid.uuid4().hex[:8]}"
        self.renew_interval = seconds * RENEW_DEADLINE / RENEWALS_PER_DEADLINE
        self._kube = kube
        self._namespace = namespace
        self._name = name
        self._seconds = seconds
        self._annotations = annotations or {}
        self._written: Body = {}
        self._held_until = 0.0
        self._observed: Body = {}
        self._observed_at = monotonic()

    @property
    def held(self) -> bool:
        return monotonic() < self._held_until

    def require(self) -> None:
        """Call this before every write, so that a process which was paused can't write after its successor."""
        if not self.held:
            raise LeaseLost("the Lease was not renewed in time")

    async def try_acquire(self, *, deleted_is_free: bool = False) -> bool:
        """One attempt. Unless holders release by deleting, a Lease that was deleted may still have a running holder."""
        lease = await self._get()
        spec = lease["spec"] if lease else {}
        if (lease or deleted_is_free) and spec != self._observed:
            self._observed, self._observed_at = spec, monotonic()
        expired = monotonic() - self._observed_at > self._observed.get("leaseDurationSeconds", self._seconds)
        if self._observed.get("holderIdentity") not in (None, "", self.identity) and not expired:
            return False
        transitions = spec.get("leaseTransitions", 0) + 1 if lease else 0
        try:
            await self._write(lease, {"acquireTime": timestamp(precise=True), "leaseTransitions": transitions})
        except ApiError as error:
            if error.status != 409:
                raise
            return False
        return True

    async def keep(self) -> None:
        """Renews the Lease until that fails, and then raises LeaseLost."""
        await asyncio.sleep(self.renew_interval)
        while True:
            self.require()
            try:
                # Half of the deadline at most, which leaves time for a second attempt on a new connection.
                async with asyncio.timeout(min(self._held_until - monotonic(), self._seconds * RENEW_DEADLINE / 2)):
                    await self._renew()
                await asyncio.sleep(self.renew_interval)
            except (ApiError, TimeoutError) as error:
                log.warning("can't renew the Lease %s: %r", self._name, error)
                await asyncio.sleep(RETRY_SECONDS)

    async def release(self) -> None:
        """Clears the holder, so that another can take over at once. If this fails, the Lease expires."""
        self._held_until = 0
        holder = "/spec/holderIdentity"
        patch = [{"op": "test", "path": holder, "value": self.identity}, {"op": "remove", "path": holder}]
        with suppress(ApiError, TimeoutError):
            async with asyncio.timeout(self.renew_interval):
                await self._kube.patch(LEASES, self._namespace, self._name, patch)

    async def delete(self) -> None:
        """Releases the Lease and leaves no object behind. If this fails, the Lease expires."""
        self._held_until = 0
        with suppress(ApiError):
            lease = await self._get()
            if lease and lease["spec"].get("holderIdentity") == self.identity:
                unchanged = {"resourceVersion": lease["metadata"]["resourceVersion"]}
                await self._kube.delete(LEASES, self._namespace, self._name, preconditions=unchanged)

    async def _get(self) -> Body | None:
        return await self._kube.get(LEASES, self._namespace, self._name)

    async def _renew(self) -> None:
        try:
            await self._write(self._written, {})
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            # Either a renewal succeeded and its reply was lost, or someone else changed the Lease.
            lease = await self._get()
            if lease and lease["spec"].get("holderIdentity") != self.identity:
                self._held_until = 0
                raise LeaseLost("another replica holds the Lease") from error
            await self._write(lease, {})

    async def _write(self, lease: Body | None, changes: Body) -> None:
        began = monotonic()
        stored = lease or {"metadata": {"namespace": self._namespace, "name": self._name}, "spec": {}}
        annotations = stored["metadata"].get("annotations", {}) | self._annotations
        claim = {
            "holderIdentity": self.identity,
            "leaseDurationSeconds": self._seconds,
            "renewTime": timestamp(precise=True),
        }
        body = {"metadata": stored["metadata"] | {"annotations": annotations}, "spec": stored["spec"] | claim | changes}
        self._written = await (self._kube.replace if lease else self._kube.create)(LEASES, body)
        self._held_until = began + self._seconds * RENEW_DEADLINE


def is_held(lease: Body, now: datetime) -> bool:
    """Whether a stored Lease has a holder that may still write. `now` is the API server's time.

    `renewTime` is by the holder's clock, so the time that the API server recorded for the last write is used instead.
    """
    spec = lease["spec"]
    writes = [each["time"] for each in lease["metadata"].get("managedFields", []) if "f:spec" in each["fieldsV1"]]
    renewed = max(writes, default=spec.get("renewTime"))
    if not (spec.get("holderIdentity") and renewed):
        return False
    age = (now - datetime.fromisoformat(renewed)).total_seconds()
    return bool(age <= spec.get("leaseDurationSeconds", 0) * RENEW_DEADLINE)
