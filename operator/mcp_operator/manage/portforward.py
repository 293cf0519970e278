"""Forwards a loopback port to a pod through the API server, as `kubectl port-forward` does.

The API server's Service proxy would be simpler, but it strips the Authorization header that a gateway needs.
"""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import aiohttp

from mcp_operator.api.names import MANAGER
from mcp_operator.kube.config import ClusterConfig
from mcp_operator.kube.kinds import PODS
from mcp_operator.kube.session import open_session
from mcp_operator.manage.errors import ManageError

PROTOCOL = "v4.channel.k8s.io"
DATA, ERROR = b"\x00", b"\x01"
PORT_BYTES = 2  # each channel opens with the port's number


@asynccontextmanager
async def forward(cluster_config: ClusterConfig, namespace: str, pod: str, port: int) -> AsyncIterator[int]:
    """Yields the local port. If a tunnel fails, the block is cancelled, and the cause is raised in a group."""
    url = f"{cluster_config.server}{PODS.path(namespace, pod, 'portforward')}?ports={port}"
    tunnels: set[asyncio.Task[None]] = set()
    async with open_session(cluster_config, MANAGER) as session, asyncio.TaskGroup() as group:

        def accept(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
            tunnels.add(group.create_task(_tunnel(session, url, reader, writer)))

        listener = await asyncio.start_server(accept, "127.0.0.1", 0)
        try:
            yield listener.sockets[0].getsockname()[1]
        finally:
            listener.close()
            for tunnel in tunnels:
                tunnel.cancel()


async def _tunnel(
    session: aiohttp.ClientSession,
    url: str,
    reader: asyncio.StreamReader,
    writer: asyncio.StreamWriter,
) -> None:
    try:
        async with session.ws_connect(url, protocols=[PROTOCOL]) as socket:
            sending = asyncio.create_task(_send(reader, socket))
            try:
                await _receive(socket, writer)
            finally:
                sending.cancel()
    except aiohttp.ClientError as error:
        if isinstance(error, aiohttp.WSServerHandshakeError) and error.status == 403:
            raise ManageError("Reaching the gateway needs the rights to get and create pods/portforward.") from error
        raise ManageError(f"The API server can't forward a port to the gateway's pod: {error}") from error
    finally:
        writer.close()


async def _send(reader: asyncio.StreamReader, socket: aiohttp.ClientWebSocketResponse) -> None:
    with suppress(ConnectionError):
        while data := await reader.read(2**15):
            await socket.send_bytes(DATA + data)
    await socket.close()


async def _receive(socket: aiohttp.ClientWebSocketResponse, writer: asyncio.StreamWriter) -> None:
    unopened = {DATA, ERROR}
    with suppress(ConnectionError):
        async for message in socket:
            if message.type != aiohttp.WSMsgType.BINARY:
                continue
            channel = message.data[:1]
            payload = message.data[1 + PORT_BYTES * (channel in unopened) :]
            unopened.discard(channel)
            if channel == DATA:
                writer.write(payload)
                await writer.drain()
            elif payload:
                raise ManageError(f"The port-forward to the gateway failed: {payload.decode(errors='replace')}")
