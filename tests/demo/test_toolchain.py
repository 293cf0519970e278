import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from mcp_operator.demo.toolchain import cached


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))


def test_callers_at_the_same_moment_share_one_download():
    together, builds = threading.Barrier(4), []

    def build(folder):
        builds.append(folder)
        (folder / "program").write_text("whole")

    def fetch(_):
        together.wait()
        return (cached("tool", "1.0", build) / "program").read_text()

    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(fetch, range(4))) == ["whole"] * 4
    assert len(builds) == 1


def test_an_interrupted_download_starts_over():
    def interrupted(folder):
        (folder / "half").touch()
        raise ConnectionError

    with pytest.raises(ConnectionError):
        cached("tool", "1.0", interrupted)
    folder = cached("tool", "1.0", lambda folder: (folder / "whole").touch())
    assert (folder / "whole").exists()
    assert not (folder / "half").exists()


def test_another_version_gets_a_folder_of_its_own():
    assert cached("tool", "1.0", lambda _: None) != cached("tool", "2.0", lambda _: None)
