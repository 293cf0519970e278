"""The way back to a client, which holds a bounded amount for one that reads slowly."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator
from functools import cached_property
from typing import ClassVar

from aiohttp import web
from aiohttp.helpers import rfc822_formatted_time

from mcp_operator.relay import limits
from mcp_operator.relay.downstream.callers import Caller
from mcp_operator.relay.downstream.memory import Lease, MemoryBudget
from mcp_operator.relay.protocol import frames, headers
from mcp_operator.relay.protocol.frames import Json, encode, member

_JSON_HEADERS = {"Content-Type": "application/json"}
_STREAM_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-cache", "X-Accel-Buffering": "no"}
_EVENT_STREAM_RANGES = ("text/event-stream", "text/*", "*/*")
_SLICE = 64 * 1024  # each connection holds a copy of the slice that it is writing


def unmapped(address: str) -> str:
    """An IPv4 address in its own form. A socket that takes both IP families shows it mapped into IPv6."""
    return address.removeprefix("::ffff:") if "." in address else address


def source_of(request: web.BaseRequest) -> str | None:
    return request.remote and unmapped(request.remote)


class Broadcast:
    """A notification for many streams. It is encoded once, and the streams share the bytes."""

    def __init__(self, frame: Json) -> None:
        self.frame = frame

    def tagged(self, subscription: object) -> Json:
        """For a modern client, which is told the id of its `subscriptions/listen`. That id comes last."""
        params = member(self.frame, "params")
        meta = _with_last(member(params, "_meta"), frames.SUBSCRIPTION_KEY, subscription)
        return _with_last(self.frame, "params", _with_last(params, "_meta", meta))

    def event(self, subscription: object) -> tuple[bytes, ...]:
        return (self._plain,) if subscription is None else (self._up_to_id, b"%b}}}\n\n" % encode(subscription))

    @cached_property
    def _plain(self) -> bytes:
        return _event(self.frame)

    @cached_property
    def _up_to_id(self) -> bytes:
        return _event(self.tagged(None)).removesuffix(b"null}}}\n\n")


class Outbox:
    """All replies of one relay."""

    def __init__(self) -> None:
        self.calls: set[Reply] = set()
        self.streams: set[Reply] = set()
        self.budget = MemoryBudget()
        self.closing = False  # asks clients to make their next request on a new connection, to another replica

    def keep_alive(self) -> None:
        """Proxies cut a response that stays silent."""
        for reply in self.calls | self.streams:
            reply.keep_alive()


class Reply(ABC):
    """Where a call's notifications and result are written: an HTTP response, or a tunnel."""

    __slots__ = ("_outbox", "done", "is_stream", "on_drop")

    to_gateway: ClassVar = False

    def __init__(self, outbox: Outbox, is_stream: bool) -> None:
        """A stream has no end of its own, so a drain doesn't wait for it."""
        self.done = False
        self.is_stream = is_stream
        self.on_drop: Callable[[], None] | None = None
        self._outbox = outbox
        (outbox.streams if is_stream else outbox.calls).add(self)

    @property
    def source(self) -> str | None:
        """The client's address, if it is known here."""
        return None

    @abstractmethod
    def send(self, frame: Json) -> bool:
        """False if it was dropped, because the client is gone or far behind."""

    def send_broadcast(self, broadcast: Broadcast, subscription: object) -> bool:
        """`subscription` is None for a legacy client."""
        return self.send(broadcast.frame if subscription is None else broadcast.tagged(subscription))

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
    """Plain JSON, unless something precedes the result and the client accepts a stream of events."""

    __slots__ = (
        "_backlog",
        "_caller",
        "_lease",
        "_quiet",
        "_request",
        "_status",
        "_streams",
        "_unsent",
        "_wake",
        "headers",
    )

    def __init__(self, outbox: Outbox, request: web.BaseRequest, caller: Caller, is_stream: bool) -> None:
        super().__init__(outbox, is_stream)
        self.headers = _JSON_HEADERS
        self._request = request
        self._caller = caller
        self._streams = False
        self._unsent: list[bytes] = []
        self._backlog = 0
        self._lease: Lease | None = None
        self._status = 200
        self._quiet = False
        self._wake: asyncio.Future[None] | None = None

    @property
    def source(self) -> str | None:
        return source_of(self._request)

    def send(self, frame: Json) -> bool:
        return self._takes_events() and self._queue_event(_event(frame))

    def send_broadcast(self, broadcast: Broadcast, subscription: object) -> bool:
        return self._takes_events() and self._queue_event(*broadcast.event(subscription))

    def begin_stream(self) -> None:
        if self._takes_events():
            self._queue_event(b": open\n\n")

    def keep_alive(self) -> None:
        if self._quiet:
            self.begin_stream()
        self._quiet = True

    def finish(self, frame: Json | None, status: int = 200) -> None:
        if self.done:
            return
        if frame is not None:
            body, self._status = encode(frame), status
            if self._streams:
                self._queue(b"data: ", body, b"\n\n")
            elif len(body) > limits.SMALL_BYTES:
                self._queue(body)
            else:
                self._unsent.append(body)
        self.done = True
        self._wake_writer()

    async def respond(self) -> web.StreamResponse:
        """The caller drops the reply afterwards."""
        if not self.done and not self._streams:
            self._wake = asyncio.get_running_loop().create_future()
            await self._wake
        if self._lease:
            return await self._write_out(self._lease)
        if not self._unsent:  # it was cancelled, which has no reply
            return web.Response(headers=_STREAM_HEADERS) if self._accepts_events() else web.Response(status=204)
        if self._status == 200 and self.headers is _JSON_HEADERS and self._request.keep_alive:
            return _PlainResult(self._unsent[0])
        return web.Response(body=self._unsent[0], status=self._status, headers=self.headers)

    def drop(self) -> None:
        self._unsent = []
        if self._lease:
            self._lease.release()
            self._lease = None  # it refers back to this reply
        super().drop()

    def _accepts_events(self) -> bool:
        accept = ",".join(self._request.headers.getall("Accept", ())).lower()
        return self.is_stream or not accept or any(each in accept for each in _EVENT_STREAM_RANGES)

    def _takes_events(self) -> bool:
        has_room = not self.done and self._backlog <= limits.STREAM_BACKLOG_BYTES
        return has_room and (self._streams or self._accepts_events())

    def _queue_event(self, *parts: bytes) -> bool:
        self._streams, self._quiet = True, False
        self._queue(*parts)
        self._wake_writer()
        return True

    def _queue(self, *parts: bytes) -> None:
        if not self._lease:
            owner = owner_of(self._request, self._caller)
            self._lease = Lease(self._outbox.budget, owner, self._disconnect, limits.STALLED_READER_SECONDS)
        for part in parts:
            self._unsent.append(part)
            self._backlog += len(part)
            self._lease.hold(part)

    def _wake_writer(self) -> None:
        if self._wake and not self._wake.done():
            self._wake.set_result(None)

    def _disconnect(self) -> None:
        self.done, self._unsent = True, []
        abort(self._request)

    async def _write_out(self, lease: Lease) -> web.StreamResponse:
        if self._streams:
            response = web.StreamResponse(headers=self.headers | _STREAM_HEADERS)
        else:
            response = web.StreamResponse(status=self._status, headers=self.headers)
            response.content_length = self._backlog
        if self._outbox.closing:
            response.force_close()
        try:
            await response.prepare(self._request)
            while self._unsent or not self.done:
                if self._unsent:
                    await self._write_unsent(response, lease)
                else:
                    self._wake = asyncio.get_running_loop().create_future()
                    await self._wake
        except (TimeoutError, ConnectionError):
            abort(self._request)
        return response

    async def _write_unsent(self, response: web.StreamResponse, lease: Lease) -> None:
        parts, self._unsent, self._backlog = self._unsent, [], 0
        for data in _slices(parts):
            async with asyncio.timeout(limits.SILENCE_SECONDS):
                await response.write(data)
            lease.note_progress()
        lease.release_oldest(len(parts))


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


def owner_of(request: web.BaseRequest, caller: Caller) -> Hashable:
    """Whom memory is charged to. Those who share the profile's token are told apart by session, or else address."""
    if caller.principal.restricted:
        return caller.principal
    return caller, request.headers.get(headers.SESSION) or request.remote


def abort(request: web.BaseRequest) -> None:
    if request.transport:
        request.transport.abort()


def _event(frame: Json) -> bytes:
    return b"data: %b\n\n" % encode(frame)


def _with_last(members: Json, key: str, value: object) -> Json:
    return {name: each for name, each in members.items() if name != key} | {key: value}


def _slices(parts: list[bytes]) -> Iterator[bytes]:
    """Small parts are joined, to save system calls, and large ones are cut."""
    pieces: list[memoryview] = []
    size = 0
    for part in parts:
        for start in range(0, len(part), _SLICE):
            pieces.append(memoryview(part)[start : start + _SLICE])
            size += len(pieces[-1])
            if size >= _SLICE:
                yield b"".join(pieces)
                pieces, size = [], 0
    if pieces:
        yield b"".join(pieces)
