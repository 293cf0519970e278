"""Starting, resting, stopping and standing by."""

import os
import signal
import subprocess

import httpx2
import psutil
import pytest

from mcp_operator.demo.processes import free_port
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.healing import HEAL, backups, drifted, edit, heal, settled
from tests.support.operator import CLI
from tests.support.servers import SIMPLE, stdio
from tests.support.waiting import consistently, eventually


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE and process.is_running()
    except psutil.NoSuchProcess:
        return False


def family(kube, name):
    """A server that has started a child of its own, and both processes."""
    kube.server(name, command="sh", args=["-c", 'sleep 600 & exec "$@"', "sh", *SIMPLE])
    wait_for(kube, name)
    server = psutil.Process(int(Gateway.of(kube).text(name, "pid")))
    (child,) = server.children()
    return [server, child]


def test_nothing_is_written_at_rest_or_on_a_restart(kube, start_operator, http_server):
    operator = start_operator()
    kube.profile("edited", formats=["dsh", "claude"])
    kube.secret("keys", token="a-secret-value")
    kube.server("stdio", **stdio(), env={"A": "cred:keys/token", "API_KEY": "literal"}, tools={"onChange": "Withhold"})
    kube.server("remote", url=http_server().url, profiles=["default", "edited"])
    kube.server("agent", **stdio(), runIn="Agent", env={"A": "cred:keys/token"})
    kube.server("off", **stdio(), enabled=False)
    kube.server("gave-up", command="sh", args=["-c", "date +%N >&2; exit 1"], reconnectMaxAttempts=1)
    kube.server("twin", **stdio(), serverName="stdio")
    kube.server("unresolved", **stdio(), env={"A": "cred:none/none"})
    for name in ("stdio", "remote", "agent", "off"):
        wait_for(kube, name)
    wait_for(kube, "gave-up", reason="GaveUp")
    heal(kube, "reconnect@1", "McpServer", "stdio")
    kube.annotate("McpServer", "off", HEAL, "nonsense")
    kube.patch("ConfigMap", "edited-mcp", {"data": {"claude.mcp.json": "{}"}})
    wait_for(kube, "remote", "Drifted", True)
    wait_for(kube, "stdio")
    eventually(lambda: kube.events("off", "HealRefused"))
    eventually(lambda: kube.get("McpProfile", "default")["status"]["counts"]["ready"] == 4)
    wait_for(kube, "edited", "Drifted", True, kind="McpProfile")

    at_rest = operator.writes()
    consistently(lambda: operator.writes() == at_rest)
    operator.restart()
    eventually(lambda: Gateway.of(kube).answers("stdio", "pid") and Gateway.of(kube).answers("remote", "pid"))
    consistently(lambda: operator.writes() == at_rest, duration=4)


def test_a_server_that_simply_comes_up_costs_two_writes(kube, operator, http_server):
    kube.profile()
    settled(kube)
    kube.server("lone", url=http_server().url)
    wait_for(kube, "lone")
    eventually(lambda: len([write for write in operator.writes(kube.namespace) if "lone" in str(write)]) == 2)


def test_a_restored_server_takes_up_the_tool_record_that_was_restored_before_it(kube, operator, http_server):
    url = http_server().url
    kube.server("old", url=url)
    tools = wait_for(kube, "old")["status"]["tools"]
    record = kube.get("ConfigMap", "old-mcp-tools")
    kube.create(record | {"metadata": {"name": "new-mcp-tools", "labels": record["metadata"]["labels"]}})

    kube.server("new", url=url)
    restored = wait_for(kube, "new")
    assert restored["status"]["tools"] == tools
    assert (
        kube.get("ConfigMap", "new-mcp-tools")["metadata"]["ownerReferences"][0]["uid"] == restored["metadata"]["uid"]
    )
    assert not kube.events("new")


def test_no_process_outlives_its_server(kube, operator):
    deleted, disabled = family(kube, "deleted"), family(kube, "disabled")
    kube.delete("McpServer", "deleted")
    kube.patch("McpServer", "disabled", {"spec": {"enabled": False}})
    eventually(lambda: not any(map(alive, deleted + disabled)))


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_no_process_outlives_the_operator(kube, start_operator, ending):
    operator = start_operator()
    processes = family(kube, "a") + psutil.Process(operator.pid).children(recursive=True)
    assert not getattr(operator, ending)()
    eventually(lambda: not any(map(alive, processes)))


