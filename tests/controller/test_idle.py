"""idleTimeout with the local runner, as users see it."""

import random
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.servers import TOOL_NAMES, stdio, write_tools
from tests.support.waiting import eventually
from tests.support.watching import Watch


def counted(starts, *flags):
    """A spec whose every start adds its process id to the file `starts`."""
    server = stdio(*flags)
    args = ["-c", 'echo $$ >> "$0"; exec "$@"', str(starts), server["command"], *server["args"]]
    return {"command": "sh", "args": args, "idleTimeout": "1s"}


def pids(starts):
    return list(map(int, starts.read_text().split()))


def wait_until_idle(kube, starts, name="a"):
    eventually(lambda: not any(map(psutil.pid_exists, pids(starts))))
    return wait_for(kube, name, "Connected", "Unknown", "Idle")


@pytest.fixture
def starts(tmp_path):
    return tmp_path / "starts"


def test_an_idle_server_stays_ready_and_listed_across_a_restart_and_callers_of_two_profiles_start_it_once(
    kube, start_operator, starts
):
    operator = start_operator()
    kube.profile("default")
    kube.profile("second")
    kube.server("a", **counted(starts) | {"idleTimeout": "3s"}, profiles=["default", "second"])
    connected, seen = wait_for(kube, "a")["status"], []
    with Watch(kube, "McpServer", lambda server, _: seen.append(server)):
        server = wait_until_idle(kube, starts)
        assert condition(server, "Serving")["reason"] == "Idle"
        kept = ("tools", "toolCount", "serverInfo", "protocolVersion", "toolsDigest", "state")
        assert [server["status"][field] for field in kept] == [connected[field] for field in kept]

        operator.restart()
        gateways = [Gateway.of(kube, profile) for profile in ("default", "second")]
        for gateway in gateways:
            assert eventually(lambda gateway=gateway: _tool_names(gateway)) == TOOL_NAMES
        assert len(pids(starts)) == 1

        with ThreadPoolExecutor(20) as pool:
            answers = set(pool.map(lambda gateway: gateway.text("a", "pid"), gateways * 10))
        assert list(map(int, answers)) == pids(starts)[1:]
        wait_for(kube, "a", "Connected")
        wait_until_idle(kube, starts)
    assert {(condition(each, "Ready")["status"], condition(each, "Serving")["status"]) for each in seen} == {
        ("True", "True")
    }
    assert kube.events("a") == []


def _tool_names(gateway):
    """None until a restarted operator has configured its gateway."""
    try:
        return gateway.tool_names("a")
    except Exception:  # noqa: BLE001
        return None


def test_no_call_fails_in_the_race_with_falling_asleep(kube, operator, tmp_path):
    names = [f"s{number}" for number in range(4)]
    for name in names:
        kube.server(name, **counted(tmp_path / name))
    for name in names:
        wait_for(kube, name)
    gateway = Gateway.of(kube)

    def call_around_the_timeout(name):
        pauses, calls = random.Random(name), 0
        while calls < 5 or len(pids(tmp_path / name)) < 2:
            calls += 1
            assert gateway.text(name, "echo", {"text": str(calls)}) == str(calls)
            time.sleep(0.9 + pauses.uniform(0, 0.05 * calls))

    with ThreadPoolExecutor(len(names)) as pool:
        list(pool.map(call_around_the_timeout, names))


def test_a_changed_spec_or_secret_is_proven_before_it_sleeps_again(kube, operator, starts):
    kube.secret("key", value="the-first-value")
    spec = counted(starts) | {"env": {"KEY": "cred:key/value"}}
    kube.server("a", **spec)
    wait_until_idle(kube, starts)
    kube.secret("key", value="the-second-value")
    eventually(lambda: len(pids(starts)) == 2)
    wait_until_idle(kube, starts)

    seen = []
    with Watch(kube, "McpServer", lambda server, _: seen.append(server)):
        kube.server("a", **spec | counted(starts, "--exit=3"))
        wait_for(kube, "a", "Ready", False, "ProcessExited")
    assert not [
        each for each in seen if condition(each, "Ready").items() >= {("status", "True"), ("observedGeneration", 2)}
    ]

    del spec["idleTimeout"]
    kube.server("a", **spec)
    wait_for(kube, "a", "Connected")
    assert not kube.find("Secret", "a-mcp-idle")


def test_a_verified_server_that_is_given_a_crashing_version_while_idle_serves_the_previous(kube, operator, starts):
    kube.server("a", **counted(starts), updateStrategy="Verified")
    wait_until_idle(kube, starts)
    kube.server("a", **counted(starts, "--exit=3"), updateStrategy="Verified")
    wait_for(kube, "a", "Serving", True, "Previous")
    assert Gateway.of(kube).text("a", "echo", {"text": "served"}) == "served"


def test_tools_that_changed_while_it_was_idle_are_reported_on_waking_and_stay_withheld_in_the_next_sleep(
    kube, operator, starts, tmp_path
):
    tools = write_tools(tmp_path / "tools.json", "pid")
    kube.server("a", **counted(starts, "--tools", tools), tools={"onChange": "Withhold"})
    wait_until_idle(kube, starts)
    write_tools(tools, "pid", "echo")
    gateway = Gateway.of(kube)
    gateway.text("a", "pid")
    wait_for(kube, "a", "ToolsDrifted")
    assert condition(wait_until_idle(kube, starts), "Ready")["reason"] == "ToolsWithheld"
    assert gateway.tool_names("a") == ["pid"]

    kube.annotate("McpServer", "a", "mcp-operator.dev/heal", "accept-tools@1")
    eventually(lambda: gateway.tool_names("a") == ["echo", "pid"])
    wait_for(kube, "a", "Ready", True, "Idle")
    assert len(pids(starts)) == 2


def test_a_secret_of_someone_elses_is_left_alone_and_the_server_keeps_running(kube, operator, starts):
    kube.secret("a-mcp-idle", theirs="kept")
    kube.server("a", **counted(starts))
    [event] = eventually(lambda: kube.events("a", "StaysAwake"))
    assert "a-mcp-idle isn't the operator's" in event["message"]
    assert kube.secret_values("a-mcp-idle") == {"theirs": "kept"} and psutil.pid_exists(*pids(starts))
