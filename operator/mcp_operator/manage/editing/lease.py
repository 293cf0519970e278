"""One editor at a time in a namespace, across panels.

A revision covers many objects, so no condition on a single write can guard it. The Lease is per namespace because a
server may belong to several profiles.
"""

import asyncio
import random
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

from mcp_operator.api.base import Body
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.events import timestamp
from mcp_operator.kube.kinds import LEASES
from mcp_operator.manage.editing.errors import Code, EditError

NAME = "mcp-operator-editing"
LEASE_SECONDS = 10
WAIT_SECONDS = 30


@asynccontextmanager
async def editing_lease(kube: KubeClient, namespace: str) -> AsyncIterator[Callable[[], None]]:
    """Yields a check to make before each write. It raises if another editor may have taken over."""
    lease = await _acquire(kube, namespace)
    renewed = time.monotonic()
    finished = asyncio.Event()

    async def renew() -> None:
        nonlocal lease, renewed
        while not finished.is_set():
            try:
                await asyncio.wait_for(finished.wait(), lease["spec"]["leaseDurationSeconds"] / 4)
            except TimeoutError:
                started = time.monotonic()
                with suppress(ApiError):  # `check` notices when this goes on failing
                    lease = await kube.replace(
                        LEASES, lease | {"spec": lease["spec"] | {"renewTime": timestamp(precise=True)}}
                    )
                    renewed = started

    def check() -> None:
        if time.monotonic() - renewed > LEASE_SECONDS:
            raise EditError(Code.WRITE_FAILED, f"The Lease {NAME} could not be renewed. Try again.")

    renewing = asyncio.create_task(renew())
    try:
        yield check
    finally:
        finished.set()
        await renewing
        with suppress(ApiError):  # one that is left behind expires
            ours = {"resourceVersion": lease["metadata"]["resourceVersion"]}
            await kube.delete(LEASES, namespace, NAME, preconditions=ours)


async def _acquire(kube: KubeClient, namespace: str) -> Body:
    """Machines' clocks differ, so a Lease has expired when we have watched it stay the same for its duration."""
    deadline = time.monotonic() + WAIT_SECONDS
    first_seen: dict[str, float] = {}
    while time.monotonic() < deadline:
        spec = {
            "holderIdentity": str(uuid.uuid4()),
            "leaseDurationSeconds": LEASE_SECONDS,
            "renewTime": timestamp(precise=True),
        }
        try:
            held = await kube.get(LEASES, namespace, NAME)
            if held is None:
                return await kube.create(LEASES, {"metadata": {"name": NAME, "namespace": namespace}, "spec": spec})
            since = first_seen.setdefault(held["metadata"]["resourceVersion"], time.monotonic())
            if time.monotonic() - since > held["spec"].get("leaseDurationSeconds", LEASE_SECONDS):
                return await kube.replace(LEASES, held | {"spec": spec})
        except ApiError as error:
            if error.status != 409:
                raise
        await asyncio.sleep(random.uniform(0.03, 0.15))
    raise EditError(Code.WRITE_FAILED, f"Another edit in namespace {namespace} is still going on. Try again.")
