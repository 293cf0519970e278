"""A Streamable HTTP server, run in the test's own loop, that keeps a value and a list of tools for each session."""

import asyncio
import json
from dataclasses import dataclass, field

from aiohttp import web

from tests.servers.simple import LEGACY, META, MODERN, tool

APPS = {"extensions": {"io.modelcontextprotocol/ui": {"mimeTypes": ["text/html;profile=mcp-app"]}}}


@dataclass
class Session:
    hello: dict  # the parameters of `initialize`
    value: str = "empty"
    tools: list = field(default_factory=list)  # beyond the server's
    outgoing: asyncio.Queue = field(default_factory=asyncio.Queue)  # for the GET stream
    answers: asyncio.Queue = field(default_factory=asyncio.Queue)


class Stateful:
    """`sessions` has the open ones by id, and `methods` the method of every request.

    An async function in `habits` gets each request of its method first, and may answer it with a response or a result.
    """

    def __init__(self, eras=(LEGACY,), keeps_sessions=True, **habits):
        self.eras, self.keeps_sessions, self.habits = eras, keeps_sessions, habits
        self.sessions, self.methods = {}, []
        self.tools = [tool(name) for name in ("store", "read", "hello", "roots")]

    async def __call__(self, request):
        session_id = request.headers.get("Mcp-Session-Id")
        if session_id and session_id not in self.sessions:
            return web.Response(status=404)
        if request.method == "DELETE":
            del self.sessions[session_id]
            return web.Response()
        if request.method == "GET":
            return await self._stream(request, self.sessions[session_id]) if session_id else web.Response(status=405)
        frame = await request.json()
        if "method" not in frame:
            self.sessions[session_id].answers.put_nowait(frame)
        if "method" not in frame or "id" not in frame:
            return web.Response(status=202)
        return await self._answer(frame, self.sessions.get(session_id))

    async def _answer(self, frame, session):
        method, params, headers = frame["method"], frame.get("params", {}), {}
        self.methods.append(method)
        meta = params.get("_meta", {})
        era = MODERN if f"{META}protocolVersion" in meta else LEGACY
        if era not in self.eras:
            return error(frame, "Method not found", -32601)
        habit = self.habits.get(method.replace("/", "_"))
        if isinstance(result := habit and await habit(frame), web.Response):
            return result
        if method == "initialize" and self.keeps_sessions:
            headers["Mcp-Session-Id"] = str(len(self.methods))
            self.sessions[headers["Mcp-Session-Id"]] = Session(params)
        session = session or Session(
            {"protocolVersion": era, "capabilities": meta.get(f"{META}clientCapabilities", {})}
        )
        result = result or await self._result(method, params, session)
        return web.json_response({"jsonrpc": "2.0", "id": frame["id"], "result": result}, headers=headers)

    async def _result(self, method, params, session):
        if method in ("initialize", "server/discover"):
            return handshake_result(params.get("protocolVersion")) | {"supportedVersions": [MODERN]}
        if method == "tools/list":
            apps = [tool("app")] if "extensions" in session.hello["capabilities"] else []
            return {"tools": list({each["name"]: each for each in self.tools + apps + session.tools}.values())}
        if method != "tools/call":
            return {}
        session.value = params["arguments"].get("value", session.value)
        text = json.dumps(session.hello) if params["name"] == "hello" else session.value
        if params["name"] == "roots":
            session.outgoing.put_nowait({"id": "asked", "method": "roots/list"})
            text = json.dumps((await session.answers.get()).get("result"))
        return {"content": [{"type": "text", "text": text}]}

    async def _stream(self, request, session):
        response = web.StreamResponse(headers={"Content-Type": "text/event-stream"})
        await response.prepare(request)
        while True:
            frame = {"jsonrpc": "2.0"} | await session.outgoing.get()
            await response.write(f"data: {json.dumps(frame)}\n\n".encode())


def handshake_result(version):
    return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": {"name": "stateful"}}


def error(frame, message, code=-32602, status=200, **more):
    body = {"jsonrpc": "2.0", "id": frame["id"], "error": {"code": code, "message": message, **more}}
    return web.json_response(body, status=status)
