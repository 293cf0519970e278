"""`/api/mcp/servers`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.panel.client import SERVERS
from tests.panel.situations import drift, saved_credentials, specs
from tests.support.conditions import wait_for
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually


def entry(name, **fields):
    return {"serverName": name, "command": "true", **fields}


def generations(kube):
    return {each["metadata"]["name"]: each["metadata"]["generation"] for each in kube.list("McpServer")}


def test_get_fills_in_every_field_and_sees_one_profile(panel, kube):
    kube.server("notes", serverName="notes_local", command="npx", args=["-y"], env={"T": "env:T"})
    kube.server("elsewhere", command="true", profiles=["other"])

    assert panel.get()["servers"] == [
        {
            "serverName": "notes_local",
            "enabled": True,
            "transport": "stdio",
            "command": "npx",
            "args": ["-y"],
            "env": {"T": "env:T"},
            "cwd": "",
            "url": "",
            "headers": {},
            "toolCallTimeoutMs": 60000,
            "failOnStartupError": False,
            "reconnectEnabled": True,
            "reconnectMaxAttempts": 10,
            "tlsInsecure": False,
            "tlsCaFile": "",
        }
    ]
    assert list(panel.using(profile="other").get()["status"]) == ["elsewhere"]
    head = panel.request("HEAD", SERVERS)
    assert (head.status_code, head.content) == (200, b"")


def test_status_says_why_and_its_changes_leave_the_rev_alone(panel, kube, operator):
    rev = panel.post([entry("good", **stdio()), entry("bad", command="no-such-program")]).json()["rev"]
    wait_for(kube, "good")
    eventually(lambda: panel.get()["status"]["bad"].get("failure"))

    found = panel.get()
    assert found["rev"] == rev
    good, bad = found["status"]["good"], found["status"]["bad"]
    assert (good["state"], good["detail"], good.keys()) == ("ok", "Connected", {"state", "message", "detail"})
    assert (bad["state"], bad["detail"], bad["message"]) == ("error", "PreflightFailed", bad["preflight"])
    assert "no-such-program" in bad["preflight"]


def test_the_rev_follows_specs_and_membership(panel, kube):
    changes = [
        lambda: kube.server("a", url="http://a.test/one"),
        lambda: kube.server("a", url="http://a.test/two"),
        lambda: kube.server("b", command="true"),
        lambda: kube.profile(overrides=[{"id": "row", "enabled": False}]),
        lambda: kube.server("b", command="true", profiles=["other"]),
    ]
    revs = [panel.get()["rev"]] + [change() and panel.get()["rev"] for change in changes]
    assert len(set(revs)) == len(revs)
    kube.server("b", command="false", profiles=["other"])
    assert panel.get()["rev"] == revs[-1] == panel.call("list")["revision"]


def test_post_replaces_the_list_and_keeps_what_it_doesnt_know(panel, kube):
    unknown = {"image": "tools:1", "tools": {"deny": ["rm"]}}
    kube.server("kept", command="true", **unknown)
    kube.patch("McpServer", "kept", {"metadata": {"labels": {"team": "a"}}})
    kube.server("gone", command="true")
    kube.server("shared", command="true", profiles=["default", "other"])
    kube.server("my-tool", command="true", profiles=["other"])

    reply = panel.post([entry("kept", args=["-v"]), entry("My_Tool", env={"PORT": 8080})], rev=panel.get()["rev"])

    assert reply.json() == {"ok": True, "rev": panel.get()["rev"]}
    after = specs(kube)
    assert after.keys() == {"kept", "shared", "my-tool", "my-tool-2"}
    assert after["kept"].items() >= {"args": ["-v"], **unknown}.items()
    assert kube.get("McpServer", "kept")["metadata"]["labels"] == {"team": "a"}
    assert after["shared"]["profiles"] == ["other"]
    assert (after["my-tool-2"]["serverName"], after["my-tool-2"]["env"]) == ("My_Tool", {"PORT": "8080"})


def test_posting_back_what_get_returned_changes_no_spec(panel, kube):
    kube.server("local", command=f"{panel.home}/bin/x", args=["--token", "s3cret-value", ""], env={"A": "", "B": "b"})
    kube.server("remote", url="https://u:p@a.test/path?q=1", transport="sse", headers={"X": "Bearer ${cred:a/b}"})
    kube.server("hosted", image="tools:1", port=80, env={"A": "a"})
    kube.server("invalid", command="true", env={"A": "cred:Not/Legal/At/All"})
    kube.server("rival", serverName="local", command="false")
    before = generations(kube)

    found = panel.get()
    assert panel.request("POST", SERVERS, json=found).json() == {"ok": True, "rev": found["rev"]}
    assert generations(kube) == before


def test_posting_back_reconnects_only_the_failing_servers(panel, kube, operator, http_server):
    server = http_server()
    server.stop()
    kube.server("good", **stdio())
    kube.server("late", url=server.url, failOnStartupError=True)
    wait_for(kube, "good")
    wait_for(kube, "late", "Stalled")
    server.start()

    panel.post(panel.get()["servers"])

    wait_for(kube, "late")
    assert "reconnectedAt" not in kube.get("McpServer", "good")["status"]


@pytest.mark.parametrize(
    ("bad", "where"),
    [
        (entry("a b"), "servers.1.serverName"),
        (entry("fine"), "servers.1.serverName"),
        (entry("b", comand="x"), "servers.1.comand"),
        (entry("b", toolCallTimeoutMs=0), "servers.1.toolCallTimeoutMs"),
        (entry("b", env={"A": "***"}), "servers.1.env.A"),
        (entry("b", env={"__jsExpr": "1"}), "servers.1.env"),
        ({"serverName": "b", "url": "ftp://a.test"}, "servers.1.url"),
        ({"serverName": "b", "transport": "stdio"}, "servers.1.command"),
        ("text", "servers.1"),
    ],
)
def test_one_bad_entry_stops_the_whole_post(panel, kube, bad, where):
    reply = panel.post([entry("fine"), bad])
    assert reply.status_code == 400
    assert reply.json()["error"].startswith(f"{where}: ")
    assert specs(kube) == {}


@pytest.mark.parametrize("body", [b"", b"{", b"[]", b"{}", b'{"servers": null}', b"\xff", b"[" * 100_000], ids=len)
def test_a_body_that_isnt_a_list_of_servers_deletes_nothing(panel, kube, body):
    kube.server("a", command="true")
    reply = panel.request("POST", SERVERS, content=body)
    assert (reply.status_code, bool(reply.json()["error"]), list(specs(kube))) == (400, True, ["a"])


def test_of_racing_writers_on_two_panels_exactly_one_wins(panel, other_panel, kube):
    for lap in range(3):
        rev = panel.get()["rev"]
        lists = [[entry(f"s{lap}-{writer}-{each}") for each in range(3)] for writer in range(4)]
        with ThreadPoolExecutor(4) as pool:
            writers = zip([panel, other_panel] * 2, lists, strict=True)
            replies = [job.result() for job in [pool.submit(each.post, wish, rev=rev) for each, wish in writers]]

        statuses = [reply.status_code for reply in replies]
        assert sorted(statuses) == [200, 409, 409, 409]
        assert specs(kube).keys() == {each["serverName"] for each in lists[statuses.index(200)]}
        lost = replies[statuses.index(409)].json()
        assert (lost["code"], lost["rev"]) == ("conflict", panel.get()["rev"])


def test_the_lease_of_a_panel_that_was_killed_expires(panel, kube):
    lease = {"spec": {"holderIdentity": "killed", "leaseDurationSeconds": 1}, "apiVersion": "coordination.k8s.io/v1"}
    kube.create(manifest("Lease", "mcp-operator-editing", **lease))
    assert panel.post([entry("a")]).status_code == 200
    assert kube.list("Lease") == []


def test_a_post_that_fails_midway_is_rolled_back(panel, kube):
    panel.post([entry("edited", env={"API_TOKEN": "first-secret"}), entry("removed")])
    before, removed = specs(kube), kube.get("McpServer", "removed")
    # Each of the two new servers fits the quota alone, so the rehearsal passes and the second real write fails.
    counted = "count/mcpservers.mcp-operator.dev"
    kube.apply(manifest("ResourceQuota", "three", spec={"hard": {counted: "3"}}))
    kube.patch("ResourceQuota", "three", {"status": {"hard": {counted: "3"}, "used": {counted: "2"}}}, "status")

    new = [entry("one", env={"API_TOKEN": "third-secret"}), entry("two")]
    reply = panel.post([entry("edited", env={"API_TOKEN": "second-secret"}), *new])

    assert (reply.json()["code"], "exceeded quota" in reply.json()["error"]) == ("write-failed", True)
    assert generations(kube)["edited"] == 3  # written, and written back
    assert (specs(kube), saved_credentials(kube)) == (before, ["first-secret"])
    assert kube.get("McpServer", "removed") == removed


def test_a_caller_who_may_not_delete_writes_nothing_at_all(other_panel, account, kube):
    kube.server("a", command="true")
    kube.server("b", command="true")
    rules = [
        {"apiGroups": ["mcp-operator.dev"], "resources": ["*"], "verbs": ["get", "list", "update"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["*"]},
    ]
    assert other_panel.using(account("editor", rules).token).post([entry("a", args=["-v"])]).status_code == 403
    assert generations(kube) == {"a": 1, "b": 1}


def test_a_post_that_is_stored_succeeds_though_a_reconnect_is_refused(other_panel, account, kube):
    kube.server("failing", command="true")
    kube.patch("McpServer", "failing", {"status": {"state": "error"}}, "status")
    rules = [
        {"apiGroups": ["mcp-operator.dev"], "resources": ["*"], "verbs": ["list", "create"]},
        {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create", "delete"]},
    ]
    creator = other_panel.using(account("creator", rules).token)
    assert creator.post([entry("failing")]).status_code == 403
    assert (creator.post([entry("failing"), entry("new")]).status_code, list(specs(kube))) == (200, ["failing", "new"])


def test_drift_refuses_a_post_that_would_change_something(panel, kube, operator):
    kube.server("a", command="true", enabled=False)
    drift(kube)
    assert panel.post(panel.get()["servers"]).status_code == 200
    reply = panel.post([])
    assert (reply.status_code, reply.json()["code"], list(specs(kube))) == (400, "drift-detected", ["a"])
