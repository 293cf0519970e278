"""Two independent clients reach the published reference servers, one of each era, through gateway and bridge."""

import json
import subprocess
from contextlib import ExitStack

import pytest

from tests.support.gateway import all_tools, with_client
from tests.support.installs import everything_server, node_env, npm_command, time_server
from tests.support.relays import gateway_process, relay_process, stdio_upstream
from tests.support.waiting import eventually

# server: a tool, its arguments, and a part of its answer
CALLS = {
    "everything": ("echo", {"message": "héllo"}, "Echo: héllo"),
    "time": ("get_current_time", {"timezone": "Asia/Tokyo"}, "+09:00"),
}
everywhere = pytest.mark.parametrize(("relay", "server"), [(r, s) for r in ("gateway", "bridge") for s in CALLS])


@pytest.fixture(scope="module")
def routes(tmp_path_factory):
    """(relay, server): its URL and token."""
    folder = tmp_path_factory.mktemp("relays")
    servers = {"everything": everything_server(), "time": time_server()}
    with ExitStack() as stack:
        upstreams = {name: stdio_upstream(**spec) for name, spec in servers.items()}
        _, gateway = stack.enter_context(gateway_process(folder, **upstreams))
        routes = {("gateway", name): (gateway.route(name), gateway.token) for name in servers}
        for name, spec in servers.items():
            _, origin = stack.enter_context(relay_process(folder, "bridge", "--", spec["command"], *spec["args"]))
            routes["bridge", name] = (f"{origin}/mcp", "")
        eventually(lambda: all(with_client(*route, all_tools) for route in routes.values()), timeout=120)
        yield routes


@pytest.fixture
def inspector(tmp_path):
    def run(url, token, *args):
        header = ["--header", f"Authorization: Bearer {token}"] if token else []
        command = [*npm_command("checkers", "mcp-inspector"), "--cli", url, "--transport", "http", *args, *header]
        done = subprocess.run(command, env=node_env() | {"HOME": str(tmp_path)}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout)

    return run


@everywhere
@pytest.mark.parametrize(("mode", "version"), [("legacy", "2025-11-25"), ("auto", "2026-07-28")])
def test_the_python_sdk_lists_and_calls_tools(routes, relay, server, mode, version):
    tool, arguments, answer = CALLS[server]

    async def use(client):
        return client.protocol_version, await all_tools(client), await client.call_tool(tool, arguments)

    spoken, tools, result = with_client(*routes[relay, server], use, mode=mode)
    assert spoken == version
    assert tool in [each.name for each in tools]
    assert answer in result.content[0].text


@pytest.mark.parametrize("mode", ["legacy", "auto"])
def test_the_python_sdk_reads_resources_and_prompts(routes, mode):
    async def use(client):
        listed = (await client.list_resources()).resources[0]
        return listed, await client.read_resource(listed.uri), await client.get_prompt("args-prompt", {"city": "Oslo"})

    listed, read, prompt = with_client(*routes["gateway", "everything"], use, mode=mode)
    assert read.contents[0].uri == listed.uri
    assert "Oslo" in prompt.messages[0].content.text


@everywhere
def test_the_inspector_lists_and_calls_tools(routes, inspector, relay, server):
    tool, arguments, answer = CALLS[server]
    listed = inspector(*routes[relay, server], "--method", "tools/list")
    assert tool in [each["name"] for each in listed["tools"]]
    pairs = [f"{name}={value}" for name, value in arguments.items()]
    result = inspector(*routes[relay, server], "--method", "tools/call", "--tool-name", tool, "--tool-arg", *pairs)
    assert answer in result["content"][0]["text"]
