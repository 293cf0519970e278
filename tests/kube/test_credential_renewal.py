"""Long-running commands keep working when a token stops being valid."""

import asyncio
import re
from datetime import UTC, datetime, timedelta

import httpx2
import pytest

from mcp_operator.demo.processes import Child
from mcp_operator.kube import credentials
from mcp_operator.kube.client import ApiError, KubeClient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.kinds import SERVERS
from tests.support.accounts import EVERYTHING
from tests.support.conditions import wait_for
from tests.support.operator import CLI
from tests.support.proxy import TcpProxy
from tests.support.servers import stdio
from tests.support.waiting import eventually


async def test_requests_share_one_renewal_and_a_failed_one_sends_nothing(write_config, plugin, cluster, monkeypatch):
    monkeypatch.setattr(credentials, "RETRY_SECONDS", 0)
    plugin.returns(token="rejected", expirationTimestamp=(datetime.now(UTC) + timedelta(hours=1)).isoformat())
    async with KubeClient(await load_cluster_config(str(write_config(plugin.user())))) as kube:
        plugin.returns()
        with pytest.raises(ApiError, match="must return a token"):
            await kube.request("GET", "/version")  # which an anonymous caller may read
        plugin.returns(token=cluster.token)
        await asyncio.gather(*(kube.list_all(SERVERS, "default") for _ in range(20)))
    assert len(plugin.requests()) == 3


async def test_a_write_is_repeated_with_a_rotated_token_file(write_config, cluster, tmp_path):
    (tmp_path / "token").write_text("rejected")
    async with KubeClient(await load_cluster_config(str(write_config({"tokenFile": "token"})))) as kube:
        (tmp_path / "token").write_text(cluster.token)
        body = {"metadata": {"name": "a", "namespace": "default"}, "spec": {"command": "x"}}
        assert (await kube.create(SERVERS, body, dry_run=True))["spec"]["command"] == "x"


def test_the_local_runner_and_the_panel_outlive_a_token(
    write_config, plugin, cluster, kube, account, start_operator, tmp_path
):
    first, second = (account(name, EVERYTHING, cluster_wide=True) for name in ("first", "second"))
    plugin.returns(token=first.token)
    with TcpProxy(cluster.port) as proxy:
        path = write_config(plugin.user(), {"server": f"https://127.0.0.1:{proxy.port}"}, namespace=kube.namespace)
        with Child([CLI, "ui", "--no-browser", f"--kubeconfig={path}"], tmp_path / "ui.log") as ui:
            operator = start_operator(kubeconfig=path)
            address, token = eventually(lambda: re.search(r"(http\S+)#token=(\S+)", ui.output())).groups()

            plugin.returns(token=second.token)
            kube.delete("ServiceAccount", "first")
            as_first = {"Authorization": f"Bearer {first.token}"}
            eventually(lambda: kube.http.get("/api", headers=as_first).status_code == 401)
            proxy.drop()  # an open watch is not authenticated again

            kube.server("a", **stdio())
            wait_for(kube, "a")
            headers = {"Authorization": f"Bearer {token}"}
            overview = httpx2.get(f"{address}api/panel/overview", headers=headers, trust_env=False, timeout=60)
            assert overview.status_code == 200, overview.text
            assert "Unauthorized" not in operator.log()  # kopf's watches didn't fail either
            assert len(plugin.requests()) == 4  # each process, at its start and once more
