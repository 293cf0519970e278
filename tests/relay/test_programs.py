"""`mcp-operator gateway` and `mcp-operator bridge` as processes, alone and in the chain that a cluster has."""

import asyncio
import os
import signal
import subprocess
from contextlib import ExitStack, aclosing

import psutil
import pytest
from aiohttp import web

from mcp_operator.api.digests import short_digest, tool_digest
from mcp_operator.contract.config import CONFIG_FILE, BridgeConfig, BridgeTarget, ToolPolicy, Upstream
from mcp_operator.contract.report import Report
from mcp_operator.demo.processes import Child, free_port, listening
from mcp_operator.relay.report_stream import ReportFeed, ReportStreamError, follow_reports
from mcp_operator.relay.upstream import bridged
from tests.relay.agents import until
from tests.relay.puppet import LEGACY, MODERN
from tests.relay.stage import alive, config_of, simple, with_tools_of_its_start
from tests.servers.simple import tool
from tests.support.operator import CLI
from tests.support.relays import TOKEN, relay_process, stdio_upstream
from tests.support.servers import SIMPLE, write_tools

ELICIT = {"ask": {"method": "elicitation/create", "params": {"message": "Sure?"}}}


class Pod:
    """A relay process on a port and a mount that outlast it."""

    def __init__(self, stack, folder, command, config, *flags):
        self.port = free_port()
        self.origin = f"http://127.0.0.1:{self.port}"
        self.mount = folder / f"mount-{self.port}"
        self.mount.mkdir()
        self.log = self.mount.with_suffix(".log")
        self._stack = stack
        self._command = [CLI, command, "--host=127.0.0.1", f"--port={self.port}", f"--config={self.mount}", *flags]
        self.write(config.pack())

    def write(self, data):
        (self.mount / "draft").write_bytes(data)
        (self.mount / "draft").replace(self.mount / CONFIG_FILE)

    async def start(self):
        self.child = self._stack.enter_context(Child(self._command, self.log))
        await until(lambda: listening(self.port))
        return self


@pytest.fixture
def pod(tmp_path):
    with ExitStack() as stack:
        yield lambda *args: Pod(stack, tmp_path, *args)
    for log in tmp_path.glob("mount-*.log"):
        assert "Traceback" not in log.read_text()


def through(bridge, upstream, **settings):
    target = BridgeTarget(kind="bridge", url=bridge.origin, token="of-the-bridge", revision=upstream.revision)
    return Upstream(target=target, sessions=upstream.sessions, **settings)


def bridging(upstream):
    return BridgeConfig(upstream=upstream, token="of-the-bridge")


async def get(stage, url):
    async with stage.http.get(url) as response:
        return response.status, await response.text()


async def test_a_gateway_reloads_without_dropping_a_call_and_keeps_its_config_when_the_file_is_broken(stage, pod):
    gateway = await pod("gateway", config_of({"a": stage.puppet()})).start()
    wait, release = stage.latch()
    running = asyncio.create_task((await stage.agent(origin=gateway.origin)).play(wait))
    async with aclosing(follow_reports(stage.http, gateway.origin, "token-of-the-operator")) as reports:
        await anext(report async for _, report in reports if report.reason == "Connected")
        gateway.write(b"not gzip")
        await until(lambda: "can't be used" in gateway.log.read_text())
        gateway.write(config_of({"a": stage.puppet(), "b": simple()}).pack())
        key, report = await anext(each async for each in reports if each[1].reason == "Connected")
    assert (key, report.revision, len(report.tools)) == ("b", simple().revision, 6)
    release()
    assert "result" in await running
    assert [(await get(stage, f"{gateway.origin}/{page}"))[0] for page in ("healthz", "readyz")] == [200, 200]
    assert 'mcp_gateway_servers{reason="Connected"} 2' in (await get(stage, f"{gateway.origin}/metrics"))[1]
    with pytest.raises(ReportStreamError, match="401"):
        await anext(follow_reports(stage.http, gateway.origin, TOKEN))


async def test_on_sigterm_a_gateway_turns_unready_and_finishes_its_calls(stage, pod):
    gateway = await pod("gateway", config_of({"a": stage.puppet()})).start()
    agent = await stage.agent(origin=gateway.origin)
    wait, release = stage.latch()
    async with agent.listening() as reading:
        running = asyncio.create_task(agent.play(wait, ELICIT))
        [call] = await until(lambda: stage.journal("tools/call"))
        assert (await get(stage, f"{gateway.origin}/readyz"))[0] == 200
        os.kill(gateway.child.pid, signal.SIGTERM)

        async def unready():
            return (await get(stage, f"{gateway.origin}/readyz"))[0] == 503

        await until(unready)
        async with agent.post(agent.script()) as response:
            assert (response.status, response.headers["Connection"]) == (200, "close")
        release()
        assert (await running)["result"]["answers"][0]["result"] == agent.answer
        await reading
    await until(lambda: not gateway.child.running)
    assert not alive(call["pid"])


