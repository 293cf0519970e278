"""Reading people's own cordis.patch.yml, and overriding its rows from our layer."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mcp_operator.api.conditions import Reason, ReasonedError
from mcp_operator.api.profile import Override
from mcp_operator.api.references import Credential
from mcp_operator.render.handwritten import JsExpression, Layer, external_rows, override_credentials, read_layer
from tests.render.rendering import SEEDED, TEXTS, plan, render, server
from tests.support.dsh import run_dsh
from tests.support.servers import stdio

SAMPLE = (Path(__file__).parents[1] / "importing/samples/hand-written.cordis.patch.yml").read_text()


def row(row_id, config, **more):
    return {"id": row_id, "name": "@deepseek-ai/dsh-mcp-client", "config": config, **more}


def local(name, **more):
    return {"serverName": name, "transport": "stdio", **stdio(), **more}


def file_of(*rows):
    return json.dumps([{"insert": rows}])


def js(source):
    return {"__jsExpr": source}


def shown(text, *overrides):
    return {each.id: each for each in external_rows(read_layer(text.encode()), [Override(**o) for o in overrides])}


def test_rows_are_shown_masked_with_the_files_own_patches_applied():
    assert [each.to_body() for each in shown(SAMPLE).values()] == [
        {
            "id": "mcp-tickets",
            "serverName": "tickets",
            "transport": "streamable-http",
            "endpoint": "https://tickets.example.com/…",
            "headerKeys": ["Authorization"],
        },
        {
            "id": "mcp-files",
            "serverName": "files",
            "transport": "stdio",
            "enabled": False,
            "command": "npx",
            "envKeys": ["FILES_TOKEN"],
        },
    ]


def test_a_token_in_a_command_line_is_masked():
    assert shown(file_of(row("a", local("a", command="run --token hunter2"))))["a"].command == "run --token ***"


def test_a_bom_and_crlf_make_no_difference():
    assert read_layer(("\ufeff" + SAMPLE.replace("\n", "\r\n")).encode()) == read_layer(SAMPLE.encode()) != Layer()


def test_an_expression_is_kept_apart_from_text():
    assert read_layer(SAMPLE.encode()).row("mcp-files").config["env"] == {
        "FILES_TOKEN": JsExpression("process.env.FILES_TOKEN")
    }


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"# nothing yet\n", "line 1, column 1: DSH needs a list of patches here; for none, write []"),
        (b"- a\n", "item 1 of this list isn't a mapping"),
        (b"- insert: {id: a}\n", "line 1, column 3: insert takes a list of rows"),
        (b"- insert:\n  - id: a\n  - id: a\n", "line 3, column 5: an earlier row has this row's id"),
        ("- id: a\n# 团队\n".encode("gbk"), "line 2, column 3: this isn't UTF-8"),
        (b"#" * (2 << 20), "passes 1 MiB"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_dsh_would_refuse_is_reported(content, message):
    with pytest.raises(ReasonedError) as caught:
        read_layer(content)
    assert caught.value.reason == Reason.INVALID_INPUT
    assert message in caught.value.message


@pytest.mark.parametrize(
    ("patches", "reason"),
    [
        ([{"insert": [row("x", local("a"))]}], Reason.DUPLICATE_SERVER_NAME),
        ([{"insert": [row("x", local("a"), disabled=True)]}], Reason.DUPLICATE_SERVER_NAME),
        ([{"insert": [row(None, local("a"))]}], Reason.DUPLICATE_SERVER_NAME),
        ([{"insert": [{"id": "g", "group": True, "config": [row("x", local("a"))]}]}], Reason.DUPLICATE_SERVER_NAME),
        ([{"id": "group-of-a-bundle", "insert": [row("x", local("a"))]}], Reason.DUPLICATE_SERVER_NAME),
        ([{"id": "row-of-a-bundle", "config": local("a")}], Reason.DUPLICATE_SERVER_NAME),
        ([{"insert": [row("x", local("b"))]}, {"id": "x", "config": local("a")}], Reason.DUPLICATE_SERVER_NAME),
        ([{"insert": [{"id": "mcpx-a", "name": "another-plugin"}]}], Reason.ID_CONFLICT),
        ([{"insert": [row("x", local("a"))]}, {"id": "x", "config": local("b")}], None),
        ([{"insert": [row("x", local("b"))]}, {"id": "x", "name": "wrong", "config": local("a")}], None),
        ([{"id": "mcpx-a", "config": local("a")}], None),
    ],
)
def test_a_server_is_refused_where_dsh_would_find_its_name_or_id_twice(patches, reason):
    refusal = plan([server("a", command="x")], read_layer(json.dumps(patches).encode())).admissions["a"].refusal
    assert (refusal and refusal.reason) == reason


def test_an_override_carries_the_whole_config_with_its_expressions(dsh_loader):
    original = {"serverName": "a", "transport": "streamable-http", "url": "http://127.0.0.1:1/mcp"}
    headers = {"Authorization": js("`Bearer ${process.env.A}`"), "X-Gone": "x", "X-Team": "no"}
    theirs = file_of(row("a", original | {"headers": headers}))
    change = {"headers": {"X-Gone": None, "x-team": 7, "X-New": "${env:B}!"}, "reconnect": {"maxAttempts": 3}}

    ours = render([], hand_written=theirs, overrides=[{"id": "a", "config": change}])

    assert ours.has_rows
    assert dsh_loader(layers=[theirs, ours.text])[0]["config"] == original | {
        "headers": {"Authorization": "Bearer <a>", "x-team": "7", "X-New": "<b>!"},
        "reconnect": {"maxAttempts": 3},
    }


@pytest.mark.parametrize(
    ("own_switch", "enabled", "variable", "is_off"),
    [
        (False, None, "UNSET", True),
        (False, True, "UNSET", True),
        (True, True, "UNSET", True),
        (js("false"), None, "UNSET", True),
        (False, None, "A", False),
        (True, True, "A", False),
        (True, None, "A", True),
        (False, False, "A", True),
        (js("false; // never"), None, "A", False),
        (js("process.env.B === '<b>'"), None, "A", True),
    ],
)
def test_a_row_is_off_while_a_variable_in_its_overridden_url_is_unset(
    dsh_loader, own_switch, enabled, variable, is_off
):
    config = {"serverName": "a", "transport": "streamable-http", "url": "http://127.0.0.1:1/mcp"}
    theirs = file_of(row("a", config, disabled=own_switch))
    override = {"id": "a", "enabled": enabled, "config": {"url": f"https://${{env:{variable}}}/mcp"}}

    ours = render([], hand_written=theirs, overrides=[override])

    assert dsh_loader(layers=[theirs, ours.text])[0]["disabled"] is is_off


def test_an_overrides_credential_travels_in_the_agents_secret():
    overrides = [Override(id="mcp-tickets", config={"headers": {"Authorization": "Bearer ${cred:tickets/token}"}})]
    assert override_credentials(read_layer(SAMPLE.encode()), overrides) == {Credential("tickets", "token")}
    assert "process.env.MCP_CRED_TICKETS_TOKEN_" in render([], hand_written=SAMPLE, overrides=overrides).text


AWKWARD = file_of(
    row("plain", local("a")),
    row("twin", local("a"), disabled=True),
    row("sometimes", local("a"), disabled=js("true")),
    row("computed", js("({})"), disabled=True),
    row("computed-env", local("b", env=js("({})"))),
    row("broken", local("c", env={"PORT": 80}), disabled=True),
)


@pytest.mark.parametrize(
    ("override", "problem"),
    [
        ({"id": "gone", "enabled": False}, "row-vanished"),
        ({"id": "computed", "config": {"cwd": "/"}}, "row-not-editable"),
        ({"id": "computed", "enabled": True}, "row-not-editable"),
        ({"id": "twin", "enabled": True}, "duplicate-serverName"),
        ({"id": "sometimes", "enabled": True}, "duplicate-serverName"),
        ({"id": "broken", "enabled": True}, "invalid-input: env must be a map of text"),
        ({"id": "computed-env", "config": {"env": {"A": "b"}}}, "invalid-input: env is an expression"),
        ({"id": "plain", "config": {"serverName": "z"}}, "invalid-input: serverName can't be overridden"),
        ({"id": "plain", "config": {"transport": "sse"}}, "invalid-input: transport can't be overridden"),
        ({"id": "plain", "config": {"command": None}}, "invalid-input: command is missing"),
        ({"id": "plain", "config": {"url": "http://a"}}, "invalid-input: this row has no setting url"),
        ({"id": "plain", "config": {"reconnect": {"tries": 1}}}, "invalid-input: reconnect must be a map of enabled"),
        ({"id": "plain", "config": {"reconnect": {"maxDelayMs": 5}}}, "invalid-input: reconnect.initialDelayMs must"),
        ({"id": "plain", "config": {"env": {"A": "cred:Bad/x"}}}, "invalid-input: a reference in env"),
        ({"id": "plain", "config": {"cwd": "x" * 300_000}}, "invalid-input: the overridden configs pass 256 KiB"),
        ({"id": "plain", "config": js("1")}, "invalid-input: this row has no setting __jsExpr"),
        ({"id": "plain", "config": {"env": js("1")}}, "invalid-input: env must be"),
        ({"id": "plain", "config": {"env": {"A": js("1")}}}, "invalid-input: env must be"),
        ({"id": "plain", "config": {"args": [js("1")]}}, "invalid-input: args must be"),
        ({"id": "plain", "config": {"cwd": js("1")}}, "invalid-input: cwd must be"),
    ],
    ids=lambda value: str(value)[:60],
)
def test_an_override_that_would_stop_dsh_is_reported_and_not_rendered(override, problem):
    assert shown(AWKWARD, override)[override["id"]].problem.startswith(problem)
    assert render([], hand_written=AWKWARD, overrides=[override]).text.endswith("\n[]\n")


def test_disabling_works_even_when_the_rest_of_the_override_does_not():
    override = {"id": "plain", "enabled": False, "config": {"typo": 1}}
    assert render([], hand_written=AWKWARD, overrides=[override]).text.endswith("\n- id: plain\n  disabled: true\n")


def test_a_name_passes_to_a_twin_once_its_holder_is_disabled():
    off = [{"id": "plain", "enabled": False}, {"id": "sometimes", "enabled": False}]
    twin = shown(AWKWARD, *off, {"id": "twin", "enabled": True})["twin"]
    assert (twin.enabled, twin.problem) == (True, "")


KEYS = st.sampled_from(["A", "enabled", "maxAttempts", "maxDelayMs", "__jsExpr"])
SCALARS = st.none() | st.booleans() | st.integers(-1, 2**60) | st.floats(0, 9) | TEXTS | st.just("env:UNSET")
CONFIGS = st.dictionaries(
    st.sampled_from(["command", "args", "env", "cwd", "toolCallTimeoutMs", "failOnStartupError", "reconnect"]),
    st.recursive(SCALARS, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner), max_leaves=3),
    max_size=2,
)
OVERRIDES = st.fixed_dictionaries(
    {"id": st.sampled_from(["plain", "twin", "sometimes", "computed", "computed-env", "broken"])},
    optional={"enabled": st.booleans(), "config": CONFIGS},
)


@SEEDED
@given(st.lists(OVERRIDES, min_size=1, max_size=4, unique_by=lambda override: override["id"]))
def test_no_override_fails_dshs_schema_repeats_a_name_or_brings_in_code(dsh_loader, overrides):
    ours = render([], hand_written=AWKWARD, overrides=overrides).text

    loaded = [each["config"]["serverName"] for each in dsh_loader(layers=[AWKWARD, ours]) if not each["disabled"]]

    assert len(loaded) == len(set(loaded))
    for expression in json.dumps(dsh_loader(text=ours)).split('{"__jsExpr": ')[1:]:
        assert expression.startswith(('"({})"}', "\"process.env.UNSET ?? ''\"}"))


def test_an_enabled_row_waits_for_its_variable_instead_of_stopping_dsh(tmp_path):
    theirs = file_of(row("a", local("a", env={"KEY": js("process.env.GIVEN")}), disabled=True))
    ours = render([], hand_written=theirs, overrides=[{"id": "a", "enabled": True}]).text

    unset = run_dsh(tmp_path, ours, hand_written=theirs)
    given_one = run_dsh(tmp_path, env={"GIVEN": "here"}, calls=[("mcp__a__env", {"name": "KEY"})])

    assert (unset.booted, unset.tools) == (True, []), unset.output
    assert given_one.results == ["here"], given_one.output
