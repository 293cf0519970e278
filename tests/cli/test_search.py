"""Finding tools with the real operator: by the search command, and by DSH."""

import json

from tests.servers.simple import tool
from tests.support import installs
from tests.support.conditions import condition, wait_for
from tests.support.dsh import run_dsh
from tests.support.gateway import Gateway
from tests.support.servers import stdio, write_tools
from tests.support.waiting import eventually


def test_search_ranks_what_agents_get(cli, kube, operator, tmp_path):
    file = write_tools(
        tmp_path / "tools.json",
        tool("close_ticket", "Closes a ticket"),
        tool("delete_ticket", "Deletes a ticket"),
        tool("tkt.new", "v2"),
        tool("weather", "查询天气\x1b[2K"),
    )
    overrides = {"tkt.new": {"name": "open_ticket", "description": "Reports a bug"}}
    kube.profile("other")
    kube.server("desk", **stdio("--tools", file), tools={"deny": ["delete_*"], "overrides": overrides})
    kube.server("apart", **stdio("--tools", file), profiles=["other"])
    kube.server("own", runIn="Agent", command="x")
    wait_for(kube, "desk")
    wait_for(kube, "apart")

    result = cli("search", "report", "bugs", "in", "a", "ticket")
    assert [line.split()[:2] for line in result.stdout.splitlines()] == [
        ["SERVER", "TOOL"],
        ["desk", "open_ticket"],
        ["desk", "close_ticket"],
    ]
    assert "aren't known: own" in result.stderr
    assert "\x1b" not in cli("search", "天气").stdout
    [found] = json.loads(cli("search", "delete", "-p", "other", "--limit", 1, "-o", "json").stdout)["tools"]
    assert (found["server"], found["definition"]) == ("apart", tool("delete_ticket", "Deletes a ticket"))
    assert "No tool of profile default matches" in cli("search", "delete", code=1).output
    assert "no McpProfile" in cli("search", "ticket", "-p", "misspelled", code=1).output
    assert "1000 characters" in cli("search", "a" * 1001, code=1).output


def test_dsh_finds_and_calls_a_renamed_tool(cli, kube, operator, tmp_path):
    kube.profile(rows="Search", toolNames={"prefix": "OnConflict"})
    overrides = {"get_current_time": {"name": "clock", "description": "Tells the hour in a city"}}
    kube.server("time", **installs.time_server(), tools={"onChange": "Withhold", "overrides": overrides})
    kube.server("simple", **stdio(), tools={"overrides": {"pid": {"name": "echo"}}})
    wait_for(kube, "time")
    assert "gives its name to another tool: echo" in condition(wait_for(kube, "simple"), "Connected")["message"]
    eventually(lambda: "clock" in Gateway.of(kube).tool_names())

    calls = [
        ("mcp__gateway__find_tools", {"query": "what hour is it", "limit": 1}),
        ("mcp__gateway__call_tool", {"name": "clock", "arguments": {"timezone": "Asia/Tokyo"}}),
    ]
    dsh = run_dsh(tmp_path, kube.rendered(), env=kube.secret_values("default-mcp-env"), calls=calls)
    assert dsh.tools == ["mcp__gateway__call_tool", "mcp__gateway__find_tools"]
    assert [each["name"] for each in json.loads(dsh.results[0])["tools"]] == ["clock"]
    assert "+09:00" in dsh.results[1]
    assert "+09:00" in cli("call", "time", "clock", "timezone=Asia/Tokyo").stdout
    assert condition(kube.get("McpServer", "time"), "ToolsDrifted")["status"] == "False"
