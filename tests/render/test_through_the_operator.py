"""Every format's drift and heal, and the hand-written layer, with the real operator and the real DSH."""

import json
import stat

import pytest

from mcp_operator.api.names import HEAL
from mcp_operator.api.profile import FILE_NAMES
from tests.support.conditions import condition, wait_for
from tests.support.dsh import PATCH_FILE, LiveDsh
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually

FROM_CONFIG_MAP = {"configMapKeyRef": {"name": "team", "key": PATCH_FILE}}
SIMPLE = stdio()
THEIRS = f"""\
\ufeff# 团队手写的配置
- insert:
    - id: mcp-team   # keep this comment
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: team
        transport: stdio
        command: {json.dumps(SIMPLE["command"])}
        args: {json.dumps(SIMPLE["args"])}
        env:
          COLOUR: red
          ANSWER: no
          COMPUTED: !!js '`${{6 * 7}}`'
""".replace("\n", "\r\n")


def profile_is(kube, type_, reason):
    return wait_for(kube, "default", type_, reason=reason, kind="McpProfile")


def heal(kube):
    kube.annotate("McpProfile", "default", HEAL, "overwrite")
    profile_is(kube, "Drifted", "Ok")


def backups(kube):
    names = [each["metadata"]["name"] for each in kube.list("Secret")]
    return [kube.secret_values(name) for name in names if "-backup-" in name]


def variables(dsh, *names):
    return dsh.turn(*[("mcp__team__env", {"name": name}) for name in names]).results


@pytest.mark.parametrize("format_", FILE_NAMES)
def test_an_edit_is_kept_until_it_is_healed(operator, kube, format_):
    file = FILE_NAMES[format_]
    kube.profile(formats=[format_])
    kube.server("first", runIn="Agent", command="x")
    wait_for(kube, "first", "Rendered")
    edited = kube.rendered(file=file).replace("first", "mine")

    kube.patch("ConfigMap", "default-mcp", {"data": {file: edited}})
    assert profile_is(kube, "Drifted", "ContentChanged")["status"]["drift"]["file"] == file
    kube.server("second", runIn="Agent", command="x")
    wait_for(kube, "second", "Rendered", reason="DriftDetected")
    assert kube.rendered(file=file) == edited

    heal(kube)
    assert "first" in kube.rendered(file=file)
    assert "second" in kube.rendered(file=file)
    assert backups(kube) == [{file: edited}]


def test_every_format_on_disk_drifts_and_heals(kube, start_operator, tmp_path):
    kube.profile(formats=list(FILE_NAMES))
    kube.server("a", runIn="Agent", command="x")
    start_operator(f"--files=default={tmp_path}")
    wait_for(kube, "a", "Rendered")

    for name in FILE_NAMES.values():
        path, written = tmp_path / name, kube.rendered(file=name)
        assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == (written, 0o600)
        with path.open("a") as file:
            file.write("\n")
        assert name in profile_is(kube, "Drifted", "ContentChanged")["status"]["drift"]["file"]
        heal(kube)
        eventually(lambda: HEAL not in kube.get("McpProfile", "default")["metadata"].get("annotations", {}))
        assert path.read_text() == written
        assert {name: written + "\n"} in backups(kube)

    (tmp_path / "opencode.json").unlink()
    profile_is(kube, "Drifted", "MissingFile")


def test_a_row_that_one_format_cannot_hold_is_reported_and_stays_in_the_others(operator, kube):
    kube.profile(formats=["dsh", "claude"])
    kube.server("a", runIn="Agent", command="x", cwd="/work")

    message = condition(wait_for(kube, "a", "Rendered", status=False), "Rendered")["message"]

    assert "claude.mcp.json: Claude Code has no setting for cwd" in message
    assert "mcpx-a" in kube.rendered()
    assert json.loads(kube.rendered(file="claude.mcp.json")) == {"mcpServers": {}}


