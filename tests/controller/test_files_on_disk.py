"""`--files`: the same drift rules in a folder, and failed writes that leave the old file whole."""

import resource
import stat

import pytest

from tests.support.conditions import wait_for
from tests.support.healing import FILE, backups, drifted, heal, settled
from tests.support.servers import stdio
from tests.support.waiting import eventually

ROW = {**stdio(), "runIn": "Agent"}


@pytest.fixture
def home(tmp_path):
    return tmp_path / "not" / "there" / "yet"


@pytest.fixture
def writer(kube, start_operator, home):
    operator = start_operator(f"--files=default={home}")
    kube.profile(formats=["dsh", "claude"])
    kube.server("a", **ROW)
    wait_for(kube, "a")
    return operator


def test_the_folder_follows_the_config_map_and_its_drift_rules(kube, writer, home):
    original = kube.rendered()
    assert (home / FILE).read_text() == original
    assert {stat.S_IMODE(path.stat().st_mode) for path in home.iterdir()} == {0o600}

    (home / "claude.mcp.json").write_text("mine")
    assert drifted(kube)["status"]["drift"]["file"] == "claude.mcp.json on disk"
    heal(kube, "overwrite")
    settled(kube)
    assert backups(kube) == ["mine"]

    (home / FILE).unlink()
    assert drifted(kube)["status"]["drift"]["reason"] == "missing-file"
    (home / FILE).write_text(original)
    kube.profile(formats=["dsh"])
    settled(kube)
    assert [path.name for path in home.iterdir()] == [FILE]


def test_a_write_that_runs_out_of_room_leaves_the_old_file_whole(kube, writer, home):
    before = {path.name: path.read_bytes() for path in home.iterdir()}
    resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (30_000, resource.RLIM_INFINITY))
    kube.server("big", command="true", args=["x" * 32_000], runIn="Agent")

    assert "File too large" in wait_for(kube, "big", "Rendered", False, "WriteFailed")["status"]["message"]
    eventually(lambda: {path.name: path.read_bytes() for path in home.iterdir()} == before)

    resource.prlimit(writer.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    wait_for(kube, "big")
    assert (home / FILE).read_text() == kube.rendered()


def test_a_folder_that_cannot_be_used_is_reported_and_the_config_map_is_still_written(kube, start_operator, tmp_path):
    (tmp_path / "a-file").touch()
    start_operator(f"--files=default={tmp_path}/a-file/home")
    kube.server("a", **ROW)

    assert "Not a directory" in wait_for(kube, "a", "Rendered", False, "WriteFailed")["status"]["message"]
    assert "mcpx-a" in kube.rendered()
