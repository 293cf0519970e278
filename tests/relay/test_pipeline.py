"""Every request leaves the pipeline once, with a record of what its client asked."""

import asyncio

import pytest

from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.relay import gateway
from tests.relay.agents import until
from tests.relay.puppet import LEGACY, MODERN


@pytest.fixture
def exits(monkeypatch):
    """Request it before `stage`."""
    seen = []
    monkeypatch.setattr(gateway, "record_call", lambda _, call, outcome: seen.append((call, outcome)))
    return seen


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_each_way_out_reaches_the_exit_hook_once_with_the_name_that_the_client_used(exits, stage, era):
    slow = stage.puppet(name="slow", tool_call_timeout_ms=100)
    stage.configure(a=stage.puppet(tools=ToolPolicy(deny=["other"])), slow=slow, stopped={"off": "it is disabled."})
    await asyncio.gather(stage.report("a"), stage.report("slow"))
    agent = await stage.agent(None, era)
    wait, _ = stage.latch()

    await agent.play({"ask": {"method": "roots/list"}}, tool="a__play")
    for name in ("a__other", "nobody__play", "off__play", "slow__play"):
        await agent.play(wait, tool=name)
    frame = agent.script(wait, tool="a__play")
    abandoned = asyncio.create_task(agent.exchange(frame))
    await until(lambda: len(stage.journal("tools/call")) == 2)
    if era == LEGACY:
        await agent.notify("notifications/cancelled", {"requestId": frame["id"]})
    abandoned.cancel()
    await until(lambda: exits[-1][1] == "cancelled")

    assert [(call.request.name, outcome) for call, outcome in exits if call.method == "tools/call"] == [
        ("a__play", "ok"),
        ("a__other", "refused"),
        ("nobody__play", "refused"),
        ("off__play", "unavailable"),
        ("slow__play", "timeout"),
        ("a__play", "cancelled"),
    ]
    assert {(call.client.caller.profile, call.client.caller.agent) for call, _ in exits} == {("default", "")}


async def test_a_client_that_accepts_only_json_gets_json_and_is_asked_on_its_stream(stage):
    await stage.serve(a=stage.puppet())
    agent = await stage.agent()
    log = {"notify": {"method": "notifications/message", "params": {"level": "error", "data": "noise"}}}

    async def answers():
        frame = agent.script(log, {"progress": "half"}, {"ask": {"method": "roots/list"}})
        async with agent.post(frame, Accept="application/json") as response:
            assert response.content_type == "application/json"
            return (await response.json())["result"]["answers"]

    assert "no stream open" in (await answers())[0]["error"]["message"]
    async with agent.listening():
        assert (await answers())[0]["result"] == agent.answer
