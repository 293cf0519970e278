"""The way back to an agent. A reply is plain JSON unless something precedes the result; then it is a stream."""

import asyncio
from collections.abc import Callable

from aiohttp import web

from mcp_operator.relay import frames, limits
from mcp_operator.relay.frames import Json, RpcError, encode

_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_SMALL = 64 * 1024  # the kernel takes this much without waiting for the reader
_SLICE = 1024 * 1024


class Outbox:
    """All replies of one relay, so that slow readers together hold a bounded amount."""

    def __init__(self) -> None:
        self.open: set[Reply] = set()
        self.unread_bytes = 0
        self.closing = False  # asks agents to make their next request on a new connection, to another replica

    def keep_alive(self) -> None:
        """Proxies cut a response that stays silent."""
        for reply in self.open:
            reply.nudge()


class Reply:
    __slots__ = ("_backlog", "_events", "_last", "_outbox", "_quiet", "_status", "_wake", "done", "headers", "on_drop")

    def __init__(self, outbox: Outbox) -> None:
        self.done = False
        self.headers: dict[str, str] = {}
        self.on_drop: Callable[[], None] | None = None
        self._outbox = outbox
        self._events: list[bytes] | None = None  # once it is a stream
        self._backlog = 0
        self._last = b""
        self._status = 200
        self._quiet = False
        self._wake: asyncio.Future[None] | None = None
        outbox.open.add(self)

    def send(self, frame: Json) -> bool:
        """False if it was dropped, because the agent is gone or far behind."""
        return self._queue(b"data: %b\n\n" % encode(frame))

    def begin_stream(self) -> None:
        self._queue(b": open\n\n")

    def nudge(self) -> None:
        if self._quiet:
            self.begin_stream()
        self._quiet = True

    def finish(self, frame: Json | None, status: int = 200) -> None:
        if self.done:
            return
        if frame is not None:
            self._last, self._status = encode(frame), status
            if len(self._last) > _SMALL and self._outbox.unread_bytes + len(self._last) > limits.UNREAD_REPLY_BYTES:
                problem = "The result was dropped: agents have left too many large results unread. Try again."
                self._last = encode(RpcError(frames.INTERNAL_ERROR, problem).frame(frame.get("id")))
            self._outbox.unread_bytes += len(self._last)
        self.done = True
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        outbox = self._outbox
        try:
            if not self.done and self._events is None:
                self._wake = asyncio.get_running_loop().create_future()
                await self._wake
            if self._events is None and 0 < len(self._last) <= _SMALL:
                response = web.Response(
                    body=self._last, status=self._status, headers=self.headers, content_type="application/json"
                )
                if outbox.closing:
                    response.force_close()
                return response
            return await self._write_out(request)
        finally:
            self.drop()

    def drop(self) -> None:
        self._outbox.open.discard(self)
        self._outbox.unread_bytes -= len(self._last)
        self.done, self._last, self._events = True, b"", None
        if self.on_drop:
            self.on_drop()
            self.on_drop = None

    def _queue(self, event: bytes) -> bool:
        if self.done or self._backlog > limits.STREAM_BACKLOG_BYTES:
            return False
        if self._events is None:
            self._events = []
        self._events.append(event)
        self._backlog += len(event)
        self._quiet = False
        if self._wake and not self._wake.done():
            self._wake.set_result(None)
        return True

    async def _write_out(self, request: web.BaseRequest) -> web.StreamResponse:
        is_json = self._events is None and bool(self._last)
        if is_json:
            response = web.StreamResponse(status=self._status, headers=self.headers)
            response.content_type, response.content_length = "application/json", len(self._last)
        else:
            response = web.StreamResponse(headers=_STREAM_HEADERS | self.headers)
        if self._outbox.closing:
            response.force_close()
        try:
            await response.prepare(request)
            while self._events or not self.done:
                if self._events:
                    events, self._events, self._backlog = b"".join(self._events), [], 0
                    await _write(response, events)
                else:
                    self._wake = asyncio.get_running_loop().create_future()
                    await self._wake
            if self._last:
                await _write(response, self._last if is_json else b"data: %b\n\n" % self._last)
        except (TimeoutError, ConnectionError):
            if request.transport:
                request.transport.abort()
        return response


async def _write(response: web.StreamResponse, data: bytes) -> None:
    for start in range(0, len(data), _SLICE):
        async with asyncio.timeout(limits.UNREAD_SECONDS):
            await response.write(memoryview(data)[start : start + _SLICE])