def test_a_running_dsh_follows_servers_and_overrides_on_disk(kube, start_operator, tmp_path):
    theirs = tmp_path / "profiles/web" / PATCH_FILE
    theirs.parent.mkdir(parents=True)
    theirs.write_bytes(THEIRS.encode())
    kube.profile()
    start_operator(f"--files=default={tmp_path}", f"--hand-written=default={theirs}")
    profile_is(kube, "Ready", "Ready")

    with LiveDsh(tmp_path, env=kube.secret_values("default-mcp-env")) as dsh:
        kube.server("ours", **stdio())
        eventually(lambda: dsh.turn(("mcp__ours__echo", {"text": "hello"})).results == ["hello"])

        kube.profile(overrides=[{"id": "mcp-team", "config": {"env": {"COLOUR": "blue"}}}])
        eventually(lambda: variables(dsh, "COLOUR", "ANSWER", "COMPUTED") == ["blue", "no", "42"])

        kube.profile(overrides=[{"id": "mcp-team", "enabled": False}])
        eventually(lambda: {name.split("__")[1] for name in dsh.turn().tools} == {"ours"})

        kube.profile(overrides=[{"id": "mcp-team", "enabled": True}])
        kube.delete("McpServer", "ours")
        eventually(lambda: {name.split("__")[1] for name in dsh.turn().tools} == {"team"})
        assert variables(dsh, "COLOUR") == ["red"]

    assert theirs.read_bytes() == THEIRS.encode()


def test_an_override_of_a_config_maps_row_takes_effect_with_its_secret(operator, kube, tmp_path):
    created = kube.create(manifest("ConfigMap", "team", data={PATCH_FILE: THEIRS}))
    kube.secret("paint", colour="not-a-real-colour")
    override = {"id": "mcp-team", "config": {"env": {"COLOUR": "cred:paint/colour", "ANSWER": 5}}}
    kube.profile(handWritten=FROM_CONFIG_MAP, overrides=[override, {"id": "gone", "enabled": False}])
    kube.server("team", runIn="Agent", command="x")
    wait_for(kube, "team", "Rendered", reason="DuplicateServerName")
    ours, gone = profile_is(kube, "Rendered", "Rendered")["status"]["externalRows"]

    with LiveDsh(tmp_path, kube.rendered(), env=kube.secret_values("default-mcp-env"), hand_written=THEIRS) as dsh:
        assert variables(dsh, "COLOUR", "ANSWER", "COMPUTED") == ["not-a-real-colour", "5", "42"]

    assert (ours["serverName"], ours["overridden"], gone["problem"]) == ("team", True, "row-vanished")
    assert "not-a-real-colour" not in kube.rendered()
    assert kube.get("ConfigMap", "team") == created


@pytest.mark.parametrize("on_disk", [False, True])
def test_a_broken_hand_written_file_is_reported_and_the_last_rendering_stays(kube, start_operator, tmp_path, on_disk):
    def save(text):
        if on_disk:
            (tmp_path / "draft").write_bytes(text.encode())
            (tmp_path / "draft").replace(tmp_path / PATCH_FILE)
        else:
            kube.apply(manifest("ConfigMap", "team", data={PATCH_FILE: text}))

    def fault():
        return condition(profile_is(kube, "Rendered", "InvalidInput"), "Rendered")["message"]

    save(THEIRS)
    override = {"id": "mcp-team", "config": {"cwd": "/"}}
    kube.profile(handWritten={} if on_disk else FROM_CONFIG_MAP, overrides=[override])
    operator = start_operator(*[f"--hand-written=default={tmp_path / PATCH_FILE}"] * on_disk)
    profile_is(kube, "Rendered", "Rendered")
    good = kube.rendered()

    save(THEIRS + "- id: [hunter2\n")
    assert "line 15, column 1" in fault()
    operator.restart()
    kube.server("later", runIn="Agent", command="x")
    wait_for(kube, "later", "Rendered", status=False)
    assert kube.rendered() == good
    assert "hunter2" not in fault() + operator.log()

    save(THEIRS.replace("COLOUR: red", "COLOUR: green"))
    eventually(lambda: "COLOUR: green" in kube.rendered() and "mcpx-later" in kube.rendered())
