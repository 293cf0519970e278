"""An imported server means what it meant to its client, and admits no tool that the client didn't."""

import json
from fnmatch import fnmatchcase

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mcp_operator.api.conditions import ReasonedError
from mcp_operator.workloads.bridge import bridge_pod
from mcp_operator.workloads.settings import PodSettings
from tests.importing.imports import imported, one, sample, secret_values, specs

URL = "https://a.example/mcp"
COMMIT = "3f2a9c1be04d5a6b7c8d9e0f1a2b3c4d5e6f7a8b"
TOOLS = ["read", "delete", "delete_all"]


def admitted(result):
    spec = result.servers[0].server.spec
    return [tool for tool in TOOLS if spec.enabled and (not spec.tools or spec.tools.allows(tool))]


def opencode(**rules):
    return imported({"mcp": {"a": {"type": "local", "command": ["x"]}}, **rules})


@pytest.mark.parametrize(
    ("lists", "tools"),
    [
        ({"enabled_tools": []}, []),
        ({"includeTools": []}, []),
        ({"tools": []}, []),
        ({"excludeTools": []}, TOOLS),
        ({"includeTools": ["read(path)"]}, ["read"]),
        ({"tools": [{"name": "read"}, {"name": "delete", "enabled": False}]}, ["read"]),
        ({"tools": {"delete": False, "read": {"approval_mode": "approve"}}}, ["read", "delete_all"]),
        ({"enabled_tools": ["read"], "tools": ["read", "delete"]}, ["read"]),
        ({"disabledTools": ["delete"], "excludeTools": ["delete_all"]}, ["read"]),
        ({"disabledTools": ["*"]}, []),
        ({"disabledTools": ["delete*"]}, ["read"]),
        ({"excludeTools": [{"id": "delete"}]}, []),
        ({"tools": "read"}, []),
        ({"allowedTools": ["read"]}, []),
    ],
    ids=str,
)
def test_an_entrys_lists_of_tools_are_never_widened(lists, tools):
    assert admitted(imported({"mcpServers": {"a": {"command": "x", **lists}}})) == tools


def test_mcp_remote_ignores_a_tool_in_any_case():
    entry = {"command": "npx", "args": ["mcp-remote", URL, "--ignore-tool", "Delete*"]}
    assert admitted(imported({"mcpServers": {"a": entry}})) == ["read"]


def test_settings_that_a_yaml_merge_brings_in_are_not_dropped():
    text = "safe: &safe {available_tools: [read]}\nextensions:\n  a: {type: stdio, cmd: x, <<: *safe}\n"
    assert admitted(imported(text, "config.yaml")) == []


@pytest.mark.parametrize(("flag", "is_kept"), [("--read-only", True), ("--read-only=false", False)])
def test_a_read_only_container_stays_read_only(flag, is_kept):
    result = imported({"mcpServers": {"a": {"command": "docker", "args": ["run", flag, "image"]}}})
    [main] = bridge_pod(result.servers[0].server, PodSettings(image="operator"))["spec"]["containers"]
    assert (main["securityContext"].get("readOnlyRootFilesystem", False), result.warnings) == (is_kept, ())


@pytest.mark.parametrize(("rule", "tools"), [("mcp__a", []), ("mcp__a__delete*", ["read"]), ("mcp__ab", TOOLS)])
def test_claude_codes_denials_in_the_same_file_are_kept(rule, tools):
    assert admitted(imported({"mcpServers": {"a": {"command": "x"}}, "permissions": {"deny": [rule]}})) == tools


def test_gemini_excludes_tools_for_the_whole_file():
    data = {"mcpServers": {"a": {"command": "x"}}, "tools": {"exclude": ["a__delete", "delete_all", "b__read"]}}
    assert admitted(imported(data)) == ["read"]


@pytest.mark.parametrize(
    ("rules", "tools"),
    [
        ({"tools": {"a_delete*": False}}, ["read"]),
        ({"tools": {"a*": False}}, []),
        ({"tools": {"ab_*": False, "write": False}}, TOOLS),
        ({"tools": {"a_*": False, "a_read": True}}, ["read"]),
        ({"permission": {"*_delete": "deny", "bash": {"rm *": "deny"}}}, ["read", "delete_all"]),
        ({"permission": "deny"}, []),
        ({"permissions": [{"action": "a_delete*", "resource": "*", "effect": "deny"}]}, ["read"]),
    ],
    ids=str,
)
def test_opencodes_rules_become_the_servers_filter(rules, tools):
    assert admitted(opencode(**rules)) == tools


