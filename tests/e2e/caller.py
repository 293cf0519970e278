"""An agent for a pod, on the official SDK. It prints a line of JSON for each thing that happens to it.

Without arguments it takes MCP_GATEWAY_TOKEN and holds one call open. With token files it calls on and on in one
session, and reads them in turn, one for each request.
"""

import asyncio
import itertools
import json
import os
import sys
import time
from pathlib import Path

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client

FILES = itertools.cycle(sys.argv[1:])


def say(event, **details):
    print(json.dumps({"event": event, "at": time.time(), **details}), flush=True)


def authorize(request):
    token = os.environ.get("MCP_GATEWAY_TOKEN") or Path(next(FILES)).read_text()
    request.headers["Authorization"] = f"Bearer {token}"
    return request


async def call(client, tool, **arguments):
    try:
        result = await client.call_tool(tool, arguments)
        say("failed" if result.is_error else "answered", tool=tool, text=result.content[0].text)
    except Exception as error:  # noqa: BLE001
        say("failed", tool=tool, text=repr(error))


async def main():
    url = f"{os.environ['MCP_GATEWAY_URL']}/servers/local/mcp"
    async with (
        httpx2.AsyncClient(auth=authorize, timeout=600) as http,
        Client(streamable_http_client(url, http_client=http), mode="legacy") as client,
    ):
        say("listed", tools=sorted(tool.name for tool in (await client.list_tools()).tools))
        while sys.argv[1:]:
            await call(client, "echo", text="still here")
            await asyncio.sleep(0.05)
        await asyncio.gather(call(client, "sleep", seconds=600), call(client, "pid"))


if __name__ == "__main__":
    asyncio.run(main())
