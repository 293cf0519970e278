"""The commands on McpAgents, against a running gateway."""

import pytest

from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.kube import manifest
from tests.support.servers import stdio
from tests.support.waiting import eventually


@pytest.fixture
def agents(kube, operator):
    kube.profile(sharedToken=False)
    kube.server("a", **stdio())
    kube.create(manifest("ServiceAccount", "robot"))
    kube.agent("polite", access=[{"servers": ["a"], "tools": ["echo"], "when": 'args.text == "1"'}])
    kube.agent("robot", serviceAccount="robot", access=[{"servers": ["a"], "tools": ["pid"]}])
    wait_for(kube, "a")
    for name in ("polite", "robot"):
        wait_for(kube, name, kind="McpAgent")


def test_they_are_listed_checked_switched_and_healed(cli, kube, agents):
    assert cli("list", "agents").stdout.splitlines()[2].split() == [
        "robot",
        "True",
        "Ready",
        "default",
        "ServiceAccount",
        "a",
    ]
    assert cli("can-i", "--as=polite", "a", "echo", "text=1").output == "yes - access[0] grants it\n"
    assert "mcpagent/polite Disabled" in cli("disable", "agent/polite").stdout
    before = Gateway.of_agent(kube, "polite").token
    assert "The old one works for 0s more" in cli("heal", "agent/polite", "rotate-token").stdout
    assert Gateway.of_agent(kube, "polite").token != before
    assert "only mode is rotate-token" in cli("heal", "agent/polite", "reconnect", code=1).output

    kube.agent("broken", access=[{"servers": ["a"], "when": "("}])
    wait_for(kube, "broken", "Stalled", kind="McpAgent")
    checked = cli("doctor", code=1).output
    assert "kubectl edit mcpagent broken" in checked
    assert "last reported" not in checked


def test_tools_and_calls_go_through_the_gateway_as_the_agent(cli, agents):
    def listed(agent):
        return [line.split()[0] for line in cli("tools", "a", "--as", agent).stdout.splitlines()[1:]]

    assert (listed("polite"), listed("robot")) == (["echo"], ["pid"])
    assert cli("call", "--as=polite", "a", "echo", "text=1").stdout == "1\n"
    assert "access[0]" in cli("call", "--as=polite", "a", "echo", "text=2", code=1).output
    assert "sharedToken: false" in cli("call", "a", "pid", code=1).output
    cli("disable", "agent/robot")
    assert (
        "refuses the token of McpAgent robot, which is Disabled" in cli("call", "--as=robot", "a", "pid", code=1).output
    )


def test_acting_as_an_agent_takes_the_users_own_right_to_its_token(offline, account, agents):
    reader = account(
        "reader",
        [
            {"apiGroups": ["mcp-operator.dev"], "resources": ["*"], "verbs": ["get", "list"]},
            {"apiGroups": [""], "resources": ["configmaps"], "verbs": ["get"]},
        ],
    )
    flag = f"--kubeconfig={reader.kubeconfig}"
    eventually(lambda: offline("can-i", "--as=robot", "a", "pid", flag, code=None).exit_code == 0)
    assert "serviceaccounts/token" in offline("tools", "a", "--as=robot", flag, code=1).output
    assert '"secrets"' in offline("tools", "a", "--as=polite", flag, code=1).output
