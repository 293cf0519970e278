"""Streamable HTTP, in both eras: a POST for each frame, answered with JSON or with a stream of events."""

import asyncio
import contextlib
import time
from typing import Any

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.relay import limits
from mcp_operator.relay.protocol import headers
from mcp_operator.relay.protocol.frames import (
    LEGACY_VERSIONS,
    MODERN_VERSION,
    VERSION_KEY,
    Json,
    decode,
    encode,
    member,
    message,
)
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.transports.decoders import SseDecoder
from mcp_operator.relay.transports.diagnosis import not_mcp
from mcp_operator.relay.transports.http_client import NETWORK_ERRORS, HttpClient, read_body

_EVENTS = "text/event-stream"
_POST = {"Content-Type": "application/json", "Accept": f"application/json, {_EVENTS}"}
_COURTESY_SECONDS = 1  # for what is polite but not needed: saying goodbye, reading to the end of a stream
_NOTIFY_SECONDS = 30


class StreamableHttpTransport(Transport):
    def __init__(self, remote: HttpClient) -> None:
        self._remote = remote
        self._session = ""
        self._initialize: Json = {}
        self._renewing = asyncio.Lock()
        self._tasks = Tasks()
        self._requests: dict[int, asyncio.Task[None]] = {}
        self._listening: asyncio.Task[None] | None = None

    async def open(self) -> None:
        """The first request is the first contact."""

    def send(self, frame: Json, session: str | None = None) -> None:
        if "method" in frame and "id" in frame:
            # Headers and body are fixed now: the caller may reuse the frame.
            work = self._request(frame["id"], self._headers_for(frame), encode(frame))
            if frame["method"] == "initialize":
                self._initialize = frame
            self._requests[frame["id"]] = self._tasks.start(work)
        elif len(self._tasks) < limits.POSTS_PER_SERVER:
            self._tasks.start(self.deliver(frame))

    async def deliver(self, frame: Json) -> None:
        await self._post(frame, self._session)

    async def _post(self, frame: Json, session: str) -> None:
        try:
            async with asyncio.timeout(_NOTIFY_SECONDS):
                sent = self._headers_for(frame) | ({headers.SESSION: session} if session else {})
                async with await self._remote.request("POST", sent, encode(frame)) as response:
                    await read_body(response.content)
        except (UpstreamError, *NETWORK_ERRORS):
            self.receiver.request_probe()

    def cancel(self, request_id: int, session: str | None = None) -> None:
        if self.version in LEGACY_VERSIONS:  # since then, closing the response says it
            super().cancel(request_id, session)
        if task := self._requests.pop(request_id, None):
            task.cancel()

    def listen(self) -> None:
        if self._listening is None or self._listening.done():
            self._listening = self._tasks.start(self._listen())

    async def close(self) -> None:
        await self._tasks.cancel()
        if self._session:
            with contextlib.suppress(UpstreamError, *NETWORK_ERRORS):
                async with asyncio.timeout(_COURTESY_SECONDS):
                    (await self._remote.request("DELETE", self._own_headers())).release()

    def masked(self, text: str) -> str:
        return self._remote.redact(text)

    def _session_header(self) -> dict[str, str]:
        return {headers.SESSION: self._session} if self._session else {}

    def _own_headers(self) -> dict[str, str]:
        return {"Accept": _EVENTS, headers.VERSION: self.version} | self._session_header()

    def _headers_for(self, frame: Json) -> dict[str, str]:
        params = member(frame, "params")
        meta = member(params, "_meta")
        sent = _POST.copy()
        if version := self.version or (MODERN_VERSION if VERSION_KEY in meta else ""):
            sent[headers.VERSION] = version
        for key in headers.TRACE:
            if isinstance(trace := meta.get(key), str) and trace.isascii() and trace.isprintable():
                sent[key] = trace
        if version == MODERN_VERSION and (method := frame.get("method")):
            sent[headers.METHOD] = headers.wrap(method)
            if isinstance(name := params.get(headers.NAMED_BY.get(method, "")), str):
                sent[headers.NAME] = headers.wrap(name)
                for header, path in self.receiver.mirrors(name) if method == "tools/call" else ():
                    if (value := headers.mirrored(member(params, "arguments"), path)) is not None:
                        sent[header] = headers.wrap(value)
        return sent

    async def _request(self, request_id: int, sent: dict[str, str], body: bytes) -> None:
        try:
            used = self._session
            response = await self._remote.request("POST", sent | self._session_header(), body)
            if used and response.status in (400, 404):
                refusal = await read_body(response.content)
                response.release()
                # For a session that it has forgotten the protocol says 404, and the TypeScript SDK's example 400.
                if response.status == 400 and b"session id" not in (refusal or b"").lower():
                    return self._take(response, refusal, request_id)
                # The server did not run the request, so it is safe to repeat.
                await self._renew(used)
                response = await self._remote.request("POST", sent | self._session_header(), body)
            if request_id == self._initialize.get("id"):
                self._session = response.headers.get(headers.SESSION, "")
            await self._read_reply(response, request_id)
        except (UpstreamError, *NETWORK_ERRORS) as error:
            self.receiver.fail(request_id, self._remote.failure(error))
        finally:
            self._requests.pop(request_id, None)

    async def _read_reply(self, response: aiohttp.ClientResponse, request_id: int) -> None:
        events = None
        while response.status == 200 and _is_stream(response):
            events = await self._read_events(response, request_id, events)
            if not self.receiver.awaits(request_id):
                return
            if not events.last_id or self.version == MODERN_VERSION:
                raise UpstreamError(Reason.UNREACHABLE, f"{self._remote.origin} ended its response without a result.")
            await asyncio.sleep(events.retry)  # the server asks to be polled for the rest
            response = await self._remote.request("GET", self._own_headers() | {"Last-Event-ID": events.last_id})
        try:
            body = await read_body(response.content)
        finally:
            response.release()
        self._take(response, body, request_id)

    def _take(self, response: aiohttp.ClientResponse, body: bytes | None, request_id: int) -> None:
        if body is None:
            raise UpstreamError(Reason.PROTOCOL_ERROR, limits.too_large("The server's reply"))
        frame = _decoded(body)
        is_reply = isinstance(frame, dict) and ("result" in frame or "code" in member(frame, "error"))
        if is_reply and (response.status == 200 or (response.status in (400, 404) and frame.get("id") == request_id)):
            self.receiver.receive(frame | {"id": request_id}, request_id)
        elif response.status >= 300:
            raise self._remote.refusal(response.status, body)
        else:
            kind = self._remote.redact.brief(response.content_type)
            raise not_mcp(self._remote.origin, f"HTTP {response.status} with {kind}, and no JSON-RPC reply")

    async def _read_events(
        self, response: aiohttp.ClientResponse, origin: int | None, resumed: SseDecoder | None = None
    ) -> SseDecoder:
        def overflow(_: bytes) -> None:
            if origin is not None:
                self.receiver.fail(origin, UpstreamError(Reason.PROTOCOL_ERROR, limits.too_large("The server's reply")))

        def event(name: bytes, data: bytes) -> None:
            if name == b"message":
                self.receiver.receive(_decoded(data), origin)

        events = SseDecoder(event, overflow)
        if resumed:
            events.last_id, events.retry = resumed.last_id, resumed.retry
        try:
            while (origin is None or self.receiver.awaits(origin)) and (chunk := await response.content.readany()):
                events.feed(chunk)
            if not response.content.is_eof():  # only a response that was read to its end leaves a reusable connection
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(_COURTESY_SECONDS):
                        await response.content.readany()
        finally:
            response.release()
        return events

    async def _renew(self, expired: str) -> None:
        async with self._renewing:
            if self._session != expired:
                return
            async with await self._remote.request("POST", _POST, encode(self._initialize)) as response:
                if response.status != 200:
                    raise self._remote.refusal(response.status, await read_body(response.content))
                await response.content.readany()  # by its first bytes, the server has dealt with it
            # Other requests get the session only once its handshake is whole.
            session = response.headers.get(headers.SESSION, "")
            await self._post(message("notifications/initialized"), session)
            self._session = session
            if self._listening:
                self._listening.cancel()
                self._listening = None
            self.receiver.restore()

    async def _listen(self) -> None:
        pause = 0.5
        while True:
            began = time.monotonic()
            with contextlib.suppress(UpstreamError, *NETWORK_ERRORS):
                response = await self._remote.request("GET", self._own_headers())
                if response.status == 200 and _is_stream(response):
                    await self._read_events(response, None)
                else:
                    response.release()
                    if response.status < 500 and response.status not in (409, 429):
                        return  # it offers no such stream
            self.receiver.request_probe()
            pause = 0.5 if time.monotonic() - began > 10 else min(pause * 2, 60)
            await asyncio.sleep(pause)


def _is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith(_EVENTS)


def _decoded(data: bytes) -> Any:
    try:
        return decode(data)
    except ValueError:
        return None