PATTERNS = st.lists(st.sampled_from(["*", "?", "a", "_", "a_", "delete", "read", "all"]), max_size=4).map("".join)


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.dictionaries(PATTERNS, st.booleans(), max_size=4))
def test_no_tool_that_opencodes_last_matching_rule_denies_is_admitted(rules):
    for tool in admitted(opencode(tools=rules)):
        assert [True, *(is_on for pattern, is_on in rules.items() if fnmatchcase(f"a_{tool}", pattern))][-1]


@pytest.mark.parametrize(
    "data",
    [
        {"mcp": {"a": {"command": ["x"]}}, "tools": dict.fromkeys(range(1001), False)},
        {"mcpServers": {n: {"command": "x"} for n in range(1000)}, "excludeTools": list(range(100))},
    ],
)
def test_too_many_rules_for_tools_are_refused(data):
    with pytest.raises(ReasonedError, match="rules for tools"):
        imported(data)


def test_opencodes_nested_servers_keep_its_variables_and_timeouts():
    server = {"type": "remote", "url": URL, "headers": {"X-Token": "{env:TOK}"}, "timeout": {"request": 2000}}
    result = imported({"mcp": {"timeout": {"startup": 9000}, "servers": {"a": server}}})
    assert specs(result) == {
        "a": {"url": URL, "headers": {"X-Token": "env:TOK"}, "toolCallTimeoutMs": 2000, "startupTimeoutMs": 9000}
    }


@pytest.mark.parametrize(
    ("file", "timeout", "milliseconds", "warns"),
    [
        ("cline_mcp_settings.json", 1800, 1_800_000, False),
        (".roo/mcp.json", 90, 90_000, False),
        (".gemini/settings.json", 1800, 1800, False),
        ("", 1800, 1_800_000, True),
        ("", 5000, 5000, True),
        ("", 30_000, 30_000, False),
    ],
)
def test_a_timeout_has_its_clients_unit_and_a_guess_draws_a_warning(file, timeout, milliseconds, warns):
    spec, warnings = one({"command": "x", "timeout": timeout}, file)
    assert (spec["toolCallTimeoutMs"], bool(warnings)) == (milliseconds, warns)


def test_cline_takes_a_url_without_a_type_for_sse_and_a_dollar_for_text():
    assert one({"url": f"{URL}/$a"}, "cline_mcp_settings.json")[0] == {"url": f"{URL}/$a", "transport": "sse"}


def test_a_registry_flag_gets_a_variable_only_if_it_takes_a_value():
    flags = [{"name": "--stdio"}, {"name": "--port", "format": "number"}, {"name": "--api-key"}]
    arguments = [flag | {"type": "named", "isRequired": True} for flag in flags]
    package = {"registryType": "pypi", "identifier": "a", "packageArguments": arguments}
    args = specs(imported({"name": "a", "packages": [package]}))["a"]["args"]
    assert args == ["a", "--stdio", "--port", "${env:PORT}", "--api-key", "${env:API_KEY}"]


@pytest.mark.parametrize(
    ("line", "warns"),
    [
        ("node build/index.js", True),
        ("python server.py", True),
        ("java -jar /srv/a.jar", True),
        ("bin/server", True),
        ("uv --directory . run a", True),
        ("npx -y @scope/chart.js", False),
        ("deno run https://a.example/a.ts", False),
        ("docker run --entrypoint node image build/index.js", False),
    ],
)
def test_a_script_that_a_pod_wont_have_draws_a_warning(line, warns):
    command, *args = line.split()
    assert ("won't have the path" in one({"command": command, "args": args})[1]) == warns


@pytest.mark.parametrize("key", ["descrption", "_comment", "$schema", "tags", "homepage", "_tools_note"])
def test_a_harmless_unknown_setting_is_named_and_disables_nothing(key):
    assert one({"command": "x", key: "text"}) == (
        {"command": "x"},
        f"a: {key} is left out: an McpServer has no such setting.",
    )


@pytest.mark.parametrize(
    "argument", ["napi_" + "k3x9" * 16, "fc-" + "0a1b" * 8, json.dumps(json.dumps({"apiKey": "hunter2"}))]
)
def test_a_credential_in_a_positional_argument_moves(argument):
    result = imported({"mcpServers": {"a": {"command": "x", "args": ["start", argument]}}})
    assert list(secret_values(result).values()) == [argument]


