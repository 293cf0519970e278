"""A gateway's peak memory under clients that send, hear or leave unread a great deal. Each case has a new gateway."""

import asyncio
import json
import re
import sys
import tempfile
from contextlib import AsyncExitStack
from pathlib import Path

import aiohttp

from benchmarks.report import machine, progress, targets
from mcp_operator.relay.limits import MIB
from tests.relay import puppet
from tests.relay.agents import Agent, until
from tests.support.relays import gateway_process, stdio_upstream

TARGET_MIB = 512
NO_ECHO = {"result": {"request": None}}


async def uploads(connect):
    """36 uploads of 30 MiB at once"""
    agents = [await connect() for _ in range(36)]
    frame = agents[0].frame("tools/call", {"name": "play", "arguments": {"steps": [NO_ECHO], "text": "x" * 30 * MIB}})
    body = memoryview(json.dumps(frame).encode())

    async def slowly():
        for start in range(0, len(body), MIB):
            yield body[start : start + MIB]
            await asyncio.sleep(0.02)

    async def send(agent):
        headers = agent.headers | {"Content-Type": "application/json", "Content-Length": str(len(body))}
        async with agent.http.post(agent.url, data=slowly(), headers=headers) as response:
            reply = await response.json()
            assert "result" in reply, reply

    await asyncio.gather(*map(send, agents))


async def notification(connect):
    """one notification of 5 MiB, with 200 listeners that don't read it"""
    agents = [await connect() for _ in range(200)]
    async with AsyncExitStack() as stack:
        streams = [await stack.enter_async_context(each.http.get(each.url, headers=each.headers)) for each in agents]
        large = {"method": "notifications/prompts/list_changed", "params": {"_meta": {"text": "x" * 5 * MIB}}}
        assert "result" in await agents[0].play({"notify": large}, NO_ECHO)
        await until(lambda: all(stream.content.total_bytes > 1000 for stream in streams))
        for stream in streams:
            await stream.content.readexactly(5 * MIB)


async def small_arrays(connect):
    """one result of 28 MiB of small arrays"""
    agent = await connect()
    async with agent.post(agent.script({"rows": 28 * MIB // len("[1, 2], ")})) as response:
        assert len(await response.read()) > 20 * MIB


async def unread_results(connect):
    """12 results of 31 MiB left unread, then one for another agent"""
    careless, neighbour = await connect(), await connect()
    async with AsyncExitStack() as stack:
        for _ in range(12):
            await stack.enter_async_context(careless.post(careless.script({"pad": 31 * MIB})))
        assert "result" in await neighbour.play({"pad": 31 * MIB})


def peak_mib(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) // 1024


async def measure(case, folder):
    progress(case.__doc__)
    server = stdio_upstream(sys.executable, [puppet.__file__, puppet.LEGACY, str(folder / "journal")])
    with gateway_process(folder, a=server) as (child, gateway):
        async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:

            def connect():
                return Agent(http, gateway.route("a"), gateway.token).connect()

            await (await connect()).play()
            before = peak_mib(child.pid)
            await case(connect)
            peak = peak_mib(child.pid)
    return f"{case.__doc__}: under {TARGET_MIB} MiB", f"{peak} MiB, from {before}", peak < TARGET_MIB


def main():
    machine()
    with tempfile.TemporaryDirectory() as folder:
        cases = (uploads, notification, small_arrays, unread_results)
        return targets([asyncio.run(measure(case, Path(folder))) for case in cases])


if __name__ == "__main__":
    sys.exit(main())
