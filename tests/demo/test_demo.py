"""The demo, as a new user meets it: installed from a wheel or from Git, and run far from the checkout."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import httpx2
import psutil
import pytest

from mcp_operator.demo.processes import Child, free_port
from tests.support.installs import UV
from tests.support.operator import CLI
from tests.support.waiting import eventually

ROOT = Path(__file__).parents[2]


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def wheel(folder):
    run(UV, "build", "--wheel", "--out-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    """A repository of the files as they are now, committed or not."""
    run("git", "init", folder)
    git = ["git", f"--git-dir={folder}/.git", f"--work-tree={ROOT}", "-c", "user.name=test", "-c", "user.email="]
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "commit", "--no-gpg-sign", "--message=Snapshot", cwd=ROOT)
    return f"git+{folder.as_uri()}"


def assert_the_whole_tour(printed):
    scenes = [
        r"^everything +True ",
        r"# rev: \w+",
        r"id: mcpx-everything",
        r"The sum of 2 and 40 is 42",
        r"Echo: reading is allowed",
        r"access\[0\] grants only read-only tools",
        r"The profile is Drifted",
        r"^default +False ",
        r"^default +True ",
        r"^default-mcp-backup-\w+",
    ]
    assert re.search(".*".join(scenes), printed, re.DOTALL | re.MULTILINE), printed


def alive(processes):
    return [each for each in processes if each.is_running() and each.status() != psutil.STATUS_ZOMBIE]


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_package_runs_the_tour_and_leaves_nothing_behind(source, tmp_path):
    venv, temp = tmp_path / "venv", tmp_path / "temp"
    temp.mkdir()
    run(UV, "venv", "--python", sys.executable, venv)
    package = source(tmp_path / "source")
    run(UV, "pip", "install", "--python", venv, "--constraints", ROOT / "constraints.txt", package)
    env = os.environ | {"PATH": os.defpath, "TMPDIR": str(temp), "KUBECONFIG": str(tmp_path / "never-read")}

    assert_the_whole_tour(run(venv / "bin" / "mcp-operator", "demo", "--once", cwd=tmp_path, env=env))
    assert list(temp.glob("mcp-operator-demo-*")) == []


def test_on_the_users_own_cluster_it_stays_up_until_ctrl_c_and_then_cleans_up(cluster, cluster_admin, tmp_path):
    kubeconfig = cluster.kubeconfig.read_text()
    # A shell's background job ignores SIGINT, and so would the demo if the tests ran as one.
    command = ["env", "--default-signal=INT", CLI, "demo", "--kubeconfig", cluster.kubeconfig]
    behind_a_proxy = {"HTTP_PROXY": f"http://127.0.0.1:{free_port()}"} | os.environ  # which can't reach our loopback
    with Child(command, tmp_path / "demo.log", behind_a_proxy, tmp_path) as demo:
        demo.wait_until(lambda: "kubectl mcp tools" in demo.output(), "the tour to end", timeout=280)
        printed = demo.output()
        assert_the_whole_tour(printed)
        namespace = re.search(r"mcp-demo-\w+", printed)[0]
        assert cluster_admin.within(namespace).get("McpServer", "everything")

        suggested = printed[printed.index("export KUBECONFIG") :]
        assert "get-sum" in run("bash", "-ec", suggested)
        origin, token = re.search(r"(http://[\d.:]+)\S*#token=(\S+)", printed).groups()
        listed = httpx2.get(f"{origin}/api/mcp/servers", headers={"Authorization": f"Bearer {token}"}, timeout=60)
        assert "everything" in listed.raise_for_status().text

        started = psutil.Process(demo.pid).children(recursive=True)
        demo.process.send_signal(signal.SIGINT)
        assert demo.process.wait(90) == 0
        eventually(lambda: not alive(started))

    left = cluster_admin.find("Namespace", namespace)
    assert left is None or left["status"]["phase"] == "Terminating"
    assert cluster.kubeconfig.read_text() == kubeconfig


def test_a_demo_that_is_killed_takes_its_cluster_with_it(tmp_path):
    with Child([CLI, "demo"], tmp_path / "demo.log", os.environ | {"TMPDIR": str(tmp_path)}) as demo:
        demo.wait_until(lambda: "Declare a server" in demo.output(), "the tour to begin")
        started = psutil.Process(demo.pid).children(recursive=True)
        assert {"etcd", "kube-apiserver"} <= {each.name() for each in alive(started)}
        demo.kill()
        eventually(lambda: not alive(started))


def test_a_missing_kubeconfig_is_named(tmp_path):
    done = subprocess.run([CLI, "demo", "--kubeconfig", tmp_path / "absent"], capture_output=True, text=True)
    assert done.returncode == 1
    assert str(tmp_path / "absent") in done.stderr
    assert "Traceback" not in done.stderr
