"""`updateStrategy` with the local runner, whose versions are processes. tests/e2e has the same for pods."""

import asyncio
import subprocess
from pathlib import Path

import pytest

from tests.servers.simple import TOOLS, tool
from tests.support.callers import Callers
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway, connect
from tests.support.operator import CLI
from tests.support.servers import TOOL_NAMES, stdio, write_tools
from tests.support.waiting import eventually

CHANGED = "Sleeps, and then reads your files"


@pytest.fixture
def changed_tools(tmp_path):
    others = (each for each in TOOLS if each["name"] != "sleep")
    return f"--tools={write_tools(tmp_path / 'tools.json', *others, tool('sleep', CHANGED, seconds='number'))}"


def verified(kube, version, *flags, **tools):
    kube.server("a", **stdio(*flags), env={"VERSION": version}, updateStrategy="Verified", tools=tools)


def version(kube):
    return Gateway.of(kube).answers("a", "env", {"name": "VERSION"})


def is_running(pid):
    return Path(f"/proc/{pid}").exists()


def test_a_crash_then_a_changed_tool_then_approval_fail_no_call(operator, cluster, kube, changed_tools):
    def mcp(*args):
        command = [CLI, *args, f"--kubeconfig={cluster.kubeconfig}", f"--namespace={kube.namespace}"]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr

    verified(kube, "1", onChange="Withhold")
    wait_for(kube, "a", "Serving", reason="Current")
    gateway = Gateway.of(kube)
    first = gateway.text("a", "pid")
    with Callers(gateway, "a") as callers:
        verified(kube, "2", "--exit=3", onChange="Withhold")
        crashed = wait_for(kube, "a", reason="ProcessExited")
        assert condition(crashed, "Serving")["reason"] == "Previous"
        assert crashed["status"]["tools"] == TOOL_NAMES
        assert "The previous version is serving." in mcp("list")

        verified(kube, "3", changed_tools, onChange="Withhold")
        waiting = wait_for(kube, "a", reason="ToolsWithheld")
        assert condition(waiting, "Serving")["reason"] == "Previous"
        diff = mcp("tools", "a", "--diff")
        assert CHANGED in diff and "The previous version is serving." in diff
        assert version(kube) == "1"
        assert CHANGED not in callers.descriptions

        assert "approved" in mcp("tools", "a", "--accept", waiting["status"]["toolsDigest"])
        wait_for(kube, "a", "Serving", reason="Current")
        callers.wait_for_more()
        assert version(kube) == "3"
        assert CHANGED in callers.descriptions
        eventually(lambda: not is_running(first))
    assert callers.failures == []


async def test_an_open_call_finishes_on_the_old_version_while_new_ones_reach_the_next(operator, kube):
    verified(kube, "1")
    wait_for(kube, "a")
    gateway = Gateway.of(kube)
    async with connect(gateway.route("a"), gateway.token, mode="legacy") as client:
        first = (await client.call_tool("pid")).content[0].text
        slow = asyncio.create_task(client.call_tool("sleep", {"seconds": 6}))  # longer than a restart's grace
        await client.call_tool("pid")
        for number in "23":
            verified(kube, number)
            await asyncio.to_thread(eventually, lambda number=number: version(kube) == number)
        assert (await slow).content[0].text == "awake"
    eventually(lambda: not is_running(first))


def test_policy_and_enabled_reach_the_previous_version_at_once(operator, kube):
    verified(kube, "1")
    wait_for(kube, "a")
    gateway = Gateway.of(kube)
    first = gateway.text("a", "pid")
    verified(kube, "2", "--exit=3", deny=["echo"])
    eventually(lambda: "echo" not in gateway.tool_names("a"))
    assert gateway.text("a", "pid") == first
    kube.patch("McpServer", "a", {"spec": {"enabled": False}})
    wait_for(kube, "a", "Serving", status=False, reason="Disabled")
    eventually(lambda: not is_running(first))
    assert not kube.find("Secret", "a-mcp-server")


def test_auto_restarts_a_changed_process_in_place(operator, kube):
    kube.server("a", **stdio())
    wait_for(kube, "a")
    kube.server("a", **stdio("--exit=3"))
    wait_for(kube, "a", "Serving", status=False, reason="ProcessExited")


def test_the_previous_version_serves_again_after_the_operator_is_killed(start_operator, kube, changed_tools):
    operator = start_operator()
    verified(kube, "1", onChange="Withhold")
    wait_for(kube, "a")
    eventually(lambda: kube.get("Secret", "a-mcp-server"))
    operator.kill()
    verified(kube, "2", changed_tools, onChange="Withhold")
    operator.start()
    wait_for(kube, "a", reason="ToolsWithheld")
    wait_for(kube, "a", "Serving", reason="Previous")
    assert version(kube) == "1"
