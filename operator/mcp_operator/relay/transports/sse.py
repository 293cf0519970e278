"""The transport of 2024-11-05: one stream of events brings everything, and its first event says where to POST."""

import asyncio

import aiohttp
from yarl import URL

from mcp_operator.api.conditions import Reason
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json, encode
from mcp_operator.relay.tasks import Tasks
from mcp_operator.relay.transports.base import Transport, UpstreamError
from mcp_operator.relay.transports.decoders import SseDecoder
from mcp_operator.relay.transports.diagnosis import NETWORK_ERRORS, not_mcp
from mcp_operator.relay.transports.event_stream import EVENTS, is_stream
from mcp_operator.relay.transports.http_client import HttpClient, HttpRefusal
from mcp_operator.relay.transports.refusals import report_refusal
from mcp_operator.relay.transports.server_messages import fail_oversized, fail_unless_answered, read_frames


class SseTransport(Transport):
    speaks_modern = False

    def __init__(self, remote: HttpClient) -> None:
        self._remote = remote
        self._tasks = Tasks()
        self._stream_url = remote.url  # after redirects: the endpoint is relative to it
        self._endpoint: URL | None = None
        self._opened = asyncio.Event()

    async def open(self) -> None:
        self._tasks.start(self._read())
        await self._opened.wait()

    def send(self, frame: Json, session: str | None = None) -> None:
        if ("method" in frame and "id" in frame) or len(self._tasks) < limits.POSTS_PER_SERVER:
            self._tasks.start(self._post(dict(frame), session is not None))

    async def deliver(self, frame: Json) -> None:
        await self._post(frame, False)

    async def close(self) -> None:
        await self._tasks.cancel()

    def masked(self, text: str) -> str:
        return self._remote.redact(text)

    async def _post(self, frame: Json, of_agent: bool) -> None:
        is_request = "method" in frame and "id" in frame
        try:
            sent = {"Content-Type": "application/json"}
            await self._remote.read_body(await self._remote.request("POST", sent, encode(frame), self._endpoint))
        except HttpRefusal as refusal:
            if is_request:
                report_refusal(self.receiver, frame["id"], refusal, self._remote.redact_secrets(), of_agent)
        except (UpstreamError, *NETWORK_ERRORS) as error:
            if is_request:
                self.receiver.fail(frame["id"], self._remote.failure(error))

    async def _read(self) -> None:
        try:
            async with await self._remote.request("GET", {"Accept": EVENTS}) as response:
                await self._read_events(response)
        except (UpstreamError, *NETWORK_ERRORS) as error:
            self.receiver.on_disconnect(self._remote.failure(error))
        self._opened.set()

    async def _read_events(self, response: aiohttp.ClientResponse) -> None:
        self._stream_url = response.url
        if is_stream(response):
            events = SseDecoder(self._event, lambda ends: fail_oversized(self.receiver, ends))
            await self._remote.read_events(response, events, lambda: False)
        if self._endpoint is None:
            raise not_mcp(self._remote.origin, "No endpoint event")
        raise UpstreamError(
            Reason.UNREACHABLE, f"{self._remote.origin} closed its event stream. Check that it is running."
        )

    def _event(self, name: bytes, data: bytes) -> None:
        if name == b"endpoint":
            self._endpoint = self._remote.within_origin(data.decode().strip(), self._stream_url)
            self._opened.set()
        elif name == b"message":
            try:
                for frame in read_frames(data):
                    self.receiver.receive(frame)
            except ValueError:
                fail_unless_answered(self.receiver, data)
