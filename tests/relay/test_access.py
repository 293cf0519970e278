"""Who is let in, what a bad request is told, and what is recorded about a call."""

import json
import logging
import time

import pytest
from prometheus_client import REGISTRY

from mcp_operator.contract.config import GatewayConfig, ProfileConfig, Token
from mcp_operator.relay.gateway import Relay
from tests.relay.agents import Agent, until
from tests.relay.stage import simple
from tests.support.relays import TOKEN

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


async def status(stage, path="/servers/a/mcp", token=TOKEN, **headers):
    sent = headers | ({"Authorization": f"Bearer {token}"} if token is not None else {})
    async with stage.http.post(stage.origin + path, json=PING, headers=sent, allow_redirects=False) as response:
        return response.status


async def test_a_token_opens_its_own_profile_only_and_a_shared_server_runs_once(stage):
    profiles = {
        f"/team/{n}": ProfileConfig(name=n, tokens=[Token(value=f"of-{n}")], servers={"a": "key"}) for n in "xy"
    }
    stage.gateway.configure("team", GatewayConfig(upstreams={"key": simple()}, profiles=profiles))
    for path in ("/team/x/servers/a/mcp", "/team/x/mcp", "/team/x/servers/nobody/mcp"):
        assert [await status(stage, path, token) for token in (None, "", "of-y", "é")] == [401] * 4
    agents = [await stage.agent(origin=f"{stage.origin}/team/{n}", token=f"of-{n}") for n in "xy"]
    assert await agents[0].text("pid") == await agents[1].text("pid")
    stage.gateway.configure("team", GatewayConfig())
    assert await status(stage, "/team/x/mcp", "of-x") == 404


async def test_an_old_token_works_until_it_expires_and_then_its_streams_end(stage):
    def rotate(grace):
        stage.configure([Token(value="new"), Token(value=TOKEN, expires_at=time.time() + grace)], {"a": "off"})

    rotate(3600)
    async with (await stage.agent()).listening() as reading:
        rotate(-1)
        await until(reading.done)
    assert [await status(stage, token=token) for token in (TOKEN, "new")] == [401, 200]


async def test_both_spellings_of_a_route_are_served_without_a_redirect(stage):
    stage.configure(stopped={"a": "off"})
    paths = ("/servers/a/mcp", "/servers/a/mcp/", "/mcp", "/mcp/?x=1", "/servers/b/mcp", "/servers/a", "/")
    assert [await status(stage, path) for path in paths] == [200, 200, 200, 200, 404, 404, 404]


async def test_a_web_page_cannot_reach_a_gateway_on_loopback(stage):
    stage.configure(stopped={"a": "off"})
    foreign = [
        {"Host": "rebound.test"},
        {"Origin": "https://page.test"},
        {"Origin": "null"},
        {"Host": "localhost.test"},
    ]
    assert [await status(stage, **headers) for headers in foreign] == [403] * 4
    assert await status(stage, Host="localhost:1", Origin="http://[::1]:6274") == 200


async def test_a_gateway_on_loopback_takes_the_host_of_its_external_url(stage):
    stage.admit({}, external_url="https://MCP.example.test:8443/team")
    hosts = ("mcp.example.test", "mcp.example.test:8443", "other.example.test", "")
    assert [await status(stage, "/mcp", Host=host) for host in hosts] == [200, 200, 403, 403]
    assert await status(stage, "/mcp", Host=hosts[0], Origin="https://mcp.example.test") == 403
    stage.admit({})
    assert [await status(stage, "/mcp", Host=host) for host in hosts] == [403] * 4


@pytest.mark.parametrize(
    ("body", "code"),
    [(b"", -32700), (b"{", -32700), (b"[" * 100_000, -32700), (b"[]", -32600), (b'{"id": 1}', -32600)],
    ids=["empty", "cut", "deep", "batch", "no-method"],
)
async def test_a_bad_body_gets_a_json_rpc_error(stage, body, code):
    stage.configure(stopped={"a": "off"})
    headers = {"Authorization": f"Bearer {TOKEN}", "Content-Type": "application/json"}
    async with stage.http.post(f"{stage.origin}/mcp", data=body, headers=headers) as response:
        assert (response.status, (await response.json())["error"]["code"]) == (400, code)


async def test_a_session_from_elsewhere_is_adopted_and_an_ended_one_is_not(stage):
    await stage.serve(a=simple())
    agent = Agent(stage.http, f"{stage.origin}/servers/a/mcp", TOKEN)
    agent.headers["Mcp-Session-Id"] = "from-before-a-restart"
    assert await agent.text("echo", text="still here") == "still here"
    async with agent.listening():
        await until(lambda: agent.told("notifications/tools/list_changed"))
    await agent.end()
    assert await status(stage, **{"Mcp-Session-Id": "from-before-a-restart"}) == 404


async def test_a_port_that_is_taken_is_an_error(stage):
    with pytest.raises(OSError, match="in use"):
        await Relay(print, {}).start("127.0.0.1", stage.gateway.port)


async def test_a_call_is_logged_and_counted_without_its_arguments(stage, caplog, capsys):
    caplog.set_level(logging.INFO, "mcp_operator")
    await stage.serve(logged=stage.puppet())
    agent = await stage.agent("logged")
    trace = agent.headers["traceparent"] = f"00-{'a' * 32}-{'b' * 16}-01"
    reply = await agent.call("play", password="hunter2")
    assert reply["result"]["request"]["params"]["_meta"]["traceparent"] == trace
    labels = {"profile": "default", "server": "logged"}
    assert REGISTRY.get_sample_value("mcp_gateway_calls_total", labels | {"outcome": "ok"}) == 1
    assert REGISTRY.get_sample_value("mcp_gateway_call_duration_seconds_count", labels) == 1
    await stage.gateway.close()
    text = capsys.readouterr().err
    [line] = map(json.loads, text.splitlines())
    assert line.items() >= (labels | {"tool": "play", "outcome": "ok", "trace_id": "a" * 32}).items()
    assert line["duration_ms"] > 0
    assert "hunter2" not in text
    assert REGISTRY.get_sample_value("mcp_gateway_calls_total", labels | {"outcome": "ok"}) is None


async def test_removing_a_server_leaves_the_metrics_of_its_namesake_in_another_namespace(stage):
    def counted():
        labels = {"profile": "default", "server": "namesake", "outcome": "ok"}
        return REGISTRY.get_sample_value("mcp_gateway_calls_total", labels)

    profile = ProfileConfig(name="default", tokens=[Token(value=TOKEN)], servers={"namesake": "key"})
    for scope in "xy":
        config = GatewayConfig(upstreams={"key": stage.puppet()}, profiles={f"/{scope}/default": profile})
        stage.gateway.configure(scope, config)
        agent = await stage.agent("namesake", origin=f"{stage.origin}/{scope}/default")
        await agent.play()
    stage.gateway.configure("x", GatewayConfig())
    await agent.play()
    assert counted() == 3
    stage.gateway.configure("y", GatewayConfig())
    assert counted() is None
