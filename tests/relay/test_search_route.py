"""`/search/mcp`: finding a tool, and calling it through `call_tool`."""

import asyncio
import json
import subprocess
import sys
import threading

import pytest

from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.search.index import ToolIndex
from tests.relay.agents import Agent
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import agent_config
from tests.servers.simple import tool
from tests.support.gateway import connect
from tests.support.installs import everything_server
from tests.support.relays import TOKEN, stdio_upstream

READ = tool("issues.read", "Shows a ticket", number="integer") | {"annotations": {"readOnlyHint": True}}
TOOLS = [READ, tool("close", "Closes a ticket"), tool("purge", "Deletes a ticket"), tool("call_tool", "天气预报")]


def searcher(stage, era=LEGACY, token=TOKEN):
    return Agent(stage.http, f"{stage.origin}/search/mcp", token, era).connect()


async def found(agent, query, **options):
    result = (await agent.call("find_tools", query=query, **options))["result"]
    assert json.loads(result["content"][0]["text"]) == result["structuredContent"]
    return [each["name"] for each in result["structuredContent"]["tools"]]


def through(agent, name, **arguments):
    outer = {"name": "call_tool", "arguments": {"name": name, "arguments": arguments}, "_meta": {"progressToken": "p"}}
    return agent.request("tools/call", outer)


@pytest.fixture
async def desk(stage):
    (stage.folder / "a.json").write_text(json.dumps({"tools/list": {"tools": TOOLS}}))
    await stage.serve(a=stage.puppet(tools=ToolPolicy(deny=("purge",))), search=stage.puppet(name="search"))


@pytest.mark.parametrize("mode", ["legacy", "auto"])
async def test_the_official_client_finds_and_calls_a_published_servers_tool(stage, mode):
    await stage.serve(everything=stdio_upstream(**everything_server()))
    async with connect(f"{stage.origin}/search/mcp", TOKEN, mode=mode) as client:
        assert [each.name for each in (await client.list_tools()).tools] == ["find_tools", "call_tool"]
        best = (await client.call_tool("find_tools", {"query": "sum of two numbers"})).structured_content["tools"][0]
        assert best["inputSchema"]["required"] == ["a", "b"]
        result = await client.call_tool("call_tool", {"name": best["name"], "arguments": {"a": 20, "b": 22}})
        assert "42" in result.content[0].text


async def test_a_search_sees_only_what_its_caller_may_use(stage, desk):
    rules = {"reader": {"servers": ["a"], "readOnly": True}, "stranger": {"servers": ["search"]}}
    stage.admit({name: agent_config(name, rule) for name, rule in rules.items()})
    anyone, reader, stranger = [await searcher(stage, token=token) for token in (TOKEN, "reader", "stranger")]

    assert await asyncio.gather(*(found(each, "close a ticket") for each in (anyone, reader, stranger))) == [
        ["a__close", "a__issues_read"],
        ["a__issues_read"],
        [],
    ]
    assert await found(reader, "close a ticket", limit=1) == ["a__issues_read"]
    assert await found(stranger, "a__close") == []
    assert stranger.greeting["instructions"].endswith(": search.")
    result = (await reader.call("find_tools", query="ticket"))["result"]
    assert result["structuredContent"]["tools"] == [READ | {"name": "a__issues_read"}]

    stage.admit({"reader": agent_config("reader", {"servers": ["a"], "tools": ["close"]})})
    assert await found(reader, "ticket") == ["a__close"]


async def test_the_inner_call_is_judged_counted_and_logged_once(stage, desk, audit):
    rule = {"servers": ["a"], "tools": ["close"], "when": "args.number == 7"}
    stage.admit({"triage": agent_config("triage", rule, calls_per_minute=1)})
    agent = await searcher(stage, token="triage")

    assert "only when" in str(await through(agent, "a__close", number=8))
    assert "no rule grants" in str(await through(agent, "a__issues_read"))
    assert await found(agent, "close") == ["a__close"]
    sent = (await through(agent, "a__close", number=7, text="x" * 5000))["result"]["request"]["params"]
    assert (sent["name"], sent["arguments"]) == ("close", {"number": 7, "text": "x" * 5000})
    assert (await through(agent, "a__close", number=7))["result"]["isError"]

    assert len(stage.journal("tools/call")) == 1
    assert [(line["server"], line["tool"], line["outcome"]) for line in audit()] == [
        ("a", "close", "refused"),
        ("a", "issues.read", "refused"),
        ("a", "close", "ok"),
        ("a", "close", "limited"),
    ]


