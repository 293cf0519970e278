"""A Streamable HTTP server inside the test's own loop, whose habits a test can replace one by one."""

import asyncio
import inspect
import json

from aiohttp import web

from tests.relay.puppet import LEGACY


def rpc_error(request_id, message, code=-32000, status=200, **options):
    frame = {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}
    return web.json_response(frame, status=status, **options)


def events(text, **options):
    return web.Response(body=text.encode(), content_type="text/event-stream", **options)


def event(frame):
    return f"data: {json.dumps(frame)}\n\n"


async def open_stream(request):
    response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
    await response.prepare(request)
    return response


class Vendor:
    """A legacy server with sessions.

    `requests` has the headers of each request, `answers` the client's replies, and `calls` counts the tools that ran.
    With `has_stream`, the text that is put into `outgoing` is written to the GET stream, and None ends that.
    """

    def __init__(self, has_stream=False):
        self.sessions, self.requests, self.calls = [], [], 0
        self.has_stream, self.outgoing, self.answers = has_stream, asyncio.Queue(), asyncio.Queue()

    def reply(self, frame):
        results = {
            "initialize": {"protocolVersion": LEGACY, "capabilities": {"tools": {}}, "serverInfo": {"name": "vendor"}},
            "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
        }
        result = results.get(frame["method"], {"content": [{"type": "text", "text": "done"}]})
        return {"jsonrpc": "2.0", "id": frame["id"], "result": result}

    def on_unknown_session(self, frame):
        return web.Response(status=404, text="No valid session ID provided")

    def on_call(self, frame):
        return web.json_response(self.reply(frame))

    async def on_get(self, request):
        if not self.has_stream:
            return web.Response(status=405)
        response = await open_stream(request)
        while text := await self.outgoing.get():
            await response.write(text.encode())
        return response

    async def __call__(self, request):
        self.requests.append(request.headers)
        frame = await request.json() if request.method == "POST" else {}
        if frame.get("method") == "initialize":
            self.sessions.append(f"session-{len(self.requests)}")
            return web.json_response(self.reply(frame), headers={"Mcp-Session-Id": self.sessions[-1]})
        if request.headers.get("Mcp-Session-Id") not in self.sessions:
            return self.on_unknown_session(frame)
        if request.method == "GET":
            return await self.on_get(request)
        if frame.get("method") == "tools/call":
            self.calls += 1
            self.calling = request
            return await response if inspect.isawaitable(response := self.on_call(frame)) else response
        if "id" in frame and "method" in frame:
            return web.json_response(self.reply(frame))
        if "id" in frame:
            self.answers.put_nowait(frame)
        return web.Response(status=202)
