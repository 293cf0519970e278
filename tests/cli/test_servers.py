"""list, add, remove, enable and disable."""

import json

import pytest
import yaml

from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.servers import SIMPLE, TOOL_NAMES, stdio

TOKEN = "ghp_0123456789abcdefghijABCDEFGHIJ012345"
SERVERS = {"apiGroups": ["mcp-operator.dev"], "resources": ["mcpservers"], "verbs": ["*"]}


def table(result):
    return [line.split() for line in result.stdout.splitlines()]


def test_a_server_is_added_listed_disabled_enabled_and_removed(cli, kube, operator):
    added = cli("add", "notes", "-e", f"API_TOKEN={TOKEN}", "-e", "MODE=fast", "--", *SIMPLE)
    assert "mcpserver/notes Ready: Connected, with 6 tools." in added.stdout
    assert TOKEN not in added.output + json.dumps(kube.get("McpServer", "notes"))
    gateway = Gateway.of(kube)
    assert gateway.text("notes", "env", {"name": "API_TOKEN"}) == TOKEN
    assert table(cli("list"))[1] == ["notes", "True", "Ready", "6", "default"]
    assert table(cli("list", "profiles"))[1][:3] == ["default", "True", "Ready"]

    assert "Disabled" in cli("disable", "notes").stdout
    assert "already disabled" in cli("disable", "mcpserver.mcp-operator.dev/notes").stdout
    assert table(cli("list"))[1] == ["notes", "True", "Disabled", "-", "default"]
    cli("enable", "notes")
    assert gateway.tool_names("notes") == TOOL_NAMES

    assert cli("remove", "notes").stdout == "mcpserver/notes deleted\nsecret/notes-mcp-credentials deleted\n"
    assert not kube.find("McpServer", "notes")
    assert not kube.find("Secret", "notes-mcp-credentials")


def test_a_remote_server_gets_its_header_from_a_secret(cli, kube, operator, http_server):
    url = http_server("--token", "s3cret-value").url
    cli("add", "docs", url, "-H", "Authorization: Bearer s3cret-value")
    assert kube.get("McpServer", "docs")["spec"]["headers"] == {
        "Authorization": "Bearer ${cred:docs-mcp-credentials/AUTHORIZATION}"
    }


def test_adding_a_server_that_fails_says_why_and_exits_1(cli, operator):
    result = cli("add", "typo", "--", "/no/such/program", code=1)
    assert "PreflightFailed" in result.stdout
    assert "/no/such/program" in result.stdout
    assert table(cli("list"))[1][:3] == ["typo", "False", "PreflightFailed"]


def test_without_an_operator_the_wait_ends_and_the_server_stays(cli, kube):
    result = cli("add", "a", "--timeout=1s", "--", "true", code=1)
    assert "Pending" in result.stdout
    assert "kubectl mcp doctor" in result.stdout
    assert kube.find("McpServer", "a")


def test_a_dry_run_needs_no_cluster_and_applies_as_it_is(offline, kube, kubectl):
    flags = ["-p", "ops", "--deny=rm*", "-e", "y=n", "-e", "A=1e3", "-e", "B=0o7"]
    printed = offline("add", "--dry-run", "a", *flags, "--", "run", "--token", TOKEN).stdout
    kubectl("apply", "--filename=-", stdin=printed)
    spec = kube.get("McpServer", "a")["spec"]
    assert (spec["args"], spec["profiles"]) == (["--token", "${cred:a-mcp-credentials/TOKEN}"], ["ops"])
    assert (spec["tools"]["deny"], spec["env"]) == (["rm*"], {"y": "n", "A": "1e3", "B": "0o7"})
    assert kube.secret_values("a-mcp-credentials") == {"TOKEN": TOKEN}


@pytest.mark.parametrize(
    ("args", "code", "message"),
    [
        (["a"], 2, "Give the server's URL"),
        (["a", "npx", "-y", "package"], 2, "Put -- before"),
        (["a", "docker", "run", "-e", "A=1", "image"], 2, "Put -- before"),
        (["a", "http://127.0.0.1:1/", "extra"], 2, "Nothing may follow a URL"),
        (["a", "-e", TOKEN, "--", "x"], 2, "NAME=VALUE"),
        (["a", "-e", "A=1", "-e", "A=2", "--", "x"], 2, "A is given twice"),
        (["a", "-H", f"Key: {TOKEN}", "--", "x"], 1, "for a stdio server, use env"),
        (["a", "--", f"run --token {TOKEN}"], 2, "as separate words"),
        (["a", "--image=i", "--", "--token", TOKEN], 2, "use --arg"),
        (["a", "--image=i", "--", f"postgres://me:{TOKEN}@db/a"], 2, "use --arg"),
        (["a", "--image=i", "--arg=1", "--", "x"], 2, "--arg is for"),
        (["a", "-n", "a/b", "--", "x"], 2, "63 lower-case letters"),
        (["My_Server", "--", "x"], 1, "lower-case letters"),
        (["a", "--timeout=soon", "--", "x"], 2, "30s or 2m"),
    ],
)
def test_a_mistake_in_add_is_named_without_quoting_a_credential(offline, args, code, message):
    result = offline("add", *args, code=code)
    assert message in result.stderr
    assert TOKEN not in result.output


def test_add_overwrites_nothing(cli, kube):
    cli("add", "a", "--no-wait", "-e", "TOKEN=the-first", "--", "x")
    assert "exists already" in cli("add", "a", "-e", "TOKEN=the-second", "--", "y", code=1).stderr
    assert "holds the serverName a" in cli("add", "b", "--server-name=a", "--", "y", code=1).stderr
    kube.delete("McpServer", "a")
    assert "Secret a-mcp-credentials exists" in cli("add", "a", "-e", "TOKEN=the-third", "--", "y", code=1).stderr
    assert kube.secret_values("a-mcp-credentials") == {"TOKEN": "the-first"}
    assert kube.list("McpServer") == []


