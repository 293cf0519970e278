"""From `kubectl apply` to a tool call by the real DSH."""

import json

import pytest

from tests.support import installs
from tests.support.conditions import condition, wait_for
from tests.support.dsh import run_dsh
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.servers import TOOL_NAMES, stdio
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("operator")


def test_dsh_calls_a_tool_on_a_published_server_of_each_era(kube, kubectl, tmp_path):
    kube.server("everything", **installs.everything_server())
    kube.server("time", **installs.time_server())
    everything, time = wait_for(kube, "everything")["status"], wait_for(kube, "time")["status"]

    # 13 tools, and 4 more for clients that offer sampling, elicitation and roots, as the gateway does
    assert (everything["protocolVersion"], everything["toolCount"]) == ("2025-11-25", 17)
    assert (time["protocolVersion"], time["tools"]) == ("2026-07-28", ["convert_time", "get_current_time"])
    assert kubectl("get", "mcpsrv", "time", "--no-headers").stdout.split()[:5] == [
        "time",
        "True",
        "Ready",
        "2",
        "False",
    ]

    calls = [
        ("mcp__everything__echo", {"message": "hello"}),
        ("mcp__time__get_current_time", {"timezone": "Asia/Tokyo"}),
    ]
    dsh = run_dsh(tmp_path, kube.rendered(), env=kube.secret_values("default-mcp-env"), calls=calls)
    assert len([tool for tool in dsh.tools if tool.startswith("mcp__")]) == 19
    assert "Echo: hello" in dsh.results[0]
    assert "+09:00" in dsh.results[1]


def test_dsh_boots_on_the_file_of_a_dead_server_and_keeps_the_living_one(kube, tmp_path):
    kube.server("dead", command="no-such-command", failOnStartupError=True)
    kube.server("alive", **stdio())
    wait_for(kube, "dead", "Stalled")
    wait_for(kube, "alive")

    dsh = run_dsh(tmp_path, kube.rendered(), env=kube.secret_values("default-mcp-env"))
    assert sorted(tool for tool in dsh.tools if tool.startswith("mcp__")) == [f"mcp__alive__{n}" for n in TOOL_NAMES]


def test_dsh_opens_an_agent_row_itself_with_its_credential(kube, tmp_path):
    kube.secret("vendor", token="only-for-the-agent\n")
    kube.server("own", **stdio(), runIn="Agent", env={"VENDOR": "cred:vendor/token"})
    server = wait_for(kube, "own")

    assert (condition(server, "Connected")["status"], condition(server, "Ready")["reason"]) == ("Unknown", "NotProbed")
    assert "only-for-the-agent" not in kube.rendered()
    calls = [("mcp__own__env", {"name": "VENDOR"})]
    dsh = run_dsh(tmp_path, kube.rendered(), env=kube.secret_values("default-mcp-env"), calls=calls)
    assert dsh.results[0].strip() == "only-for-the-agent"


def test_a_disabled_server_keeps_its_row_and_loses_its_tools(kube):
    kube.server("a", **stdio())
    wait_for(kube, "a")
    gateway = Gateway.of(kube)

    kube.server("a", **stdio(), enabled=False)
    status = wait_for(kube, "a", "Ready", True, "Disabled")["status"]
    assert (status["state"], status.get("toolCount")) == ("disabled", None)
    assert "disabled: true" in kube.rendered()
    assert gateway.tool_names("a") == []

    kube.server("a", **stdio())
    wait_for(kube, "a", "Connected")
    assert gateway.tool_names("a") == TOOL_NAMES


def test_the_last_server_leaves_an_empty_list_behind(kube):
    kube.server("a", **stdio())
    wait_for(kube, "a")
    kube.delete("McpServer", "a")

    eventually(lambda: kube.rendered().endswith("\n[]\n"))
    eventually(lambda: kube.get("McpProfile", "default")["status"]["counts"]["servers"] == 0)


