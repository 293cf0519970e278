import pytest
from pydantic import ValidationError

from mcp_operator.access.cel import compiled
from mcp_operator.access.policy import rule_problems, server_access
from mcp_operator.api.access import AccessRule
from mcp_operator.api.agent import McpAgentSpec
from mcp_operator.api.globs import uri_passes

READS = {"annotations": {"readOnlyHint": True}}


def access(*rules, server="github"):
    return server_access([AccessRule.model_validate({"servers": ["git*"]} | rule) for rule in rules], server)


def judge(granted, tool="create_issue", definition=None, claims=None, **arguments):
    return granted.judge_tool(tool, definition or {}, lambda _: arguments, claims or {})


def test_servers_alone_grant_everything_on_those_servers():
    whole, other = access({}), access({}, server="docs")
    assert (judge(whole).rule, whole.allows_resource("a://b"), whole.allows_prompt("p")) == ("access[0]", True, True)
    assert not any([judge(other).granted, other.allows_resource("a://b"), other.grants_anything])


@pytest.mark.parametrize(
    ("rule", "tool", "resource", "prompt"),
    [
        ({"tools": ["get_*"]}, True, False, False),
        ({"readOnly": True}, True, False, False),
        ({"when": "true"}, True, False, False),
        ({"resources": ["repo://*"]}, False, True, False),
        ({"prompts": ["review"]}, False, False, True),
    ],
)
def test_any_other_rule_grants_only_what_it_names(rule, tool, resource, prompt):
    granted = access(rule)
    assert not granted.whole
    assert judge(granted, "get_issue", READS).granted == granted.lists_tool("get_issue", READS) == tool
    assert (granted.allows_resource("repo://a"), granted.allows_prompt("review")) == (resource, prompt)


def test_rules_add_up_and_a_refusal_says_what_each_lacks():
    granted = access({"readOnly": True}, {"tools": ["create_issue"], "when": 'args.owner == "acme"'})
    assert judge(granted, owner="acme").rule == "access[1]"
    assert judge(granted, owner="other").problem == (
        'access[0] grants only read-only tools; access[1] grants it only when args.owner == "acme"'
    )
    assert granted.lists_tool("create_issue", {})
    assert not granted.lists_tool("delete_repo", {"annotations": {"readOnlyHint": "true"}})


@pytest.mark.parametrize("arguments", [{}, {"ok": "yes"}, {"ok": 1}, {"ok": None}, {"ok": 10**30}, {"ok": "\ud800"}])
def test_only_true_grants(arguments):
    assert not judge(access({"when": "args.ok"}), **arguments).granted
    assert judge(access({"when": "args.ok"}), ok=True).granted


@pytest.mark.parametrize(
    ("when", "call"),
    [
        ('args.owner == "acme"', {"owner": "acme\0other"}),
        ('!args.sql.contains("DROP")', {"sql": "SELECT 1 /* \0 */; DROP TABLE t"}),
        ('args["owner"] == "acme"', {"owner\0": "acme", "owner": "other"}),
        ('args.repos.all(r, r.owner == "acme")', {"repos": [{"owner": "acme\0other"}]}),
        ('claims.team == "red"', {"claims": {"team": "red\0blue"}}),
        ('tool == "get"', {"tool": "get\0other"}),
    ],
)
def test_text_that_cel_would_cut_at_a_nul_grants_nothing(when, call):
    assert not judge(access({"when": when}), **call).granted


def test_a_field_in_backticks_is_among_the_keys_that_a_rule_reads():
    assert "dry-run" in compiled("!has(args.`dry-run`)").names


def test_when_sees_the_tool_the_server_and_the_claims():
    when = 'tool.startsWith("create") && server == "github" && args.user.lowerAscii() == claims.sub && args.n < 2.5'
    assert judge(access({"when": when}), claims={"sub": "ann"}, user="Ann", n=2).granted
    assert not judge(access({"when": when}), claims={"sub": "bob"}, user="Ann", n=2).granted


@pytest.mark.parametrize(("when", "problem"), [("args.a ==", "line 1, column 10"), ("tool", "true or false")])
def test_a_rule_that_does_not_compile_grants_nothing(when, problem):
    rule = {"when": when, "prompts": ["*"]}
    [found] = rule_problems("access", [AccessRule.model_validate({"servers": ["*"]} | rule)])
    assert found.startswith("access[0].when: ")
    assert problem in found
    assert not access(rule).grants_anything


@pytest.mark.parametrize(
    ("source", "reads_all"),
    [
        ("args.a == 1 && has(args.b.c)", False),
        ("size(args) == 1", True),
        ("args.all(k, k != 'force')", True),
        ("!('dry-run' in args)", True),
        ("args[tool] == 1", True),
    ],
)
def test_an_expression_knows_when_it_needs_every_argument(source, reads_all):
    assert compiled(source).reads_all_arguments == reads_all
    assert "dry-run" in compiled("!('dry-run' in args)").names


@pytest.mark.parametrize("empty", [{"tools": []}, {"tools": None}, {"prompts": [""]}, {"when": ""}, {"servers": []}])
def test_an_empty_value_never_means_everything(empty):
    with pytest.raises(ValidationError, match=next(iter(empty))):
        McpAgentSpec.model_validate({"access": [{"servers": ["a"]} | empty]})


@pytest.mark.parametrize("path", ["../etc", "%2e%2e/etc", "a/..", "..\\etc", ".\t./etc", "..%2fetc"])
def test_a_uri_cannot_climb_out_of_what_is_allowed(path):
    assert uri_passes("file:///public/a..b/.hidden", ["file:///public/*"])
    assert not uri_passes(f"file:///public/{path}", ["file:///public/*"])


@pytest.mark.parametrize(
    "uri", ["MEMORY://graph", "memory://%67raph", "memory://graph/", "memory://graph?x", "memory:///graph"]
)
def test_another_spelling_does_not_escape_deny(uri):
    assert uri_passes("memory://other", [], ["memory://graph"])
    assert not uri_passes(uri, [], ["memory://graph"])
