"""The memory budget: large requests wait their turn, and whoever stalls bears the cost."""

import asyncio
import json
from contextlib import AsyncExitStack

import aiohttp
import pytest

from mcp_operator.relay import limits
from mcp_operator.relay.limits import MIB
from tests.relay.agents import frames_of, until
from tests.relay.puppet import LEGACY, META, MODERN


@pytest.fixture
async def budget(stage, monkeypatch):
    """A quarter of the real one. Whatever a test does, all of it is free again afterwards."""
    monkeypatch.setattr(limits, "MEMORY_BYTES", 32 * MIB)
    monkeypatch.setattr(limits, "MEMORY_OVERDRAWN_BYTES", 48 * MIB)
    monkeypatch.setattr(limits, "MESSAGE_BYTES", 16 * MIB)
    await stage.serve(a=stage.puppet())
    budget = stage.gateway._endpoint.outbox.budget
    yield budget
    await until(lambda: (budget.used, budget.holders) == (0, {}))


def upload(agent, size, *steps):
    return agent.call("play", steps=[*steps, {"result": {"request": None}}], text="x" * size)


async def test_large_requests_wait_for_room_and_leave_some_for_another_agent(stage, budget):
    greedy, other = await stage.agent(), await stage.agent()
    wait, release = stage.latch()
    uploads = asyncio.gather(*(upload(greedy, 7 * MIB, wait) for _ in range(6)))
    await until(lambda: len(budget._waiting) == 4 and stage.gateway.open_calls == 2)
    assert "result" in await upload(other, 7 * MIB)
    assert len(budget._waiting) == 4
    release()
    assert all("result" in reply for reply in await uploads)


async def test_a_request_that_finds_no_room_is_refused_before_it_runs(stage, budget, monkeypatch):
    monkeypatch.setattr(limits, "ROOM_WAIT_SECONDS", 0.1)
    agent = await stage.agent()
    wait, release = stage.latch()
    abandoned = asyncio.create_task(upload(agent, 15 * MIB, wait))
    await until(lambda: stage.gateway.open_calls)
    abandoned.cancel()  # in a session the call goes on, and so does its charge
    await until(lambda: not stage.gateway.open_calls)
    assert "It was not sent to the server" in (await upload(agent, 2 * MIB))["error"]["message"]
    release()


async def test_a_large_request_that_brings_an_answer_gives_its_room_back(stage, budget):
    agent = await stage.agent(era=MODERN)
    assert (await upload(agent, MIB, {"ask": {"method": "roots/list"}}))["result"]["answers"]
    assert budget.used == 0


async def test_an_upload_that_stalls_loses_its_room_to_one_that_waits(stage, budget, monkeypatch):
    stalling, other = await stage.agent(), await stage.agent()

    async def unfinished():
        yield b" " * MIB
        await asyncio.Event().wait()

    async def post():
        await stage.http.post(stalling.url, data=unfinished(), headers=stalling.headers | json_type)

    json_type = {"Content-Type": "application/json"}
    monkeypatch.setattr(limits, "STALLED_UPLOAD_SECONDS", 0.1)
    stalled = asyncio.create_task(post())
    await until(lambda: budget.used)
    monkeypatch.setattr(limits, "STALLED_UPLOAD_SECONDS", 60)
    assert "result" in await upload(other, 10 * MIB)
    with pytest.raises(aiohttp.ClientError):
        await stalled


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_the_agent_that_leaves_results_unread_loses_one_and_its_neighbour_none(stage, budget, era):
    careless, neighbour = await stage.agent(era=era), await stage.agent(era=era)
    async with AsyncExitStack() as stack:
        unread = [await stack.enter_async_context(careless.post(careless.script({"pad": 15 * MIB}))) for _ in range(3)]
        assert len((await neighbour.play({"pad": 15 * MIB}))["result"]["content"][0]["text"]) == 15 * MIB
        # Which one has gone longest without progress depends on when the kernel grew each socket's buffer.
        bodies = await asyncio.gather(*(each.read() for each in unread), return_exceptions=True)
    whole = [json.loads(body) for body in bodies if not isinstance(body, aiohttp.ClientError)]
    assert [len(reply["result"]["content"][0]["text"]) for reply in whole] == [15 * MIB] * 2


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_an_unread_result_loses_its_room_to_a_request_that_waits(stage, budget, era, monkeypatch):
    monkeypatch.setattr(limits, "STALLED_READER_SECONDS", 0.1)
    careless, neighbour = await stage.agent(era=era), await stage.agent(era=era)
    async with careless.post(careless.script({"pad": 15 * MIB})) as unread:
        assert "result" in await upload(neighbour, 10 * MIB)
        with pytest.raises(aiohttp.ClientError):
            await unread.read()


async def test_a_reader_that_stays_silent_is_disconnected(stage, budget, monkeypatch):
    monkeypatch.setattr(limits, "SILENCE_SECONDS", 0.2)
    agent = await stage.agent()
    async with agent.post(agent.script({"pad": 15 * MIB})) as unread:
        await until(lambda: not stage.gateway.open_calls)
        with pytest.raises(aiohttp.ClientError):
            await unread.read()


async def test_listeners_share_one_copy_of_a_notification_and_each_gets_its_own_subscription_id(stage, budget):
    params = {"_meta": {"kept": 1}, "uri": "note://a", "title": "x" * 12 * MIB}
    agent = await stage.agent(era=MODERN)
    wanted = {"notifications": {"resourceSubscriptions": ["note://a"]}}
    requests = [agent.frame("subscriptions/listen", wanted) for _ in range(6)]
    async with AsyncExitStack() as stack:
        streams = [frames_of(await stack.enter_async_context(agent.post(request))) for request in requests]
        updated = {"notify": {"method": "notifications/resources/updated", "params": params}}
        await upload(agent, 0, updated)
        await until(lambda: 12 * MIB < budget.used < 13 * MIB)
        for request, stream in zip(requests, streams, strict=True):
            _, heard = await anext(stream), await anext(stream)
            assert heard["params"] == params | {"_meta": {"kept": 1, f"{META}subscriptionId": request["id"]}}
