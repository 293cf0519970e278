"""Each tool's file, as people really save it."""

import json
import re

import pytest

from mcp_operator.api.conditions import ReasonedError
from mcp_operator.importing.sources import Source, import_sources
from tests.importing.imports import SAMPLES, imported, one, sample, specs

URL = "https://a.example/mcp"


def test_dsh_settings_keep_their_references_and_connection_settings():
    assert specs(sample("settings.yaml")) == {
        "notes-local": {
            "serverName": "notes_local",
            "command": "npx",
            "args": ["-y", "@modelcontextprotocol/server-memory"],
            "env": {"NOTES_TOKEN": "env:NOTES_TOKEN"},
        },
        "intranet": {
            "serverName": "Intranet",
            "enabled": False,
            "url": "https://wiki.corp.example:8091/mcp",
            "headers": {"Authorization": "cred:WIKI_AUTH"},
            "tlsInsecure": True,
            "reconnectMaxAttempts": 3,
        },
    }


def test_the_manager_plugins_list_imports_without_a_warning():
    result = sample("servers.json")
    assert result.warnings == ()
    assert specs(result) == {
        "search": {"url": "https://search.example.com/mcp?key=${cred:search-mcp-credentials/KEY}"},
        "clock": {"enabled": False, "command": "uvx", "args": ["mcp-server-time"], "env": {"TZ": "Asia/Shanghai"}}
        | {"failOnStartupError": True},
    }


def test_a_patch_file_is_read_with_its_later_patches_and_names_what_stays_behind():
    result = sample("hand-written.cordis.patch.yml")
    assert specs(result)["tickets"]["headers"] == {"Authorization": "Bearer ${env:TICKETS_TOKEN}"}
    assert specs(result)["files"]["enabled"] is False
    assert "some-other-plugin" in result.warnings[0].message


@pytest.mark.parametrize(
    ("expression", "value"),
    [
        ("process.env.A", "env:A"),
        ("process.env['A'] || ''", "env:A"),
        ("'it\\'s ' + (process.env.A ?? '') + \"!\"", "it's ${env:A}!"),
        ("`${ process.env.A }/${process.env.B}`", "${env:A}/${env:B}"),
        ("require('fs').readFileSync('/hunter2')", None),
        ("`${run('hunter2')}`", None),
        ("process.env.A.trim()", None),
        ("process.env.A ?? 'x' + 'hunter2'", None),
        ("'hunter2' + process.env.A ?? 'x'", None),
    ],
)
def test_an_expression_becomes_references_or_disables_its_server(expression, value):
    config = {"serverName": "a", "transport": "stdio", "command": "x", "env": {"V": {"__jsExpr": expression}}}
    result = imported([{"insert": [{"id": "a", "name": "@deepseek-ai/dsh-mcp-client", "config": config}]}])
    spec = specs(result)["a"]
    assert (spec["env"]["V"], spec.get("enabled", True)) == (value or "REPLACE-ME", bool(value))
    assert "hunter2" not in result.yaml() + str(result.warnings)


def test_codex_settings_become_references_timeouts_and_tool_filters():
    assert specs(sample("config.toml")) == {
        "repo": {
            "command": "npx",
            "args": ["-y", "@example/repo", "$HOME"],
            "env": {"RETRIES": "3", "LEVEL": "1.10", "REPO_TOKEN": "env:REPO_TOKEN"},
            "startupTimeoutMs": 30000,
            "toolCallTimeoutMs": 1500,
            "tools": {"deny": ["push"]},
        },
        "design": {
            "enabled": False,
            "url": "https://design.example.com/mcp",
            "headers": {"X-Region": "eu", "X-Team": "env:TEAM", "Authorization": "Bearer ${env:DESIGN_TOKEN}"},
        },
    }


def test_a_registry_entry_gives_each_way_to_run_it_with_one_enabled():
    result = sample("server.json")
    assert specs(result) == {
        "weather": {
            "command": "npx",
            "args": ["-y", "@example/weather@1.4.0", "serve", "--units", "metric", "--offline", "${env:HOME_CITY}"],
            "env": {"WEATHER_API_KEY": "env:WEATHER_API_KEY"},
        },
        "weather-remote": {
            "enabled": False,
            "url": "https://eu.weather.example.com/mcp",
            "headers": {"Authorization": "Bearer ${env:TOKEN}"},
        },
        "weather-oci": {"enabled": False, "image": "registry.example.com/weather:1.4.0", "env": {"PORT": "9000"}}
        | {"port": 9000, "path": "/v1/mcp"},
    }
    assert "The optional --cache has no value" in result.warnings[0].message


