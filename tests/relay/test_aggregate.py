"""What works on a server's own route works on `/mcp`, and one server's bad definitions hide nothing."""

import asyncio
import json
from pathlib import Path

import pytest

from mcp_operator.api.digests import tool_digest
from mcp_operator.api.tool_policy import ToolPolicy
from mcp_operator.relay.downstream import backend
from mcp_operator.relay.protocol.definitions import mend_tool
from tests.relay.agents import until
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import simple
from tests.support.gateway import connect
from tests.support.installs import everything_server, node, npm_project
from tests.support.relays import TOKEN, stdio_upstream

OBJECT = {"type": "object"}


def returning(schema):
    return {"inputSchema": OBJECT, "outputSchema": OBJECT | {"properties": {"x": schema}}}


MENDED = {
    "empty": {"inputSchema": {}},
    "absent": {},
    "untyped": {"inputSchema": {"properties": {"x": True, "y": False}, "required": None}},
    "nullable": {"inputSchema": {"type": ["object", "null"], "properties": []}},
    "nulls": {"inputSchema": OBJECT, "description": None, "outputSchema": None, "annotations": None, "_meta": None},
    "hints": {"inputSchema": OBJECT, "annotations": {"readOnlyHint": "yes"}, "execution": {"taskSupport": True}},
    "icons": {"inputSchema": OBJECT, "icons": [{"url": "a"}, {"src": "b", "sizes": "48x48"}]},
    "dangling": returning({"$ref": "#/$defs/gone"}),
    "misspelled": returning({"type": "int"}),
    "draft3": returning({"type": "string", "required": True}),
    "draft4": returning({"minimum": 0, "exclusiveMinimum": True}),
    "openapi": returning({"nullable": True}),
    "python": returning({"type": "string", "pattern": r"(?P<word>\w+)\Z"}),
}
LEFT_OUT = {
    "array": {"inputSchema": {"type": "array"}},
    "header": {"inputSchema": OBJECT | {"properties": {"x": {"type": "string", "x-mcp-header": "not a token"}}}},
}


def can(stage, name, results):
    (stage.folder / f"{name}.json").write_text(json.dumps(results))


@pytest.fixture
async def pair(stage):
    await stage.serve(a=stage.puppet(), b=stage.puppet(name="b"))


async def test_both_official_clients_list_everything_beside_a_server_with_bad_definitions(stage):
    tools = [{"name": name} | rest for name, rest in (MENDED | LEFT_OUT).items()]
    prompts = [{"name": "p", "description": None, "arguments": [{"name": "x", "required": "no"}, {}]}]
    resources = [{"uri": "note://1", "size": "big", "annotations": {"priority": 7, "lastModified": "today"}}]
    can(
        stage,
        "a",
        {
            "tools/list": {"tools": tools},
            "prompts/list": {"prompts": prompts},
            "resources/list": {"resources": resources},
        },
    )
    await stage.serve(a=stage.puppet(), b=simple("--tool-count", 1))
    expected = [*(f"a__{name}" for name in MENDED), "b__tool_0", "a__p", "note://1"]

    for mode in ("legacy", "auto"):
        async with connect(f"{stage.origin}/mcp", TOKEN, mode=mode) as client:
            lists = (await client.list_tools()).tools, (await client.list_prompts()).prompts
            assert [
                each.name for each in (*lists[0], *lists[1], *(await client.list_resources()).resources)
            ] == expected
    script = Path(__file__).with_name("list_with_sdk.mjs")
    command = (node(), script, npm_project("everything"), f"{stage.origin}/mcp", TOKEN)
    process = await asyncio.create_subprocess_exec(*command, stdout=asyncio.subprocess.PIPE)
    assert json.loads((await process.communicate())[0]) == expected

    assert await (await stage.agent("a")).tools() == list(MENDED)
    reported = (await stage.report()).tools
    assert [each.digest for each in reported] == list(map(tool_digest, tools))
    assert [each.name for each in reported if each.left_out] == list(LEFT_OUT)
    assert all(each.problem for each in reported)


@pytest.mark.parametrize(
    "schema",
    [
        {"$ref": "#/properties/x/$defs/a~1b", "$defs": {"a/b": {"type": ["string", "null"]}}},
        {"$ref": "#"},
        {"type": "object", "properties": {"id": {"default": {"type": "int"}}, "required": {"enum": [1]}}},
        {"type": "string", "pattern": r"^(?:\d+\.)(?<name>[\w\-]+)\\A\(?x$", "nullable": True},
    ],
)
def test_a_valid_definition_is_not_touched(schema):
    assert mend_tool({"name": "a", "vendor": None, "annotations": {"vendor": 1}} | returning(schema)) is None


