"""One editor at a time in a namespace, across panels.

A revision covers many objects, so no condition on a single write can guard it. The Lease is per namespace because a
server may belong to several profiles.
"""

import asyncio
import random
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.lease import LeaseLock
from mcp_operator.manage.editing.errors import Code, EditError

NAME = "mcp-operator-editing"
LEASE_SECONDS = 10
WAIT_SECONDS = 30


@asynccontextmanager
async def editing_lease(kube: KubeClient, namespace: str) -> AsyncIterator[Callable[[], None]]:
    """Yields a check to make before each write. It raises if another editor may have taken over."""
    lock = LeaseLock(kube, namespace, NAME, LEASE_SECONDS)
    deadline = time.monotonic() + WAIT_SECONDS
    while not await _try_acquire(lock, namespace):
        if time.monotonic() > deadline:
            raise EditError(Code.WRITE_FAILED, f"Another edit in namespace {namespace} is still going on. Try again.")
        await asyncio.sleep(random.uniform(0.03, 0.15))

    def check() -> None:
        if not lock.held:
            raise EditError(Code.WRITE_FAILED, "The connection to the cluster was interrupted. Try again.")

    renewing = asyncio.create_task(lock.keep())
    try:
        yield check
    finally:
        renewing.cancel()
        await asyncio.gather(renewing, return_exceptions=True)  # `check` has reported a lost Lease
        await lock.delete()


async def _try_acquire(lock: LeaseLock, namespace: str) -> bool:
    """The API server's refusal speaks of a Lease, which the person who pressed Save has never heard of."""
    try:
        return await lock.try_acquire(deleted_is_free=True)
    except ApiError as error:
        if error.status == 404:
            message = f"There is no namespace {namespace}, so nothing was changed."
        elif error.status == 403 and "cannot" in error.message:
            message = (
                f"You may not edit in namespace {namespace}, so nothing was changed. Edits take turns on a Lease, "
                "which needs get, create, update and delete on leases. Kubernetes' edit role has these."
            )
        else:
            raise
        raise EditError(Code.WRITE_FAILED, message, status=error.status) from error