def test_a_registry_entry_may_spell_out_docker_run_and_leave_a_secrets_place_undeclared():
    package = {"registryType": "oci", "identifier": "a/b:1", "runtimeArguments": [{"value": "run"}]}
    assert specs(imported({"name": "a", "packages": [package]}))["a"]["image"] == "a/b:1"
    remote = {"url": URL, "headers": [{"name": "Authorization", "value": "Bearer {api_key}", "isSecret": True}]}
    assert specs(imported({"name": "a", "remotes": [remote]}))["a"]["headers"] == {
        "Authorization": "Bearer ${env:API_KEY}"
    }


def test_a_registry_entry_that_nothing_here_can_run_is_disabled():
    result = imported({"name": "a", "packages": [{"registryType": "nuget", "identifier": "A", "runtimeHint": "dnx"}]})
    assert specs(result) == {"a": {"enabled": False, "command": "dnx", "args": ["A"]}}


@pytest.mark.parametrize(
    "data",
    [
        {"mcpServers": {"a": {"type": "http", "url": URL}}},
        {"mcpServers": {"a": {"httpUrl": URL}}, "mcp": {"allowed": ["a"]}},
        {"mcpServers": {"a": {"serverUrl": URL, "disabled": False, "env": {}}}},
        {"MCPServers": {"a": {"Type": "Streamable-HTTP", "URL": URL}}},
        {"projects": {"/work": {"mcpServers": {"a": {"url": URL}}}}},
        {"servers": {"a": {"url": URL}}},
        {"mcp": {"servers": {"a": {"url": URL}}}, "editor.fontSize": 12},
        {"mcp.servers": {"a": {"url": URL}}},
        {"mcp": {"a": {"type": "remote", "url": URL, "oauth": False, "enabled": True}}},
        {"a": {"url": URL, "tools": ["*"]}},
        {"name": "a", "url": URL},
        f"mcpServers:\n  a:\n    url: {URL}\n",
        f'[mcp_servers.a]\nurl = "{URL}"\n',
    ],
    ids=lambda data: str(data)[:40],
)
def test_a_file_is_known_by_its_shape(data):
    result = imported(data)
    assert (specs(result), result.warnings) == ({"a": {"url": URL}}, ())


TWO = {"mcpServers": {"a": {"command": "x"}, "b": {"command": "x"}}}


@pytest.mark.parametrize(
    "data", [TWO | {"mcp": {"excluded": ["b"]}}, {"projects": {"/a": TWO | {"disabledMcpServers": ["b"]}}}]
)
def test_a_server_that_its_client_lists_as_off_stays_off(data):
    assert specs(imported(data)) == {"a": {"command": "x"}, "b": {"command": "x", "enabled": False}}


def test_an_empty_default_is_a_default():
    result = imported({"mcpServers": {"a": {"command": "x", "env": {"A": "${A:-}"}}}})
    assert (result.servers[0].secrets[0]["stringData"], result.warnings) == ({"A": ""}, ())


@pytest.mark.parametrize(
    ("file", "given", "wanted"),
    [
        (".mcp.json", "${A}/$B/${env:C}${/}${a b}", "${env:A}/$B/${env:C}/${a b}"),
        ("settings.json", "$A/${B}/$1", "${env:A}/${env:B}/$1"),
        ("mcp.json", "${input:api.key}", "${cred:api_key}"),
        ("claude_desktop_config.json", "${A} ${env:B}", "${A} $${env:B}"),
    ],
)
def test_a_clients_variables_become_references_and_other_text_stays_text(file, given, wanted):
    assert one({"command": "x", "args": [given]}, file)[0] == {"command": "x", "args": [wanted]}


@pytest.mark.parametrize("name", sorted(path.name for path in SAMPLES.iterdir()))
def test_a_bom_crlf_comments_and_trailing_commas_make_no_difference(name):
    text = (SAMPLES / name).read_text()
    if name.endswith(".json"):
        untidy = '// "one\n/* two\n } */' + re.sub(r'(["}\]])(\s*[}\]]\s*)$', r"\1, // three\n\2", text)
    else:
        untidy = f"# 一\n{text}\n\n# two"
    assert imported("\ufeff" + untidy.replace("\n", "\r\n"), name) == sample(name)


