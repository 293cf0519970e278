"""How the panel ships, starts and stops."""

import os
import subprocess
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx2
import psutil
import pytest

from mcp_operator.demo.processes import Child
from mcp_operator.panel.app import STATIC
from tests.panel.client import Panel
from tests.panel.situations import specs
from tests.support.installs import UV
from tests.support.operator import CLI
from tests.support.waiting import eventually


def test_the_wheel_has_the_page(tmp_path):
    subprocess.run([UV, "build", "--wheel", "--out-dir", tmp_path, Path(__file__).parents[2]], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        assert set(wheel.namelist()) >= {f"mcp_operator/panel/static/{file.name}" for file in STATIC.iterdir()}


def test_it_opens_a_browser_on_loopback_and_finishes_a_write_before_it_stops(cluster, kube, tmp_path):
    command = [CLI, "ui", f"--kubeconfig={cluster.kubeconfig}", f"--namespace={kube.namespace}"]
    with (
        Child(command, tmp_path / "panel.log", os.environ | {"BROWSER": "echo opened %s"}) as child,
        httpx2.Client(timeout=90, trust_env=False) as http,
        ThreadPoolExecutor(1) as pool,
    ):
        child.wait_until(lambda: "opened" in child.output(), "the browser")
        address = child.output().splitlines()[0]
        assert f"opened {address}" in child.output()
        sockets = psutil.Process(child.pid).net_connections()
        assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]

        servers = [{"serverName": f"s{number}", "command": "true"} for number in range(30)]
        posting = pool.submit(Panel(http, address, tmp_path).post, servers)
        eventually(lambda: kube.list("Lease") or posting.done())
        assert (child.stop(timeout=90), posting.result().status_code, len(specs(kube))) == (0, 200, 30)


@pytest.mark.parametrize("name", [".", ".."])
def test_a_name_that_a_url_would_resolve_is_a_bad_request(panel, name):
    response = panel.request("GET", "/api/panel/tools", params={"server": name})
    assert (response.status_code, response.json()["error"]) == (400, f'"{name}" is not a valid name.')


def test_a_port_in_use_is_explained(panel, cluster):
    port = panel.origin.rpartition(":")[2]
    command = [CLI, "ui", "--no-browser", f"--port={port}", f"--kubeconfig={cluster.kubeconfig}"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert done.returncode == 1
    assert f"Can't listen on port {port}: Address already in use" in done.stderr
