import sys
from pathlib import Path

import pytest

from mcp_operator.demo.processes import Child, free_port, listening
from tests.cli.conftest import cli, kubeconfig, offline  # noqa: F401
from tests.login.person import GIVEN_CLIENT, Person
from tests.support.oidc import OidcProvider

PROTECTED = Path(__file__).parents[1] / "servers" / "protected.py"


@pytest.fixture(scope="module")
def shared_provider(tmp_path_factory):
    with OidcProvider(tmp_path_factory.mktemp("provider"), clients=[GIVEN_CLIENT]) as provider:
        yield provider


@pytest.fixture
def provider(shared_provider):
    shared_provider.set(lifetime=600, down=False, delay=0)
    shared_provider.forget()
    return shared_provider


@pytest.fixture(scope="module")
def url(shared_provider, tmp_path_factory):
    """Of a server that takes the provider's tokens."""
    port = free_port()
    command = [sys.executable, "-I", PROTECTED, str(port), shared_provider.issuer]
    with Child(command, tmp_path_factory.mktemp("server") / "log") as child:
        child.wait_until(lambda: listening(port), "the protected server to listen")
        yield f"http://127.0.0.1:{port}/mcp"


@pytest.fixture
def person(cli, provider, monkeypatch):  # noqa: F811
    return Person(cli, provider, monkeypatch)