@pytest.mark.parametrize(
    "text",
    [
        '{"mcpServers": {"a": {"command": "x", "args": [80], "env": {"A": 8080, "B": 1.10, "C": true, "D": null}}}}',
        "mcp: {servers: [{serverName: a, command: x, args: [80], env: {A: 8080, B: 1.10, C: true}}]}",
        "[mcp_servers.a]\ncommand = 'x'\nargs = [80]\nenv = {A = 8080, B = 1.10, C = true}",
    ],
)
def test_numbers_become_the_text_that_was_written(text):
    wanted = {"command": "x", "args": ["80"], "env": {"A": "8080", "B": "1.10", "C": "true"}}
    assert specs(imported(text)) == {"a": wanted}


def test_names_become_legal_and_stay_distinct():
    names = ["My Server", "My-Server", "my_server", "Café", "搜索", "文件", "文件 v2", "", "_", "x" * 40, "x" * 41]
    result = imported({"mcpServers": {name: {"command": "x"} for name in names}}, taken_names=frozenset({"cafe"}))

    found = {
        name: (each.server.name, each.server.server_name) for name, each in zip(names, result.servers, strict=True)
    }
    assert len({name for name, _ in found.values()}) == len({name for _, name in found.values()}) == len(names)
    assert found["My-Server"][1] == "My-Server"
    assert found["My Server"][1] == "My-Server-2"
    assert specs(imported({"io.github.example/weather-mcp-server": {"url": URL}})).keys() == {"weather-mcp-server"}
    assert found["Café"] == ("cafe-2", "Cafe")
    assert found["搜索"][0] == imported({"搜索": {"command": "x"}}).servers[0].server.name


def test_a_server_that_two_files_share_is_imported_once_and_a_namesake_is_kept():
    files = [json.dumps({"mcpServers": {"a": {"command": command}}}).encode() for command in ("x", "x", "y")]
    result = import_sources([Source(content) for content in files])
    assert specs(result) == {"a": {"command": "x"}, "a-2": {"command": "y"}}
    assert "imported once" in result.warnings[0].message


def test_a_file_with_an_empty_list_says_so():
    assert [str(each) for each in imported('{"mcpServers": {}}', "f").warnings] == ["f: It lists no MCP servers."]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.json", '{\n /* c\n */ "a": hunter2}', "line 3, column 10: this isn't JSON"),
        ("a.json", '{"a": "hunter2\n"}', "line 1, column 15: this isn't JSON"),
        ("a.json", '{"servers": {\n"a": {},\n"a": {}}}', "line 3, column 1: duplicate key"),
        ("a.json", '{"a": "\\ud800"}', "line 1, column 7: this text holds half"),
        ("a.json", "", "line 1, column 1: this isn't JSON"),
        ("a.json", "[" * 1_000_000, "line 1, column 101: nesting passes 100 levels"),
        ("a.json", "{}".encode("utf-16"), "line 1, column 1: this isn't UTF-8"),
        ("a.json", " " * (5 << 20), "line 1, column 1: the file passes 4 MiB"),
        ("a.json", json.dumps({"servers": dict.fromkeys(range(2001), 0)}), "it lists more than 2000 servers"),
        ("a.toml", "[mcp_servers.a]\nurl = hunter2", "line 2, column 7: this isn't TOML"),
        ("a.toml", "a = [", "line 1, column 6: this isn't TOML"),
        ("a.toml", "a = " + "[" * 100_000, "line 1, column 1: its arrays or tables nest too deeply"),
        ("a.toml", "a" + ".a" * 100_000 + " = 1", "line 1, column 2: nesting passes 100 levels"),
        ("a.YAML", "mcp:\n  servers: [hunter2\n", "line 3, column 1: did not find"),
        ("notes.txt", "hunter2", "found no list of MCP servers"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_broken_file_gives_its_place_and_no_value(name, content, message):
    with pytest.raises(ReasonedError) as caught:
        imported(content, name)
    assert caught.value.message.startswith(f"{name}: {message}")
    assert "hunter2" not in caught.value.message


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", '{"command": "C:\\Users"}', "Write each backslash twice"),
        ("a.json", "```json\n{}\n```", "a Markdown fence"),
        ("a.json", "{\n\t\u201cservers\u201d: {}}", "a curly quote"),
        ("a.toml", "a =\u00a01", "a no-break space"),
        ("a.yaml", "mcp:\n\tservers: []", "a tab"),
    ],
)
def test_a_fault_from_pasting_is_named(name, content, cause):
    with pytest.raises(ReasonedError, match=cause):
        imported(content, name)
