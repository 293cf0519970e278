"""An edited file is reported, kept until someone heals it, and backed up when they do."""

import json

import pytest

from tests.support.admission import failing_webhook
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.healing import FILE, HEAL, backups, drifted, edit, heal, settled
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("operator")


@pytest.fixture
def original(kube):
    kube.server("a", **stdio())
    wait_for(kube, "a")
    return kube.rendered()


def without_line(text, start):
    return "".join(line for line in text.splitlines(keepends=True) if not line.startswith(start))


@pytest.mark.parametrize(
    ("change", "verdict", "reason"),
    [
        (lambda text: text + "# mine\n", "content-changed", "ContentChanged"),
        (lambda text: text.replace("\n", "\r\n"), "content-changed", "ContentChanged"),
        (lambda text: without_line(text, "# rev:"), "no-rev", "NoRev"),
        (lambda _: "[]\n", "foreign-file", "ForeignFile"),
        (lambda _: None, "missing-file", "MissingFile"),
    ],
)
def test_each_kind_of_edit_is_named_kept_and_then_healed_with_a_backup(kube, original, change, verdict, reason):
    edited = edit(kube, change(original))
    profile = drifted(kube)
    assert (profile["status"]["drift"]["reason"], profile["status"]["drift"]["file"]) == (verdict, FILE)
    assert (condition(profile, "Drifted")["reason"], condition(profile, "Ready")["reason"]) == (reason, "DriftDetected")
    assert condition(wait_for(kube, "a", "Drifted", True, reason), "Ready")["status"] == "True"
    config_map = kube.get("ConfigMap", "default-mcp")
    assert config_map.get("data", {}).get(FILE) == edited
    assert "ownerReferences" not in config_map["metadata"]
    assert len(kube.events("default", "DriftDetected")) == 1

    heal(kube, "overwrite")
    settled(kube)
    assert kube.rendered() == original
    assert backups(kube) == ([edited] if edited else [])
    assert kube.get("ConfigMap", "default-mcp")["metadata"]["ownerReferences"][0]["kind"] == "McpProfile"


def test_drift_holds_up_only_the_rows_that_would_change_and_never_the_gateway(kube, original):
    kube.server("b", **stdio())
    wait_for(kube, "b")
    clean = kube.rendered()
    edited = edit(kube, clean + "# mine\n")
    drifted(kube)

    kube.server("a", **stdio(), env={"SAME": "row"})
    kube.server("b", **stdio(), enabled=False)
    kube.server("new", **stdio())
    wait_for(kube, "a")
    wait_for(kube, "new", "Rendered", False, "DriftDetected")
    wait_for(kube, "b", "Stalled", True, "DriftDetected")
    assert Gateway.of(kube).tool_names("b") == []
    assert kube.rendered() == edited

    edit(kube, clean)
    wait_for(kube, "new")
    assert "mcpx-new" in kube.rendered()
    assert backups(kube) == []


def test_a_file_that_was_there_first_is_not_touched(kube):
    kube.apply(manifest("ConfigMap", "default-mcp", data={FILE: "[] # ours\n"}))
    before = kube.get("ConfigMap", "default-mcp")
    kube.server("a", **stdio())

    wait_for(kube, "a", "Drifted", True, "ForeignFile")
    assert kube.get("ConfigMap", "default-mcp") == before


def test_a_deleted_config_map_is_made_again_with_a_warning(kube, original):
    kube.delete("ConfigMap", "default-mcp")
    eventually(lambda: kube.rendered() == original)
    assert [event["type"] for event in eventually(lambda: kube.events("default", "Recreated"))] == ["Warning"]
    assert not kube.events("default", "DriftDetected")


def test_a_config_map_that_cannot_be_made_again_is_not_said_to_be(kube, original):
    def probe():
        kube.apply(manifest("ConfigMap", "probe"))

    with failing_webhook(kube, "configmaps", "request.operation != 'DELETE'", probe):
        kube.delete("ConfigMap", "default-mcp")
        wait_for(kube, "default", "Rendered", False, "WriteFailed", kind="McpProfile")
        assert not kube.events("default", "Recreated")
    eventually(lambda: kube.events("default", "Recreated"))
    assert kube.rendered() == original


def test_a_replace_that_strips_the_metadata_is_adopted_again_and_is_no_drift(kube, kubectl):
    kube.profile(formats=["dsh", "claude"])
    kube.server("a", **stdio())
    wait_for(kube, "a")
    bare = manifest("ConfigMap", "default-mcp", data=kube.get("ConfigMap", "default-mcp")["data"])
    kubectl("replace", "-f", "-", stdin=json.dumps(bare))

    eventually(lambda: kube.get("ConfigMap", "default-mcp")["metadata"]["ownerReferences"])
    assert not kube.events("default", "DriftDetected")


