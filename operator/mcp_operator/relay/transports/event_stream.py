"""One stream of server-sent events from a Streamable HTTP server, across the responses that resume it."""

import asyncio
import contextlib

import aiohttp

from mcp_operator.api.conditions import Reason
from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json
from mcp_operator.relay.transports.base import Receiver, UpstreamError
from mcp_operator.relay.transports.decoders import SseDecoder
from mcp_operator.relay.transports.http_client import HttpClient
from mcp_operator.relay.transports.server_messages import fail_oversized, is_reply, read_frames, reply_id

EVENTS = "text/event-stream"
_DRAIN_SECONDS = 1


def is_stream(response: aiohttp.ClientResponse) -> bool:
    return response.headers.get("Content-Type", "").lower().startswith(EVENTS)


class EventStream:
    """The answer to the request `origin`, or with None the GET stream. All but that reply goes to the receiver."""

    __slots__ = ("_origin", "_receiver", "_too_large", "garbled", "last_id", "messages", "reply", "retry")

    def __init__(self, receiver: Receiver, origin: int | None) -> None:
        self.reply: Json | None = None
        self.garbled = False  # an event was not JSON
        self.last_id = ""
        self.messages = 0
        self.retry: float | None = None  # the seconds that the server wants before a reconnect
        self._receiver = receiver
        self._origin = origin
        self._too_large = False

    def resumption(self) -> dict[str, str]:
        return {"Last-Event-ID": self.last_id} if self.last_id else {}

    async def read(self, remote: HttpClient, response: aiohttp.ClientResponse) -> None:
        """Until the reply or the end of the response. Raises UpstreamError, or one of NETWORK_ERRORS if it is cut."""
        events = SseDecoder(self._event, self._overflow, self.last_id)
        try:
            await remote.read_events(response, events, lambda: self.reply is not None or self._too_large)
            if self.reply is None and (unfinished := events.unfinished()):
                self._take_unfinished(unfinished)
        finally:
            events.close()
            self.last_id, self.retry = events.last_id, self.retry if events.retry is None else events.retry
            if self.reply is None or response.content.is_eof():
                response.release()
            else:  # only a response that has reached its end leaves a reusable connection
                response.content.on_eof(asyncio.get_running_loop().call_later(_DRAIN_SECONDS, response.release).cancel)
        if self._too_large:
            raise UpstreamError(Reason.PROTOCOL_ERROR, limits.too_large("The server's reply"))

    def _event(self, name: bytes, data: bytes) -> None:
        if name != b"message":
            return
        try:
            frames = read_frames(data)
        except ValueError:
            self.garbled = self.garbled or reply_id(data) is not None
            return
        self.messages += 1
        for frame in frames:
            if self._is_own_reply(frame):
                self.reply = frame
            else:
                self._receiver.receive(frame, self._origin)

    def _take_unfinished(self, data: bytes) -> None:
        """Some servers end the response without the blank line. Only a reply is taken: the rest may be sent again."""
        with contextlib.suppress(ValueError):
            self.reply = next(filter(self._is_own_reply, read_frames(data)), None)

    def _is_own_reply(self, frame: Json) -> bool:
        """A reply with another id is not: a server that resumes a stream may replay those of other streams."""
        if self._origin is None or not is_reply(frame):
            return False
        return frame.get("id") == self._origin or (frame.get("id") is None and "jsonrpc" in frame)

    def _overflow(self, ends: bytes) -> None:
        if self._origin is not None:
            self._too_large = True
        else:
            fail_oversized(self._receiver, ends)
