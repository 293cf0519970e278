"""Twenty idle servers on the node, behind two gateway replicas and a second profile."""

from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
from mcp import MCPError

from tests.e2e.installation import NAMESPACE, gateway_of, hosted, pods, pods_of, scale_operator, stdio
from tests.support.conditions import condition, wait_for
from tests.support.gateway import Gateway, with_client
from tests.support.servers import TOOL_NAMES
from tests.support.waiting import eventually
from tests.support.watching import Watch

SERVERS = {f"stdio-{n}": stdio() for n in range(10)} | {f"hosted-{n}": hosted() for n in range(10)}
ALL_TOOLS = sorted(f"{name}__{tool}" for name in SERVERS for tool in TOOL_NAMES)
SERVER_PODS = "app.kubernetes.io/component=server"


def wait_until_all_are_idle(kube):
    def all_idle():
        reasons = {
            each["metadata"]["name"]: condition(each, "Connected").get("reason") for each in kube.list("McpServer")
        }
        assert reasons == dict.fromkeys(SERVERS, "Idle"), reasons
        return not kube.list("Pod", labelSelector=SERVER_PODS)

    eventually(all_idle, timeout=300)


def replicas(kube):
    """A client for each gateway pod of both profiles, once they are ready."""

    def ready():
        found = [(profile, pod) for profile in ("default", "second") for pod in pods_of(kube, profile)]
        return len(found) == 3 and all(condition(pod, "Ready").get("status") == "True" for _, pod in found) and found

    found = eventually(ready, timeout=120)
    return [Gateway(f"http://{pod['status']['podIP']}:8080", Gateway.of(kube, name).token) for name, pod in found]


@pytest.fixture(scope="module", autouse=True)
def idle_servers(kube):
    kube.profile("default", gateway={"replicas": 2})
    kube.profile("second")
    for name, spec in SERVERS.items():
        kube.server(name, **spec, idleTimeout="3s", profiles=["default", "second"], startupTimeoutMs=120_000)
    wait_until_all_are_idle(kube)


def test_they_keep_their_tools_across_restarts_and_a_call_says_when_the_operator_is_down(kube):
    started = set()
    with Watch(kube, "Pod", lambda pod, _: started.add(pod["metadata"]["labels"]["app.kubernetes.io/component"])):
        wanted = kube.within(NAMESPACE).get("Deployment", "mcp-operator")["spec"]["replicas"]
        scale_operator(kube, 0)
        try:
            for pod in pods(kube, "app.kubernetes.io/component=gateway"):
                kube.delete("Pod", pod["metadata"]["name"])
            assert [gateway.tool_names() for gateway in replicas(kube)] == [ALL_TOOLS] * 3
            with pytest.raises(MCPError, match="only mcp-operator can start it, which is down"):
                replicas(kube)[0].text("stdio-0", "pid")
            assert started == {"gateway"}
        finally:
            scale_operator(kube, wanted)
    assert gateway_of(kube).text("stdio-0", "echo", {"text": "back"}) == "back"
    assert {pod["metadata"]["labels"]["mcp-operator.dev/owner"] for pod in pods(kube, SERVER_PODS)} <= {"stdio-0"}
    wait_until_all_are_idle(kube)
    assert gateway_of(kube).tool_names() == ALL_TOOLS
    for server in kube.list("McpServer"):
        assert (condition(server, "Ready")["status"], server["status"]["toolCount"]) == ("True", len(TOOL_NAMES))


@pytest.mark.parametrize("name", ["stdio-1", "hosted-1"])
def test_twenty_callers_on_every_replica_and_profile_start_it_once(kube, name):
    callers, started, ready = (replicas(kube) * 7)[:20], set(), set()

    def note_pod(pod, _):
        if pod["metadata"]["labels"]["mcp-operator.dev/owner"] == name:
            started.add(pod["metadata"]["uid"])

    with (
        Watch(kube, "Pod", note_pod),
        Watch(kube, "McpServer", lambda server, _: ready.add(condition(server, "Ready")["status"])),
        ThreadPoolExecutor(len(callers)) as pool,
    ):
        answers = list(pool.map(lambda gateway: gateway.text(name, "env", {"name": "HOSTNAME"}), callers))
        assert len(set(answers)) == 1 and answers[0].startswith(name)
        wait_until_all_are_idle(kube)
    assert (len(started), ready) == (1, {"True"})


@pytest.mark.parametrize("name", ["stdio-2", "hosted-2"])
def test_a_call_that_comes_while_the_pod_is_being_stopped_goes_to_the_next_pod(kube, name):
    gateway = gateway_of(kube)
    first = gateway.text(name, "env", {"name": "HOSTNAME"})
    eventually(lambda: not kube.get("Deployment", f"{name}-mcp-server")["spec"]["replicas"], interval=0.001)
    assert gateway.text(name, "env", {"name": "HOSTNAME"}) != first


def test_a_call_to_a_gateway_replica_that_is_terminating_still_wakes_it(kube):
    [pod] = pods_of(kube, "second")
    gateway = replicas(kube)[-1]
    kube.delete("Pod", pod["metadata"]["name"])
    eventually(lambda: httpx2.get(f"{gateway.url}/readyz", trust_env=False).status_code == 503)

    async def list_and_call(client):
        await client.list_tools()  # or the SDK would list after the call, when the gateway may have exited
        return await client.call_tool("echo", {"text": "last"})

    assert with_client(gateway.route("stdio-4"), gateway.token, list_and_call).content[0].text == "last"


def test_an_idle_server_that_is_given_an_image_that_is_missing_serves_the_previous_version(kube):
    kube.patch("McpServer", "hosted-3", {"spec": {"image": "localhost/missing:1"}})
    wait_for(kube, "hosted-3", "Serving", True, "Previous")
    assert gateway_of(kube).text("hosted-3", "echo", {"text": "served"}) == "served"
