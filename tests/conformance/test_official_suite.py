"""The protocol's own conformance suite, through the gateway in front of a stdio server, in each pairing of eras."""

import json
import re
import subprocess
import sys

import pytest
import yaml

from mcp_operator.demo.processes import Child, free_port, listening
from tests.servers import complete
from tests.servers.complete import LEGACY, MODERN
from tests.support.installs import npm_command, npm_project
from tests.support.proxy import TcpProxy
from tests.support.relays import gateway_process, stdio_upstream
from tests.support.waiting import eventually

SERVER = [sys.executable, complete.__file__]
SCENARIO_COUNTS = {LEGACY: 30, MODERN: 37}
# (the agent's era, the server's era): the scenarios that the protocol itself rules out, and why.
IMPOSSIBLE = {
    (LEGACY, LEGACY): {},
    (MODERN, MODERN): {},
    (LEGACY, MODERN): {},
    (MODERN, LEGACY): {},
}


def failures(url, era, folder):
    """The failed checks of each required scenario that has any."""
    requirements = npm_project("checkers") / "node_modules/@modelcontextprotocol/conformance/requirements"
    required = yaml.safe_load((requirements / f"{era}.yaml").read_text())["server"]
    assert len(required) == SCENARIO_COUNTS[era]
    command = [*npm_command("checkers", "conformance"), "server", "--url", url, "--requirements", era]
    subprocess.run([*command, "--output-dir", folder / "results"], capture_output=True, check=False)
    failed = {}
    for scenario in required:
        [report] = (folder / "results").glob(f"server-{scenario}-????-??-??T*/checks.json")
        checks = json.loads(report.read_text())
        problems = [f"{each['id']}: {each.get('errorMessage')}" for each in checks if each["status"] == "FAILURE"]
        if problems or not any(each["status"] == "SUCCESS" for each in checks):
            failed[scenario] = problems or checks
    return failed


def adding_token(token):
    """The suite can't send a header of ours, so it is slipped in after each request line. Nothing else changes."""
    header = f"Authorization: Bearer {token}\r\n".encode()
    return lambda data: re.sub(rb"\A[A-Z]+ \S+ HTTP/1\.1\r\n", lambda line: line[0] + header, data)


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_the_fixture_server_conforms_by_itself(era, tmp_path):
    port = free_port()
    with Child([*SERVER, f"--port={port}"], tmp_path / "server.log") as server:
        server.wait_until(lambda: listening(port), "the server to listen")
        assert failures(f"http://127.0.0.1:{port}/mcp", era, tmp_path) == {}


@pytest.mark.parametrize(("agent_era", "server_era"), IMPOSSIBLE)
def test_the_gateway_passes_every_scenario_that_the_protocol_allows(agent_era, server_era, tmp_path):
    upstream = stdio_upstream(SERVER[0], [*SERVER[1:], f"--era={server_era}"])
    with gateway_process(tmp_path, complete=upstream) as (_, gateway):
        eventually(lambda: gateway.tool_names("complete"))
        with TcpProxy(int(gateway.url.rpartition(":")[2]), adding_token(gateway.token)) as proxy:
            failed = failures(f"http://127.0.0.1:{proxy.port}/servers/complete/mcp", agent_era, tmp_path)
    assert failed.keys() == IMPOSSIBLE[agent_era, server_era].keys(), json.dumps(failed, indent=2)
