"""Edits beside writers who take no Lease: the operator, kubectl and GitOps controllers."""

import pytest

from mcp_operator.kube.client import Kube
from mcp_operator.kube.kinds import SERVERS
from mcp_operator.kube.login import log_in
from mcp_operator.manage.editing.errors import EditError
from mcp_operator.manage.editing.writes import Write, commit
from tests.panel.situations import specs


@pytest.fixture
async def editor(cluster):
    async with Kube(await log_in(str(cluster.kubeconfig))) as client:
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
