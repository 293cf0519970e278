"""Resumption and a lost session, against the Python SDK's own Streamable HTTP server."""

import asyncio
import contextlib
import socket

import uvicorn
from mcp.server.mcpserver import Context, MCPServer
from mcp.server.streamable_http import EventMessage, EventStore
from starlette.responses import Response

from tests.relay.agents import until
from tests.relay.puppet import MODERN
from tests.relay.stage import remote


class ListEventStore(EventStore):
    def __init__(self):
        self.events = []

    async def store_event(self, stream_id, message):
        self.events.append((stream_id, message))
        return str(len(self.events) - 1)

    async def replay_events_after(self, last_event_id, send_callback):
        stream_id = self.events[int(last_event_id)][0]
        for number, (stream, message) in enumerate(self.events):
            if number > int(last_event_id) and stream == stream_id and message:
                await send_callback(EventMessage(message, str(number)))
        return stream_id


class SdkServer:
    """Serves only the older era. After `forget`, requests go to a new instance, as after a restart."""

    def __init__(self, stack):
        self.stack, self.runs, self.resumptions = stack, [], 0
        self.silent = set()  # responses that have no body yet, and so no event id to resume from

    async def forget(self):
        server = MCPServer("sdk")

        @server.tool()
        async def work(name: str, ctx: Context) -> str:
            self.runs.append(name)
            resumptions = self.resumptions
            await until(lambda: not self.silent)
            await ctx.close_sse_stream()
            await until(lambda: self.resumptions > resumptions)
            return name

        self.app = server.streamable_http_app(event_store=ListEventStore(), retry_interval=20)
        await self.stack.enter_async_context(server.session_manager.run())

    async def __call__(self, scope, receive, send):
        headers = dict(scope["headers"])
        self.resumptions += b"last-event-id" in headers
        app = Response(status_code=400) if headers.get(b"mcp-protocol-version") == MODERN.encode() else self.app
        if scope["method"] == "POST":
            self.silent.add(id(scope))

        async def noting_send(message):
            await send(message)
            if message["type"] == "http.response.body":
                self.silent.discard(id(scope))

        await app(scope, receive, noting_send)


async def test_two_agents_calls_are_resumed_and_survive_a_restart_and_each_runs_once(stage):
    async with contextlib.AsyncExitStack() as stack:
        await (server := SdkServer(stack)).forget()
        listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
        http = uvicorn.Server(uvicorn.Config(server, lifespan="off", log_config=None, interface="asgi3", ws="none"))
        serving = asyncio.create_task(http.serve([listener]))
        await stage.serve(a=remote(f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"))
        first, second = await stage.agent(), await stage.agent(era=MODERN)
        assert [await first.text("work", name="a"), await second.text("work", name="b")] == ["a", "b"]
        await server.forget()
        assert [await first.text("work", name="c"), await second.text("work", name="d")] == ["c", "d"]
        assert server.runs == list("abcd")
        stage.configure()
        http.should_exit = http.force_exit = True
        await serving
