"""A tool baseline stays within its ConfigMap's size, and within a budget of writes."""

import re
import secrets
import sys

import httpx2
import pytest

from mcp_operator.api.tools import ToolRecord
from mcp_operator.controller import baselines
from mcp_operator.controller.baselines import FREE_CHANGES, ToolChurn
from mcp_operator.demo.processes import free_port
from tests.servers.simple import tool
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.servers import stdio, write_tools
from tests.support.waiting import consistently, eventually


@pytest.mark.parametrize(("count", "name_length", "description_bytes"), [(2000, 40, 250), (5000, 40, 3)])
def test_a_long_list_is_stored_and_served(operator, kube, tmp_path, count, name_length, description_bytes):
    listed = [tool(f"{n:x>{name_length}}", secrets.token_urlsafe(description_bytes)) for n in range(count)]
    path = write_tools(tmp_path / "tools.json", *listed)
    kube.server("a", **stdio(f"--tools={path}"), tools={"onChange": "Withhold"})

    assert wait_for(kube, "a")["status"]["toolCount"] == count
    assert len(ToolRecord.from_config_map(kube.get("ConfigMap", "a-mcp-tools")).baseline) == count


@pytest.mark.parametrize("policy", ["Accept", "Report"])
def test_a_description_that_keeps_changing_stops_costing_writes_but_another_change_shows_at_once(
    operator, kube, tmp_path, policy
):
    path = write_tools(tmp_path / "tools.json", tool("clock", "0"), "echo")
    kube.server("a", **stdio(f"--tools={path}", "--notify"), tools={"onChange": policy})

    def digest():
        return wait_for(kube, "a")["status"]["toolsDigest"]

    for tick in range(FREE_CHANGES):
        before = digest()
        write_tools(path, tool("clock", f"tick {tick}"), "echo")
        eventually(lambda before=before: digest() != before)

    before, writes = digest(), kube.get("ConfigMap", "a-mcp-tools")["metadata"]["resourceVersion"]
    write_tools(path, tool("clock", "later"), "echo")
    eventually(lambda: "later" in str(Gateway.of(kube).tools("a")))
    consistently(lambda: kube.get("ConfigMap", "a-mcp-tools")["metadata"]["resourceVersion"] == writes, duration=1)

    write_tools(path, tool("clock", "later still"), tool("echo", "poisoned"))
    eventually(lambda: digest() != before)
    if policy == "Report":
        assert "clock, echo" in condition(kube.get("McpServer", "a"), "ToolsDrifted")["message"]


def test_a_server_that_stops_while_a_change_is_held_back_is_not_reconciled_again(kube, start_operator, tmp_path):
    def reconciles():
        metrics = httpx2.get(f"http://{address}/metrics", trust_env=False).text
        return float(re.search(r'mcp_operator_reconcile_seconds_count{queue="server"} (.+)', metrics)[1])

    def digest():
        return wait_for(kube, "a")["status"]["toolsDigest"]

    address, backoff = f"127.0.0.1:{free_port()}", 2
    with_short_backoff = (
        "from mcp_operator.controller import baselines; from mcp_operator.cli.main import main; "
        f"baselines.FREE_CHANGES, baselines.FIRST_BACKOFF_SECONDS = 1, {backoff}; main()"
    )
    start_operator(f"--health-address={address}", program=(sys.executable, "-c", with_short_backoff))
    path = write_tools(tmp_path / "tools.json", tool("clock", "0"))
    kube.server("a", **stdio(f"--tools={path}", "--notify"))
    first = digest()
    write_tools(path, tool("clock", "stored"))
    eventually(lambda: digest() != first)
    write_tools(path, tool("clock", "held back"))
    eventually(lambda: "held back" in str(Gateway.of(kube).tools("a")))

    kube.patch("McpServer", "a", {"spec": {"enabled": False}})
    wait_for(kube, "a", reason="Disabled")
    before = reconciles()
    consistently(lambda: reconciles() < before + 10, duration=backoff + 0.5)


def test_the_backoff_grows_to_an_hour_and_ends_after_a_quiet_time(monkeypatch):
    now, clock, waits = 0, frozenset({"clock"}), []
    monkeypatch.setattr(baselines, "monotonic", lambda: now)
    churn = ToolChurn(clock)
    for _ in range(8):
        churn = churn.after_write(clock)
        waits.append(churn.next_write_at - now)
        now = churn.next_write_at
    assert waits == [0, 0, 60, 240, 960, 3600, 3600, 3600]

    now += 3601
    assert churn.after_write(clock).next_write_at == now
