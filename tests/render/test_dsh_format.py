"""No rendered file stops DSH from booting, and DSH reads back what the specs say."""

import hashlib
import re

from hypothesis import given
from hypothesis import strategies as st

from mcp_operator.api.conditions import Reason
from mcp_operator.api.profile import FILE_NAMES
from mcp_operator.api.references import Credential
from mcp_operator.plan.rows import credential_variable
from tests.render.rendering import HOSTILE, SEEDED, agent_servers, in_agent, plan, render, server
from tests.support.dsh import run_dsh
from tests.support.relays import gateway_process, stdio_upstream
from tests.support.servers import stdio

BODY = """\
- insert:
    - id: mcpx-github
      name: '@deepseek-ai/dsh-mcp-client'
      config:
        serverName: github
        transport: streamable-http
        url: http://127.0.0.1:1/servers/github/mcp
        headers:
          Authorization: !!js "'Bearer ' + (process.env.MCP_GATEWAY_TOKEN ?? '')"
        reconnect:
          maxAttempts: 1000000
"""


def test_a_row_points_at_the_gateway_and_keeps_the_servers_own_settings_out():
    file = render([server("github", command="npx", env={"T": "cred:a/b"}, failOnStartupError=True)])

    lines = file.text.splitlines(keepends=True)
    assert lines[2:4] == ["# managed-by: mcp-operator\n", f"# rev: {file.rev}\n"]
    assert "".join(lines[4:]) == BODY
    assert file.rev == hashlib.sha256("".join(lines[:3] + lines[4:]).encode()).hexdigest()


def test_a_disabled_server_keeps_its_row():
    assert "- id: mcpx-a\n      disabled: true\n" in render([server("a", command="x", enabled=False)]).text


def test_a_secrets_value_reaches_an_agent_row_through_a_variable():
    text = render([in_agent("a", command="x", env={"T": "cred:a/b"})]).text
    assert f"T: !!js \"process.env.{credential_variable(Credential('a', 'b'))} ?? ''\"" in text


@SEEDED
@given(agent_servers())
def test_dsh_reads_any_valid_spec_back_unchanged(dsh_loader, servers):
    def resolved(text):
        return "<a>" if text == "env:A" else text.replace("${env:B}", "<b>")

    rows = {row["id"]: row for row in dsh_loader(layers=[render(servers).text])}

    assert len(rows) == len(servers)
    for each in servers:
        row, spec = rows[f"mcpx-{each.server_name}"], each.spec
        config, reconnect = row["config"], row["config"].get("reconnect", {})
        assert (config["serverName"], row["disabled"]) == (each.server_name, not spec.enabled)
        assert (config.get("command", ""), config.get("cwd", "")) == (spec.command, spec.cwd)
        assert config.get("args", []) == list(map(resolved, spec.args))
        assert config.get("env", {}) == {key: resolved(value) for key, value in spec.env.items()}
        assert config.get("url", "") == resolved(spec.url)
        assert config.get("headers", {}) == {key: resolved(value) for key, value in spec.headers.items()}
        assert config.get("toolCallTimeoutMs", 60000) == spec.tool_call_timeout_ms
        assert config.get("failOnStartupError", False) == spec.fail_on_startup_error
        assert reconnect.get("enabled", True) == spec.reconnect_enabled
        assert reconnect.get("maxAttempts", 10) == spec.reconnect_max_attempts


@SEEDED
@given(agent_servers(), st.randoms(), st.sampled_from(list(FILE_NAMES)))
def test_the_order_of_servers_and_of_their_keys_changes_no_byte(servers, random, format_):
    def turned(each):
        maps = {field: dict(reversed(getattr(each.spec, field).items())) for field in ("env", "headers")}
        return each.model_copy(update={"spec": each.spec.model_copy(update=maps)})

    shuffled = random.sample([turned(each) for each in servers], len(servers))
    assert render(shuffled, format_) == render(servers, format_)


def test_a_very_long_variable_name_stays_a_key(dsh_loader):
    env = {"K" * 5000: "v"}
    assert dsh_loader(layers=[render([in_agent("a", command="x", env=env)]).text])[0]["config"]["env"] == env


