"""The MCP server behind every proxy: `echo.py` speaks stdio, and `echo.py PORT` Streamable HTTP.

Its one tool returns `text` as its content, and `rows` as structured content. It shares the machine with the proxy, so
it passes the rows on unparsed.
"""

import sys

import msgspec
from aiohttp import web
from uvloop import new_event_loop


class EchoArguments(msgspec.Struct):
    text: str = ""
    rows: msgspec.Raw = msgspec.Raw()


class EchoParams(msgspec.Struct):
    arguments: EchoArguments = msgspec.field(default_factory=EchoArguments)


class EchoRequest(msgspec.Struct):
    id: int | str | None = None
    method: str = ""
    params: EchoParams | None = None


RESULTS = {
    "initialize": {
        "protocolVersion": "2025-11-25",
        "capabilities": {"tools": {}},
        "serverInfo": {"name": "echo", "version": "1"},
    },
    "tools/list": {"tools": [{"name": "echo", "inputSchema": {"type": "object"}}]},
    "ping": {},
}
decode = msgspec.json.Decoder(EchoRequest).decode


def answer(data):
    """None for a notification."""
    request = decode(data)
    if request.id is None:
        return None
    if request.method == "tools/call":
        arguments = request.params.arguments
        outcome = {"result": {"content": [{"type": "text", "text": arguments.text}]}}
        if len(arguments.rows):
            outcome["result"]["structuredContent"] = {"rows": arguments.rows}
    elif request.method in RESULTS:
        outcome = {"result": RESULTS[request.method]}
    else:
        outcome = {"error": {"code": -32601, "message": "Method not found"}}
    return msgspec.json.encode({"jsonrpc": "2.0", "id": request.id, **outcome})


async def respond(request):
    if request.method != "POST":
        return web.Response(status=405)
    reply = answer(await request.read())
    return web.Response(body=reply, content_type="application/json") if reply else web.Response(status=202)


def main():
    if sys.argv[1:]:
        app = web.Application()
        app.router.add_route("*", "/mcp", respond)
        web.run_app(app, host="127.0.0.1", port=int(sys.argv[1]), access_log=None, loop=new_event_loop())
        return
    for line in sys.stdin.buffer:
        if reply := answer(line):
            sys.stdout.buffer.write(reply + b"\n")
            sys.stdout.buffer.flush()


if __name__ == "__main__":
    main()
