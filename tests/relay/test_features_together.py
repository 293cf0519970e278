"""Access rules, shares, renames, idle servers, updates and clients' own sessions, two at a time."""

import asyncio

import pytest

from mcp_operator.api.digests import short_digest
from mcp_operator.contract.config import BridgeConfig, BridgeTarget, ToolPolicy, Upstream
from mcp_operator.contract.report import NAME_TAKEN
from tests.relay.agents import until
from tests.relay.borrowing import lend, list_tools, refusal
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import agent_config, alive, remote
from tests.relay.test_handover import update
from tests.relay.test_idle import SOON, put_to_sleep, reach, state
from tests.servers.stateful import Stateful, handshake_result
from tests.support.relays import relay_process

ALL = {"servers": ["a"]}
READ_ONLY = ALL | {"readOnly": True}


async def test_a_consumer_cannot_call_a_renamed_tool_by_the_name_that_it_was_never_shown(stage, replica):
    await lend(stage, replica, upstream=stage.puppet(tools=ToolPolicy(names={"other": "erase"})))
    replica.admit({"ann": agent_config("ann", ALL | {"when": 'tool != "erase"'})})
    ann = await replica.agent(token="ann")
    assert "only when" in refusal(await ann.call("erase"))
    assert "does not exist" in (await ann.call("other"))["error"]["message"]
    assert not stage.journal("tools/call")
    assert (await (await replica.agent()).call("erase"))["result"]["request"]["params"]["name"] == "other"


async def test_a_tool_that_a_rename_hides_is_reported_through_a_bridge(stage, tmp_path):
    config = BridgeConfig(upstream=stage.puppet(), token="of-the-bridge")
    with relay_process(tmp_path, "bridge", config=config) as (_, origin):
        target = BridgeTarget(kind="bridge", url=origin, token=config.token, revision=config.upstream.revision)
        await stage.serve(a=Upstream(target=target, tools=ToolPolicy(names={"play": "other"})))
        reported = {tool.name: (tool.problem, tool.left_out) for tool in (await stage.report()).tools}
    assert reported == {"play": ("", False), "other": (NAME_TAKEN, True)}


async def test_refused_calls_and_searches_leave_an_idle_server_asleep(stage):
    list_tools(stage)
    await stage.serve(a=stage.puppet(idle=SOON))
    approved = [short_digest(tool.digest) for tool in (await stage.report()).tools if tool.name == "play"]
    await stage.serve(a=stage.upstreams["a"].but(tools=ToolPolicy(approved=approved)))
    await put_to_sleep(stage)
    stage.admit({"ann": agent_config("ann", READ_ONLY)})
    ann, seen = await stage.agent(token="ann"), stage.journal()
    for tool in ("other", "unlisted"):
        assert "only read-only" in refusal(await ann.call(tool))
    assert "withheld" in (await (await stage.agent()).call("other"))["error"]["message"]
    ann.url = f"{stage.origin}/search/mcp"
    del ann.headers["Mcp-Session-Id"]
    found = await (await ann.connect()).call("find_tools", query="play")
    assert [tool["name"] for tool in found["result"]["structuredContent"]["tools"]] == ["a__play"]
    assert (stage.journal(), state(stage)) == (seen, "Asleep")


async def test_read_only_is_judged_again_on_what_an_idle_server_lists_when_it_wakes(stage):
    list_tools(stage)
    await stage.serve(a=stage.puppet(idle=SOON))
    await put_to_sleep(stage)
    stage.admit({"ann": agent_config("ann", READ_ONLY)})
    list_tools(stage, annotations={})
    assert "only read-only" in refusal(await (await stage.agent(token="ann")).play())
    assert (len(stage.journal("initialize")), stage.journal("tools/call")) == (2, [])


@pytest.mark.parametrize("era", [LEGACY, MODERN])
@pytest.mark.parametrize("change", [{"enabled": False}, {"access": [{"servers": ["b"]}]}], ids=["disabled", "moved"])
async def test_an_agent_that_loses_a_server_loses_its_own_session_there(stage, site, era, change):
    await stage.serve(a=remote(await site(server := Stateful())))
    agents = {name: agent_config(name, ALL) for name in ("ann", "bob")}
    stage.admit(agents)
    for name in agents:
        await (await stage.agent(era=era, token=name)).text("store", value=name)
    stage.admit(agents | {"ann": agent_config("ann", ALL, **change)})
    await until(lambda: sorted(each.value for each in server.sessions.values()) == ["bob", "empty"], timeout=10)


async def test_an_agent_leaves_processes_for_others_and_loses_its_own_with_its_access(stage):
    await stage.serve(a=stage.puppet(sessions="PerClient", max_sessions=3))
    agents = {name: agent_config(name, ALL) for name in ("ann", "bob")}
    stage.admit(agents)
    *served, refused = [await (await stage.agent(token="ann")).play() for _ in range(3)]
    assert "allows 3 sessions, and the McpAgent ann has 2" in refused["error"]["message"]
    bobs = (await (await stage.agent(token="bob")).play())["result"]["pid"]

    stage.admit(agents | {"ann": agent_config("ann", {"servers": ["b"]})})
    await until(lambda: not any(alive(reply["result"]["pid"]) for reply in served), timeout=10)
    assert alive(bobs)


async def test_each_era_is_shown_its_own_handshake_of_a_server_of_both_also_through_a_share(stage, replica, site):
    async def initialize(frame):
        return handshake_result(LEGACY) | {"capabilities": {"tools": {}, "logging": {}}, "instructions": "older"}

    server = Stateful([LEGACY, MODERN], initialize=initialize)
    await lend(stage, replica, upstream=remote(await site(server)))
    for gateway in (replica, stage):
        greetings = [(await gateway.agent(era=era)).greeting for era in (LEGACY, MODERN, LEGACY)]
        shown = [(each.get("instructions"), "logging" in each["capabilities"]) for each in greetings]
        assert shown == [("older", True), (None, False), ("older", True)]
    assert "older" in (await stage.agent(None)).greeting["instructions"]
    assert server.methods.count("initialize") == 1


async def test_a_call_that_waits_through_an_update_is_held_to_the_policy_of_when_it_is_sent(stage):
    _, release = stage.latch()
    release()
    await stage.serve(a=stage.puppet(LEGACY, "starts-at-the-latch", idle=SOON))
    await put_to_sleep(stage)
    (stage.folder / "latch").unlink()
    call = asyncio.create_task((await stage.agent()).play())
    await reach(stage, "Wanted")
    await update(stage, stage.puppet(name="next"))
    await stage.serve(a=stage.upstreams["a"].but(tools=ToolPolicy(deny=["play"])))
    release()
    assert "not allowed by spec.tools" in (await call)["error"]["message"]
    assert stage.journal("tools/call") == stage.journal("tools/call", name="next") == []
