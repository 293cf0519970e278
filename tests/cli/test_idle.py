"""The commands on a server that is idle."""

from tests.support.conditions import wait_for
from tests.support.servers import TOOL_NAMES, stdio


def test_an_idle_server_is_shown_as_healthy_and_call_wakes_it(kube, operator, cli):
    kube.server("a", **stdio(), idleTimeout="1s")
    wait_for(kube, "a", "Connected", reason="Idle")
    assert cli("list").stdout.splitlines()[1].split() == ["a", "True", "Idle", str(len(TOOL_NAMES)), "default"]
    assert "mcpserver/a" not in cli("doctor", code=None).output
    listed = cli("tools", "a")
    assert "echo" in listed.stdout and "a is idle" in listed.stderr
    assert cli("call", "a", "echo", "text=awake").stdout == "awake\n"