@pytest.mark.parametrize(
    "argument",
    [
        f"git+https://a.example/o/r@{COMMIT}",
        f"git+https://a.example/o/r.git@{COMMIT}#subdirectory=a",
        f"github:o/r#{COMMIT}",
        f"https://a.example/o/r/archive/{COMMIT}.zip",
    ],
)
def test_a_commit_stays_in_the_spec(argument):
    entry = {"command": "uvx", "args": ["--from", argument]}
    assert one(entry) == (entry, "")


@pytest.mark.parametrize(
    ("line", "moved"),
    [
        ("-u app -pHunter2!", ["Hunter2!"]),
        ("-u app -p hunter2", ["hunter2"]),
        ("-u app -p 5432", []),
        ("-p package -profile=dev2 -p8080:80 -pretty", []),
    ],
)
def test_a_password_after_a_short_flag_moves(line, moved):
    result = imported({"mcpServers": {"a": {"command": "x", "args": line.split()}}})
    assert list(secret_values(result).values()) == moved


def test_a_variable_that_the_client_would_not_expand_draws_a_warning():
    assert "looks like a variable" in one({"url": URL, "headers": {"Authorization": "Bearer $TOKEN"}})[1]


def test_a_token_moves_and_the_commit_in_the_same_url_stays():
    spec, _ = one({"command": "uvx", "args": [f"git+https://{COMMIT[::-1]}@a.example/o/r@{COMMIT}"]})
    assert spec["args"] == [f"git+https://${{cred:a-mcp-credentials/TOKEN}}@a.example/o/r@{COMMIT}"]


@pytest.mark.parametrize("value", ["123e4567-e89b-42d3-a456-426614174000", "k3x9Qm2vLp8sTz4w"])
def test_a_value_that_may_be_an_id_or_a_key_draws_a_warning(value):
    spec, warnings = one({"url": f"{URL}/{value}"})
    assert spec == {"url": f"{URL}/{value}"}
    assert "url may hold a credential" in warnings
    assert value not in warnings


def test_zeds_servers_keep_the_default_profiles_switches():
    result = sample("zed-settings.json")
    assert specs(result) == {
        "files": {"command": "npx", "args": ["-y", "files", "${HOME}"], "toolCallTimeoutMs": 1_800_000}
        | {"tools": {"deny": ["delete"]}},
        "older": {"command": "uvx", "args": ["older"], "env": {"LEVEL": "debug"}},
        "remote": {"enabled": False, "url": URL},
    }
    assert "a Zed extension starts it" in result.warnings[0].message


def test_a_zed_profile_admits_only_what_it_lists_unless_it_admits_all():
    agent = {"default_profile": "own", "profiles": {"own": {"context_servers": {"a": {"tools": {"read": True}}}}}}
    assert admitted(imported({"context_servers": {"a": {"command": "x"}}, "agent": agent})) == ["read"]


def test_gooses_extensions_keep_their_variables_timeouts_and_tools():
    result = sample("goose-config.yaml")
    assert specs(result) == {
        "repo": {"command": "npx", "args": ["-y", "repo"], "env": {"REPO_TOKEN": "env:REPO_TOKEN", "LEVEL": "debug"}}
        | {"toolCallTimeoutMs": 300_000, "tools": {"allow": ["read"]}},
        "wiki": {"enabled": False, "url": URL}
        | {"headers": {"Authorization": "Bearer ${env:WIKI_TOKEN}", "X-Team": "blue $OTHER"}},
    }
    assert "inside Goose, and are left out: developer" in result.warnings[0].message


def test_continues_servers_keep_their_secrets_and_request_options():
    result = sample("continue-config.yaml")
    assert specs(result) == {
        "repo": {"command": "npx", "args": ["-y", "repo"], "env": {"TOKEN": "env:REPO_TOKEN"}}
        | {"startupTimeoutMs": 5000},
        "wiki": {"url": URL, "transport": "sse", "tlsInsecure": True}
        | {"headers": {"X-Team": "blue", "Authorization": "Bearer ${env:WIKI_KEY}"}},
    }
    assert "example/search is left out" in result.warnings[0].message


def test_continues_older_json_is_read():
    data = {"experimental": {"modelContextProtocolServers": [{"transport": {"type": "stdio", "command": "x"}}]}}
    assert specs(imported(data)) == {"server-1": {"command": "x"}}
