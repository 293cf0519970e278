"""An agent that speaks bare frames, since these tests are about what an SDK's client would hide."""

import asyncio
import itertools
import json
import time
from contextlib import asynccontextmanager

from tests.relay.puppet import LEGACY, META, MODERN

ABLE = {"sampling": {}, "elicitation": {}, "roots": {}}


async def until(check, timeout=60):
    """The first true result of `check()`, which may be a coroutine."""
    __tracebackhide__ = True
    deadline = time.monotonic() + timeout
    while True:
        result = check()
        if result := await result if asyncio.iscoroutine(result) else result:
            return result
        assert time.monotonic() < deadline, f"Still {result!r} after {timeout} s"
        await asyncio.sleep(0.02)


async def frames_of(response):
    if response.content_type == "application/json":
        yield json.loads(await response.read())
        return
    while line := await response.content.readuntil(b"\n", max_size=1 << 27):
        if line.startswith(b"data:"):
            yield json.loads(line[5:])


class Agent:
    def __init__(self, http, url, token, era=LEGACY, capabilities=ABLE):
        self.http, self.url, self.era, self.capabilities = http, url, era, capabilities
        self.headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        self.ids = itertools.count(1)
        self.heard = []  # all but replies
        self.answer = {"from": "an agent"}
        self.answer_url = url

    async def connect(self):
        if self.era == MODERN:
            self.greeting = (await self.request("server/discover"))["result"]
            return self
        hello = {"protocolVersion": LEGACY, "capabilities": self.capabilities, "clientInfo": {"name": "test"}}
        async with self.post(self.frame("initialize", hello)) as response:
            self.greeting = (await response.json())["result"]
            self.headers["Mcp-Session-Id"] = response.headers["Mcp-Session-Id"]
        await self.notify("notifications/initialized")
        return self

    def frame(self, method, params=None):
        params = dict(params or {})
        if self.era == MODERN:
            envelope = {f"{META}protocolVersion": MODERN, f"{META}clientCapabilities": self.capabilities}
            params["_meta"] = params.get("_meta", {}) | envelope
        return {"jsonrpc": "2.0", "id": next(self.ids), "method": method, "params": params}

    def post(self, frame, url=None, **extra):
        headers = self.headers | {"MCP-Protocol-Version": self.era}
        if self.era == MODERN:
            headers["Mcp-Method"] = frame["method"]
            if name := frame["params"].get("name") or frame["params"].get("uri"):
                headers["Mcp-Name"] = name
        return self.http.post(url or self.url, json=frame, headers=headers | extra)

    async def notify(self, method, params=None):
        async with self.post({"jsonrpc": "2.0", "method": method, "params": params or {}}) as response:
            assert response.status == 202

    async def exchange(self, frame, url=None, **extra):
        """The reply, having answered whatever the server asks on the way, in the manner of the agent's era."""
        async with self.post(frame, url, **extra) as response:
            async for received in frames_of(response):
                if "method" not in received:
                    break
                await self.hear(received)
            else:
                return None
        result = received.get("result", {})
        if result.get("resultType") != "input_required":
            return received
        self.heard += result["inputRequests"].values()
        answers = dict.fromkeys(result["inputRequests"], self.answer)
        again = frame["params"] | {"inputResponses": answers, "requestState": result["requestState"]}
        return await self.exchange(self.frame(frame["method"], again), self.answer_url)

    async def hear(self, frame):
        self.heard.append(frame)
        if "id" in frame:
            async with self.post({"jsonrpc": "2.0", "id": frame["id"], "result": self.answer}, self.answer_url) as sent:
                assert sent.status == 202

    def request(self, method, params=None):
        return self.exchange(self.frame(method, params))

    def call(self, tool, /, **arguments):
        return self.request("tools/call", {"name": tool, "arguments": arguments})

    def script(self, *steps, tool="play"):
        return self.frame("tools/call", {"name": tool, "arguments": {"steps": steps}, "_meta": {"progressToken": "p"}})

    def play(self, *steps, tool="play"):
        return self.exchange(self.script(*steps, tool=tool))

    async def text(self, tool, **arguments):
        return (await self.call(tool, **arguments))["result"]["content"][0]["text"]

    async def tools(self):
        return [tool["name"] for tool in (await self.request("tools/list"))["result"]["tools"]]

    def told(self, method):
        return [frame.get("params", {}) for frame in self.heard if frame["method"] == method]

    @asynccontextmanager
    async def listening(self, *uris):
        """Yields the task that reads the stream, which ends when the gateway closes it."""
        if self.era == MODERN:
            wanted = {"toolsListChanged": True, "resourceSubscriptions": uris}
            opening = self.post(self.frame("subscriptions/listen", {"notifications": wanted}))
        else:
            for uri in uris:
                assert "result" in await self.request("resources/subscribe", {"uri": uri})
            opening = self.http.get(self.url, headers=self.headers)

        async def read(response):
            async for frame in frames_of(response):
                if "method" in frame:
                    await self.hear(frame)

        async with opening as response:
            assert response.content_type == "text/event-stream"
            reading = asyncio.create_task(read(response))
            try:
                yield reading
            finally:
                reading.cancel()

    async def end(self):
        async with self.http.delete(self.url, headers=self.headers) as response:
            assert response.status == 200