@pytest.mark.parametrize("server_era", [LEGACY, MODERN])
async def test_progress_and_server_requests_reach_clients_of_both_eras(stage, server_era):
    await stage.serve(a=stage.puppet(server_era))
    question = {"method": "elicitation/create", "params": {"message": "Sure?"}}
    for agent in await searcher(stage, LEGACY), await searcher(stage, MODERN):
        result = (await through(agent, "a__play", steps=[{"progress": "half"}, {"ask": question}]))["result"]
        assert [answer["result"] for answer in result["answers"]] == [agent.answer]
        assert agent.told("notifications/progress")[0] == {"progressToken": "p", "progress": 1, "message": "half"}
    assert len(stage.journal("tools/call")) == (4 if server_era == MODERN else 2)  # a modern server is called again


async def test_names_are_those_of_mcp_and_an_exact_one_comes_first(stage, desk):
    stage.admit({}, prefix_all_tools=False)
    agent = await searcher(stage)
    for name in await (await stage.agent(None)).tools():
        assert (await found(agent, name))[0] == (await found(agent, f"mcp__gateway__{name}"))[0] == name
    assert await found(agent, "天气") == ["call_tool"]
    sent = (await through(agent, "call_tool", name_of="x"))["result"]["request"]["params"]
    assert (sent["name"], sent["arguments"]) == ("call_tool", {"name_of": "x"})
    assert await (await stage.agent("search")).tools() == ["play", "other"]


async def test_a_mistake_is_explained_to_the_model(stage, desk):
    agent = await searcher(stage, MODERN)
    mistakes = [
        ("find_tools", {}, "needs `query`"),
        ("find_tools", {"query": "x" * 5000}, "1000 characters"),
        *(("find_tools", {"query": "x", "limit": limit}, "from 1 to 50") for limit in (0, 51, True, "5", 1.5, [])),
        ("call_tool", {"name": 1}, "needs `name`"),
        ("call_tool", {"name": "a__close", "number": 7}, "in `arguments`"),
        ("call_tool", {"name": "a__close", "arguments": "{}"}, "as a JSON object"),
        ("call_tool", {"name": "nothing"}, "no tool 'nothing'"),
    ]
    for name, arguments, advice in mistakes:
        result = (await agent.call(name, **arguments))["result"]
        assert result["isError"]
        assert advice in result["content"][0]["text"]
    assert "only the tools" in (await agent.call("a__close"))["error"]["message"]
    assert stage.journal("tools/call") == []


async def test_calls_go_on_while_one_servers_change_is_indexed(stage, desk, monkeypatch):
    agent = await searcher(stage)
    assert await found(agent, "resolve") == []
    indexing, finish, indexed, add = threading.Event(), threading.Event(), set(), ToolIndex._add

    def add_slowly(index, match):
        indexed.add(match.server)
        indexing.set()
        finish.wait(60)
        return add(index, match)

    monkeypatch.setattr(ToolIndex, "_add", add_slowly)
    policy = ToolPolicy(descriptions={"close": "Resolves", "purge": "Resolves too"}, names={"close": "finish"})
    await stage.serve(**stage.upstreams | {"a": stage.puppet(tools=policy)})
    search = asyncio.create_task(found(agent, "resolve"))
    assert await asyncio.to_thread(indexing.wait, 60)

    assert "pid" in (await through(agent, "a__finish"))["result"]
    await stage.serve(**stage.upstreams | {"a": stage.puppet(tools=policy.model_copy(update={"deny": ("purge",)}))})
    assert not search.done()
    finish.set()
    assert await search == ["a__finish"]
    assert indexed == {"a"}


def test_a_relay_starts_without_sqlite():
    """The portable bridge has none."""
    program = "import sys; sys.modules['_sqlite3'] = None; import mcp_operator.relay.bridge, mcp_operator.cli.relay"
    subprocess.run([sys.executable, "-c", program], check=True)
