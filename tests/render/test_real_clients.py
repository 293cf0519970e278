"""Each client that its makers publish on npm loads its rendered file and connects through a real gateway."""

import json
import re
import sys

import pytest

from tests.render.isolated import run_client
from tests.render.rendering import HOSTILE, in_agent, render, server
from tests.support.installs import npm_command, npm_project
from tests.support.servers import SIMPLE

# Writes down what it was started with, and becomes the fixture server.
RECORDER = f"""
import json, os, sys
json.dump(dict(args=sys.argv[2:], env=dict(os.environ)), open(sys.argv[1], "w"))
os.execv(sys.executable, {SIMPLE})
"""


def native(pattern):
    """Installation runs no scripts, so nothing has linked the platform's binary into place."""
    return [str(min((npm_project("clients") / "node_modules").glob(pattern)))]


def holds(format_, text):
    return not render([in_agent("a", command="x", args=[text])], format_).left_out


def list_in_claude(home, text):
    (home / ".claude").mkdir()
    (home / ".claude/settings.json").write_text('{"enableAllProjectMcpServers": true}')
    command = [*native("@anthropic-ai/claude-code-linux-*/claude"), "mcp", "list"]
    return re.findall(r"^(\w+): .*?- (✔|✘)", run_client(home, ".mcp.json", text, command).stdout, re.M | re.S)


def list_in_gemini(home, text):
    command = [*npm_command("clients", "gemini"), "mcp", "list"]
    done = run_client(home, ".gemini/settings.json", text, command, GEMINI_CLI_TRUST_WORKSPACE="true")
    return [(name, mark) for mark, name in re.findall(r"(✓|✗)\S* (\w+):", done.stdout + done.stderr)]


def list_in_opencode(home, text):
    command = [*native("opencode-linux-*/bin/opencode"), "mcp", "list"]
    done = run_client(home, ".config/opencode/opencode.json", text, command, OPENCODE_DISABLE_MODELS_FETCH="1")
    return [(name, mark) for mark, name in re.findall(r"(✓|✗) (\w+) ", done.stdout + done.stderr)]


@pytest.mark.parametrize(
    ("format_", "list_servers"),
    [("claude", list_in_claude), ("gemini", list_in_gemini), ("opencode", list_in_opencode)],
)
def test_the_client_connects_and_passes_text_on_unchanged(tmp_path, format_, list_servers):
    texts = [text for text in HOSTILE if holds(format_, text)]
    env = {f"TEXT_{number}": text for number, text in enumerate(texts)}
    args = ["-c", RECORDER, str(tmp_path / "started.json"), "<${env:GIVEN}>", *texts]
    servers = [
        server("proxied", command="x", toolCallTimeoutMs=90_000),
        server("off", command="x", enabled=False),
        in_agent("direct", command=sys.executable, args=args, env=env | {"RENAMED": "env:GIVEN"}),
        in_agent("unset", url="env:UNSET"),
    ]

    listed = list_servers(tmp_path, render(servers, format_).text)

    assert {name: mark in "✔✓" for name, mark in listed} == {"proxied": True, "direct": True, "unset": False}
    started = json.loads((tmp_path / "started.json").read_text())
    assert len(texts) > len(HOSTILE) - 6
    assert started["args"] == ["<given>", *texts]
    assert {name: started["env"].get(name) for name in (*env, "RENAMED")} == env | {"RENAMED": "given"}


def test_codex_reads_every_setting_back(tmp_path):
    """`codex mcp list` shows what it has read, and starts nothing."""
    env = {f"TEXT_{number}": text for number, text in enumerate(HOSTILE)}
    servers = [
        server("proxied", command="x", toolCallTimeoutMs=1500),
        in_agent("direct", command="x", args=HOSTILE, env=env | {"GIVEN": "env:GIVEN"}, cwd="/", startupTimeoutMs=5000),
        in_agent("remote", url="http://127.0.0.1:2/", headers={"X-A": "env:GIVEN", "X-B": "${b}"}, enabled=False),
    ]
    command = [*npm_command("clients", "codex"), "mcp", "list", "--json"]

    done = run_client(tmp_path, ".codex/config.toml", render(servers, "codex").text, command)

    direct, proxied, remote = (each | each["transport"] for each in json.loads(done.stdout))
    assert (direct["args"], direct["env"], direct["env_vars"]) == (HOSTILE, env, ["GIVEN"])
    assert (direct["cwd"], direct["startup_timeout_sec"]) == ("/", 5)
    assert proxied["url"].endswith("/servers/proxied/mcp")
    assert (proxied["bearer_token_env_var"], proxied["tool_timeout_sec"]) == ("MCP_GATEWAY_TOKEN", 1.5)
    assert (remote["env_http_headers"], remote["http_headers"]) == ({"X-A": "GIVEN"}, {"X-B": "${b}"})
    assert (proxied["enabled"], remote["enabled"]) == (True, False)