def test_a_users_own_default_profile_applies_over_the_generated_one(kube, kubectl):
    kube.server("a", **stdio())
    wait_for(kube, "a")

    kubectl(
        "apply",
        "--server-side",
        "-f",
        "-",
        stdin=json.dumps(manifest("McpProfile", "default", spec={"formats": ["claude"]})),
    )
    wait_for(kube, "default", kind="McpProfile")
    assert list(kube.get("ConfigMap", "default-mcp")["data"]) == ["claude.mcp.json"]


def test_each_profile_has_its_own_rows_and_token_and_shares_the_process(kube):
    kube.profile("red")
    kube.profile("blue")
    kube.server("both", **stdio(), profiles=["red", "blue"])
    kube.server("only", **stdio(), profiles=["red"])
    wait_for(kube, "both")
    wait_for(kube, "only")
    red, blue = Gateway.of(kube, "red"), Gateway.of(kube, "blue")

    assert ("mcpx-only" in kube.rendered("red"), "mcpx-only" in kube.rendered("blue")) == (True, False)
    assert red.token != blue.token
    assert red.text("both", "pid") == blue.text("both", "pid")
    assert kube.find("McpProfile", "default") is None
    counts = {"servers": 2, "enabled": 2, "ready": 2, "tools": 2 * len(TOOL_NAMES)}
    eventually(lambda: kube.get("McpProfile", "red")["status"]["counts"] == counts)


def test_a_server_waits_for_its_profile_and_runs_for_the_others_meanwhile(kube):
    kube.server("a", **stdio(), profiles=["default", "later"])
    server = wait_for(kube, "a", reason="NoSuchProfile")
    assert "McpProfile later" in server["status"]["message"]
    assert Gateway.of(kube).tool_names("a") == TOOL_NAMES

    kube.profile("later")
    assert wait_for(kube, "a")["status"]["profiles"] == ["default", "later"]


def test_the_holder_of_a_name_keeps_it_even_from_an_older_server_which_takes_over_later(kube):
    kube.server("a-older", **stdio(), env={"WHO": "older"})
    kube.server("b-holder", **stdio(), serverName="shared", env={"WHO": "holder"})
    wait_for(kube, "b-holder")

    kube.server("a-older", **stdio(), serverName="shared", env={"WHO": "older"})
    refused = wait_for(kube, "a-older", "Stalled", reason="DuplicateServerName")
    assert "McpServer b-holder" in refused["status"]["message"]
    assert Gateway.of(kube).text("shared", "env", {"name": "WHO"}) == "holder"

    kube.delete("McpServer", "b-holder")
    wait_for(kube, "a-older")
    assert Gateway.of(kube).text("shared", "env", {"name": "WHO"}) == "older"


def test_a_spec_edit_reaches_the_running_server_before_ready_speaks_of_it(kube):
    for value in ("first", "second", "third"):
        kube.server("a", **stdio(), env={"VALUE": value})
        wait_for(kube, "a")
        assert Gateway.of(kube).text("a", "env", {"name": "VALUE"}) == value


@pytest.mark.parametrize("name", ["1password", "a.b", "x" * 253], ids=["digit", "dot", "long"])
def test_an_awkward_name_works(kube, name):
    kube.server(name, **stdio(), serverName="awkward")
    assert wait_for(kube, name)["status"]["toolCount"] == len(TOOL_NAMES)


def test_a_full_profile_refuses_newcomers_and_still_lets_servers_go(kube):
    bulky = {"command": "true", "args": ["x" * 30_000] * 11, "runIn": "Agent"}
    for name in "abc":
        kube.server(name, **bulky)
        wait_for(kube, name)
    kube.server("late", **bulky)
    wait_for(kube, "late", reason="ProfileTooLarge")

    kube.server("a", **bulky, enabled=False)
    wait_for(kube, "a", "Ready", True, "Disabled")
    kube.delete("McpServer", "b")
    wait_for(kube, "late")