def test_what_happened_while_the_operator_was_down_is_caught_up(kube, start_operator):
    operator = start_operator(env={"OPERATORS_OWN": "private"})
    for name in ("stays", "goes"):
        kube.server(name, **stdio())
        wait_for(kube, name)
    assert "private" not in Gateway.of(kube).text("stays", "env", {"name": "OPERATORS_OWN"})
    operator.kill()
    kube.delete("McpServer", "goes")
    kube.server("comes", **stdio(), env={"ASKED": "env:OPERATORS_OWN"})

    operator.start()
    wait_for(kube, "comes")
    assert [name for name in ("stays", "goes", "comes") if f"mcpx-{name}" in kube.rendered()] == ["stays", "comes"]
    assert Gateway.of(kube).text("comes", "env", {"name": "ASKED"}) == "private"


def test_a_heal_token_acts_once_across_a_crash_before_its_status(kube, start_operator):
    operator = start_operator()
    kube.profile()
    settled(kube)
    edit(kube, "first")
    drifted(kube)
    heal(kube, "overwrite@1")
    operator.kill()
    kube.patch("McpProfile", "default", {"status": {"lastHandledHeal": None}}, subresource="status")
    edit(kube, "second")

    operator.start()
    assert drifted(kube)["status"]["lastHandledHeal"] == "overwrite@1"
    assert (kube.rendered(), backups(kube)) == ("second", ["first"])


def test_a_namespace_deletes_with_the_operator_stopped(kube, start_operator):
    operator = start_operator()
    kube.server("a", **stdio())
    assert "finalizers" not in wait_for(kube, "a")["metadata"]
    operator.stop()
    kube.delete("Namespace", kube.namespace)
    eventually(lambda: kube.find("Namespace", kube.namespace) is None)


def test_deleting_a_namespace_logs_no_warning(kube, operator):
    kube.secret("key", value="hush")
    kube.server("a", **stdio(), env={"KEY": "cred:key/value"})
    kube.server("shared", **stdio(), share=[{"namespaces": ["other"]}])
    kube.agent("a")
    for kind, name in (("McpServer", "a"), ("McpServer", "shared"), ("McpAgent", "a")):
        wait_for(kube, name, kind=kind)
    before = len(operator.records())

    # The namespace controller begins after 5 s, and takes the kinds in any order. This is the worst one.
    kube.delete("Namespace", kube.namespace)
    kube.delete("ConfigMap")
    kube.delete("Secret")
    eventually(lambda: not (left := kube.find("McpServer", "a")) or left["status"]["state"] == "error")
    kube.delete("McpProfile")
    eventually(lambda: not kube.list("McpServer"))

    about_it = [record for record in operator.records()[before:] if kube.namespace in str(record)]
    assert [record for record in about_it if record["level"].lower() != "info"] == []


def test_a_standby_writes_nothing_and_a_paused_leader_never_writes_again(kube, start_operator):
    port = free_port()
    leader = start_operator("--leader-elect", f"--health-address=127.0.0.1:{port}")
    kube.server("a", **stdio(), runIn="Agent")
    wait_for(kube, "a")
    probes = {
        path: httpx2.get(f"http://127.0.0.1:{port}/{path}", trust_env=False)
        for path in ("healthz", "readyz", "metrics")
    }
    assert [reply.status_code for reply in probes.values()] == [200] * 3
    assert f'mcp_operator_server_ready{{namespace="{kube.namespace}",server="a"}} 1.0' in probes["metrics"].text

    standby = start_operator("--leader-elect", wait=False)
    eventually(lambda: "waiting to lead" in standby.log())
    eventually(lambda: kube.get("McpProfile", "default")["status"]["counts"]["ready"] == 1)
    assert standby.writes() == []
    os.kill(leader.pid, signal.SIGSTOP)
    kube.server("b", **stdio(), runIn="Agent")
    wait_for(kube, "b")

    before = leader.writes(kube.namespace)
    os.kill(leader.pid, signal.SIGCONT)
    eventually(lambda: not leader.child.running)
    assert leader.writes(kube.namespace) == before
    assert "Lease" in leader.log()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--runner=local"], "--namespace"),
        (["--runner=local", "-n=a", "--gateway-address=8750"], "HOST:PORT"),
        (["--runner=local", "-na", "-nb", "--files=default=."], "NS/PROFILE=PATH"),
        ([], "--runner local"),
        (["--files=default=."], "--runner local"),
        (["--runner=local", "-na", "--kubeconfig=/no/such/file"], "kubeconfig"),
    ],
)
def test_a_wrong_flag_gets_a_sentence_and_no_traceback(arguments, message):
    done = subprocess.run([CLI, "run", *arguments], capture_output=True, text=True, timeout=60)
    assert done.returncode != 0
    assert message in done.stderr
    assert "Traceback" not in done.stderr
