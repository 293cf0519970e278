"""The heal modes that act on connections and tokens, and the word to agents."""

import httpx2
import pytest

from tests.support.conditions import wait_for
from tests.support.gateway import Gateway
from tests.support.healing import heal, settled
from tests.support.kube import manifest
from tests.support.servers import TOOL_NAMES, stdio
from tests.support.waiting import eventually

pytestmark = pytest.mark.usefixtures("operator")

CHANGED_AT = "mcp-operator.dev/changed-at"


@pytest.fixture
def gateway(kube):
    for name in "ab":
        kube.server(name, **stdio())
    for name in "ab":
        wait_for(kube, name)
    return Gateway.of(kube)


def refuses(gateway):
    headers = {"Authorization": f"Bearer {gateway.token}"}
    return httpx2.post(gateway.route("a"), headers=headers, json={}, trust_env=False).status_code == 401


def test_reconnect_restarts_that_server_each_time_it_is_given(kube, gateway):
    bystander, seen = gateway.text("b", "pid"), {gateway.text("a", "pid")}
    for value in ("reconnect", "reconnect", "reconnect@1"):
        heal(kube, value, "McpServer", "a")
        wait_for(kube, "a")
        seen.add(gateway.text("a", "pid"))

    assert len(seen) == 4
    assert len(kube.events("a", "Healed")) == 3
    assert gateway.text("b", "pid") == bystander


def test_reconnect_on_a_profile_restarts_all_of_its_servers(kube, gateway):
    before = {name: gateway.text(name, "pid") for name in "ab"}
    heal(kube, "reconnect@1")
    eventually(lambda: all(gateway.answers(name, "pid") not in (None, pid) for name, pid in before.items()))


def test_after_a_rotation_the_old_token_works_for_its_grace_period_only(kube, gateway):
    heal(kube, "rotate-token")
    second = Gateway.of(kube)
    assert second.token != gateway.token
    assert second.tool_names("a") == gateway.tool_names("a") == TOOL_NAMES

    kube.profile(gateway={"tokenGracePeriod": "0s"})
    settled(kube)
    heal(kube, "rotate-token@leaked")
    assert refuses(gateway)
    assert refuses(second)
    assert Gateway.of(kube).tool_names("a") == TOOL_NAMES
    assert list(kube.secret_values("default-mcp-env")) == ["MCP_GATEWAY_TOKEN", "MCP_GATEWAY_URL"]


def test_a_token_opens_its_own_profile_only(kube, gateway):
    kube.profile("other")
    assert refuses(Gateway(gateway.url, Gateway.of(kube, "other").token))
    assert not refuses(gateway)


def test_a_token_that_a_user_provides_is_used_and_stays_theirs(kube):
    before = kube.secret("default-mcp-env", MCP_GATEWAY_TOKEN="from-our-vault", OTHER="kept")
    kube.server("a", **stdio())
    wait_for(kube, "a")

    assert Gateway.of(kube).tool_names("a") == TOOL_NAMES
    assert kube.get("Secret", "default-mcp-env") == before


def test_agents_are_told_of_a_change_to_the_files_or_the_token_and_of_nothing_else(kube, gateway):
    pod = {"automountServiceAccountToken": False, "containers": [{"name": "agent", "image": "agent"}]}
    template = {"metadata": {"labels": {"app": "a"}}, "spec": pod}
    workload = {"replicas": 0, "selector": {"matchLabels": {"app": "a"}}, "template": template}
    for kind in ("Deployment", "StatefulSet"):
        for name in ("default", "other"):
            body = manifest(kind, name, spec=workload) | {"apiVersion": "apps/v1"}
            body["metadata"]["annotations"] = {"mcp-operator.dev/restart-on-change": name}
            kube.apply(body)
    kube.apply(manifest("ServiceAccount", "default"))
    kube.apply(manifest("Pod", "agent", spec=pod))
    kube.patch("Pod", "agent", {"metadata": {"labels": {"mcp-operator.dev/profile": "default"}}})

    def marks(name="default"):
        templates = [kube.get(kind, name)["spec"]["template"] for kind in ("Deployment", "StatefulSet")]
        return [
            each["metadata"].get("annotations", {}).get(CHANGED_AT) for each in (*templates, kube.get("Pod", "agent"))
        ]

    kube.server("a", **stdio(), env={"SAME": "row"})
    wait_for(kube, "a")
    assert marks() == [None] * 3

    kube.server("c", **stdio())
    first = eventually(lambda: all(marks()) and marks())
    heal(kube, "rotate-token")
    assert not set(marks()) & set(first)
    assert marks("other")[:2] == [None, None]