async def test_nothing_outlives_a_relay_that_is_killed(stage, pod):
    gateway = await pod("gateway", config_of({"a": stage.puppet()})).start()
    result = (await (await stage.agent(origin=gateway.origin)).play({"spawn": False}, {"spawn": True}))["result"]
    os.kill(gateway.child.pid, signal.SIGKILL)
    await until(lambda: not any(map(alive, [result["pid"], *result["spawned"]])))


@pytest.mark.parametrize("theirs", [LEGACY, MODERN])
async def test_through_replicas_and_a_bridge_each_agent_is_asked_and_answers_on_any_replica(stage, pod, theirs):
    bridge = await pod("bridge", bridging(upstream := stage.puppet(theirs))).start()
    await stage.serve(a=through(bridge, upstream))
    replica = await pod("gateway", config_of(stage.upstreams)).start()
    assert (await stage.report()).protocol_version == theirs
    for era in (LEGACY, MODERN):
        agent = await stage.agent(era=era)
        agent.answer_url = f"{replica.origin}/servers/a/mcp"
        result = (await agent.play({"progress": "half"}, ELICIT, ELICIT))["result"]
        assert [answer["result"] for answer in result["answers"]] == [agent.answer] * 2
        assert agent.told("notifications/progress")[0]["progressToken"] == "p"


async def test_every_replica_serves_the_tools_whose_digests_the_bridge_reported_and_no_others(stage, pod):
    """The bridge must not reshape a definition for a gateway, as it does for an agent of that era."""
    odd = tool("odd") | {"outputSchema": {"$ref": "#/$defs/Tree", "$defs": {"Tree": {"type": "array"}}}}
    upstream = simple("--era", LEGACY, "--tools", write_tools(stage.folder / "tools.json", odd, "unapproved"))
    bridge = await pod("bridge", bridging(upstream)).start()
    await stage.serve(a=through(bridge, upstream))
    approved = [short_digest(each.digest) for each in (await stage.report()).tools if each.name == "odd"]
    await stage.serve(a=through(bridge, upstream, tools=ToolPolicy(approved=approved)))
    replica = await pod("gateway", config_of(stage.upstreams)).start()
    for origin in (stage.origin, replica.origin):
        agent = await stage.agent(era=MODERN, origin=origin)
        assert await agent.text("odd") == "called odd"
        assert (await agent.request("tools/list"))["result"]["tools"] == [odd]
        assert "withheld" in (await agent.call("unapproved"))["error"]["message"]


async def test_an_agents_log_level_reaches_a_process_behind_a_bridge_before_its_call(stage, pod):
    bridge = await pod("bridge", bridging(upstream := stage.puppet())).start()
    await stage.serve(a=through(bridge, upstream))
    agent = await stage.agent()
    await agent.request("logging/setLevel", {"level": "debug"})
    await agent.play()
    level, call = [each for each in stage.journal() if each["method"] in ("logging/setLevel", "tools/call")]
    assert (level["params"], call["method"]) == ({"level": "debug"}, "tools/call")


async def test_a_relay_reaps_the_children_that_it_inherits_as_it_must_at_pid_1(stage):
    port, noted = free_port(), stage.folder / "inherited"
    script = 'sleep 300 & echo $! > "$0"; exec "$@"'
    with Child(["sh", "-c", script, noted, CLI, "bridge", f"--port={port}", *SIMPLE], stage.folder / "bridge.log"):
        await until(lambda: listening(port))
        os.kill(inherited := int(noted.read_text()), signal.SIGKILL)
        await until(lambda: not psutil.pid_exists(inherited), timeout=10)


async def test_a_bridge_tells_agents_behind_one_gateway_apart(stage, pod):
    bridge = await pod("bridge", bridging(upstream := stage.puppet())).start()
    await stage.serve(a=through(bridge, upstream))
    first, second = await stage.agent(), await stage.agent()
    waiting = asyncio.create_task(first.play(stage.latch()[0]))
    [call] = await until(lambda: stage.journal("tools/call"))
    assert "error" in (await second.play(ELICIT))["result"]["answers"][0]
    await first.notify("notifications/cancelled", {"requestId": 2})
    assert await waiting is None
    [cancellation] = await until(lambda: stage.journal("notifications/cancelled"))
    assert cancellation["params"]["requestId"] == call["id"]