def test_a_row_that_dsh_would_refuse_is_left_out_with_the_reason():
    file = render(
        [
            in_agent("old", url="http://127.0.0.1:1/sse", transport="sse"),
            in_agent("odd", command="x", env={"A": "env:constructor"}),
            in_agent("off", url="http://127.0.0.1:1/sse", transport="sse", enabled=False),
            server("proxied", url="http://127.0.0.1:1/sse", transport="sse"),
        ]
    )
    assert re.findall("id: (.*)", file.text) == ["mcpx-proxied"]
    assert file.left_out.keys() == {"old", "odd"}
    assert file.left_out["old"] == "DSH doesn't speak the transport sse. Change that, or use runIn: Cluster."


def test_a_profile_holds_a_thousand_servers_and_refuses_those_past_a_config_map():
    servers = [server(f"{number:032}", command="x") for number in range(2500)]
    gateway = f"http://{'g' * 63}.{'n' * 63}.svc:8080"

    refusals = [each.refusal.reason for each in plan(servers, gateway=gateway).admissions.values() if each.refusal]
    switched_off = [server(each.name, command="x", enabled=False) for each in servers]

    assert set(refusals) == {Reason.PROFILE_TOO_LARGE}
    assert len(servers) - len(refusals) >= 1000
    assert render(switched_off, gateway=gateway).text.count("- id:") == len(servers) - len(refusals)
    assert len(render(switched_off, gateway=gateway).text) < 1 << 20


def test_dsh_boots_with_no_rows(tmp_path):
    file = render([])
    turn = run_dsh(tmp_path, file.text)
    assert file.text.endswith("\n[]\n")
    assert (turn.booted, turn.tools, file.has_rows) == (True, [], False), turn.output


def test_dsh_boots_without_its_token_and_has_the_tools_with_it(tmp_path):
    with gateway_process(tmp_path, a=stdio_upstream(**stdio())) as (_, gateway):
        text = render([server("a", command="x")], gateway=gateway.url).text
        without = run_dsh(tmp_path / "without", text)
        calls = [("mcp__a__echo", {"text": "hello"})]
        granted = run_dsh(tmp_path / "with", text, env={"MCP_GATEWAY_TOKEN": gateway.token}, calls=calls)

    assert (without.booted, without.tools) == (True, []), without.output
    assert granted.results == ["hello"], granted.output


def test_dsh_boots_beside_dead_servers_and_unset_variables(tmp_path):
    servers = [
        server("gateway-down", command="x", failOnStartupError=True),
        in_agent("refused", url="http://127.0.0.1:1/mcp", headers={"X-Key": "cred:none"}),
        in_agent("no-url", url="env:UNSET"),
        in_agent("no-host", url="http://127.0.0.1${env:UNSET}:1/mcp"),
        in_agent("no-command", command="/no/such/command", args=["${env:UNSET}"], env={"A": "env:UNSET"}),
        in_agent("exits", **stdio("--exit=3")),
        in_agent("well", **stdio("--tool-count=1")),
    ]
    turn = run_dsh(tmp_path, render(servers).text)
    assert (turn.booted, turn.tools) == (True, ["mcp__well__tool_0"]), turn.output


def test_a_row_is_off_while_a_variable_in_its_url_is_unset(dsh_loader):
    servers = [in_agent("a", url="http://${env:A}/mcp"), in_agent("b", url="http://${env:A}.${env:UNSET}/mcp")]
    assert [row["disabled"] for row in dsh_loader(layers=[render(servers).text])] == [False, True]


def test_dsh_boots_with_hostile_text_in_every_field_and_passes_it_on_as_text(tmp_path):
    everything = "<" + " ".join(HOSTILE) + ">"
    one_line = re.sub("[\r\n]", "", everything)
    folder = tmp_path / "a: #'\"${x} 服务器"
    folder.mkdir()
    keys = {text: text for text in HOSTILE if text not in ("=", "__jsExpr")} | {"__proto__": "x"}
    env = keys | {"PLAIN": everything, "MIXED": everything + "${env:GIVEN}" + everything}
    servers = [
        in_agent("alive", serverName="null", **stdio("--", *HOSTILE), env=env, cwd=str(folder)),
        in_agent("command", serverName="123", command=everything, cwd=everything),
        in_agent("remote", serverName="__proto__", url=f"http://127.0.0.1:1/{everything}", headers={"~": one_line}),
    ]
    calls = [("mcp__null__env", {"name": name}) for name in ("PLAIN", "MIXED", "8080")]

    turn = run_dsh(tmp_path / "home", render(servers).text, env={"GIVEN": "given"}, calls=calls)

    assert turn.booted, turn.output
    assert turn.results == [everything, f"{everything}given{everything}", "8080"]
