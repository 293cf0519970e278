"""`tools.overrides` on every route, and the names of tools on `/mcp`."""

import json
import re

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mcp_operator.api.digests import short_digest, tool_digest
from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.contract.report import NAME_TAKEN
from mcp_operator.relay.downstream.tool_names import NameTable, NamingRules, prefixed_names
from tests.relay.agents import until
from tests.relay.puppet import TOOLS
from tests.relay.stage import agent_config

server_names = st.text("a_", min_size=1, max_size=3) | st.text("ab_", min_size=18, max_size=32)
tool_names = st.text("a_.天", max_size=4) | st.text("a_.", min_size=25, max_size=70)
rules = st.builds(NamingRules, st.booleans(), st.sampled_from([32, 64, 128]))


def table_of(servers, rules):
    return NameTable({server: {tool: tool for tool in tools} for server, tools in servers.items()}, rules)


def offer(stage, server, *tools):
    listed = [{"name": name, "inputSchema": {"type": "object"}} for name in tools]
    (stage.folder / f"{server}.json").write_text(json.dumps({"tools/list": {"tools": listed}}))


async def reached(agent, name):
    return (await agent.call(name))["result"]["request"]["params"]["name"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(server_names, st.sets(tool_names, max_size=6), max_size=4), rules)
@example({"a": {"a__a", "a.a", "a_a", "a天a"}, "a__a": {"a"}, "_": {"a__a_a"}}, NamingRules(False))
@example({"a": {"x.y", "x_y", table_of({"a": {"x.y", "x_y"}}, NamingRules()).listed("a", "x.y")[3:]}}, NamingRules())
def test_every_tool_has_a_safe_name_and_keeps_its_prefixed_one(servers, rules):
    table = table_of(servers, rules)
    for pair, prefixed in prefixed_names((server, tool) for server in servers for tool in servers[server]).items():
        listed = table.listed(*pair)
        assert re.fullmatch(f"[A-Za-z0-9_-]{{1,{rules.max_length}}}", listed)
        assert table.find(listed) == table.find(prefixed) == pair
        if rules == NamingRules() and re.fullmatch("[a-z0-9_]+", prefixed) and "." not in pair[1] and pair[1].isascii():
            assert listed == prefixed


def test_a_renamed_tool_keeps_the_hashed_name_that_it_had():
    pair = "a", "x" * 70
    assert NameTable({"a": {"short": pair[1]}}, NamingRules()).find(prefixed_names([pair])[pair]) == pair


async def test_a_change_of_tool_names_is_announced_and_old_names_still_work(stage):
    offer(stage, "a", "files.read", "search", "only")
    offer(stage, "b", "search", "x" * 40)
    await stage.serve(a=stage.puppet(), b=stage.puppet(name="b"))
    agent = await stage.agent(None)
    assert await agent.tools() == ["a__files_read", "a__search", "a__only", "b__search", "b__" + "x" * 40]

    async with agent.listening():
        stage.admit({}, prefix_all_tools=False, max_tool_name_length=32)
        await until(lambda: agent.told("notifications/tools/list_changed"))
    *names, shortened = await agent.tools()
    assert names == ["a__files_read", "a__search", "only", "b__search"]
    assert len(shortened) == 32
    called = ["a__files_read", "a__files.read", "only", "a__only", shortened, "b__" + "x" * 40]
    assert [await reached(agent, name) for name in called] == ["files.read"] * 2 + ["only"] * 2 + ["x" * 40] * 2


@pytest.mark.parametrize(("route", "prefix"), [("a", ""), (None, "a__")])
async def test_an_override_changes_neither_the_process_nor_the_digests(stage, route, prefix):
    approved = tuple(short_digest(tool_digest(tool)) for tool in TOOLS)
    await stage.serve(a=stage.puppet(tools=ToolPolicy(approved=approved)))
    agent, before = await stage.agent(route), (await stage.report()).tools

    policy = ToolPolicy(approved=approved, names={"play": "run"}, descriptions={"other": "Ours"})
    async with agent.listening():
        await stage.serve(a=stage.puppet(tools=policy))
        await until(lambda: agent.told("notifications/tools/list_changed"))

    listed = (await agent.request("tools/list"))["result"]["tools"]
    assert listed == [TOOLS[0] | {"name": f"{prefix}run"}, TOOLS[1] | {"name": f"{prefix}other", "description": "Ours"}]
    assert [await reached(agent, prefix + name) for name in ("run", "play")] == ["play", "play"]
    assert (await stage.report()).tools == before
    assert len(stage.journal("initialize")) == 1


@pytest.mark.parametrize(("route", "prefix"), [("a", ""), (None, "a__")])
async def test_a_rename_widens_neither_policy_nor_access(stage, route, prefix):
    offer(stage, "a", "get", "drop", "wipe")
    policy = ToolPolicy(deny=("wipe",), names={"get": "fetch", "drop": "get_more", "wipe": "clean"})
    await stage.serve(a=stage.puppet(tools=policy))
    stage.admit({"reader": agent_config("reader", {"servers": ["a"], "tools": ["get*"]})})
    reader, anyone = await stage.agent(route, token="reader"), await stage.agent(route)

    assert await reader.tools() == [f"{prefix}fetch"]
    assert await reached(reader, f"{prefix}fetch") == "get"
    assert "no rule grants the tool 'drop'" in await reader.text(f"{prefix}get_more")
    assert "'wipe' of a is not allowed" in str(await anyone.call(f"{prefix}clean"))
    assert len(stage.journal("tools/call")) == 1


async def test_a_new_name_wins_over_the_servers_use_of_it(stage):
    offer(stage, "a", "search", "search_v2", "left", "right", "kept")
    names = {"search_v2": "search", "left": "right", "right": "left", "gone": "kept"}
    await stage.serve(a=stage.puppet(tools=ToolPolicy(names=names)))
    for route, prefix in ("a", ""), (None, "a__"):
        agent = await stage.agent(route)
        assert [await reached(agent, name) for name in await agent.tools()] == ["search_v2", "left", "right", "kept"]
        assert await agent.tools() == [prefix + name for name in ("search", "right", "left", "kept")]
    assert [(tool.name, tool.problem) for tool in (await stage.report()).tools if tool.left_out] == [
        ("search", NAME_TAKEN)
    ]