def test_a_caller_who_may_not_make_secrets_leaves_no_half_server(cli, kube, account):
    limited = account("limited", [SERVERS]).kubeconfig
    result = cli("add", "a", "--kubeconfig", limited, "-e", f"TOKEN={TOKEN}", "--", "x", code=1)
    assert "forbidden" in result.stderr
    assert kube.list("McpServer") == []


def test_a_login_that_may_not_be_read_stops_no_removal(cli, kube, account):
    for name in "ab":
        kube.server(name, url="https://127.0.0.1:1/mcp", oauth={"flow": "Login"})
    removed = cli("remove", "a", "b", "--kubeconfig", account("limited", [SERVERS]).kubeconfig)
    assert kube.list("McpServer") == []
    assert "run: kubectl mcp logout a" in removed.stderr


def test_an_image_takes_arguments_for_its_entrypoint(offline):
    printed = offline("add", "--dry-run", "a", "--image=tools:1", "--arg=--zone", "--arg=UTC").stdout
    assert yaml.safe_load(printed)["items"][0]["spec"] == {"args": ["--zone", "UTC"], "image": "tools:1"}


def test_the_commands_need_only_the_rights_that_doctor_names(cli, kube, account):
    rules = [SERVERS | {"verbs": ["get", "list", "create", "patch", "delete"]}]
    limited = ["--kubeconfig", account("limited", rules).kubeconfig]
    cli("add", "a", *limited, "--no-wait", "-p", "one", "-p", "two", "--", "x")
    cli("disable", "a", *limited, "--no-wait")
    cli("remove", "a", *limited, "-p", "one")
    assert kube.get("McpServer", "a")["spec"].items() >= {"enabled": False, "profiles": ["two"]}.items()
    assert cli("remove", "a", *limited).output == "mcpserver/a deleted\n"


def test_remove_keeps_what_others_need(cli, kube):
    cli("add", "a", "--no-wait", "-p", "one", "-p", "two", "-e", f"TOKEN={TOKEN}", "--", "x")
    kube.server("b", command="x", env={"TOKEN": "cred:a-mcp-credentials/TOKEN"})
    kube.secret("b-mcp-credentials", mine="not made by add")

    assert "is not in profile three" in cli("remove", "a", "-p", "three", code=1).stderr
    cli("remove", "a", "-p", "one")
    assert kube.get("McpServer", "a")["spec"]["profiles"] == ["two"]
    assert "stays, as it is used by mcpserver/b" in cli("remove", "a", "-p", "two").stderr
    cli("remove", "b")
    assert kube.list("McpServer") == []
    assert kube.find("Secret", "a-mcp-credentials")
    assert kube.find("Secret", "b-mcp-credentials")


def test_one_mistyped_name_changes_nothing(cli, kube):
    kube.server("a", command="x")
    for command in ("remove", "disable"):
        assert "There is no McpServer b in namespace" in cli(command, "a", "b", code=1).stderr
    assert kube.get("McpServer", "a")["metadata"]["generation"] == 1
    cli("remove", "a", "b", "--ignore-not-found")
    assert kube.list("McpServer") == []


@pytest.mark.parametrize(
    ("metadata", "manager"),
    [
        ({"annotations": {"argocd.argoproj.io/tracking-id": "app"}}, "Argo CD"),
        ({"labels": {"kustomize.toolkit.fluxcd.io/name": "apps"}}, "Flux"),
    ],
)
def test_a_change_that_gitops_will_undo_draws_a_warning(cli, kube, metadata, manager):
    kube.server("a", command="x")
    kube.patch("McpServer", "a", {"metadata": metadata})
    assert f"{manager} manages a" in cli("disable", "a", "--wait=false").stderr


def test_list_has_the_habits_of_kubectl(cli, kube, new_namespace):
    assert (cli("list").stdout, cli("list").stderr) == ("", f"No servers found in namespace {kube.namespace}.\n")
    other = new_namespace()
    kube.server("here", command="x")
    other.server("there", command="x", profiles=["ops"])
    other.patch("McpServer", "there", {"metadata": {"labels": {"team": other.namespace}}})

    assert cli("list", "-o", "name").stdout == "mcpserver.mcp-operator.dev/here\n"
    for args in (["list", "-n", other.namespace], ["-n", other.namespace, "ls"], ["get", f"-n={other.namespace}"]):
        assert table(cli(*args))[1][:3] == ["there", "False", "Pending"]
    assert [row[:2] for row in table(cli("list", "-A", "-l", f"team={other.namespace}"))] == [
        ["NAMESPACE", "NAME"],
        [other.namespace, "there"],
    ]
    assert cli("list", "-p", "ops").stdout == ""
    assert "stdio" in table(cli("list", "-o", "wide"))[1]
    listed = json.loads(cli("list", "-ojson").stdout)
    assert listed == yaml.safe_load(cli("list", "-o=yaml").stdout)
    assert [(item["kind"], item["spec"]["command"]) for item in listed["items"]] == [("McpServer", "x")]


def test_a_status_about_an_older_spec_is_not_shown_as_ready(cli, kube, start_operator):
    operator = start_operator()
    kube.server("a", **stdio())
    wait_for(kube, "a")
    assert "ok   operator: The local runner answers" in cli("doctor").stdout

    operator.stop()
    assert "FAIL operator: The local runner doesn't answer" in cli("doctor", code=1).stdout
    assert "No answer from the gateway" in cli("call", "a", "pid", code=1).stderr
    kube.server("a", **stdio("changed"))
    assert table(cli("list"))[1][:3] == ["a", "False", "Pending"]
