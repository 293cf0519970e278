"""`bare.py PORT URL`: the least that a relay on aiohttp can do. It has no token, no log, no JSON and no streams."""

import asyncio
import sys

import aiohttp
from aiohttp import web
from yarl import URL

from mcp_operator.loop import run_program

_FORWARDED = ("Content-Type", "Accept", "MCP-Protocol-Version")


async def serve(port, url):
    connector, jar = aiohttp.TCPConnector(limit=0), aiohttp.DummyCookieJar()
    async with aiohttp.ClientSession(connector=connector, cookie_jar=jar, timeout=aiohttp.ClientTimeout()) as http:

        async def relay(request):
            headers = {name: request.headers[name] for name in _FORWARDED if name in request.headers}
            async with http.post(url, data=await request.read(), headers=headers) as response:
                return web.Response(status=response.status, body=await response.read(), content_type="application/json")

        runner = web.ServerRunner(web.Server(relay, access_log=None))
        await runner.setup()
        await web.TCPSite(runner, "127.0.0.1", port).start()
        await asyncio.Event().wait()


if __name__ == "__main__":
    run_program(serve(int(sys.argv[1]), URL(sys.argv[2])))
