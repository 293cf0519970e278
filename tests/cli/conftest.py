"""The real commands, run in this process, because starting Python again for each would cost a second."""

import pytest
from click.testing import CliRunner

from mcp_operator.cli.main import main


@pytest.fixture
def offline(tmp_path):
    """offline(*args, code=0): runs a command that has no cluster to find, and checks its exit code."""

    def run(*args, code=0, **options):
        env = {"KUBECONFIG": str(tmp_path / "no-kubeconfig"), "NO_COLOR": None} | options.pop("env", {})
        result = CliRunner().invoke(main, list(map(str, args)), env=env, catch_exceptions=False, **options)
        assert code in (None, result.exit_code), result.output
        return result

    return run


@pytest.fixture
def kubeconfig(cluster, namespace, tmp_path):
    return cluster.write_kubeconfig(tmp_path / "kubeconfig", cluster.token, namespace)


@pytest.fixture
def cli(offline, kubeconfig):
    """The same, as an administrator whose context names the test's namespace."""
    return lambda *args, **options: offline(*args, env={"KUBECONFIG": str(kubeconfig)}, **options)
