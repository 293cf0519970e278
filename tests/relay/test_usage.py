"""What the gateway counts of each call, who may read that, and the spans that it sends."""

import asyncio
import os
import subprocess
import sys

import pytest
from aiohttp import web
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest
from opentelemetry.proto.trace.v1.trace_pb2 import Span, Status

from mcp_operator.contract.config import GatewayConfig, ProfileConfig
from mcp_operator.contract.usage import OTHER, UsageReport
from mcp_operator.demo.processes import free_port
from mcp_operator.relay import limits
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import agent_config, simple
from tests.support.gateway import Gateway
from tests.support.relays import TOKEN, gateway_config, relay_process

AGENTS = {
    "one": agent_config("one", {"servers": ["a"], "tools": ["echo"]}),
    "two": agent_config("two", {"servers": ["*"]}),
}
USAGE_TOKEN = "token-for-usage"


@pytest.fixture
async def usage(stage):
    await stage.serve(a=simple())
    stage.admit(AGENTS, usage_token=USAGE_TOKEN)

    async def read():
        async with stage.http.get(f"{stage.origin}/usage", headers={"Authorization": f"Bearer {USAGE_TOKEN}"}) as reply:
            return UsageReport.model_validate_json(await reply.read())

    return read


def counted(report):
    return {(each.agent, each.server, each.name, each.outcome): each.calls for each in report.counts}


def series(stage, name):
    [family] = [each for each in stage.gateway.usage_metrics.collect() if each.name == f"mcp_gateway_{name}"]
    return {tuple(sample.labels.values())[1:]: sample.value for sample in family.samples}


async def test_calls_are_counted_by_agent_and_by_the_servers_own_tool_name(stage, usage):
    one, two = await stage.agent(token="one"), await stage.agent(None, MODERN, token="two")
    for _ in range(2):
        await one.call("echo", text="private")
    await one.call("pid")
    await one.call("made-up")
    await two.call("a__exit")
    await two.call("nowhere")

    report = await usage()
    assert counted(report) == {
        ("one", "a", "echo", "ok"): 2,
        ("one", "a", "pid", "refused"): 1,
        ("one", "a", OTHER, "refused"): 1,
        ("two", "a", "exit", "unavailable"): 1,
        ("two", "", OTHER, "refused"): 1,
    }
    assert [each.name for each in report.recent] == [OTHER, "exit", OTHER, "pid", "echo", "echo"]
    assert [sum(getattr(each, key) for each in report.minutes) for key in ("calls", "errors", "refused")] == [5, 1, 2]
    assert "private" not in report.model_dump_json()
    assert series(stage, "agent_calls")["one", "a", "refused"] == 2

    stage.admit({"two": AGENTS["two"]}, usage_token=USAGE_TOKEN)
    assert {labels[0] for labels in series(stage, "agent_calls")} == {"two"}
    assert series(stage, "tool_calls")["a", "echo", "ok"] == 2  # a counter must not fall when an agent is deleted
    stage.configure()
    assert series(stage, "tool_calls") == {}


async def test_a_caller_that_makes_up_names_fills_only_its_own_bounded_counts(stage, usage, monkeypatch):
    monkeypatch.setattr(limits, "TALLIES", 8)
    one, two = await stage.agent(token="one"), await stage.agent(token="two")
    await one.call("echo")
    for number in range(limits.RECENT_CALLS):
        await two.call(f"tool-{number}")  # this server answers for any name
        await two.request(f"method/{number}")

    report = await usage()
    assert len(report.counts) == 1 + 8 + 1
    assert sum(each.calls for each in report.counts) == 1 + 2 * limits.RECENT_CALLS
    assert report.recent[-1].agent == "one"
    assert len(series(stage, "tool_calls")) == 8 + 1


async def test_a_resource_is_counted_without_what_may_be_a_credential(stage, usage):
    (stage.folder / "a.json").write_text('{"resources/read": {"contents": []}}')
    await stage.serve(a=stage.puppet())
    stage.admit(AGENTS, usage_token=USAGE_TOKEN)
    two = await stage.agent(token="two")
    for uri in ("file:///a", "db://host/b?key=private", "db://me:private@host/c"):
        assert "result" in await two.request("resources/read", {"uri": uri})
    assert [each.name for each in (await usage()).counts] == ["file:///a", "db://host/b?", OTHER]


