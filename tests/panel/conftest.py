import re

import pytest

pytest.register_assert_rewrite("tests.panel.client")

from tests.panel.client import running_panel  # noqa: E402
from tests.support.browser import running_browser  # noqa: E402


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


@pytest.fixture(scope="module")
def browser():
    with running_browser() as browser:
        yield browser


@pytest.fixture
def page(browser, panel):
    """Fails its test if a script throws, the Content-Security-Policy is broken, or anything outside is asked for."""
    faults = []
    with browser.new_context(permissions=["clipboard-read", "clipboard-write"]) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        page.on("pageerror", faults.append)
        page.on("console", lambda line: re.search("Security Policy|Trusted", line.text) and faults.append(line.text))
        page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or faults.append(request.url))
        page.goto(panel.page_address)
        yield page
    assert faults == []
