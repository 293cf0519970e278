import pytest

pytest.register_assert_rewrite("tests.panel.client")

from tests.panel.client import running_panel  # noqa: E402


@pytest.fixture(scope="session")
def local_panel(cluster, tmp_path_factory):
    with running_panel(cluster.kubeconfig, tmp_path_factory.mktemp("home")) as panel:
        yield panel


@pytest.fixture(scope="session")
def cluster_panel(cluster, tmp_path_factory):
    """Its own kubeconfig is the administrator's, so a test would notice if a caller got to use it."""
    flags = ["--in-cluster", "--allowed-host=panel.test"]
    with running_panel(cluster.kubeconfig, tmp_path_factory.mktemp("home"), *flags) as panel:
        yield panel


@pytest.fixture
def panel(local_panel, namespace):
    return local_panel.using(namespace=namespace)


@pytest.fixture
def other_panel(cluster, cluster_panel, namespace):
    return cluster_panel.using(cluster.token, namespace=namespace)
