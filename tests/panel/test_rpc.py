"""`/api/mcp-client-manager`: each method, and each error code."""

import time

import pytest

from mcp_operator.demo.cluster import Cluster
from mcp_operator.manage.editing.editor import APPLY_SECONDS
from tests.panel.client import RPC, envelope, running_panel
from tests.panel.situations import HAND_WRITTEN, drift, hand_write, saved_credentials, specs
from tests.support.accounts import admin
from tests.support.conditions import wait_for
from tests.support.servers import TOOL_NAMES, stdio
from tests.support.waiting import eventually

TOOLS = len(TOOL_NAMES)


def overrides(kube):
    return kube.get("McpProfile", "default")["spec"].get("overrides", [])


def applied(panel, method, **payload):
    """`pending` is right only after the whole wait, which a busy machine's operator may need."""
    started = time.monotonic()
    value = panel.call(method, **payload)
    assert value["applied"] == "live" or time.monotonic() - started > APPLY_SECONDS
    return value


@pytest.mark.parametrize("profile", ["default", "missing"])
def test_applied_is_live_once_the_operator_has_seen_the_change(panel, kube, operator, profile):
    kube.server("a", command="true", enabled=False, profiles=[profile])
    scoped = panel.using(profile=profile)
    eventually(lambda: scoped.call("save", id="mcpx-a", args=["-v"])["applied"] == "live")
    assert kube.get("McpServer", "a")["status"]["observedGeneration"] == 2


def test_a_servers_life_from_save_to_remove(panel, kube, operator):
    assert panel.call("state")["toolsProbe"] == "no-servers"

    saved = applied(panel, "save", serverName="a", transport="stdio", env={"MODE": "x"}, **stdio())
    assert (saved["ok"], saved["created"], saved["row"]["id"]) == (True, True, "mcpx-a")
    wait_for(kube, "a")
    listing = panel.call("list")
    expected = {"origin": "managed", "state": "ok", "toolCount": TOOLS, "envKeys": ["MODE"], "envSet": True}
    assert listing["servers"][0].items() >= expected.items()
    assert "env" not in listing["servers"][0]
    assert (listing["revision"], listing["writeEnabled"], listing["toolsProbe"]) == (saved["revision"], True, "ok")

    renamed = panel.call("save", **listing["servers"][0] | {"serverName": "b"}, expectedRev=saved["revision"])
    assert (renamed["row"]["id"], "created" in renamed, specs(kube)["a"]["env"]) == ("mcpx-b", False, {"MODE": "x"})

    disabled = panel.call("setEnabled", id="mcpx-b", enabled=False, expectedRev=renamed["revision"])
    assert (disabled["row"]["enabled"], disabled["row"]["state"]) == (False, "disabled")
    wait_for(kube, "a", "Connected", reason="Disabled")
    assert panel.call("state")["toolsProbe"] == "empty"

    removed = applied(panel, "remove", id="mcpx-b", expectedRev=disabled["revision"])
    assert (removed["remaining"], specs(kube)) == (0, {})


def test_state_is_a_self_check(panel, kube, operator):
    hand_write(kube)
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert panel.call("state") == {
        "profile": "default",
        "paths": {
            "configMap": f"{kube.namespace}/default-mcp",
            "files": ["cordis.patch.yml"],
            "handWritten": f"{kube.namespace}/team/cordis.patch.yml",
        },
        "adapters": {"crds": True, "operator": True, "handWritten": True},
        "inventory": {"managed": 1, "external": 3, "total": 4},
        "drift": {"detected": False, "reason": "ok"},
        "toolsProbe": "ok",
        "counts": {"servers": 4, "enabled": 4, "ok": 1, "connecting": 0, "error": 0, "disabled": 0, "tools": TOOLS},
    }


def test_without_an_operator_a_save_is_pending(panel):
    assert panel.call("save", serverName="a", transport="stdio", command="true")["applied"] == "pending"
    assert panel.call("state")["adapters"] == {"crds": True, "operator": False, "handWritten": False}


def test_a_server_of_two_profiles_only_leaves_this_one(panel, kube, operator):
    kube.profile("other")
    panel.call("save", serverName="a", command="true", enabled=False, env={"API_TOKEN": "a-secret"})
    kube.patch("McpServer", "a", {"spec": {"profiles": ["default", "other"]}})

    panel.call("remove", id="mcpx-a")
    assert (specs(kube)["a"]["profiles"], saved_credentials(kube)) == (["other"], ["a-secret"])
    panel.using(profile="other").call("remove", id="mcpx-a")
    assert (specs(kube), saved_credentials(kube)) == ({}, [])


