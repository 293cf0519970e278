"""A gateway moves calls from one version of a server to the next, which it has already connected to."""

import asyncio

import pytest

from mcp_operator.api.names import candidate_key
from tests.relay.agents import until
from tests.relay.stage import config_of, remote
from tests.servers.simple import LEGACY, MODERN
from tests.servers.stateful import Stateful

UPDATED = {"method": "notifications/resources/updated", "params": {"uri": "note://a"}}


async def update(stage, candidate):
    """As the operator does: first under a key without a route, then under the server's own."""
    config = config_of(stage.upstreams)
    stage.upstreams = stage.upstreams | {candidate_key("a"): candidate}
    stage.gateway.configure("", config.model_copy(update={"upstreams": stage.upstreams}))
    await stage.report(candidate_key("a"))
    await stage.serve(a=candidate)


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_the_proven_process_takes_over_with_the_subscriptions(stage, era):
    await stage.serve(a=stage.puppet(era))
    agent = await stage.agent()
    async with agent.listening("note://a"):
        await update(stage, stage.puppet(era, name="next"))
        played = await agent.play({"notify": UPDATED})
        await until(lambda: agent.told(UPDATED["method"]))
    journal = stage.journal(name="next")
    assert {frame["pid"] for frame in journal} == {played["result"]["pid"]}
    assert any("note://a" in str(frame) and "subscri" in frame["method"] for frame in journal)


async def test_a_clients_own_session_finishes_its_call_and_the_report_says_when(stage, site):
    release = asyncio.Event()

    async def wait(frame):
        await release.wait()

    old, new = Stateful(tools_call=wait), Stateful()
    await stage.serve(a=remote(await site(old)))
    agent = await stage.agent()
    async with agent.listening("note://a"):
        call = asyncio.create_task(agent.text("store", value="old"))
        await until(lambda: "tools/call" in old.methods)
        await update(stage, remote(await site(new)))
        assert await agent.text("store", value="new") == "new"
        assert stage.reports["a"][-1].draining
        release.set()
        assert await call == "old"
        await until(lambda: stage.reports["a"][-1].draining is False)
        await until(lambda: "resources/subscribe" in new.methods)
        list(new.sessions.values())[-1].outgoing.put_nowait(UPDATED)
        await until(lambda: agent.told(UPDATED["method"]))
