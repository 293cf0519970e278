"""Fixtures for every suite. Each worker shares one real API server and one operator; each test has a namespace."""

import uuid
from contextlib import ExitStack

import pytest

pytest.register_assert_rewrite("tests.support")

from mcp_operator.demo.cluster import Cluster  # noqa: E402
from tests.support.accounts import admin, service_account  # noqa: E402
from tests.support.kube import manifest  # noqa: E402
from tests.support.operator import Operator  # noqa: E402
from tests.support.quick import OnlyPureTests  # noqa: E402
from tests.support.servers import HttpServer  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="only the tests that start no program and open no connection")


def pytest_configure(config):
    if config.getoption("quick"):
        config.pluginmanager.register(OnlyPureTests())


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster"), controllers=True, audit=True) as cluster:
        yield cluster


@pytest.fixture(scope="session")
def cluster_admin(cluster):
    client = admin(cluster)
    with client.http:
        yield client


@pytest.fixture
def new_namespace(request, cluster_admin):
    """Makes a namespace and returns a client for it. The shared operator sees it only if the test uses `operator`."""
    prefix = "shared" if "operator" in request.fixturenames else "own"
    made = []

    def make():
        name = f"{prefix}-{uuid.uuid4().hex[:8]}"
        cluster_admin.create(manifest("Namespace", name))
        made.append(cluster_admin.within(name))
        return made[-1]

    yield make
    for client in made:  # this stops their servers, for far less work than deleting the namespace
        client.delete("McpServer")
        client.delete("McpAgent")
        client.delete("McpProfile")


@pytest.fixture
def kube(new_namespace):
    return new_namespace()


@pytest.fixture
def namespace(kube):
    return kube.namespace


@pytest.fixture
def kubectl(cluster, namespace):
    """The real kubectl in the test's namespace. Returns the finished process; with check=False, a failed one too."""

    def run(*args, stdin="", check=True):
        done = cluster.kubectl.run(f"--namespace={namespace}", *map(str, args), stdin=stdin)
        assert not (check and done.returncode), done.stderr
        return done

    return run


@pytest.fixture
def account(cluster, kube):
    """account(name, rules, cluster_wide=False): a limited service account, with its token and a kubeconfig."""
    return lambda name, rules=(), **options: service_account(cluster, kube, name, rules, **options)


@pytest.fixture(scope="session")
def shared_operator(cluster):
    operator = Operator(cluster, namespaces=["shared-*"])
    yield operator
    operator.close()


@pytest.fixture
def operator(shared_operator):
    """The worker's operator. A test that stops one, or needs other flags, takes `start_operator` instead."""
    if not (shared_operator.child and shared_operator.child.running):
        shared_operator.start()
    before = len(shared_operator.log())
    yield shared_operator
    print(shared_operator.log()[before:])  # pytest shows it when the test has failed


@pytest.fixture
def start_operator(cluster, namespace):
    """start_operator(*flags, namespaces=[the test's], env={}, runner="local", wait=True): the test's own."""
    started = []

    def start(*args, wait=True, **options):
        started.append(Operator(cluster, *args, **{"namespaces": [namespace]} | options))
        return started[-1].start(wait)

    yield start
    for each in started:
        each.close()
        print(each.log())


@pytest.fixture
def http_server(tmp_path):
    """http_server(*flags, tls=False): the fixture MCP server on a loopback port. Its flags: tests/servers/simple.py."""
    with ExitStack() as servers:
        yield lambda *flags, **options: servers.enter_context(HttpServer(tmp_path, *flags, **options))
