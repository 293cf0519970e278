"""The same exchanges give the same results directly, on both routes of the gateway, and through a share."""

import os
import sys
from contextlib import ExitStack
from pathlib import Path

import pytest

from mcp_operator.contract.config import GatewayConfig, HttpTarget, ProfileConfig, ShareConfig, Token, Upstream
from mcp_operator.contract.sharing import share_token
from mcp_operator.demo.processes import Child, free_port, listening
from tests.conformance import clients
from tests.servers import complete
from tests.support.gateway import Gateway
from tests.support.installs import everything_server, npm_command, python_command, time_server
from tests.support.relays import TOKEN, gateway_process, relay_process, stdio_upstream
from tests.support.waiting import eventually


def call(name, **arguments):
    return "tools/call", {"name": name, "arguments": arguments}


def prompt(name, **arguments):
    return "prompts/get", {"name": name, "arguments": arguments}


def read(uri):
    return "resources/read", {"uri": uri}


TEXT = 'h\u00e9llo \U0001f600 "quoted"\n\u2028'
EVERYTHING = [
    call("echo", message=TEXT),
    call("get-sum", a=0.1, b=1e21),
    call("get-sum", a="not a number"),
    call("get-tiny-image"),
    call("get-structured-content", location="Chicago"),
    call("trigger-sampling-request", prompt="The capital of Norway?"),
    call("trigger-elicitation-request"),
    call("missing"),
    prompt("args-prompt", city="Oslo"),
    read("demo://resource/static/document/features.md"),
]
OLD_EVERYTHING = [
    call("echo", message=TEXT),
    call("add", a=1),
    call("annotatedMessage", messageType="error", includeImage=True),
    prompt("complex_prompt", temperature="0.5"),
    read("test://static/resource/2"),
]
TIME = [call("get_current_time", timezone="Nowhere/Else"), call("convert_time"), call("missing")]
COMPLETE = [
    call("test_multiple_content_types"),
    call("test_error_handling"),
    call("test_sampling", prompt="The capital of Norway?"),
    call("test_input_required_result_multiple_inputs"),
    prompt("test_prompt_with_image"),
    read("test://template/7/data"),
]
# The old servers are on the SDKs for TypeScript 1.13 and 1.0, and Python 1.1. The others are on current ones.
STEPS = {
    "everything-stdio": EVERYTHING,
    "everything-http": EVERYTHING,
    "everything-sse": EVERYTHING,
    "old-everything-http": OLD_EVERYTHING,
    "old-memory-stdio": [call("search_nodes", query=TEXT), call("missing")],
    "time-stdio": TIME,
    "old-time-stdio": TIME,
    "complete-http": COMPLETE,
}
# Members of one era only. A client may speak the newer era to the gateway and the older one to the server.
OF_AN_ERA = ("resultType", "ttlMs", "cacheScope", "_meta", "execution")


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """How each server is reached directly, a gateway in front of them all, and one that borrows them from it."""
    folder = tmp_path_factory.mktemp("differential")
    with ExitStack() as stack:

        def http(*command, path="/mcp"):
            port = free_port()
            preload = f"--require={Path(__file__).with_name('listen_on_loopback.cjs')}"
            env = os.environ | {"PORT": str(port), "NODE_OPTIONS": preload}
            child = stack.enter_context(
                Child([each.format(port=port) for each in command], folder / f"{port}.log", env)
            )
            child.wait_until(lambda: listening(port), "the server to listen")
            return {"url": f"http://127.0.0.1:{port}{path}", "sse": path == "/sse", "legacy": path == "/sse"}

        def stdio(command, *args):
            return {"command": command, "args": args}

        everything = npm_command("everything", "mcp-server-everything")
        old_time = python_command("mcp-server-time", "mcp-server-time==0.6.2", "mcp==1.1.2", "pydantic==2.10.3")
        targets = {
            "everything-stdio": everything_server(),
            "everything-http": http(*everything, "streamableHttp"),
            "everything-sse": http(*everything, "sse", path="/sse"),
            "old-everything-http": http(*npm_command("published", "mcp-server-everything"), "streamableHttp"),
            "old-memory-stdio": stdio(*npm_command("published", "mcp-server-memory")),
            "time-stdio": time_server(),
            "old-time-stdio": stdio(*old_time, "--local-timezone", "UTC") | {"legacy": True},  # hangs on discover
            "complete-http": http(sys.executable, complete.__file__, "--port={port}"),
        }
        # A profile for each, as two servers on one `/mcp` would compete for their resources' URIs.
        upstreams = {name: upstream_of(target) for name, target in targets.items()}
        shares = {"s": ShareConfig(key="key", rules=[{"namespaces": ["team-a"]}])}
        profiles = {
            f"/{name}": ProfileConfig(name=name, tokens=[Token(value=TOKEN)], servers={"s": name}, shares=shares)
            for name in targets
        }
        config = GatewayConfig(upstreams=upstreams, profiles=profiles)
        _, origin = stack.enter_context(relay_process(folder, "gateway", config=config))
        gateways = {name: Gateway(f"{origin}/{name}", TOKEN) for name in targets}
        eventually(lambda: all(each.tool_names("s") for each in gateways.values()), timeout=180)
        borrowed = {name: share_of(gateway) for name, gateway in gateways.items()}
        _, consumer = stack.enter_context(gateway_process(folder, **borrowed))
        eventually(lambda: all(map(consumer.tool_names, targets)))
        yield {name: (targets[name], gateways[name], consumer) for name in targets}


def upstream_of(target):
    if "command" in target:
        return stdio_upstream(target["command"], target["args"])
    return Upstream(target=HttpTarget(kind="sse" if target["sse"] else "streamable-http", url=target["url"]))


def share_of(gateway):
    headers = {"Authorization": f"Bearer {share_token('key', 'team-a')}"}
    target = HttpTarget(kind="streamable-http", url=f"{gateway.url}/shares/s", headers=headers, is_share=True)
    return Upstream(target=target)


def prefixed(step):
    method, params = step
    return method, params | ({"name": f"s__{params['name']}"} if "name" in params else {})


def without_era(value):
    return {key: each for key, each in value.items() if key not in OF_AN_ERA}


def comparable(result):
    result = without_era(result)
    if "tools" in result:
        result["tools"] = [without_era(each) | {"name": each["name"].removeprefix("s__")} for each in result["tools"]]
    return result


@pytest.mark.parametrize("server", STEPS)
@pytest.mark.parametrize("mode", ["legacy", "auto"])
@pytest.mark.parametrize("client", [clients.python, clients.typescript])
def test_a_client_gets_through_the_gateway_what_it_gets_directly(servers, client, mode, server):
    direct, gateway, consumer = servers[server]
    steps = [*STEPS[server], ("tools/list", {})]
    # A shared process is promised every capability, so only a client that has them all sees what it sees directly.
    for able in [True] if "command" in direct else [True, False]:
        routes = [
            (direct, steps),
            ({"url": gateway.route("s"), "token": TOKEN}, steps),
            ({"url": gateway.route(), "token": TOKEN}, list(map(prefixed, steps))),
            ({"url": consumer.route(server), "token": TOKEN}, steps),
        ]
        transcripts = client(mode, [{"target": target, "able": able, "steps": sent} for target, sent in routes])
        expected, *relayed = (list(map(comparable, each)) for each in transcripts)
        assert expected[-1]["tools"]
        for step, wanted, *got in zip(steps, expected, *relayed, strict=True):
            assert got == [wanted] * 3, (step, able)