def test_a_server_refused_for_its_name_is_listed_and_can_be_renamed(panel, kube, operator):
    kube.server("holder", serverName="same", **stdio())
    wait_for(kube, "holder")
    kube.server("a-rival", serverName="same", **stdio())
    wait_for(kube, "a-rival", "Connected", reason="DuplicateServerName")

    assert list(panel.rows()) == ["mcpx-same", "mcpx-same@a-rival"]
    panel.call("save", id="mcpx-same@a-rival", serverName="own")
    wait_for(kube, "a-rival")


def test_a_hand_written_row_is_overridden_disabled_and_reverted(panel, kube, operator):
    hand_write(kube)
    env = {"API_TOKEN": "a-secret", "PORT": None}
    row = panel.call("save", id="mcp-files", serverName="files", transport="stdio", cwd="/work", env=env)["row"]
    assert (row["origin"], row["overridden"], row["envKeys"]) == ("external", True, ["API_TOKEN", "FILES_TOKEN"])
    eventually(lambda: "/work" in kube.rendered())
    assert "process.env.FILES_TOKEN" in kube.rendered()
    assert "a-secret" not in kube.rendered() + str(overrides(kube))
    assert saved_credentials(kube) == ["a-secret"]

    assert panel.call("setEnabled", id="mcp-files", enabled=False)["change"] == {"id": "mcp-files", "enabled": False}
    row = panel.call("revert", id="mcp-files")["row"]

    assert (row["overridden"], row["enabled"], row["envKeys"]) == (False, False, ["FILES_TOKEN", "PORT"])
    assert (overrides(kube), saved_credentials(kube)) == ([{"id": "mcp-files", "enabled": False}], [])
    assert kube.get("ConfigMap", "team")["data"]["cordis.patch.yml"] == HAND_WRITTEN


def test_a_hand_written_file_on_the_operators_disk_works_too(panel, kube, start_operator, tmp_path):
    (file := tmp_path / "cordis.patch.yml").write_text(HAND_WRITTEN)
    kube.profile()
    start_operator(f"--hand-written=default={file}")
    eventually(panel.rows)

    panel.call("setEnabled", id="mcp-files", enabled=False)
    eventually(lambda: not panel.rows()["mcp-files"]["enabled"])
    panel.call("setEnabled", id="mcp-files", enabled=True)
    assert panel.faults("save", id="mcp-tickets", url="https://other.test/") == {"headers.Authorization": "give-again"}
    assert panel.call("save", id="mcp-files", args=["other"])["row"]["args"] == ["other"]
    assert overrides(kube) == [{"id": "mcp-files", "config": {"args": ["other"]}}]


def test_each_refused_edit_has_its_code_and_writes_nothing(panel, kube, operator):
    kube.server("a", command="true", enabled=False)
    assert panel.refusal("setEnabled", id="mcp-files", enabled=False)["code"] == "adapter-unavailable"
    hand_write(kube)
    revision = panel.call("list")["revision"]
    new = {"transport": "stdio", "command": "true"}
    refusals = [
        ("invalid-input", "save", {"serverName": "a b", **new}),
        ("invalid-input", "save", {"id": "mcp-files", "serverName": "renamed"}),
        ("invalid-input", "save", {"id": "mcp-files", "url": "https://a.test/"}),
        ("invalid-input", "setEnabled", {"id": "mcpx-a"}),
        ("invalid-input", "heal", {"mode": "reconnect"}),
        ("duplicate-serverName", "save", {"serverName": "a", **new}),
        ("duplicate-serverName", "save", {"serverName": "files", **new}),
        ("duplicate-serverName", "save", {"id": "mcpx-a", "serverName": "tickets"}),
        ("id-conflict", "save", {"serverName": "taken", **new}),
        ("nothing-to-save", "save", {"id": "mcp-files", "serverName": "files", "command": "", "args": [], "env": {}}),
        ("external-row-readonly", "remove", {"id": "mcp-files"}),
        ("not-applicable", "revert", {"id": "mcpx-a"}),
        ("not-found", "remove", {"id": "mcpx-nobody"}),
        ("not-found", "save", {"id": "mcp-nobody", **new}),
        ("stale-revision", "save", {"id": "mcpx-a", "args": ["-v"], "expectedRev": "old"}),
        ("stale-revision", "remove", {"id": "mcpx-a", "expectedRev": "old"}),
        ("stale-revision", "revert", {"id": "mcp-files", "expectedRev": "old"}),
        ("stale-revision", "setEnabled", {"id": "mcpx-a", "enabled": True, "expectedRev": "old"}),
        ("row-not-editable", "save", {"id": "mcp-computed", "command": "true"}),
        ("unknown-method", "explode", {}),
    ]
    for code, method, payload in refusals:
        assert panel.refusal(method, **payload)["code"] == code, (method, payload)
    assert panel.call("list", expectedRev="old")["revision"] == revision


