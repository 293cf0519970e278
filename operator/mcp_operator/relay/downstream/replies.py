"""The way back to a client, which holds a bounded amount for one that reads slowly."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import ClassVar

from aiohttp import web
from aiohttp.helpers import rfc822_formatted_time

from mcp_operator.relay import limits
from mcp_operator.relay.protocol import frames
from mcp_operator.relay.protocol.frames import Json, RpcError, encode

_JSON_HEADERS = {"Content-Type": "application/json"}
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_SMALL = 128 * 1024  # a connection may hold this much for its reader without being accounted for
_SLICE = 1024 * 1024


class Outbox:
    """All replies of one relay, so that slow readers together hold a bounded amount."""

    def __init__(self) -> None:
        self.calls: set[Reply] = set()
        self.streams: set[Reply] = set()
        self.unread_bytes = 0
        self.closing = False  # asks clients to make their next request on a new connection, to another replica

    def keep_alive(self) -> None:
        """Proxies cut a response that stays silent."""
        for reply in self.calls | self.streams:
            reply.keep_alive()


class Reply(ABC):
    __slots__ = ("_outbox", "done", "is_stream", "on_drop")

    to_gateway: ClassVar = False

    def __init__(self, outbox: Outbox, is_stream: bool) -> None:
        """A stream has no end of its own, so a drain doesn't wait for it."""
        self.done = False
        self.is_stream = is_stream
        self.on_drop: Callable[[], None] | None = None
        self._outbox = outbox
        (outbox.streams if is_stream else outbox.calls).add(self)

    @abstractmethod
    def send(self, frame: Json) -> bool:
        """False if it was dropped, because the client is gone or far behind."""

    @abstractmethod
    def finish(self, frame: Json | None, status: int = 200) -> None: ...

    def keep_alive(self) -> None:  # noqa: B027
        """Shows that it is alive, if nothing was sent since the last keep_alive."""

    def drop(self) -> None:
        self.done = True
        (self._outbox.streams if self.is_stream else self._outbox.calls).discard(self)
        if self.on_drop:
            self.on_drop()
            self.on_drop = None


class HttpReply(Reply):
    """Plain JSON, unless something precedes the result: then it is a stream of events."""

    __slots__ = ("_backlog", "_events", "_last", "_quiet", "_status", "_wake", "headers")

    def __init__(self, outbox: Outbox, is_stream: bool) -> None:
        super().__init__(outbox, is_stream)
        self.headers = _JSON_HEADERS
        self._events: list[bytes] | None = None  # once it is a stream
        self._backlog = 0
        self._last = b""
        self._status = 200
        self._quiet = False
        self._wake: asyncio.Future[None] | None = None

    def send(self, frame: Json) -> bool:
        return self._queue(b"data: %b\n\n" % encode(frame))

    def begin_stream(self) -> None:
        self._queue(b": open\n\n")

    def keep_alive(self) -> None:
        if self._quiet:
            self.begin_stream()
        self._quiet = True

    def finish(self, frame: Json | None, status: int = 200) -> None:
        if self.done:
            return
        if frame is not None:
            self._last, self._status = encode(frame), status
            if len(self._last) > _SMALL and self._outbox.unread_bytes + len(self._last) > limits.UNREAD_REPLY_BYTES:
                problem = "The result was dropped: clients have left too many large results unread. Try again."
                self._last = encode(RpcError(frames.INTERNAL_ERROR, problem).frame(frame.get("id")))
            self._outbox.unread_bytes += len(self._last)
        self.done = True
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    async def respond(self, request: web.BaseRequest) -> web.StreamResponse:
        """The caller drops the reply afterwards."""
        if not self.done and self._events is None:
            self._wake = asyncio.get_running_loop().create_future()
            await self._wake
        if self._events is None and 0 < len(self._last) <= _SMALL:
            if self._status == 200 and self.headers is _JSON_HEADERS and request.keep_alive:
                return _PlainResult(self._last)
            return web.Response(body=self._last, status=self._status, headers=self.headers)
        return await self._write_out(request)

    def drop(self) -> None:
        self._outbox.unread_bytes -= len(self._last)
        self._last, self._events = b"", None
        super().drop()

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
            response.content_length = len(self._last)
        else:
            response = web.StreamResponse(headers=self.headers | _STREAM_HEADERS)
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


class _PlainResult(web.StreamResponse):
    """The answer to nearly every call. aiohttp's way of building a response would be a tenth of the call's cost."""

    _HEAD = (
        b"HTTP/1.1 200 OK\r\nDate: %b\r\nConnection: %b\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"
    )

    def __init__(self, body: bytes) -> None:
        super().__init__()
        self._json = body

    @property
    def keep_alive(self) -> bool:
        return super().keep_alive is not False  # unless `force_close` was called

    async def prepare(self, request: web.BaseRequest) -> None:
        connection = b"keep-alive" if self.keep_alive else b"close"
        head = self._HEAD % (rfc822_formatted_time().encode(), connection, len(self._json))
        await request.writer.write_eof(head + self._json)

    async def write_eof(self, data: bytes = b"") -> None:
        """`prepare` has written all of it."""


async def _write(response: web.StreamResponse, data: bytes) -> None:
    for start in range(0, len(data), _SLICE):
        async with asyncio.timeout(limits.UNREAD_SECONDS):
            await response.write(memoryview(data)[start : start + _SLICE])
