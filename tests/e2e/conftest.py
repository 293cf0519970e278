"""One node with the product installed, in place of the other suites' control plane. Each module has a namespace."""

import time

import pytest

from tests.e2e.installation import installed, operator_log, team
from tests.support.accounts import admin


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with installed(tmp_path_factory.mktemp("node")) as node:
        yield node


@pytest.fixture(scope="module", autouse=True)
def cluster_admin(cluster):
    with cluster.network():
        client = admin(cluster)
        with client.http:
            yield client


@pytest.fixture(scope="module")
def kube(cluster_admin):
    with team(cluster_admin) as client:
        yield client


@pytest.fixture(autouse=True)
def _show_the_operator_log(request, cluster):
    began, failures = time.monotonic(), request.session.testsfailed
    yield
    if request.session.testsfailed > failures:
        print(operator_log(cluster, since=f"{time.monotonic() - began + 30:.0f}s"))
