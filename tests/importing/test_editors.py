"""The files of VS Code and Cursor mean what those editors take them to mean."""

import json

import pytest

from mcp_operator.importing.sources import Source, import_sources
from tests.importing.imports import imported, one, secret_values, specs

URL = "https://a.example/mcp"


def vs_code(entry, **settings):
    result = imported({"servers": {"a": entry}, **settings})
    return specs(result)["a"], "\n".join(map(str, result.warnings))


def cursor(entry):
    return one(entry, ".cursor/mcp.json")


@pytest.mark.parametrize("editor", [vs_code, cursor])
def test_a_shells_own_variables_are_left_to_it(editor):
    entry = {"command": "/bin/sh", "args": ["-c", "run ${MODE:-write} ${env:A}"], "env": {"MODE": "read"}}
    spec, warnings = editor(entry)
    assert spec == entry
    assert "left to the shell" in warnings


@pytest.mark.parametrize("editor", [vs_code, cursor])
def test_a_bare_variable_outside_a_script_is_taken_for_one(editor):
    assert editor({"command": "x", "args": ["${A}"]})[0]["args"] == ["${env:A}"]


@pytest.mark.parametrize(
    "variable",
    ["fileWorkspaceFolder", "relativeFileDirname", "selectedText", "extensionInstallFolder:a.b", "env:Programs(x86)"],
)
@pytest.mark.parametrize("command", ["x", "bash"])
def test_a_variable_that_only_the_editor_can_fill_in_disables_the_server(command, variable):
    assert vs_code({"command": command, "args": [f"${{{variable}}}"]})[0]["enabled"] is False


@pytest.mark.parametrize("is_on", [True, False])
def test_only_a_server_whose_sandbox_is_on_is_disabled(is_on):
    spec, _ = vs_code({"command": "x", "sandboxEnabled": is_on, "sandbox": {"network": {"allowedDomains": ["a"]}}})
    assert spec.get("enabled", True) is not is_on


@pytest.mark.parametrize("setting", [{"chat.mcp.access": "none"}, {"chat.mcp.enabled": False}], ids=str)
def test_settings_that_turn_mcp_off_disable_their_servers(setting):
    assert specs(imported({"mcp": {"servers": {"a": {"url": URL}}}, **setting}))["a"]["enabled"] is False


def test_an_http_server_that_may_have_relied_on_the_fallback_to_sse_draws_a_warning():
    spec, warnings = vs_code({"type": "http", "url": "https://a.example/sse"})
    assert "transport" not in spec
    assert "set transport: sse" in warnings


def test_inputs_with_names_in_another_script_stay_apart():
    env = vs_code({"command": "x", "env": {"A": "${input:密钥}", "B": "${input:地址}"}})[0]["env"]
    assert env["A"] != env["B"]


def test_an_input_of_the_same_name_in_another_file_draws_a_warning():
    def source(*names):
        servers = {name: {"url": f"https://{name}.example", "headers": {"Key": "${input:key}"}} for name in names}
        return Source(json.dumps({"servers": servers}).encode())

    result = import_sources([source("a", "b"), source("c")])
    assert [each.entry for each in result.warnings if "An earlier file uses the key key" in each.message] == ["c"]


def test_cursors_static_client_is_kept_with_a_warning_about_its_redirect():
    spec, warnings = cursor({"url": URL, "auth": {"CLIENT_ID": "id", "CLIENT_SECRET": "${env:S}", "scopes": ["read"]}})
    assert spec["oauth"] == {"flow": "Login", "clientId": "id", "clientSecret": "env:S", "scopes": ["read"]}
    assert "redirect URI" in warnings


@pytest.mark.parametrize("file", ["gemini-app/.cursor/mcp.json", "gemini-app/.mcp.json", ".claude/settings.json"])
def test_a_dollar_in_a_password_stays_in_a_file_that_is_not_geminis(file):
    result = imported({"mcpServers": {"a": {"command": "x", "env": {"PASSWORD": "pa$sword"}}}}, file)
    assert list(secret_values(result).values()) == ["pa$sword"]
