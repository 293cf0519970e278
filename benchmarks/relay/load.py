"""The load: echo calls in one MCP session, every reply checked.

It speaks HTTP by hand because it shares the machine with the proxy, and a client library costs more than the relay.
"""

import asyncio
import itertools
import math
import random
import time
from typing import NamedTuple
from urllib.parse import urlsplit

import orjson

VERSION = "2025-11-25"  # the only era that every contender speaks
HELLO = {"protocolVersion": VERSION, "capabilities": {}, "clientInfo": {"name": "bench", "version": "1"}}


class Payload(NamedTuple):
    """What goes to the server and comes back: a text of `size` characters, and perhaps `rows` of JSON."""

    title: str
    size: int
    rows: bytes = b""


def _rows(size):
    """A table as a database tool returns it: many small objects, which cost a JSON parser far more than one string."""
    rows, chance = [], random.Random(1)
    while len(encoded := orjson.dumps(rows)) < size:
        price = chance.randrange(10_000) + 0.25
        rows.append({"id": len(rows), "name": f"item {chance.getrandbits(24):x}", "price": price, "tags": ["a", "b"]})
    return encoded


PAYLOADS = {
    "small": Payload("64 bytes", 64),
    "text": Payload("64 KiB of text", 65_536),
    "rows": Payload("64 KiB of rows", 64, _rows(65_536)),
}


class WrongReply(Exception):
    pass


class Session:
    def __init__(self, url, token=""):
        self.url = urlsplit(url)
        self.headers = {
            "Host": self.url.netloc,
            "Content-Type": "application/json",
            "Accept": "application/json, text/event-stream",
            **({"Authorization": f"Bearer {token}"} if token else {}),
        }
        self.ids = itertools.count(1)

    async def open(self):
        connection = await self._connect()
        headers, _ = await self._post(connection, self._head(), {"id": 0, "method": "initialize", "params": HELLO})
        self.headers["MCP-Protocol-Version"] = VERSION
        if session := headers.get(b"mcp-session-id"):
            self.headers["Mcp-Session-Id"] = session.decode()
        await self._post(connection, self._head(), {"method": "notifications/initialized"})
        async with asyncio.timeout(60):  # a relay answers the handshake before its server is up
            while b'"echo"' not in (await self._post(connection, self._head(), self._request("tools/list", {})))[1]:
                await asyncio.sleep(0.1)
        connection[1].close()

    async def run(self, payload, at_once, *, seconds=math.inf, calls=math.inf, check=None):
        """Each call's latency, and the wall time of them all, in seconds. `check` is for other replies than echoes."""
        connections = [await self._connect() for _ in range(at_once)]
        head, latencies = self._head(), []
        started = time.perf_counter()

        async def caller(connection):
            while (sent := time.perf_counter()) - started < seconds and len(latencies) < calls:
                arguments = {"rows": orjson.Fragment(payload.rows)} if payload.rows else {}
                request = self._request("tools/call", {"name": "echo", "arguments": arguments})
                text = arguments["text"] = str(request["id"]).ljust(payload.size, "x")
                _, body = await self._post(connection, head, request)
                latencies.append(time.perf_counter() - sent)
                (check or _check)(body, request["id"], text, payload.rows)
            connection[1].close()

        async with asyncio.timeout(600):
            await asyncio.gather(*map(caller, connections))
        return latencies, time.perf_counter() - started

    def _request(self, method, params):
        return {"id": next(self.ids), "method": method, "params": params}

    def _connect(self):
        return asyncio.open_connection(self.url.hostname, self.url.port, limit=1 << 20)

    def _head(self):
        lines = "".join(f"{name}: {value}\r\n" for name, value in self.headers.items())
        return f"POST {self.url.path} HTTP/1.1\r\n{lines}".encode()

    async def _post(self, connection, head, message):
        reader, writer = connection
        body = orjson.dumps({"jsonrpc": "2.0", **message})
        writer.write(b"%bContent-Length: %d\r\n\r\n%b" % (head, len(body), body))
        status, *lines = (await reader.readuntil(b"\r\n\r\n"))[:-4].split(b"\r\n")
        headers = {name.lower(): value.strip() for name, _, value in (line.partition(b":") for line in lines)}
        if b"transfer-encoding" in headers:
            reply = b""
            while size := int(await reader.readline(), 16):
                reply += (await reader.readexactly(size + 2))[:-2]
            await reader.readline()
        else:
            reply = await reader.readexactly(int(headers.get(b"content-length", 0)))
        if not status.startswith(b"HTTP/1.1 2"):
            raise WrongReply(f"{self.url.geturl()} answered {status!r}: {reply[:300]!r}")
        return headers, reply


def _check(body, request_id, text, rows):
    data = body if body.startswith(b"{") else body.rpartition(b"data:")[2].partition(b"\n")[0]
    if rows and (start := data.find(rows[:40])) >= 0 and data.startswith(rows, start):
        data, rows = b"%b[]%b" % (data[:start], data[start + len(rows) :]), b"[]"  # the same bytes need no parsing
    reply = orjson.loads(data)
    result = reply.get("result", {})
    is_right = reply.get("id") == request_id and result.get("content") == [{"type": "text", "text": text}]
    if not is_right or (rows and result.get("structuredContent") != {"rows": orjson.loads(rows)}):
        raise WrongReply(f"Call {request_id} was answered with {body[:300]!r}")