def test_every_wrong_field_is_listed(panel):
    faults = panel.faults("save", serverName="a b", command="true", toolCallTimeoutMs=0, env={"A": "cred:No/No/No"})
    assert faults == {"serverName": "invalid", "toolCallTimeoutMs": "invalid", "env.A": "invalid"}


def test_an_override_whose_row_is_gone_can_only_be_reverted(panel, kube, operator):
    hand_write(kube)
    panel.call("setEnabled", id="mcp-files", enabled=False)
    hand_write(kube, "[]")

    assert panel.refusal("save", id="mcp-files", cwd="/work")["code"] == "row-vanished"
    assert panel.refusal("setEnabled", id="mcp-files", enabled=True)["code"] == "row-vanished"
    panel.call("revert", id="mcp-files")
    assert overrides(kube) == []


def test_drift_stops_writes_until_it_is_overwritten(panel, kube, operator):
    kube.server("a", command="true", enabled=False)
    drift(kube, lambda _: "[]\n")

    listing = panel.call("list")
    assert (listing["drift"], listing["writeEnabled"]) == ({"detected": True, "reason": "foreign-file"}, False)
    for method, payload in [("save", {"args": ["-v"]}), ("remove", {}), ("setEnabled", {"enabled": True})]:
        assert panel.refusal(method, id="mcpx-a", **payload)["code"] == "drift-detected"

    healed = panel.call("heal", mode="overwrite", expectedRev="old")
    assert healed == {"ok": True, "healed": "overwrite", "revision": listing["revision"], "overwrittenForeign": True}
    assert "mcpx-a" in kube.rendered()
    panel.call("remove", id="mcpx-a")


@pytest.mark.parametrize("cause", ["forget", "syntax"])
def test_an_override_that_cant_reach_the_file_is_pending(panel, kube, operator, cause):
    hand_write(kube)
    if cause == "forget":
        drift(kube)
        panel.call("heal", mode="forget")
    else:
        kube.patch("ConfigMap", "team", {"data": {"cordis.patch.yml": "- [unclosed"}})
    wait_for(kube, "default", "Rendered", "False", kind="McpProfile")

    assert panel.call("setEnabled", id="mcp-files", enabled=False)["applied"] == "pending"
    eventually(lambda: "isn't in the agents' file" in panel.call("setEnabled", id="mcp-files", enabled=False)["note"])
    row = panel.rows()["mcp-files"]
    assert (row["state"], row["toolCount"], "mcp-files" in kube.rendered()) == ("unknown", None, False)


def test_forget_keeps_the_file_and_the_servers(panel, kube, operator):
    for name in ("a", "b"):
        kube.server(name, command="true", enabled=False)
        wait_for(kube, name)
    edited = drift(kube)
    assert panel.call("heal", mode="forget") == {"ok": True, "healed": "forget", "droppedServers": 2}
    assert (kube.rendered(), list(specs(kube)), panel.call("list")["writeEnabled"]) == (edited, ["a", "b"], True)


@pytest.mark.parametrize(
    "change",
    [{"type": "other"}, {"rpcId": None}, {"method": "other"}, {"payload": {}}, envelope("list", "text")],
)
def test_a_bad_envelope_is_a_bad_request(panel, change):
    for body in ({"json": envelope("list", {}) | change}, {"content": b"{"}):
        response = panel.request("POST", RPC, **body)
        assert (response.status_code, response.json()["result"]["error"]["code"]) == (200, "bad-request")


def test_a_cluster_without_the_crds_and_then_without_an_api_server(tmp_path):
    with Cluster(tmp_path) as cluster:
        admin(cluster).delete("CustomResourceDefinition")
        with running_panel(cluster.kubeconfig, tmp_path) as panel:
            eventually(lambda: not panel.call("state")["adapters"]["crds"])
            assert panel.refusal("save", serverName="a", command="true")["code"] == "adapter-unavailable"
            assert "CRDs" in panel.post([]).json()["error"]
            cluster.stop_api_server()
            assert panel.refusal("list")["code"] == "handler-failed"
            assert panel.post([]).status_code == 502
