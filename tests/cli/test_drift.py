"""diff and heal."""

import json

import pytest

from mcp_operator.api.profile import FILE_NAMES
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually

DSH = "cordis.patch.yml"
HAND_WRITTEN = """\
- insert:
    - {id: old, name: '@deepseek-ai/dsh-mcp-client', config: {serverName: old, transport: stdio, command: x}}
"""
EDIT = """\
    - id: mine
      config:
        url: https://me:hunter2@host.test/private/path?x=y
        env:
          ANYTHING: correct horse
"""


@pytest.fixture
def edit(kube, operator):
    """Starts the server `a`, rendered in every format. The result changes a file, and waits for the drift."""
    kube.profile(formats=list(FILE_NAMES))
    kube.server("a", **stdio())
    wait_for(kube, "a")

    def change(file, text):
        kube.patch("ConfigMap", "default-mcp", {"data": {file: text}})
        wait_for(kube, "default", "Drifted", kind="McpProfile")
        wait_for(kube, "a", "Drifted")

    return change


def changed_lines(result):
    return [line for line in result.stdout.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]


def test_an_edit_is_shown_without_its_credentials_and_healed(cli, kube, edit):
    assert cli("diff").output == ""
    written = kube.rendered()
    edit(DSH, written + EDIT)
    assert "kubectl mcp diff" in cli("list").stderr
    assert "Run: kubectl mcp diff default" in cli("doctor", code=1).stdout

    shown = cli("diff", code=1)
    assert shown.stdout.startswith(f"--- default/{DSH}\tcontent-changed\n")
    assert changed_lines(shown) == [
        "-    - id: mine",
        "-      config:",
        "-        url: https://host.test/…",
        "-        env:",
        "-          ANYTHING: ***",
    ]
    assert "kubectl mcp heal profile/default overwrite" in shown.stderr
    assert "correct horse" in cli("diff", "server/a", "--show-secrets", code=1).stdout
    assert "correct horse" not in cli("diff", "-o", "yaml", code=1).stdout

    healed = cli("heal", "a", "overwrite")
    assert "default-mcp-backup-" in healed.stdout
    assert kube.rendered() == written
    assert cli("diff", "default").output == ""


def test_a_changed_line_ending_shows(cli, kube, edit):
    edit(DSH, kube.rendered().replace("- insert:\n", "- insert:\r\n"))
    assert changed_lines(cli("diff", code=1)) == ["-- insert:\\r", "+- insert:"]


def test_what_the_drift_holds_back_shows_in_every_file(cli, kube, edit):
    edit("claude.mcp.json", None)
    kube.server("b", command="run", runIn="Agent", args=["--token", "literal-one"], env={"KEY": "literal-two"})
    printed = cli("diff", "-o", "json", code=1).stdout
    verdicts = {each["name"]: each["verdict"] for each in json.loads(printed)}
    assert verdicts == dict.fromkeys(FILE_NAMES.values(), "ok") | {"claude.mcp.json": "missing-file"}
    assert "literal-" not in printed


def test_forget_keeps_the_edit_until_an_overwrite(cli, kube, edit):
    edit(DSH, "[]\n")
    assert "Forgotten" in cli("heal", "profile/default", "forget").stdout
    assert kube.rendered() == "[]\n"
    assert "no longer manages these files" in cli("diff", code=1).stderr
    cli("heal", "profile/default", "overwrite")
    assert "mcpx-a" in kube.rendered()


def test_a_hand_written_file_on_disk_is_no_difference(cli, kube, start_operator, tmp_path):
    (tmp_path / DSH).write_text(HAND_WRITTEN)
    kube.profile(overrides=[{"id": "old", "enabled": False}])
    kube.server("old", command="x")
    start_operator(f"--hand-written=default={tmp_path / DSH}")
    wait_for(kube, "old", reason="DuplicateServerName")
    wait_for(kube, "default", kind="McpProfile")
    assert cli("diff").output == ""

    kube.patch("ConfigMap", "default-mcp", {"data": {DSH: kube.rendered() + "# mine\n"}})
    shown = cli("diff", code=1).stdout
    assert "-# mine" in shown
    assert "mcpx-old" not in shown


def test_overrides_of_hand_written_rows_are_no_difference(cli, kube, operator):
    kube.apply(manifest("ConfigMap", "mine", data={"file": HAND_WRITTEN}))
    hand_written = {"configMapKeyRef": {"name": "mine", "key": "file"}}
    kube.profile(handWritten=hand_written, overrides=[{"id": "old", "enabled": False}])
    wait_for(kube, "default", kind="McpProfile")
    assert "id: old" in kube.rendered()
    assert cli("diff").output == ""


def test_reconnect_waits_for_the_new_connection(cli, kube, operator, http_server):
    remote = http_server()
    remote.stop()
    kube.server("a", url=remote.url, failOnStartupError=True)
    wait_for(kube, "a", "Stalled")
    cli("heal", "a", "reconnect", code=1)
    remote.start()
    assert "Ready: Connected, with 6 tools." in cli("heal", "a", "reconnect").stdout
    assert condition(kube.get("McpServer", "a"), "Connected")["status"] == "True"


def test_a_token_is_rotated_on_a_profile_only(cli, kube, edit):
    before = Gateway.of(kube).token
    assert "profile/default" in cli("heal", "a", "rotate-token", code=1).stderr
    cli("heal", "mcpprof/default", "rotate-token")
    assert Gateway.of(kube).token != before
    eventually(lambda: Gateway.of(kube).tool_names("a"))


def test_a_heal_that_nobody_handles_is_not_called_done(cli, kube):
    kube.server("a", command="x")
    assert "has not handled the heal within 1 s" in cli("heal", "a", "reconnect", "--timeout=1", code=1).stderr
    assert "overwrite" in cli("heal", "a", "overwrit", code=2).stderr
    assert "For a profile, write profile/team" in cli("heal", "team", "overwrite", code=1).stderr
    assert "There is no McpProfile nope" in cli("diff", "nope", code=2).stderr