async def test_the_local_runner_reports_on_a_namespace_called_shares(stage):
    profile = ProfileConfig(name="default", tokens=[], servers={}, usage_token=USAGE_TOKEN)
    stage.gateway.configure("shares", GatewayConfig(profiles={"/shares/default": profile}))
    url = f"{stage.origin}/shares/default/usage"
    async with stage.http.get(url, headers={"Authorization": f"Bearer {USAGE_TOKEN}"}) as reply:
        assert reply.status == 200


@pytest.mark.parametrize("usage_token", [USAGE_TOKEN, ""])
async def test_no_agents_token_opens_the_report(stage, usage_token):
    stage.admit(AGENTS, usage_token=usage_token)
    for token in ("one", "two", TOKEN, ""):
        async with stage.http.get(f"{stage.origin}/usage", headers={"Authorization": f"Bearer {token}"}) as reply:
            assert reply.status == 401


async def test_the_metrics_by_agent_and_tool_are_only_on_their_own_port(stage, tmp_path):
    port = free_port()
    with relay_process(tmp_path, "gateway", f"--metrics-port={port}", config=gateway_config(a=simple())) as (_, origin):
        await asyncio.to_thread(Gateway(origin, TOKEN).text, "a", "echo")
        public = await (await stage.http.get(f"{origin}/metrics")).text()
        private = await (await stage.http.get(f"http://127.0.0.1:{port}/metrics")).text()
    assert all('mcp_gateway_calls_total{outcome="ok",profile="default",server="a"} 1' in t for t in (public, private))
    assert 'mcp_gateway_tool_calls_total{outcome="ok",profile="default",server="a",tool="echo"} 1' in private
    assert "mcp_gateway_agent" not in public
    assert "echo" not in public


@pytest.mark.parametrize("era", [LEGACY, MODERN])
async def test_a_call_is_a_span_between_the_clients_and_the_servers(stage, site, monkeypatch, audit, era):
    received = []

    async def collector(request):
        assert request.path == "/v1/traces"
        received.extend(ExportTraceServiceRequest.FromString(await request.read()).resource_spans)
        return web.Response()

    monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", await site(collector))
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    stage.gateway.export_spans()
    await stage.serve(a=stage.puppet())
    stage.admit({"one": agent_config("one", {"servers": ["a"], "tools": ["play"]})})
    agent, trace, parent = await stage.agent(None, era, token="one"), "1" * 32, "2" * 16
    await agent.exchange(agent.script(tool="a__play"), traceparent=f"00-{trace}-{parent}-01")
    await agent.call("a__other", text="private")
    await stage.gateway.close(drain_seconds=0)

    spans = {span.name: span for each in received for scope in each.scope_spans for span in scope.spans}
    played, refused = spans["tools/call play"], spans["tools/call other"]
    assert (played.trace_id.hex(), played.parent_span_id.hex(), played.kind) == (trace, parent, Span.SPAN_KIND_SERVER)
    assert stage.journal("tools/call")[0]["params"]["_meta"]["traceparent"] == f"00-{trace}-{played.span_id.hex()}-01"
    assert {each.key: each.value.string_value for each in played.attributes}.items() >= {
        ("mcp.method.name", "tools/call"),
        ("mcp.protocol.version", era),
        ("gen_ai.operation.name", "execute_tool"),
        ("gen_ai.tool.name", "play"),
        ("mcp_operator.agent", "one"),
        ("mcp_operator.server", "a"),
    }
    assert (played.status.code, refused.status.code) == (Status.STATUS_CODE_UNSET, Status.STATUS_CODE_ERROR)
    assert audit()[-1]["trace_id"] == refused.trace_id.hex()
    assert "mcp-gateway" in str(received[0].resource)
    assert "private" not in str(received)


def test_opentelemetry_is_not_imported_without_an_endpoint():
    script = (
        "import sys; from mcp_operator.relay.programs import Program; Program().export_spans();"
        "print([name for name in sys.modules if name.startswith(('opentelemetry', 'google'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], env={"PATH": os.environ["PATH"]}) == b"[]\n"
