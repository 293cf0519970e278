"""Tagged frames in both directions over one WebSocket, between two relays.

A POST for each call would cost the two of them three times the CPU. Towards the server the tag names the agent's
session. Towards the client it names the request that a frame belongs to.
"""

import asyncio
from collections.abc import Callable, Mapping
from typing import Any

from aiohttp import ClientSession, ClientWebSocketResponse, ClientWSTimeout, WSMsgType, web

from mcp_operator.relay import limits
from mcp_operator.relay.protocol.frames import Json, decode, encode
from mcp_operator.relay.transports.decoders import LineDecoder

PATH = "/tunnel"
# What GET and DELETE are in Streamable HTTP. An agent can't send them: its notifications have another prefix.
LISTEN = "tunnel/listen"
END_SESSION = "tunnel/end"
RECONNECT = "tunnel/reconnect"  # to a consumer: finish the open calls here, and send new ones on a new tunnel
HEARTBEAT_SECONDS = 30

_LINE_BYTES = limits.MESSAGE_BYTES + limits.MIB  # with room for the envelope of the other era


async def connect(
    http: ClientSession, url: str, query: Mapping[str, str], headers: Mapping[str, str]
) -> ClientWebSocketResponse:
    timeout = ClientWSTimeout(ws_close=1)
    return await http.ws_connect(url, params=query, headers=headers, timeout=timeout, heartbeat=HEARTBEAT_SECONDS)


class Wire:
    """Either end of a tunnel's WebSocket."""

    def __init__(self, socket: ClientWebSocketResponse[Any] | web.WebSocketResponse[Any]) -> None:
        self.parse: Callable[[bytes], Json] = decode  # what it raises ends `run`
        self.has_room: Callable[[int], bool] = lambda _: True  # for so many more bytes, asked once it holds many
        self.has_ended = False  # frames that still arrive are dropped
        self.last_size = 0  # of the frame that was received last
        self._socket = socket
        self._lines: LineDecoder | None = None
        self._unsent: list[bytes] = []
        self._backlog = 0
        self._wake = asyncio.Event()

    @property
    def congested(self) -> bool:
        return self._backlog > limits.PIPE_BACKLOG_BYTES

    @property
    def held(self) -> int:
        """The bytes that are unsent, or of a frame that is still arriving."""
        return self._backlog + (self._lines.held if self._lines else 0)

    def send(self, tag: object, frame: Json) -> bool:
        """False if it is too large, or the other end is too far behind."""
        line = b"%b\t%b\n" % (encode(tag), encode(frame))
        if len(line) > _LINE_BYTES or self._backlog + len(line) > 2 * limits.PIPE_BACKLOG_BYTES:
            return False
        if self._backlog + len(line) > limits.SMALL_BYTES and not self.has_room(len(line)):
            return False
        self._unsent.append(line)
        self._backlog += len(line)
        self._wake.set()
        return True

    async def run(self, on_frame: Callable[[Any, Json], object]) -> None:
        """Until either end closes it."""

        def on_line(line: bytes) -> None:
            tag, _, frame = line.partition(b"\t")
            self.last_size = len(frame)
            if not self.has_ended:
                on_frame(decode(tag), self.parse(frame))

        lines = self._lines = LineDecoder(_LINE_BYTES, on_line, lambda _: None)
        writing = asyncio.create_task(self._write())
        try:
            async for message in self._socket:
                if message.type is WSMsgType.BINARY:
                    lines.feed(message.data)
                    if lines.held > limits.SMALL_BYTES and not self.has_room(0):
                        return
        finally:
            writing.cancel()

    async def close(self) -> None:
        """After what is unsent, if that takes no more than a moment."""
        for _ in range(100):
            if self._backlog and not self._socket.closed:
                await asyncio.sleep(0.01)
        await self._socket.close()

    async def _write(self) -> None:
        try:
            while await self._wake.wait():
                self._wake.clear()
                batch, self._unsent = b"".join(self._unsent), []
                for start in range(0, len(batch), limits.MIB):
                    await self._socket.send_bytes(batch[start : start + limits.MIB])
                self._backlog -= len(batch)
        except ConnectionError:
            return  # the reading side finds out too
