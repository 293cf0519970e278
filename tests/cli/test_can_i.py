"""can-i and render --check, on McpAgents in manifests."""

import json

import pytest

HEAD = "---\napiVersion: mcp-operator.dev/v1alpha1\n"
SERVERS = f"""\
{HEAD}kind: McpServer
metadata: {{name: github}}
spec: {{command: x, serverName: GitHub, tools: {{deny: [delete_*]}}}}
{HEAD}kind: McpServer
metadata: {{name: docs}}
spec: {{command: x, tools: {{approved: {{search: "sha256:{"0" * 64}"}}}}}}
{HEAD}kind: McpServer
metadata: {{name: other}}
spec: {{command: x, profiles: [elsewhere]}}
{HEAD}kind: McpProfile
metadata: {{name: elsewhere}}
"""
AGENT = f"""\
{HEAD}kind: McpAgent
metadata: {{name: triage}}
spec:
  serviceAccount: triage
  access:
    - {{servers: [docs], readOnly: true}}
    - {{servers: [GitHub], tools: [create_issue, delete_*], when: 'args.owner == "acme"'}}
    - {{servers: [GitHub], tools: [merge], when: '!has(claims.guest)'}}
"""


@pytest.mark.parametrize(
    ("question", "code", "answer"),
    [
        ("github create_issue owner=acme", 0, "yes - access[1] grants it"),
        ("GitHub create_issue owner=other", 1, 'no - access[1] grants it only when args.owner == "acme"'),
        ("github create_issue", 1, "no - access[1] grants it only when"),
        ("github push", 1, "no - no rule grants the tool 'push' of GitHub"),
        ("github delete_repo owner=acme", 1, "no - tools.allow or tools.deny of github"),
        ("other anything", 1, "no - other is not in the agent's profile"),
        ("docs search", 3, "unknown - access[0] grants it if the server marks it read-only"),
        ("docs publish", 1, "no - it is not in tools.approved of docs"),
        ("github merge", 3, "unknown - access[2] depends on the token's claims"),
        ("github merge --claims={}", 0, "yes - access[2] grants it"),
        ('github merge --claims={"guest":true}', 1, "no - access[2]"),
        ("absent anything", 2, "Error: There is no McpServer"),
    ],
)
def test_it_names_what_decides(offline, question, code, answer):
    asked = offline("can-i", "--as=triage", "-f-", *question.split(), input=SERVERS + AGENT, code=code)
    assert asked.output.startswith(answer)


def test_a_generated_token_has_no_claims(offline):
    agent = AGENT.replace("  serviceAccount: triage\n", "").replace("!has", "has")
    offline("can-i", "--as=triage", "-f-", "github", "merge", '--claims={"guest":true}', input=SERVERS + agent, code=1)


def test_a_disabled_agent_may_do_nothing(offline):
    question = ["--as=agent/triage", "-f-", "github", "create_issue", "owner=acme", "-ojson"]
    asked = offline("can-i", *question, input=SERVERS + AGENT + "  enabled: false\n", code=1)
    assert json.loads(asked.stdout) == {"allowed": "no", "reason": "McpAgent triage is disabled", "rule": ""}


def test_a_kubernetes_user_is_not_taken_for_an_agent(offline):
    assert "impersonate" in offline("tools", "github", "--as=system:serviceaccount:a:b", code=2).output


def test_render_checks_the_rules(offline):
    def check(text, code=0):
        return offline("render", "--check", "-", input=text, code=code).output

    assert check(SERVERS + AGENT) == "Valid. Servers: 3. Profiles: 2. Agents: 1.\n"
    assert "its profile default is not among the manifests" in check(AGENT)
    assert "spec.access[0].servers matches no serverName" in check(SERVERS + AGENT.replace("[docs]", "[dcos]"))
    assert "spec.access[1].when: line 1, column 4" in check(AGENT.replace("args.owner", "arg.owner"), code=1)
    assert "spec.access.2.tools: give it a value" in check(AGENT.replace("[merge]", ""), code=1)
