"""What becomes of one entry: its wrappers, its credentials, and whatever can't be carried over."""

import json

import pytest

from mcp_operator.api.server import McpServerSpec
from mcp_operator.importing.credentials import move_credentials
from tests.importing.imports import imported, one, resolved, secret_values, specs

URL = "https://a.example/mcp"
SECRET = "hunter2hunter2hunter2"


def command(line, **more):
    program, *args = line.split("|")
    return {"command": program, "args": args, **more}


@pytest.mark.parametrize(
    ("entry", "spec"),
    [
        (command("cmd|/c|npx|-y|a"), command("npx|-y|a")),
        (command('C:\\Windows\\CMD.EXE|/d|/C|npx.cmd -y "a b" c\\d'), command("npx|-y|a b|c\\d")),
        ({"command": "npx -y 'a b' ${C}"}, command("npx|-y|a b|${env:C}")),
        ({"command": "A=/b C='d e' npx -y a"}, command("npx|-y|a", env={"A": "/b", "C": "d e"})),
        (command("C:\\Program Files\\nodejs\\npx.cmd|-y|a"), command("npx|-y|a")),
        ({"command": " npx "}, {"command": "npx"}),
        ({"url": f" {URL}\n"}, {"url": URL}),
        ({"command": "/opt/my tools/run"}, {"command": "/opt/my tools/run"}),
        (command(f"cmd|/c|npx|-y|mcp-remote@latest|{URL}|3334|--allow-http"), {"url": URL}),
        (command(f"npx|mcp-remote|{URL}|--transport|sse-only"), {"url": URL, "transport": "sse"}),
        (command(f"mcp-remote|{URL}/sse|--transport|http-only"), {"url": f"{URL}/sse"}),
        (
            command(f"npx|mcp-remote|{URL}|--header|X-A: ${{A}}|--header|X-B:${{B}}", env={"A": "a b"}),
            {"url": URL, "headers": {"X-A": "a b", "X-B": "env:B"}},
        ),
        (command(f"npx|mcp-remote|{URL}", env={"NODE_TLS_REJECT_UNAUTHORIZED": 0}), {"url": URL, "tlsInsecure": True}),
        (
            command(f"npx|mcp-remote|--header|${{H}}|{URL}|--header=X-B: b", env={"H": "X-A: a"}),
            {"url": URL, "headers": {"X-A": "a", "X-B": "b"}},
        ),
        ({"url": URL, "oauth": {"enabled": False}}, {"url": URL}),
        (command(f"npx|other|mcp-remote|{URL}"), command(f"npx|other|mcp-remote|{URL}")),
        (
            command(
                "docker|run|-it|--rm|--name|n|-e|A|-eB=b|--env=C=c=d|-e|D|-w|/w|--entrypoint|run|i:1|-v", env={"A": 1}
            ),
            command("run|-v", image="i:1", cwd="/w", env={"A": "1", "B": "b", "C": "c=d", "D": "env:D"}),
        ),
    ],
    ids=lambda value: str(value)[:50],
)
def test_a_wrapper_is_taken_off(entry, spec):
    assert one(entry)[0] == spec


@pytest.mark.parametrize("line", ["docker|run|-i|image", "C:\\nodejs\\node.exe|C:\\a.js|localhost"])
def test_an_agent_that_opens_its_servers_itself_keeps_what_its_machine_has(line):
    entry = command(line)
    assert one(entry, run_in="Agent") == (entry | {"runIn": "Agent"}, "")


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        (command("docker|run|-i"), "names no image"),
        (command("docker|run|--entrypoint=|image|sh"), "An empty --entrypoint"),
        (command("docker|run|-v|/a:/b|--entrypoint=x|image"), "docker run's -v isn't carried over"),
        (command("docker|exec|-i|box|run"), "pod has no Docker"),
        (command("cmd|/c|cd|a|&&|run"), "needs the Windows shell"),
        (command(f"npx|mcp-remote|{URL}|--static-oauth-client-info|{SECRET}"), "--static-oauth-client-info"),
        (command(f"npx|mcp-remote|{URL}|-H|X-A: {SECRET}"), "mcp-remote's -H isn't carried over"),
        (command(f"npx|mcp-remote|{URL}|--header|X-A:|{SECRET}"), "belong to no flag"),
        (command("node|C:\\mcp\\index.js"), "needs Windows (args[0])"),
        (command("x|--root=C:\temp"), "needs Windows (args[0])"),
        (command("C:\\venv\\Scripts\\python.exe|-m|a"), "needs Windows (command)"),
        (command("wsl|npx|a"), "needs Windows (command)"),
        (command("x", env={"A": " " * 40_000}), "env.A passes 32768 characters"),
        (command("x" + "|a" * 1001), "args passes 1000 items"),
        (command("x|${workspaceFolder}"), "args[0] uses workspaceFolder"),
        (command("${TOOLS}/x"), "command can't hold a variable"),
        (command("x", envFile=".env"), "envFile isn't read"),
        (command("x", sandbox={"key": SECRET}), "sandbox has no counterpart"),
        (command("x", env={"__jsExpr": "1"}), "env.__jsExpr is left out"),
        (command("x", env=[f"A={SECRET}"]), "env isn't a map"),
        (command("x", timeout=10**12), "toolCallTimeoutMs is left out"),
        ({"url": URL, "oauth": {"clientSecret": SECRET}}, "clientSecret needs clientId"),
        ({"url": URL, "auth": "kerberos"}, "kind of authentication"),
        ({"url": f"wss://a.example/{SECRET}", "type": "ws"}, "transport ws isn't supported"),
        ({"url": URL, "headers": {f"Authorization: {SECRET}": ""}}, "headers.Authorization is left out"),
        ({"args": ["a"]}, "no usable command or url"),
        (SECRET, "aren't a plain map"),
    ],
    ids=lambda value: str(value)[:50],
)
def test_what_cannot_be_carried_over_disables_the_server_and_is_named(entry, warning):
    spec, warnings = one(entry, "f")
    assert spec["enabled"] is False
    assert warning in warnings
    assert warnings.startswith("f: a: ")
    assert SECRET not in warnings + json.dumps(spec)


