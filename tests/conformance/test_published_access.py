"""Filters and McpAgents on published servers, through the operator and the official client."""

import pytest
from mcp import MCPError

from mcp_operator.contract.config import ServerFilters
from tests.support.conditions import wait_for
from tests.support.gateway import Gateway, with_client
from tests.support.installs import npm_command
from tests.support.relays import TOKEN, gateway_config, relay_process, stdio_upstream
from tests.support.release import release_programs
from tests.support.servers import stdio
from tests.support.waiting import eventually

GRAPH = "memory://knowledge-graph"


def memory_server(tmp_path):
    command, *args = npm_command("memory", "mcp-server-memory")
    return {"command": command, "args": args, "env": {"MEMORY_FILE_PATH": str(tmp_path / "graph.jsonl")}}


def resources(gateway, route):
    listed = with_client(gateway.route(route), gateway.token, lambda client: client.list_resources())
    return [str(each.uri) for each in listed.resources]


def read(gateway, route, uri):
    return with_client(gateway.route(route), gateway.token, lambda client: client.read_resource(uri))


def test_a_denied_resource_is_neither_listed_nor_read_in_any_spelling(kube, operator, tmp_path):
    spec = memory_server(tmp_path) | {"tools": {"allow": ["create_entities"]}}
    kube.server("memory", **spec)
    wait_for(kube, "memory")
    gateway = Gateway.of(kube)
    assert resources(gateway, None) == [GRAPH]
    assert "entities" in read(gateway, "memory", GRAPH).contents[0].text

    kube.server("memory", **spec, resources={"deny": [GRAPH]})
    eventually(lambda: not resources(gateway, "memory"))
    for route in ("memory", None):
        for uri in (GRAPH, "MEMORY://knowledge-graph", f"{GRAPH}/a/..", f" {GRAPH}", f"{GRAPH}#"):
            with pytest.raises(MCPError, match=r"not allowed by spec\.resources"):
                read(gateway, route, uri)
    assert gateway.tool_names("memory") == ["create_entities"]


def test_a_service_accounts_token_gets_what_its_agent_is_granted(kube, operator, account, tmp_path):
    kube.server("memory", **memory_server(tmp_path))
    robot = account("robot")
    kube.agent("reader", serviceAccount="robot", access=[{"servers": ["memory"], "readOnly": True}])
    wait_for(kube, "memory")
    status = wait_for(kube, "reader", kind="McpAgent")["status"]
    request = {"spec": {"audiences": [status["audience"]]}}
    token = kube.request("POST", kube.path("ServiceAccount", "robot/token"), request)["status"]["token"]
    reader = Gateway(status["url"], token)

    assert reader.tool_names("memory") == ["open_nodes", "read_graph", "search_nodes"]
    assert "entities" in reader.text(None, "memory__read_graph")
    for mode in ("legacy", "auto"):
        refused = reader.call("memory", "create_entities", {"entities": []}, mode=mode)
        assert refused.is_error and "access[0] grants only read-only tools" in refused.content[0].text
    assert resources(reader, "memory") == []
    with pytest.raises(MCPError, match="audience"):
        Gateway(status["url"], robot.token).tools(mode="legacy")  # the API server's own audience


def test_the_released_gateway_does_not_serve_a_server_whose_filters_it_cannot_apply(tmp_path):
    plain = gateway_config(filtered=stdio_upstream(**stdio()), other=stdio_upstream(**stdio()))
    profile = plain.profiles[""].model_copy(update={"filters": {"filtered": ServerFilters(resources={"deny": ["*"]})}})
    config = plain.model_copy(update={"profiles": {"": profile}})
    assert type(config).unpack(config.pack()) == config
    with relay_process(tmp_path, "gateway", config=config, program=release_programs() / "mcp-operator") as (_, origin):
        gateway = Gateway(origin, TOKEN)
        eventually(lambda: gateway.tool_names("other"))
        assert gateway.tool_names("filtered") == []
        with pytest.raises(MCPError, match="needs a newer gateway"):
            read(gateway, "filtered", GRAPH)
