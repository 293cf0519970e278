"""Past a limit, that one call fails and says why. Everything else goes on."""

import asyncio

import psutil
import pytest

from mcp_operator.relay import limits
from mcp_operator.relay.limits import MIB
from tests.relay.agents import until
from tests.relay.stage import remote, simple
from tests.support.relays import gateway_process


@pytest.mark.parametrize("over_http", [False, True])
async def test_sixteen_mebibytes_pass_both_ways(stage, http_server, over_http):
    await stage.serve(a=remote(http_server().url) if over_http else simple())
    text = "x" * 16 * MIB
    assert await (await stage.agent()).text("echo", text=text) == text


async def test_a_message_past_the_limit_fails_only_its_own_call(stage):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    wait, release = stage.latch()
    other = asyncio.create_task(agent.play(wait))
    for reply in (await agent.play({"pad": 33 * MIB}), await agent.call("play", text="x" * 33 * MIB)):
        assert "limit of 32 MiB" in reply["error"]["message"]
    release()
    assert "result" in await other


async def test_a_slow_call_times_out_and_is_cancelled_at_the_server(stage):
    await stage.serve(a=stage.puppet(tool_call_timeout_ms=200))
    error = (await (await stage.agent()).play(stage.latch()[0]))["error"]
    assert (error["code"], "spec.toolCallTimeoutMs" in error["message"]) == (-32001, True)
    await until(lambda: stage.journal("notifications/cancelled"))


async def test_calls_in_flight_are_capped_for_each_server_and_caller(stage, monkeypatch):
    monkeypatch.setattr(limits, "CALLS_PER_SERVER", 6)
    await stage.serve(a=stage.puppet(), b=simple())
    agent = await stage.agent()
    wait, release = stage.latch()
    held = asyncio.gather(*(agent.play(wait) for _ in range(3)))
    await until(lambda: len(stage.journal("tools/call")) == 3)
    assert "limit of 3 open calls" in (await agent.play())["error"]["message"]
    assert await (await stage.agent("b")).text("echo", text="fine") == "fine"
    release()
    assert all("result" in reply for reply in [*await held, await agent.play()])


async def test_at_the_limit_idle_sessions_make_room_and_active_ones_do_not(stage, monkeypatch):
    monkeypatch.setattr(limits, "SESSIONS", 2)
    await stage.serve(a=simple())
    first, second, third = [await stage.agent() for _ in range(3)]
    async with first.listening(), second.listening():
        assert "limit of 2 active sessions" in (await third.call("pid"))["error"]["message"]


async def test_streams_and_subscriptions_are_capped(stage, monkeypatch):
    monkeypatch.setattr(limits, "STREAMS", 1)
    monkeypatch.setattr(limits, "SUBSCRIPTIONS", 1)
    await stage.serve(a=stage.puppet())
    first, second = await stage.agent(), await stage.agent()
    async with first.listening("note://1"), stage.http.get(second.url, headers=second.headers) as refused:
        assert "limit of 1 open streams" in (await refused.json())["error"]["message"]
        assert "at most 1 resources" in (await first.request("resources/subscribe", {"uri": "b"}))["error"]["message"]
        assert "result" in await second.play()


async def test_input_that_a_server_does_not_read_is_bounded(stage, monkeypatch):
    monkeypatch.setattr(limits, "PIPE_BACKLOG_BYTES", MIB)
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    process = psutil.Process((await agent.play())["result"]["pid"])
    process.suspend()
    calls = asyncio.as_completed([agent.call("play", text="x" * 2 * MIB) for _ in range(2)])
    assert "limit of 1 MiB" in (await next(calls))["error"]["message"]
    process.resume()
    assert "result" in await next(calls)


async def test_a_flood_towards_an_agent_that_does_not_read_leaves_memory_flat(stage):
    with gateway_process(stage.folder, a=stage.puppet()) as (child, gateway):
        agent = await stage.agent(origin=gateway.url)
        await agent.play()
        before = psutil.Process(child.pid).memory_info().rss
        async with agent.post(agent.script({"flood": 100}, {"touch": str(stage.folder / "done")})) as response:
            await until((stage.folder / "done").exists)
            assert psutil.Process(child.pid).memory_info().rss - before < 40 * MIB
            assert b'"result"' in (await response.read())[-1000:]