@pytest.mark.parametrize(
    ("entry", "warning"),
    [
        (command("x", autoApprove=["read"]), "autoApprove is left out"),
        (command("x", timeout=60), "read as seconds"),
        (command("x", headers={"A": "b"}), "headers is left out"),
        (command("x", env={"A": "${B}"}), "kubectl create secret generic a-mcp-variables --from-literal=B=..."),
        ({"url": "http://localhost:3000/mcp"}, "the address in url won't lead to your machine"),
        (command("x|postgres://host.docker.internal/a", env={"HOST": "127.0.0.1"}), "address in args[0], env.HOST"),
        (command("/Users/ann/.local/bin/uv|--directory=~/a", cwd="./b"), "path in command, cwd, args[0]"),
        (command("x", env={"APPDATA": "C:\\Users\\ann"}), "Windows path in env.APPDATA"),
    ],
)
def test_a_server_that_will_work_stays_enabled_beside_its_advice(entry, warning):
    spec, warnings = one(entry)
    assert "enabled" not in spec
    assert warning in warnings


def test_pasted_text_cannot_have_a_file_read():
    result = imported({"servers": [{"serverName": "a", "url": URL, "tlsCaFile": __file__}]})
    assert specs(result)["a"] == {"enabled": False, "url": URL, "tlsCaFile": __file__}
    assert "isn't read from pasted text" in result.warnings[0].message


@pytest.mark.parametrize(
    "entry",
    [
        command("x", env={"API_TOKEN": SECRET, "api-token": f"{SECRET}!"}),
        command("x", env={"DATABASE_URL": f"postgres://app:p@{SECRET}@db/app?sslmode=require"}),
        command("x", env={"HEADERS": f'{{"Authorization": "Bearer {SECRET}"}}'}),
        command("x", env={"WHERE": f"postgres://app:{SECRET}@${{HOST}}/app"}),
        command("x", env={"API_TOKEN": f"{SECRET}${{SUFFIX}}"}),
        command("x", env={"CONNECTION": f"Server=db;User Id=app;Password={SECRET};"}),
        command(f"x|--api-key|{SECRET}|--token={SECRET}!|PASSWORD={SECRET}"),
        command(f"x|--header|Authorization: Bearer {SECRET}|ghp_{SECRET}"),
        command(f'x|--config|{{"region": "eu", "apiKey": "{SECRET}"}}'),
        command(f"x|https://a.example/?a=b&api_key={SECRET}|--url=https://u:{SECRET}@a.example"),
        command(f"sh|-c|run --token {SECRET} --quiet"),
        {"url": f"https://a.example/${{TEAM}}?a=b&token={SECRET}"},
        {"url": f"https://a.example/s/{SECRET}{SECRET}/mcp"},
        {"url": f"https://{SECRET}@a.example/mcp"},
        {"url": URL, "headers": {"Authorization": f"Basic {SECRET}", "X-Api-Key": SECRET}},
    ],
    ids=lambda value: str(value)[:70],
)
def test_a_literal_credential_moves_into_a_secret_and_the_server_gets_the_same_text(entry):
    result = imported({"mcpServers": {"a": entry}})
    spec, values = result.servers[0].server.spec, secret_values(result)
    got = {
        "command": spec.command,
        "args": [resolved(argument, values, argument=True) for argument in spec.args],
        "env": {name: resolved(value, values) for name, value in spec.env.items()},
        "url": resolved(spec.url, values),
        "headers": {name: resolved(value, values) for name, value in spec.headers.items()},
    }

    assert spec.enabled
    assert SECRET not in spec.model_dump_json() + str(result.warnings)
    assert json.dumps({key: got[key] for key in entry}).replace("<", "${").replace(">", "}") == json.dumps(entry)


def test_a_credential_in_a_whole_command_line_moves_too():
    assert one({"command": f"/opt/run --token {SECRET}"})[0] == command(
        "/opt/run|--token|${cred:a-mcp-credentials/TOKEN}"
    )


def test_text_that_only_looks_like_a_reference_stays_text():
    result = imported({"mcpServers": {"a": command("x", env={"TAG": "env:prod", "OTHER": "cred:other/key"})}})
    env, values = result.servers[0].server.spec.env, secret_values(result)
    assert [resolved(value, values) for value in env.values()] == ["env:prod", "cred:other/key"]


def test_moving_credentials_leaves_references_and_the_keys_that_they_use_alone():
    oauth = {"tokenUrl": URL, "clientId": "id", "clientSecret": "short"}
    spec = McpServerSpec(url=URL, headers={"X-Old": "${cred:s/TOKEN}", "Token": SECRET}, oauth=oauth)

    moved, values = move_credentials(spec, "s")

    assert moved.headers == {"X-Old": "${cred:s/TOKEN}", "Token": "cred:s/TOKEN_2"}
    assert moved.oauth.client_secret == "cred:s/CLIENT_SECRET"
    assert values == {"TOKEN_2": SECRET, "CLIENT_SECRET": "short"}
    assert move_credentials(moved, "s") == (moved, {})
