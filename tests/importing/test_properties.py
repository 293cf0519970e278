import re

import pytest
import yaml
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from mcp_operator.api.conditions import ReasonedError
from mcp_operator.api.profile import FILE_NAMES
from mcp_operator.api.server import McpServer
from tests.importing.imports import SAMPLES, imported, resolved, secret_values
from tests.render.rendering import SEEDED, agent_servers, render


def what_runs(server, values):
    spec = server.spec
    return (
        spec.enabled,
        spec.command,
        spec.cwd,
        [resolved(argument, values, argument=True) for argument in spec.args],
        resolved(spec.url, values),
        {name: resolved(value, values) for name, value in (spec.env | spec.headers).items()},
    )


@pytest.mark.parametrize("format_", FILE_NAMES)
@settings(SEEDED, max_examples=25)
@given(agent_servers())
def test_importing_a_rendered_file_and_rendering_it_again_gives_the_same_servers(format_, servers):
    # A command line is split, and spaces around a url are dropped.
    servers = [s for s in servers if not re.search(r'[\s"=]', s.spec.command) and s.spec.url == s.spec.url.strip()]
    assume(servers)
    file = render(servers, format_)

    result = imported(file.text, FILE_NAMES[format_], run_in="Agent")

    values = secret_values(result)
    found = {each.server.server_name: what_runs(each.server, values) for each in result.servers}
    wanted = {each.server_name: what_runs(each, {}) for each in servers}
    assert found.keys() >= {name for name, (enabled, *_) in wanted.items() if enabled} - file.left_out.keys()
    assert found == {name: wanted[name] for name in found}
    if not values:  # else a reference stands where text looked like a credential
        assert render([each.server for each in result.servers], format_).text == file.text


WORDS = st.sampled_from(
    [
        *("docker", "run", "cmd", "/c", "npx", "mcp-remote", "-e", "--entrypoint", "--header", "--transport", "sse"),
        *(
            "https://a.example",
            "oci",
            "npm",
            "named",
            "${A}",
            "${A:-b}",
            "{a}",
            "cred:",
            "--token",
            "--ignore-tool",
            "\0",
        ),
    ]
)
KEYS = st.sampled_from(
    [
        *(
            "command",
            "args",
            "env",
            "url",
            "headers",
            "type",
            "timeout",
            "env_vars",
            "includeTools",
            "reconnect",
            "name",
        ),
        *(
            "serverName",
            "tlsCaFile",
            "registryType",
            "identifier",
            "transport",
            "packageArguments",
            "value",
            "variables",
        ),
    ]
)
SCALARS = (
    WORDS
    | st.text(st.characters(categories=["L", "N", "P", "Zs"]), max_size=4)
    | st.none()
    | st.booleans()
    | st.integers()
    | st.floats()
)
JUNK = st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=6) | st.dictionaries(KEYS, inner), max_leaves=8)
ENTRIES = st.dictionaries(KEYS, JUNK, max_size=5) | st.fixed_dictionaries({"command": st.lists(WORDS)})


@settings(SEEDED, max_examples=100)
@given(ENTRIES, st.sampled_from(["Cluster", "Agent"]))
def test_any_entry_at_all_gives_one_valid_server(entry, run_in):
    row = {"name": "@deepseek-ai/dsh-mcp-client", "config": entry}
    shapes = [{"mcpServers": {"a": entry}}, {"servers": [entry]}, {"packages": [entry]}, {"remotes": [entry]}]
    for data in (*shapes, [{"insert": [row]}]):
        result = imported(data, run_in=run_in)
        [body] = (each for each in yaml.safe_load_all(result.yaml()) if each["kind"] == "McpServer")
        assert McpServer.model_validate(body).spec == result.servers[0].server.spec


@SEEDED
@given(st.sampled_from(sorted(SAMPLES.iterdir())), st.data())
def test_a_damaged_file_imports_or_is_refused_with_a_message(path, data):
    content = path.read_bytes()
    start = data.draw(st.integers(0, len(content)))
    damaged = content[:start] + data.draw(st.binary(max_size=2)) + content[start + data.draw(st.integers(0, 40)) :]
    try:
        said = imported(damaged, path.name)
        assert said.servers or said.warnings
    except ReasonedError as error:
        assert error.message.startswith((f"{path.name}: line ", f"{path.name}: found no list"))