def test_an_older_file_that_agrees_with_its_rev_is_rewritten_freely(kube, original):
    kube.server("b", **stdio())
    wait_for(kube, "b")
    edit(kube, original)

    eventually(lambda: "mcpx-b" in kube.rendered())
    assert not kube.events("default", "DriftDetected")


@pytest.mark.parametrize("key", [FILE, "notes.txt"])
def test_what_a_person_wrote_outlives_the_profile(kube, key):
    kube.profile()
    settled(kube)
    kube.patch("ConfigMap", "default-mcp", {"data": {key: "mine"}})
    eventually(lambda: "ownerReferences" not in kube.get("ConfigMap", "default-mcp")["metadata"])

    kube.delete("McpProfile", "default")
    eventually(lambda: kube.find("Secret", "default-mcp-env") is None)
    assert kube.rendered(file=key) == "mine"


def test_the_overwrite_policy_heals_at_once_and_keeps_the_last_ten_edits(kube, original):
    kube.profile(driftPolicy="Overwrite")
    settled(kube)
    edits = [f"{original}# edit {number}\n" for number in (*range(10), 0, 10)]
    for text in edits:
        edit(kube, text)
        eventually(lambda: kube.rendered() == original)

    assert sorted(backups(kube)) == sorted(edits[2:])
    assert "default-mcp-backup-" in kube.events("default", "Healed")[0]["message"]


def test_forget_lets_the_file_win_until_an_overwrite_takes_it_back(kube, original):
    edited = edit(kube, original + "# mine\n")
    drifted(kube)
    heal(kube, "forget", "McpServer", "a")
    kube.server("b", **stdio())

    server = wait_for(kube, "b")
    assert [condition(server, kind)["reason"] for kind in ("Rendered", "Drifted")] == ["Forgotten", "Forgotten"]
    wait_for(kube, "default", "Drifted", False, "Forgotten", kind="McpProfile")
    assert kube.rendered() == edited

    heal(kube, "overwrite")
    wait_for(kube, "b", "Rendered")
    assert backups(kube) == [edited]


def test_a_heal_on_a_server_reaches_only_its_drifted_profiles(kube):
    kube.profile("clean")
    kube.server("a", **stdio(), profiles=["default", "clean"])
    wait_for(kube, "a")
    edit(kube, "mine")
    drifted(kube)

    heal(kube, "forget@1", "McpServer", "a")
    wait_for(kube, "default", "Rendered", False, "Forgotten", kind="McpProfile")
    assert "annotations" not in kube.get("ConfigMap", "clean-mcp")["metadata"]


def test_a_token_stays_and_acts_once_even_when_git_goes_back_to_it(kube, original):
    for token in ("overwrite@one", "overwrite@two"):
        edit(kube, f"before {token}")
        drifted(kube)
        assert heal(kube, token)["metadata"]["annotations"][HEAL] == token
        settled(kube)

    kube.annotate("McpProfile", "default", HEAL, "overwrite@one")
    edit(kube, "afterwards")
    drifted(kube)
    assert kube.rendered() == "afterwards"
    assert len(kube.events("default", "Healed")) == 2


def test_a_token_that_comes_with_a_restored_resource_is_recorded_without_acting(kube):
    kube.apply(manifest("ConfigMap", "default-mcp", data={FILE: "mine"}))
    profile = manifest("McpProfile", "default")
    profile["metadata"]["annotations"] = {HEAL: "overwrite@last-year"}
    kube.apply(profile)

    assert drifted(kube)["status"]["lastHandledHeal"] == "overwrite@last-year"
    assert kube.rendered() == "mine"


@pytest.mark.parametrize("value", ["please", "rotate-token"])
def test_an_unknown_value_lists_the_valid_ones_and_changes_nothing(kube, original, value):
    before = kube.annotate("McpServer", "a", HEAL, value)
    (event,) = eventually(lambda: kube.events("a", "HealRefused"))

    assert "overwrite, forget, reconnect, accept-tools;" in event["message"]
    assert kube.get("McpServer", "a")["metadata"]["resourceVersion"] == before["metadata"]["resourceVersion"]


def test_a_config_map_that_cannot_be_written_says_so_and_holds_up_only_the_new_row(kube, original):
    kube.patch("ConfigMap", "default-mcp", {"immutable": True})
    kube.server("b", **stdio())
    assert "immutable" in wait_for(kube, "b", "Rendered", False, "WriteFailed")["status"]["message"]
    wait_for(kube, "a")

    kube.delete("ConfigMap", "default-mcp")
    wait_for(kube, "b")
