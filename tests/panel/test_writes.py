"""Edits beside writers who take no Lease (the operator, kubectl and GitOps controllers), and when the network fails."""

import pytest

from mcp_operator.kube.client import KubeClient
from mcp_operator.kube.config import load_cluster_config
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.manage.editing.editor import Editor
from mcp_operator.manage.editing.errors import EditError
from mcp_operator.manage.editing.writes import Write, commit
from mcp_operator.panel.dsh.edits import save
from mcp_operator.panel.dsh.settings import Settings
from tests.panel.situations import specs
from tests.support.proxy import TcpProxy


@pytest.fixture
async def editor(cluster):
    async with KubeClient(await load_cluster_config(str(cluster.kubeconfig))) as client:
        yield client


def change(body):
    return Write(SERVERS, body, {"spec": {"command": "ours"}})


def commands(kube):
    return {name: spec["command"] for name, spec in specs(kube).items()}


async def test_a_status_or_label_written_meanwhile_is_no_conflict_and_is_kept(editor, kube):
    read = kube.server("a", command="old")
    kube.patch("McpServer", "a", {"status": {"message": "newer"}}, "status")
    kube.patch("McpServer", "a", {"metadata": {"labels": {"team": "a"}}})
    await commit(editor, [change(read)], lambda: None)
    assert (commands(kube), kube.get("McpServer", "a")["metadata"]["labels"]) == ({"a": "ours"}, {"team": "a"})


async def test_a_spec_written_midway_wins_and_the_rest_is_undone(editor, kube):
    edited, first, second = (kube.server(name, command="old") for name in ("edited", "first", "second"))

    def kubectl_edits_the_last():
        kube.server("second", command="theirs")

    with pytest.raises(EditError, match="McpServer second was changed by someone else"):
        writes = [Write(SERVERS, first, None), change(edited), Write(SERVERS, second, None)]
        await commit(editor, writes, kubectl_edits_the_last)
    assert commands(kube) == {"edited": "old", "first": "old", "second": "theirs"}
    assert kube.get("McpServer", "first")["metadata"]["uid"] != first["metadata"]["uid"]


async def test_a_rollback_never_overwrites_someone_elses_edit_and_names_what_it_left(editor, kube):
    writes = [change(kube.server(name, command="old")) for name in ("a", "b")]

    def kubectl_edits_both_after_the_first_write():
        if commands(kube)["a"] == "ours":
            for name in ("a", "b"):
                kube.server(name, command="theirs")

    with pytest.raises(EditError, match=r"check them: McpServer a\."):
        await commit(editor, writes, kubectl_edits_both_after_the_first_write)
    assert commands(kube) == {"a": "theirs", "b": "theirs"}


@pytest.mark.parametrize(("good_reads", "outcome"), [(1, "handler-failed: The change is stored"), (2, "pending")])
async def test_a_stored_edit_is_never_reported_as_rolled_back(cluster, kube, tmp_path, good_reads, outcome):
    reads = iter(range(good_reads))

    class CutOff(Editor):
        async def read(self):
            if next(reads, None) is None:
                proxy.refusing = True
                proxy.drop()
            return await super().read()

    with TcpProxy(cluster.port) as proxy:
        kubeconfig = cluster.write_kubeconfig(tmp_path / "config", cluster.token, url=f"https://127.0.0.1:{proxy.port}")
        async with KubeClient(await load_cluster_config(str(kubeconfig))) as client:
            given = Settings.read({"serverName": "a", "command": "ours"})
            try:
                reported = (await save(CutOff(client, kube.namespace, "default"), "", given, "")).applied
            except EditError as error:
                reported = f"{error.code}: {error}"
    assert reported.startswith(outcome)
    assert commands(kube) == {"a": "ours"}
