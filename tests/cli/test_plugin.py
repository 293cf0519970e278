"""The commands as processes: under the real kubectl, in a shell's completion, and how little --help loads."""

import os
import subprocess
import sys

import pytest

from mcp_operator.cli.main import COMMANDS
from tests.support.conditions import wait_for
from tests.support.operator import CLI
from tests.support.servers import SIMPLE, stdio


@pytest.fixture
def run(cluster, kubeconfig):
    path = os.pathsep.join([str(CLI.parent), str(cluster.kubectl.program.parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "KUBECONFIG": str(kubeconfig)}
    return lambda *args, **more: subprocess.run(args, env=env | more, capture_output=True, text=True, check=False)


def test_kubectl_runs_it_as_a_plugin(run, operator):
    assert run("kubectl", "mcp", "--help").stdout.startswith("Usage: kubectl mcp [OPTIONS]")
    added = run("kubectl", "mcp", "add", "a", "--", *SIMPLE)
    assert (added.returncode, added.stderr) == (0, "")
    assert "\x1b" not in added.stdout
    called = run("kubectl", "mcp", "call", "a", "echo", "text=hello")
    assert (called.returncode, called.stdout, called.stderr) == (0, "hello\n", "")
    assert run("kubectl", "mcp", "tools", "b").returncode == 1


def test_commands_servers_and_tools_complete(run, kube, operator):
    kube.server("alpha", **stdio())
    wait_for(kube, "alpha")

    def offered(*words, **env):
        return [line.split("\t")[0] for line in run("kubectl", "__complete", "mcp", *words, **env).stdout.splitlines()]

    assert offered("di") == ["disable", "diff", ":4"]
    assert offered("heal", "") == ["alpha", "profile/default", ":4"]
    assert offered("call", "-n", kube.namespace, "alpha", "e") == ["echo", "env", "exit", ":4"]
    assert offered("tools", "", KUBECONFIG="/no/such/file") == [":4"]

    script = "source <(mcp-operator completion bash); COMP_WORDS=(mcp-operator logs al); COMP_CWORD=2; "
    assert run("bash", "-c", script + '_mcp_operator_completion mcp-operator; echo "$COMPREPLY"').stdout == "alpha\n"


def test_help_loads_no_heavy_library():
    """That is what keeps it quick, and unlike a time it is the same on every machine."""
    script = (
        "import sys; from mcp_operator.cli.main import main; main(['-h'], standalone_mode=False); print(*sys.modules)"
    )
    printed = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    loaded = set(printed.splitlines()[-1].split())
    assert all(f"\n  {command} " in printed for command in COMMANDS)
    assert not loaded & {"aiohttp", "asyncio", "kopf", "kubernetes", "mcp", "pydantic", "rattler", "rich", "yaml"}


def test_every_command_explains_itself(offline):
    for command in COMMANDS:
        assert offline(command, "--help").stdout.startswith("Usage:")
    assert offline("help", "add").stdout == offline("add", "--help").stdout
    assert "Did you mean 'list'?" in offline("lst", code=2).stderr


def test_run_takes_a_namespace_that_stands_before_it(offline):
    assert "add --namespace b" in offline("-n", "a", "run", "--runner=local", "--files=b/default=.", code=2).stderr
