"""A small real MCP server with switchable faults, over stdio or HTTP, in either protocol era.

It uses the standard library alone, so it starts in a few hundredths of a second and runs in any image with Python.
Its tools: echo(text), env(name), pid(), header(name), sleep(seconds) and exit(code).
"""

import argparse
import json
import os
import sys
import threading
import time
from pathlib import Path

LEGACY, MODERN = "2025-11-25", "2026-07-28"
META = "io.modelcontextprotocol/"
INFO = {"name": "simple", "version": "1.0.0"}
CAPABILITIES = {"tools": {"listChanged": True}}
LIST_CHANGED = {"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}


def parse_flags():
    parser = argparse.ArgumentParser(description=__doc__)
    flag = parser.add_argument
    flag("--era", choices=[LEGACY, MODERN], default=LEGACY)
    flag("--port", type=int, help="serve Streamable HTTP, on every path, instead of stdio")
    flag("--host", default="127.0.0.1")
    flag("--tls", metavar="PEM", help="serve HTTPS with the key and certificate in this file")
    flag("--token", help="answer 401 unless this bearer token is sent")
    flag("--silent", action="store_true", help="accept everything and answer nothing")
    flag("--exit", type=int, metavar="CODE", help="exit at the start")
    flag("--stderr", metavar="TEXT", help="print this at the start")
    flag("--print-env", action="store_true", help="print the environment and the arguments at the start")
    flag("--tools", type=Path, metavar="JSON", help="list the tools in this file, read afresh each time")
    flag("--notify", action="store_true", help="send list_changed when that file changes")
    flag("--tool-count", type=int, help="list this many made-up tools")
    flag("--page-size", type=int, default=10**6)
    flag("rest", nargs="*", help="ignored")
    return parser.parse_args()


def tool(name, description="", /, **properties):
    schema = {"type": "object", "properties": {key: {"type": value} for key, value in properties.items()}}
    return {"name": name, "description": description or f"The {name} tool", "inputSchema": schema}


TOOLS = [
    tool("echo", "Returns the text", text="string"),
    tool("env", "Returns an environment variable", name="string"),
    tool("pid", "Returns the process id"),
    tool("header", "Returns a header of the HTTP request", name="string"),
    tool("sleep", "Answers after a while", seconds="number"),
    tool("exit", "Ends the process without answering", code="integer"),
]


class Server:
    def __init__(self, flags):
        self.flags = flags
        self.listeners = set()  # each is called, with no arguments, when the tools change
        self.methods = {"tools/list": self.list_tools, "tools/call": self.call_tool}
        if flags.era == MODERN:
            self.methods["server/discover"] = self.discover
        else:
            self.methods |= {"initialize": self.initialize, "ping": lambda *_: {}}

    def answer(self, request, headers):
        reply = {"jsonrpc": "2.0", "id": request["id"]}
        if request["method"] not in self.methods:
            return reply | {"error": {"code": -32601, "message": "Method not found"}}
        try:
            result = self.methods[request["method"]](request.get("params") or {}, headers)
        except (OSError, ValueError) as error:  # a missing or broken tools file is how a test makes a list fail
            return reply | {"error": {"code": -32603, "message": str(error)}}
        return reply | {"result": result | ({"resultType": "complete"} if self.flags.era == MODERN else {})}

    def initialize(self, params, headers):
        return {"protocolVersion": LEGACY, "capabilities": CAPABILITIES, "serverInfo": INFO}

    def discover(self, params, headers):
        about = {"supportedVersions": [MODERN], "capabilities": CAPABILITIES, "_meta": {f"{META}serverInfo": INFO}}
        return about | self.cache_hints()

    def cache_hints(self):
        return {"ttlMs": 0, "cacheScope": "private"} if self.flags.era == MODERN else {}

    def list_tools(self, params, headers):
        tools = TOOLS
        if self.flags.tools:
            tools = json.loads(self.flags.tools.read_bytes())
        elif self.flags.tool_count is not None:
            tools = [tool(f"tool_{number}", text="string") for number in range(self.flags.tool_count)]
        start = int(params.get("cursor") or 0)
        end = start + self.flags.page_size
        return {"tools": tools[start:end]} | ({"nextCursor": str(end)} if end < len(tools) else {}) | self.cache_hints()

    def call_tool(self, params, headers):
        arguments = params.get("arguments") or {}
        actions = {
            "echo": lambda: arguments.get("text", ""),
            "env": lambda: os.environ.get(arguments["name"], ""),
            "pid": lambda: str(os.getpid()),
            "header": lambda: headers.get(arguments["name"].lower(), ""),
            "sleep": lambda: time.sleep(arguments["seconds"]) or "awake",
            "exit": lambda: os._exit(arguments.get("code", 1)),
        }
        text = actions.get(params["name"], lambda: f"called {params['name']}")()
        return {"content": [{"type": "text", "text": text}]}

    def is_subscription(self, request):
        return self.flags.era == MODERN and request.get("method") == "subscriptions/listen"

    def subscribe(self, send, request=None):
        """Sends list_changed from now on: bare in the old era, tagged with the listen request's id in the new."""
        changed = LIST_CHANGED
        if request:
            tag = {"_meta": {f"{META}subscriptionId": request["id"]}}
            granted = tag | {"notifications": {"toolsListChanged": True}}
            send({"jsonrpc": "2.0", "method": "notifications/subscriptions/acknowledged", "params": granted})
            changed = LIST_CHANGED | {"params": tag}

        def listener():
            send(changed)

        self.listeners.add(listener)
        return listener

    def watch_tools(self):
        seen = self.flags.tools.read_bytes()
        while True:
            time.sleep(0.05)
            if (now := self.flags.tools.read_bytes()) != seen:
                seen = now
                for listener in list(self.listeners):
                    listener()


def serve_stdio(server):
    lock = threading.Lock()

    def send(message):
        with lock:
            sys.stdout.buffer.write(json.dumps(message).encode() + b"\n")
            sys.stdout.buffer.flush()

    def reply(request):
        send(server.answer(request, {}))

    for line in sys.stdin.buffer:
        request = json.loads(line)
        if server.flags.silent:
            continue
        if request.get("method") == "notifications/initialized":
            server.subscribe(send)
        elif server.is_subscription(request):
            server.subscribe(send, request)
        elif (request.get("params") or {}).get("name") == "sleep":
            threading.Thread(target=reply, args=[request], daemon=True).start()
        elif "id" in request and "method" in request:
            reply(request)


class HttpConnection:
    """Just enough HTTP/1.1, on asyncio, to hold ten thousand connections cheaply."""

    def __init__(self, server, reader, writer):
        self.server, self.reader, self.writer = server, reader, writer

    async def serve(self):
        while True:
            first, *lines = (await self.reader.readuntil(b"\r\n\r\n")).decode().strip().split("\r\n")
            headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
            body = await self.reader.readexactly(int(headers.get("content-length", 0)))
            if not self.server.flags.silent:
                await self.route(first.split()[0], headers, json.loads(body or "{}"))

    async def route(self, verb, headers, request):
        import asyncio

        flags = self.server.flags
        if flags.token and headers.get("authorization") != f"Bearer {flags.token}":
            self.respond("401 Unauthorized", {"error": "invalid_token"})
        elif self.server.is_subscription(request) or (verb == "GET" and flags.era == LEGACY and flags.notify):
            await self.stream(request)
        elif verb != "POST":
            self.respond("405 Method Not Allowed")
        elif "id" not in request or "method" not in request:
            self.respond("202 Accepted")
        elif (request.get("params") or {}).get("name") == "sleep":
            self.respond("200 OK", await asyncio.to_thread(self.server.answer, request, headers))
        else:
            self.respond("200 OK", self.server.answer(request, headers))

    def respond(self, status, message=None):
        body = b"" if message is None else json.dumps(message).encode()
        head = f"HTTP/1.1 {status}\r\nContent-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        self.writer.write(head.encode() + body)

    async def stream(self, request):
        import asyncio

        loop = asyncio.get_running_loop()
        self.writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\nConnection: close\r\n\r\n")
        listener = self.server.subscribe(
            lambda message: loop.call_soon_threadsafe(self.writer.write, f"data: {json.dumps(message)}\n\n".encode()),
            request,
        )
        try:
            await self.reader.read()
        finally:
            self.server.listeners.discard(listener)


def serve_http(server):
    import asyncio  # here, since it would triple the time that a stdio server takes to start
    import contextlib
    import resource
    import ssl

    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    tls = None
    if server.flags.tls:
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(server.flags.tls)

    async def accept(reader, writer):
        with contextlib.closing(writer), contextlib.suppress(asyncio.IncompleteReadError, OSError):
            await HttpConnection(server, reader, writer).serve()

    async def listen():
        listener = await asyncio.start_server(accept, server.flags.host, server.flags.port, ssl=tls, backlog=4096)
        await listener.serve_forever()

    asyncio.run(listen())


def main():
    flags = parse_flags()
    if flags.print_env:
        print(*(f"{name}={value}" for name, value in os.environ.items()), *sys.argv[1:], sep="\n", file=sys.stderr)
    if flags.stderr:
        print(flags.stderr, file=sys.stderr)
    if flags.exit is not None:
        sys.exit(flags.exit)
    server = Server(flags)
    if flags.notify:
        threading.Thread(target=server.watch_tools, daemon=True).start()
    (serve_http if flags.port else serve_stdio)(server)


if __name__ == "__main__":
    main()
