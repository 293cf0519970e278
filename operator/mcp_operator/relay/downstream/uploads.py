"""Reads the body of a client's request, within the memory budget."""

import asyncio
import io
from functools import partial

from aiohttp import web

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.memory import Lease, MemoryBudget
from mcp_operator.relay.downstream.rejection import Rejection
from mcp_operator.relay.downstream.replies import abort, owner_of


async def read_upload(request: web.BaseRequest, caller: Caller, budget: MemoryBudget) -> tuple[bytes, Lease | None]:
    """A large body comes with a lease, to be released when the body is no longer held. Raises Rejection."""
    if not request.headers.get("Content-Type", "").lower().startswith("application/json"):
        raise Rejection(415, "Send the message as Content-Type: application/json.")
    if request.content.is_eof() and request.content.total_bytes <= limits.SMALL_BYTES:
        return request.content.read_nowait(), None
    if (request.content_length or 0) > limits.MESSAGE_BYTES:
        raise Rejection(413, limits.too_large("The request"))
    if request.headers.get("Expect", "").lower() == "100-continue" and request.transport:
        request.transport.write(b"HTTP/1.1 100 Continue\r\n\r\n")
    lease = Lease(budget, owner_of(request, caller), partial(abort, request), limits.STALLED_UPLOAD_SECONDS)
    try:
        body = await _read(request, budget, lease)
    except BaseException:
        lease.release()
        raise
    if not lease.reserved:
        return body, None
    lease.disconnect = None
    lease.resize(len(body))
    return body, lease


async def _read(request: web.BaseRequest, budget: MemoryBudget, lease: Lease) -> bytes:
    body, progress = io.BytesIO(), 0
    while not request.content.at_eof():
        try:
            async with asyncio.timeout(limits.SILENCE_SECONDS):
                body.write(await request.content.readany())
        except TimeoutError:
            raise Rejection(408, f"The request's body stopped for {limits.SILENCE_SECONDS:g} s.") from None
        if body.tell() > limits.MESSAGE_BYTES:
            raise Rejection(413, limits.too_large("The request"))
        if body.tell() > progress + limits.SMALL_BYTES:
            if not progress:
                await _reserve(budget, lease, request.content_length or limits.MESSAGE_BYTES)
            progress = body.tell()
            lease.note_progress()
    return body.getvalue()


async def _reserve(budget: MemoryBudget, lease: Lease, size: int) -> None:
    try:
        async with asyncio.timeout(limits.ROOM_WAIT_SECONDS):
            await budget.reserve(lease, size)
    except TimeoutError:
        problem = f"The gateway had no memory free for a request of this size within {limits.ROOM_WAIT_SECONDS:g} s."
        raise Rejection(503, f"{problem} It was not sent to the server. Try again.") from None