async def test_a_per_client_session_keeps_its_process_on_any_replica_until_it_ends(stage, pod):
    bridge = await pod("bridge", bridging(upstream := stage.puppet(sessions="PerClient"))).start()
    await stage.serve(a=through(bridge, upstream))
    replica = await pod("gateway", config_of(stage.upstreams)).start()
    agent, other = await stage.agent(), await stage.agent()
    pid = (await agent.play(ELICIT))["result"]["pid"]
    assert (await agent.exchange(agent.script(), f"{replica.origin}/servers/a/mcp"))["result"]["pid"] == pid
    assert (await other.play())["result"]["pid"] != pid
    await agent.end()
    await until(lambda: not alive(pid))


async def test_a_package_that_changed_behind_a_bridge_is_reported_once_a_client_starts_it(stage, pod):
    path = write_tools(stage.folder / "tools.json", "kept", "removed")
    bridge = await pod("bridge", bridging(upstream := with_tools_of_its_start(path))).start()
    await stage.serve(a=through(bridge, upstream))
    write_tools(path, "kept", "added")
    assert await (await stage.agent()).text("added") == "called added"
    await until(lambda: [each.name for each in stage.reports["a"][-1].tools or ()] == ["kept", "added"])
    assert await (await stage.agent()).tools() == ["kept", "added"]


async def test_a_gateway_reports_what_its_bridge_knows_and_outwaits_its_absence(stage, pod):
    broken, working = stdio_upstream("no-such-program", []), simple(tools=ToolPolicy(deny=["exit"]))
    bridge = pod("bridge", bridging(broken))
    stage.configure(a=through(bridge, broken, reconnect_max_attempts=1, fail_on_startup_error=True))
    assert not (await stage.report(reason="PodNotReady")).stalled
    await bridge.start()
    assert "no-such-program" in (await stage.report(reason="PreflightFailed")).preflight

    stage.configure(a=through(bridge, working, tools=working.tools))
    assert "new configuration" in (await stage.report(reason="Connecting")).message
    bridge.write(bridging(working).pack())
    assert [tool.name for tool in (await stage.report()).tools if not tool.allowed] == ["exit"]
    agent = await stage.agent()
    pid = await agent.text("pid")
    for token in (TOKEN, ""):
        async with stage.http.post(f"{bridge.origin}/mcp", headers={"Authorization": f"Bearer {token}"}) as response:
            assert response.status == 401

    os.kill(bridge.child.pid, signal.SIGKILL)
    await stage.report(reason="PodNotReady")
    await bridge.start()
    await stage.report()
    assert await agent.text("pid") != pid


async def test_a_bridge_runs_alone_and_says_when_its_port_is_taken(stage):
    with relay_process(stage.folder, "bridge", "--", *SIMPLE) as (_, origin):
        assert await (await stage.agent(None, MODERN, origin=origin)).text("echo", text="alone") == "alone"
        again = subprocess.run([CLI, "bridge", "--port", origin.rpartition(":")[2], *SIMPLE], capture_output=True)
    assert (again.returncode, b"Traceback" in again.stderr) == (1, False)
    assert b"Address already in use" in again.stderr


@pytest.mark.parametrize(
    ("args", "advice"), [([], "command after --"), (["--host", "0.0.0.0", "--", "x"], "MCP_BRIDGE_TOKEN")]
)
def test_a_bridge_that_is_started_wrongly_says_what_to_do(args, advice):
    done = subprocess.run([CLI, "bridge", *args], capture_output=True, text=True)
    assert (done.returncode, advice in done.stderr) == (2, True)


async def test_a_mended_tool_behind_a_bridge_is_approved_by_the_digest_of_its_own_definition(stage, pod):
    bare = tool("bare") | {"inputSchema": {}}
    upstream = simple("--tools", write_tools(stage.folder / "tools.json", bare))
    bridge = await pod("bridge", bridging(upstream)).start()
    await stage.serve(a=through(bridge, upstream, tools=ToolPolicy(approved=[short_digest(tool_digest(bare))])))
    assert [each.problem for each in (await stage.report()).tools] == ["invalid inputSchema"]
    [listed] = (await (await stage.agent()).request("tools/list"))["result"]["tools"]
    assert listed["inputSchema"] == {"type": "object"}


@pytest.mark.parametrize("fault", ["silent", "no tunnel"])
async def test_a_call_waits_only_briefly_for_a_pod_that_cannot_be_used(stage, site, monkeypatch, fault):
    monkeypatch.setattr(bridged, "_ABSENCE_SECONDS", 0.2)
    feed = ReportFeed()
    feed.publish("", Report(revision="1", reason="Connected"))

    async def bridge(request):
        if fault == "silent":
            await asyncio.Future()
        return await feed.serve(request) if request.path == "/state" else web.Response(status=503)

    stage.configure(a=Upstream(target=BridgeTarget(kind="bridge", url=await site(bridge), token="t", revision="1")))
    async with asyncio.timeout(10):
        assert "a is not connected" in (await (await stage.agent()).play())["error"]["message"]
