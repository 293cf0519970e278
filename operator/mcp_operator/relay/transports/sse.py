"""The transport of 2024-11-05: one stream of events brings everything, and its first event says where to POST."""

import asyncio

import aiohttp
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json, decode, encode
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.transports.decoders import SseDecoder, reply_id
from mcp_operator.relay.transports.diagnosis import not_mcp
from mcp_operator.relay.transports.http_client import NETWORK_ERRORS, HttpClient, read_body


class SseTransport(Transport):
    speaks_modern = False

    def __init__(self, remote: HttpClient) -> None:
        self._remote = remote
        self._tasks = Tasks()
        self._inbox: URL | None = None
        self._opened = asyncio.Event()

    async def open(self) -> None:
        self._tasks.start(self._read())
        await self._opened.wait()

    def send(self, frame: Json, session: str | None = None) -> None:
        if ("method" in frame and "id" in frame) or len(self._tasks) < limits.POSTS_PER_SERVER:
            self._tasks.start(self.deliver(dict(frame)))

    async def deliver(self, frame: Json) -> None:
        try:
            sent = {"Content-Type": "application/json"}
            async with await self._remote.request("POST", sent, encode(frame), self._inbox) as response:
                body = await read_body(response.content)
                if response.status >= 300:
                    raise self._remote.refusal(response.status, body)
        except (UpstreamError, *NETWORK_ERRORS) as error:
            if "method" in frame and "id" in frame:
                self.receiver.fail(frame["id"], self._remote.failure(error))

    async def close(self) -> None:
        await self._tasks.cancel()

    def masked(self, text: str) -> str:
        return self._remote.redact(text)

    async def _read(self) -> None:
        try:
            async with await self._remote.request("GET", {"Accept": "text/event-stream"}) as response:
                await self._read_events(response)
        except (UpstreamError, *NETWORK_ERRORS) as error:
            self.receiver.on_disconnect(self._remote.failure(error))
        self._opened.set()

    async def _read_events(self, response: aiohttp.ClientResponse) -> None:
        if response.status != 200:
            raise self._remote.refusal(response.status, await read_body(response.content))
        if response.content_type == "text/event-stream":
            events = SseDecoder(self._event, self._overflow)
            async for chunk in response.content.iter_any():
                events.feed(chunk)
        if self._inbox is None:
            raise not_mcp(self._remote.origin, "No endpoint event")
        raise UpstreamError(
            Reason.UNREACHABLE, f"{self._remote.origin} closed its event stream. Check that it is running."
        )

    def _event(self, name: bytes, data: bytes) -> None:
        if name == b"endpoint":
            self._inbox = self._remote.within_origin(data.decode(), self._remote.url)
            self._opened.set()
        elif name == b"message":
            try:
                self.receiver.receive(decode(data))
            except ValueError:
                self._spoil(data, "The server's reply is not valid JSON.")

    def _overflow(self, ends: bytes) -> None:
        self._spoil(ends, limits.too_large("The server's reply"))

    def _spoil(self, text: bytes, problem: str) -> None:
        if (request_id := reply_id(text)) is not None:
            self.receiver.fail(request_id, UpstreamError(Reason.PROTOCOL_ERROR, problem))
