"""The protocol's own conformance suite through the gateway: to a stdio server of each era, and to a remote one."""

import json
import re
import subprocess
import sys
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest
import yaml

from mcp_operator.contract.config import HttpTarget, Upstream
from mcp_operator.demo.processes import Child, free_port, listening
from tests.servers import complete
from tests.servers.complete import LEGACY, MODERN
from tests.support.installs import npm_command, npm_project
from tests.support.proxy import TcpProxy
from tests.support.relays import gateway_process, stdio_upstream
from tests.support.waiting import eventually

SERVER = [sys.executable, complete.__file__]
SCENARIO_COUNTS = {LEGACY: 30, MODERN: 37}
# Four checks, in three scenarios, of things that a 2025-11-25 server has no way to say or hear.
BEYOND_AN_OLD_SERVER = {
    # It learns the client's capabilities once, from the gateway's handshake, and not with each request.
    "sep-2575-server-rejects-undeclared-capability",
    "sep-2575-missing-capability-http-400",
    # Its questions have no names, and the suite wants one to be named user_name.
    "sep-2322-elicitation-incomplete",
    # Its questions are separate requests, and the suite wants three in one result.
    "sep-2322-multiple-inputs-incomplete",
}


def required(era):
    requirements = npm_project("checkers") / "node_modules/@modelcontextprotocol/conformance/requirements"
    scenarios = yaml.safe_load((requirements / f"{era}.yaml").read_text())["server"]
    assert len(scenarios) == SCENARIO_COUNTS[era]
    return scenarios


def failures(url, scenarios, selection, results):
    """Runs the suite. Returns, by id, why each failed check of these scenarios failed."""
    command = [*npm_command("checkers", "conformance"), "server", "--url", url, "--output-dir", results, *selection]
    subprocess.run(command, capture_output=True, check=False)
    failed = {}
    for scenario in scenarios:
        [report] = results.glob(f"server-{scenario}-????-??-??T*/checks.json")
        checks = json.loads(report.read_text())
        assert {"SUCCESS", "FAILURE"} & {each["status"] for each in checks}, f"{scenario} checked nothing: {checks}"
        failed |= {each["id"]: each.get("errorMessage") for each in checks if each["status"] == "FAILURE"}
    return failed


def adding_token(token):
    """The suite can't send a header of ours, so it is slipped in after each request line. Nothing else changes."""
    header = f"Authorization: Bearer {token}\r\n".encode()
    return lambda data: re.sub(rb"\A[A-Z]+ \S+ HTTP/1\.1\r\n", lambda line: line[0] + header, data)


def process_of(era):
    return stdio_upstream(SERVER[0], [*SERVER[1:], f"--era={era}"])


@contextmanager
def gateway_with(names, upstream, folder):
    """Yields the URL of each server by name."""
    with gateway_process(folder, **dict.fromkeys(names, upstream)) as (_, gateway):
        eventually(lambda: all(map(gateway.tool_names, names)), timeout=180)
        with TcpProxy(urlsplit(gateway.url).port, adding_token(gateway.token)) as proxy:
            yield {name: f"http://127.0.0.1:{proxy.port}/servers/{name}/mcp" for name in names}


@pytest.mark.parametrize("era", [LEGACY, MODERN])
def test_a_remote_server_of_both_eras_passes_every_scenario_directly_and_through_the_gateway(era, tmp_path):
    port = free_port()
    with Child([*SERVER, f"--port={port}"], tmp_path / "server.log") as server:
        server.wait_until(lambda: listening(port), "the server to listen")
        direct = f"http://127.0.0.1:{port}/mcp"
        with gateway_with(["all"], Upstream(target=HttpTarget(kind="streamable-http", url=direct)), tmp_path) as urls:
            for name, url in {"direct": direct, "gateway": urls["all"]}.items():
                assert failures(url, required(era), ["--requirements", era], tmp_path / name) == {}, name


@pytest.mark.parametrize(("agent_era", "server_era"), [(LEGACY, LEGACY), (MODERN, MODERN), (LEGACY, MODERN)])
def test_the_gateway_passes_every_scenario(agent_era, server_era, tmp_path):
    with gateway_with(["all"], process_of(server_era), tmp_path) as urls:
        assert failures(urls["all"], required(agent_era), ["--requirements", agent_era], tmp_path) == {}


def test_a_new_agent_gets_from_an_old_server_all_that_the_old_protocol_can_express(tmp_path):
    """Scenarios that ask the client something get a process each.

    Several walk away from a question, which leaves an old server's call open. An old server's questions don't say
    which call they belong to, so with two clients' calls open the gateway refuses them rather than guess.
    """
    asking = {f"own{n}": each for n, each in enumerate(required(MODERN)) if each.startswith("input-required")}
    others = [each for each in required(MODERN) if each not in asking.values()]
    with gateway_with(["all", *asking], process_of(LEGACY), tmp_path) as urls:
        failed = failures(urls["all"], others, ["--requirements", MODERN], tmp_path / "all")
        for name, scenario in asking.items():
            selection = ["--scenario", scenario, "--spec-version", MODERN]
            failed |= failures(urls[name], [scenario], selection, tmp_path / name)
    assert failed.keys() == BEYOND_AN_OLD_SERVER, json.dumps(failed, indent=2)
