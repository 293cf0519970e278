"""The six formats beside DSH's, as data. test_real_clients.py loads four of them in their clients."""

import json
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_operator.api.profile import FILE_NAMES
from mcp_operator.render.files import row_size
from tests.render.rendering import GATEWAY, SEEDED, agent_servers, in_agent, plan, render, server

ROOTS = {
    "claude": "mcpServers",
    "cursor": "mcpServers",
    "vscode": "servers",
    "codex": "mcp_servers",
    "gemini": "mcpServers",
    "opencode": "mcp",
}
URL = f"{GATEWAY}/servers/a/mcp"


def entries(servers, format_, **profile):
    parse = tomllib.loads if format_ == "codex" else json.loads
    return parse(render(servers, format_, **profile).text)[ROOTS[format_]]


def bearer(variable):
    return {"Authorization": f"Bearer {variable}"}


@pytest.mark.parametrize(
    ("format_", "entry"),
    [
        ("claude", {"type": "http", "url": URL, "headers": bearer("${MCP_GATEWAY_TOKEN}"), "timeout": 90000}),
        ("cursor", {"url": URL, "headers": bearer("${env:MCP_GATEWAY_TOKEN}")}),
        ("vscode", {"type": "http", "url": URL, "headers": bearer("${env:MCP_GATEWAY_TOKEN}")}),
        ("codex", {"url": URL, "bearer_token_env_var": "MCP_GATEWAY_TOKEN", "tool_timeout_sec": 90}),
        ("gemini", {"type": "http", "url": URL, "headers": bearer("${MCP_GATEWAY_TOKEN}"), "timeout": 90000}),
        (
            "opencode",
            {"type": "remote", "url": URL, "headers": bearer("{env:MCP_GATEWAY_TOKEN}"), "oauth": False}
            | {"timeout": 90000},
        ),
    ],
)
def test_a_gateway_row_takes_its_token_in_the_clients_own_syntax(format_, entry):
    assert entries([server("a", command="x", toolCallTimeoutMs=90_000)], format_) == {"a": entry}


@pytest.mark.parametrize(("format_", "more"), [("cursor", {}), ("vscode", {"cwd": "/work"})])
def test_an_editors_stdio_row_has_only_the_keys_that_the_editor_knows(format_, more):
    given = in_agent("a", command="x", args=["-k=${env:K}"], env={"A": "env:B"}, toolCallTimeoutMs=5000, **more)
    wanted = {"type": "stdio", "command": "x", "args": ["-k=${env:K}"], "env": {"A": "${env:B}"}, **more}
    assert entries([given], format_) == {"a": wanted}


@pytest.mark.parametrize("format_", ROOTS)
def test_a_disabled_server_is_switched_off_or_absent(format_):
    found = entries([server("a", command="x", enabled=False)], format_)
    assert found["a"]["enabled"] is False if format_ in ("codex", "opencode") else found == {}


@pytest.mark.parametrize("format_", ROOTS)
def test_an_aggregate_file_stays_the_same_as_servers_come_and_go(format_):
    assert render([server("a", command="x")], format_, rows="Aggregate") == render([], format_, rows="Aggregate")
    assert entries([], format_, rows="Aggregate")["gateway"]["url"] == f"{GATEWAY}/mcp"
    assert entries([], format_) == {}


@pytest.mark.parametrize(
    ("format_", "spec", "field"),
    [
        ("claude", {"args": ["${hunter2}"]}, "args[0]"),
        ("claude", {"cwd": "/hunter2"}, "cwd"),
        ("cursor", {"env": {"A": "$${env:hunter2}"}}, "env.A"),
        ("cursor", {"cwd": "/hunter2"}, "cwd"),
        ("vscode", {"cwd": "${command:hunter2}"}, "cwd"),
        ("gemini", {"env": {"A": "pa$hunter2"}}, "env.A"),
        ("gemini", {"env": {"A": "hunter2\\$"}}, "env.A"),
        ("opencode", {"env": {"A": "{file:/hunter2}"}}, "env.A"),
        ("codex", {"args": ["hunter2=${env:A}"]}, "args[0]"),
        ("codex", {"env": {"A": "env:B"}}, "env.A"),
        ("codex", {"command": "", "url": "http://hunter2/sse", "transport": "sse"}, "sse"),
        ("codex", {"command": "", "url": "http://a", "headers": {"X": "hunter2 ${env:A}"}}, "headers.X"),
    ],
)
def test_a_row_that_a_format_cannot_hold_is_left_out_alone_and_the_reason_names_the_field(format_, spec, field):
    servers = [in_agent("a", **{"command": "x"} | spec), server("b", command="x")]
    why = render(servers, format_).left_out
    assert list(entries(servers, format_)) == ["b"]
    assert list(why) == ["a"]
    assert field in why["a"]
    assert "hunter2" not in why["a"]


@SEEDED
@given(agent_servers(), st.sampled_from(list(ROOTS)))
def test_every_enabled_server_is_in_the_file_or_is_said_to_be_left_out(servers, format_):
    written = {name for name, entry in entries(servers, format_).items() if entry.get("enabled", True)}
    assert written ^ render(servers, format_).left_out.keys() == {s.server_name for s in servers if s.spec.enabled}


@SEEDED
@given(agent_servers(), st.sampled_from(list(FILE_NAMES)))
def test_rows_never_take_more_room_than_was_planned_for_them(servers, format_):
    planned = sum(row_size(row, [format_]) for row in plan(servers).profiles["default"].rows)
    assert len(render(servers, format_).text.encode()) <= len(render([], format_).text) + planned + len("- insert:\n")