async def test_a_published_servers_instructions_links_and_tasks_work(stage):
    await stage.serve(a=stage.puppet(), all=stdio_upstream(**everything_server()))
    own, agent = await stage.agent("all"), await stage.agent(None)
    assert not any(each.problem for each in (await stage.report("all")).tools)
    assert own.greeting["instructions"] in agent.greeting["instructions"]
    assert agent.greeting["capabilities"]["tasks"] == own.greeting["capabilities"]["tasks"]

    link = (await agent.call("all__get-resource-links", count=1))["result"]["content"][-1]["uri"]
    assert (await agent.request("resources/read", {"uri": link}))["result"]["contents"][0]["uri"] == link

    params = {"name": "all__simulate-research-query", "arguments": {"topic": "tea"}, "task": {"ttl": 60_000}}
    task = {"taskId": (await agent.request("tools/call", params))["result"]["task"]["taskId"]}
    assert (await agent.request("tasks/get", task))["result"]["taskId"] == task["taskId"]
    assert (await agent.request("tasks/cancel", task))["result"]["status"] == "cancelled"


@pytest.mark.parametrize("padding", [0, 10_000])
async def test_a_link_leads_to_the_server_that_gave_it_to_this_agent(stage, pair, padding):
    agents = {name: await stage.agent(None) for name in "ab"}
    content = [
        {"type": "text", "text": "x" * padding},
        {"type": "resource_link", "uri": "file:///out.png", "name": "out"},
        {"type": "resource", "resource": {"uri": "note://a", "text": ""}},
    ]
    for name, agent in agents.items():
        await agent.play({"result": {"content": content}}, tool=f"{name}__play")
    for name, agent in agents.items():
        for uri in ("file:///out.png", "note://a"):
            assert (await agent.request("resources/read", {"uri": uri}))["result"]["from"] == name


async def test_an_apps_page_can_be_read_though_it_is_not_listed(stage):
    app = {"name": "app", "inputSchema": OBJECT, "_meta": {"ui": {"resourceUri": "ui://chart"}}}
    can(stage, "b", {"tools/list": {"tools": [app]}})
    await stage.serve(a=stage.puppet(), b=stage.puppet(name="b"))
    agent = await stage.agent(None, MODERN)
    assert (await agent.request("resources/read", {"uri": "ui://chart"}))["result"]["from"] == "b"


async def test_the_only_server_with_resources_is_asked_for_any_uri(stage):
    await stage.serve(a=stage.puppet(), b=simple())
    assert (await (await stage.agent(None)).request("resources/read", {"uri": "any://1"}))["result"]["from"] == "a"


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_two_servers_may_give_their_tasks_the_same_id(stage, pair, era):
    agent = await stage.agent(None, era)
    created = {"task": {"taskId": "1"}} if era == LEGACY else {"resultType": "task", "taskId": "1"}
    results = [(await agent.play({"result": created}, tool=f"{name}__play"))["result"] for name in "ab"]
    ids = [result.get("task", result)["taskId"] for result in results]
    assert ids == ["1", "b__1"]
    for name, task_id in zip("ab", ids, strict=True):
        frame = agent.frame("tasks/get", {"taskId": task_id})
        result = (await agent.exchange(frame, **{"Mcp-Name": task_id}))["result"]
        assert (result["from"], result["params"]["taskId"]) == (name, "1")
    unknown = await agent.exchange(agent.frame("tasks/get", {"taskId": "2"}), **{"Mcp-Name": "2"})
    assert "which server" in unknown["error"]["message"]


@pytest.mark.parametrize("quirk", ["announces-on-listing", "announces-after-listing"])
async def test_a_server_that_announces_a_change_at_every_listing_makes_nobody_wait(stage, monkeypatch, quirk):
    monkeypatch.setattr(backend, "_LIST_WAIT_SECONDS", 3600)
    await stage.serve(a=stage.puppet(LEGACY, quirk, tools=ToolPolicy(deny=["other"])))
    await until(lambda: len(stage.journal("tools/list")) >= 7)
    agent = await stage.agent(None)
    async with asyncio.timeout(30):
        for _ in range(50):  # far more than the server is asked meanwhile
            assert await agent.tools() == ["a__play"]
            assert "result" in await agent.play(tool="a__play")
    assert len(stage.journal("tools/list")) < 20
