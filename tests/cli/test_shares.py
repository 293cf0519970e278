"""`add --from`, `list --shared` and `render --check` with shared servers."""

import re
from pathlib import Path

from tests.support.servers import stdio

EXAMPLE = Path(__file__).parents[2] / "examples" / "sharing" / "platform.yaml"
READ = {"apiGroups": ["mcp-operator.dev"], "resources": ["mcpservers"], "verbs": ["list"]}


def test_a_team_finds_an_offer_and_borrows_it(cli, operator, kube, new_namespace):
    owner = new_namespace()
    rule = {"namespaces": [kube.namespace], "readOnly": True, "limits": {"callsPerMinute": 600}}
    owner.server("github", **stdio(), share=[rule, {"namespaces": ["others"]}])
    owner.server("private", **stdio(), enabled=False, share=[{"namespaces": ["others"]}])
    assert cli("list", "--shared", "-o", "name", "--from", owner.namespace).stdout == f"{owner.namespace}/github\n"

    cli("add", "code", "--from", f"{owner.namespace}/github")
    listed = cli("list", "--shared").stdout
    assert re.search(rf"{owner.namespace}/github +\w+ +code +read-only tools \(600 calls a minute\)", listed)
    assert f"{owner.namespace}/github" in cli("list", "-o", "wide").stdout
    assert "NotShared" in cli("add", "private", "--from", f"{owner.namespace}/private", code=1).output


def test_the_other_commands_take_a_borrowed_server(cli, operator, kube, new_namespace):
    owner = new_namespace()
    owner.server("github", **stdio(), share=[{"namespaces": [kube.namespace], "tools": ["echo"]}])
    cli("add", "github", "--from", f"{owner.namespace}/github")
    assert cli("call", "github", "echo", "text=borrowed").stdout.strip() == "borrowed"
    assert "echo" in (listed := cli("tools", "github").stdout) and "pid" not in listed
    kube.agent("all")
    assert "may still refuse" in cli("can-i", "--as=all", "github", "echo").stderr
    assert "shares no such tool" in cli("can-i", "--as=all", "github", "pid", code=1).stdout
    cli("heal", "github", "reconnect")
    cli("disable", "github")
    cli("remove", "github")


def test_someone_who_may_read_only_their_namespace_is_told_so(offline, kube, account, new_namespace):
    owner = new_namespace()
    owner.server("github", **stdio(), share=[{"namespaces": [kube.namespace]}])
    kube.server("github", serverRef={"namespace": owner.namespace, "name": "github"})
    env = {"KUBECONFIG": str(account("developer", [READ]).kubeconfig)}
    listed = offline("list", "--shared", env=env)
    assert listed.stdout == "" and "this searched none" in listed.stderr and "No server" not in listed.stderr
    assert "cannot list" in offline("list", "--shared", "--from", owner.namespace, env=env, code=1).stderr


def test_mistakes_are_told_without_a_cluster(offline):
    assert "NAMESPACE/NAME" in offline("add", "a", "--from", "github", code=2).stderr
    assert "can't be used with serverRef" in offline("add", "a", "--from", "p/a", "--", "npx", code=1).stderr
    assert "without -p or -A" in offline("list", "--shared", "-A", code=2).stderr


def test_render_checks_both_sides_where_it_has_them(offline, tmp_path):
    offline("render", "--check", EXAMPLE.parent)
    offline("render", "--check", EXAMPLE.with_name("teams.yaml"))
    broken = EXAMPLE.read_text().replace("team-b", "team-c").replace("readOnly: true", "when: 'args.a =='")
    (tmp_path / "platform.yaml").write_text(broken)
    said = offline("render", "--check", tmp_path, EXAMPLE.with_name("teams.yaml"), code=1).output
    assert "spec.share[0].when" in said and "has no rule for the namespace team-b" in said
